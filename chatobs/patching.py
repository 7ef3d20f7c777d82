"""Finds the client patches through their entry points, and applies each once its package is imported."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, update_wrapper
from importlib import metadata
from types import FunctionType, MethodType
from typing import Any

import wrapt

from chatobs.chain.plan import Plan
from chatobs.chain.registry import Attachment
from chatobs.exchange.adapter import Adapter
from chatobs.exchange.terminal import Exchange
from chatobs.safety import faults
from chatobs.safety.forking import Lock, after_fork

ATTACHMENT = "_chatobs_attachment"


@dataclass(frozen=True)
class Target:
    """A method to wrap. `wrapper` has wrapt's signature."""

    owner: str
    method: str
    wrapper: Callable[..., Any]
    required: bool = True

    def __str__(self) -> str:
        return f"{self.owner}.{self.method}"


@dataclass(frozen=True)
class ClientPatch:
    """What an entry point in the group "chatobs.clients" refers to. Its targets are applied together or not at all."""

    module: str
    targets: Sequence[Target]
    carriers: Callable[[Any], Sequence[Any]] = lambda client: ()
    """The objects on which `attach` leaves its mark, if the client is one of this family."""


class Patcher:
    def __init__(self) -> None:
        self._lock = Lock()
        self._running: set[object] = set()
        after_fork(self._running.clear)  # A child has none of the threads that were making those calls.
        self.active = False
        self._complete = False
        """Every patch is on, so an SDK's call will meet the one on `send`."""
        self.status: dict[str, str] = {}
        """How each imported module is covered."""
        self._hooked = False
        self._applied: dict[tuple[object, str], tuple[Any, Any]] = {}
        """By class and name: the method that was there, and ours."""

    def install(self) -> None:
        with self._lock:
            self.active, hooked, self._hooked = True, self._hooked, True
        # Outside the lock: a hook runs under its module's import lock, and takes ours.
        for patch in client_patches():
            if not hooked:  # wrapt calls a hook at once if its module is there already.
                wrapt.register_post_import_hook(partial(self._apply, patch), patch.module)
            elif (module := sys.modules.get(patch.module)) is not None:
                self._apply(patch, module)
        with self._lock:
            self._complete = self.active

    def ensure(self) -> None:
        if not self._complete:
            self.install()

    def uninstall(self) -> None:
        with self._lock:
            self.active = self._complete = False
            self.status.clear()
            self._restore_if_idle()

    async def run(self, plan: Plan, adapt: Callable[[], Adapter], unpatched: Callable[[], Any], is_async: bool) -> Any:
        """Run an SDK's call, which needs the patch on `send` until its last attempt, whatever `uninstall` says."""
        self._running.add(adapt)  # Before the flag is read, since `uninstall` does the two in the opposite order.
        try:
            try:
                adapter = adapt() if self._complete else None
            except Exception as error:
                if plan.intercepts:
                    raise
                faults.report("adapter", error)
                adapter = None
            if adapter is not None:
                return await Exchange.of(adapter, plan).run()
        finally:
            self._running.discard(adapt)
            if not self.active:
                self._restore_if_idle()
        return await unpatched() if is_async else unpatched()

    def _restore_if_idle(self) -> None:
        with self._lock:
            if self.active or self._running:
                return
            for (owner, method), (original, ours) in list(self._applied.items()):
                # One that another library has wrapped since must stay. It passes calls on while we are inactive.
                if vars(owner).get(method) is ours:
                    setattr(owner, method, original)
                    del self._applied[owner, method]

    def _apply(self, patch: ClientPatch, module: Any) -> None:
        with self._lock:
            if not self.active:
                return
            found = {target: _owner(module, target) for target in patch.targets}
            missing = [str(target) for target, owner in found.items() if owner is None and target.required]
            if missing:
                self.status[patch.module] = f"{', '.join(missing)} not found; seen at the HTTP layer only"
                faults.warn_once(
                    "%s has no %s in this version. chatobs falls back to its HTTP client's send(), "
                    "where each retry counts as a call. Upgrading chatobs may fix this.",
                    patch.module,
                    missing[0],
                )
                return
            for target, owner in found.items():
                if owner is not None:
                    self._wrap(owner, target)
            self.status[patch.module] = ", ".join(str(target) for target, owner in found.items() if owner)

    def _wrap(self, owner: object, target: Target) -> None:
        place = owner, target.method  # By class, since httpx2 can be imported under the name httpx.
        current, applied = vars(owner)[target.method], self._applied.get(place)
        if applied is None or _was_taken_off(current, *applied, target.wrapper):
            ours = _wrapped(current, target.wrapper)
            self._applied[place] = current, ours
            setattr(owner, target.method, ours)

    def covers(self, kind: type, method: str) -> bool:
        """Whether the class's method is ours, or an instrumentor's wrapper, which is sure to call it on."""
        found = inspect.getattr_static(kind, method, None)
        return isinstance(found, wrapt.FunctionWrapper) or any(found is ours for _, ours in [*self._applied.values()])


def _was_taken_off(current: Any, original: Any, ours: Any, wrapper: Callable[..., Any]) -> bool:
    """By another library's clean-up: the wrappers that are there now lead to the original without passing ours."""
    reached = inspect.unwrap(current, stop=lambda link: link is ours or getattr(link, "_self_wrapper", None) is wrapper)
    return reached is inspect.unwrap(original)


def _wrapped(original: Any, wrapper: Callable[..., Any]) -> Any:
    """A plain function where that will do, since wrapt builds a proxy for every call."""
    if type(original) is not FunctionType:
        return wrapt.FunctionWrapper(original, wrapper)

    def method(self: object, /, *args: Any, **keywords: Any) -> Any:
        return wrapper(MethodType(original, self), self, args, keywords)

    async def coroutine(self: object, /, *args: Any, **keywords: Any) -> Any:
        return await wrapper(MethodType(original, self), self, args, keywords)

    ours: Any = update_wrapper(coroutine if inspect.iscoroutinefunction(original) else method, original)
    if not hasattr(original, "__wrapped__"):
        # openai retries differently once it finds that `send` wraps something. Our patch gives it no reason to.
        del ours.__wrapped__
        ours.__signature__ = inspect.signature(original)
    return ours


def _owner(module: Any, target: Target) -> Any:
    owner = getattr(module, target.owner, None)
    return owner if target.method in getattr(owner, "__dict__", ()) else None


@cache
def client_patches() -> tuple[ClientPatch, ...]:
    patches: list[ClientPatch] = []
    for entry in metadata.entry_points(group="chatobs.clients"):
        try:
            loaded = entry.load()
            patches += [loaded] if isinstance(loaded, ClientPatch) else loaded
        except Exception as error:
            faults.report("patch", error)
    if not patches:
        faults.warn_once(
            "chatobs found no client patches, so it sees no calls. Install it with pip, with its metadata."
        )
    return tuple(patches)


def attachments_of(*carriers: object) -> tuple[Attachment, ...]:
    found: tuple[Attachment, ...] = ()
    for carrier in carriers:
        if type(attachment := getattr(carrier, ATTACHMENT, None)) is Attachment:
            found += tuple(attachment.lineage())
    return found


PATCHER = Patcher()
