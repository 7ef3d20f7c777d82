"""The lists that registrations are kept in."""

from collections.abc import Callable, Iterable
from typing import Any

from chatobs.chain.registration import Registration, registration_of
from chatobs.safety.forking import Lock

_lock = Lock()


class Registry:
    """Thread-safe. Keeps duplicates, in the order of their adding."""

    on_add: Callable[[], None] | None = None
    """Installs the patches, so that a guard is never silently inactive."""

    def __init__(self) -> None:
        self.entries: tuple[Registration, ...] = ()

    def add(self, *items: object) -> None:
        """Add interceptors or registrations."""
        added = tuple(map(registration_of, items))
        with _lock:
            self.entries += added
        if self.on_add is not None:
            self.on_add()

    def remove(self, name: str) -> bool:
        """Remove every registration of that name, and say whether there was one."""
        if not isinstance(name, str):
            raise TypeError(f"remove() takes a registration's name, not {type(name).__name__}")
        with _lock:
            before, self.entries = self.entries, tuple(entry for entry in self.entries if entry.name != name)
            return len(before) != len(self.entries)

    def clear(self) -> None:
        with _lock:
            self.entries = ()

    def size(self) -> int:
        return len(self.entries)

    def registrations(self) -> tuple[Registration, ...]:
        return self.entries

    def interceptors(self) -> tuple[Any, ...]:
        return tuple(entry.interceptor for entry in self.entries)


class FrameworkRegistry:
    """chatobs's own interceptors, which are switched on and off rather than added and removed."""

    def __init__(self) -> None:
        self._switches: dict[Registration, bool] = {}
        self.enabled: tuple[Registration, ...] = ()

    def switch(self, registration: Registration, on: bool) -> None:
        self._switches[registration] = on
        self.enabled = tuple(entry for entry, on in self._switches.items() if on)

    def registrations(self) -> tuple[Registration, ...]:
        return tuple(self._switches)


class Attachment(Registry):
    """What belongs to one client. A copy of the client has its own, which follows its `parent`."""

    def __init__(self, parent: "Attachment | None" = None) -> None:
        super().__init__()
        self.parent = parent
        self.attributes: dict[str, Any] = {}

    def lineage(self) -> Iterable["Attachment"]:
        return (self,) if self.parent is None else (*self.parent.lineage(), self)


GlobalChatInterceptors = Registry()
FrameworkChatInterceptors = FrameworkRegistry()
