"""Takes a call through its registrations, for sync and async clients and for plain and streamed calls alike."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol

from msgspec import Struct

from chatobs.call.context import ChatContext
from chatobs.call.errors import EditError
from chatobs.call.response import ChatResponse
from chatobs.chain.boundary import Inlet, Outlet
from chatobs.chain.hooks import needs_async_client
from chatobs.chain.listener import StreamListener, is_listener
from chatobs.chain.registration import Method, Registration, is_blamed
from chatobs.safety import faults
from chatobs.safety.coroutines import Blocking, drive


class Terminal(Protocol):
    """The end of the chain. `relayed` says that a listener of the application's must hear every delta."""

    steps: tuple[Registration, ...]
    author: Registration | None
    """The last one that made or replaced a plain reply."""

    async def call(self, context: ChatContext) -> ChatResponse: ...

    async def open(
        self, context: ChatContext, listener: StreamListener, relayed: bool, answer: ChatResponse | None = None
    ) -> None:
        """Open a stream: the provider's, or one that plays `answer`."""

    async def abandon(self) -> None:
        """Close the open stream, if there is one."""


def run_chain(
    terminal: Terminal,
    context: ChatContext,
    listener: StreamListener | None = None,
    relayed: bool = False,
    index: int = 0,
    editors: tuple[str, ...] = (),
) -> Awaitable[Any]:
    """Run the chain from `index` inward. Await it at once, for the response, or `None` once a stream is open."""
    steps = terminal.steps
    while index < len(steps):
        step = steps[index]
        index += 1
        if (step.matcher is not None or step.agents is not None) and not _matches(step, context):
            continue
        method = step.on_call if listener is None else step.on_stream
        if method is None:
            if listener is not None and step.on_call is not None:
                faults.warn_once("A stream skipped %r, which overrides intercept but not intercept_stream.", step.name)
            continue
        link = Link(terminal, step, index, listener, relayed, editors)
        if not step.observer:
            return link.run(method, context)
        watch: Callable[..., Awaitable[Any]] = method.call
        return watch(context, link) if listener is None else watch(context, listener, link)
    sending = terminal.call(context) if listener is None else terminal.open(context, listener, relayed)
    return _naming(editors, sending) if editors else sending


async def _naming(editors: tuple[str, ...], sending: Awaitable[Any]) -> Any:
    try:
        return await sending
    except EditError as error:
        if not is_blamed(error):
            error.args = (f"{error} (the request was handled by registration {', '.join(map(repr, editors))})",)
        raise


def _matches(step: Registration, context: ChatContext) -> bool:
    try:
        return step.matches(context)
    except Exception as error:
        step.blame(error)
        raise


class Link(Struct, eq=False):
    """One interceptor's hold on the rest of the chain."""

    _terminal: Terminal
    _step: Registration
    _index: int
    _listener: StreamListener | None
    _relayed: bool
    _editors: tuple[str, ...]
    _wait: Callable[[Coroutine[Any, Any, Any]], Any] | None = None
    """How a plain `def` gets the result of a coroutine."""
    _may_race: bool = False
    _returned: bool = False
    _outlet: Outlet | None = None
    _is_open: bool = False
    _response: ChatResponse | None = None
    _raised: BaseException | None = None

    def __repr__(self) -> str:
        return f"<the chain after {self._step.name!r}>"

    def proceed(self, context: ChatContext, listener: StreamListener | None = None) -> Any:
        if self._step.observer:
            return run_chain(self._terminal, context, listener, self._relayed, self._index, self._editors)
        if not isinstance(context, ChatContext):
            raise self._misuse(f"gave chain.proceed() {type(context).__name__}; pass the context")
        if self._returned:  # The call may have ended, and nothing would count what this spends.
            raise self._misuse("called chain.proceed() after it had returned; make a new call with the client instead")
        if self._wait is not None:
            return self._wait(self._proceed(context, listener))
        # An `async def` may go on editing before it awaits, as when it races two models.
        return self._proceed(context.replace() if self._may_race and context.edited else context, listener)

    async def _proceed(self, context: ChatContext, listener: StreamListener | None) -> Any:
        relayed, outlet = self._relayed, self._outlet
        if outlet is None:
            if listener is not None:
                raise self._misuse("gave chain.proceed() a listener outside intercept_stream; pass only the context")
        elif listener is None or listener is outlet:
            await self._abandon()
            listener = outlet
        elif is_listener(listener):
            await self._abandon()
            listener, relayed = Inlet(listener, outlet, self._step), True
        else:
            raise self._misuse(
                f"gave chain.proceed() {type(listener).__name__} as its listener; pass an instance of a "
                "chatobs.ForwardingListener subclass, whose methods are plain `def`s on async clients too"
            )
        call = context.call
        editors = (*self._editors, self._step.name) if context.edited else self._editors
        edits = call.edits = context.touched()
        try:
            self._response = await run_chain(
                self._terminal, ChatContext(call, edits), listener, relayed, self._index, editors
            )
        except BaseException as error:
            self._raised = error
            raise
        self._is_open = outlet is not None
        return self._response

    async def run(self, method: Method, context: ChatContext) -> Any:
        """Call an interceptor of the application's, and hold it to the contract."""
        call, name = context.call, self._step.name
        if name not in call.interceptors:
            call.interceptors += (name,)
        arguments: tuple[Any, ...] = (context, self)
        if self._listener is not None:
            self._outlet = Outlet(self._listener)
            arguments = (context, self._outlet, self)
        try:
            if method.is_async and method.portable:
                result = await method.call(*arguments)
            elif not call.source.is_async:
                self._wait = drive
                result = method.call(*arguments)
            elif method.is_async:
                result = method.call(*arguments)
            else:
                blocking = Blocking()
                self._wait = blocking.wait
                result = await blocking.run(method.call, *arguments)
            while result is not None and type(result) is not ChatResponse and inspect.isawaitable(result):
                if not call.source.is_async:
                    getattr(result, "close", bool)()
                    raise needs_async_client(name)
                self._wait, self._may_race = None, True
                result = await result
            if type(result) is not ChatResponse:
                result = self._checked(result)
        except BaseException as error:
            if error is not self._raised:
                self._step.blame(error)
            self._raised = None
            await self._abandon()
            raise
        finally:
            self._returned = True
        if result is not self._response:
            self._terminal.author = self._step
        if self._listener is None or result is None:
            return result
        await self._abandon()
        try:
            return await self._terminal.open(context, self._listener, self._relayed, result)
        except EditError as error:
            self._step.blame(error)
            raise

    def _checked(self, result: object) -> ChatResponse | None:
        if isinstance(result, ChatResponse):
            return result
        if result is not None:
            raise self._misuse(
                f"returned {type(result).__name__}; return what chain.proceed() gives, "
                "or a ChatResponse such as ChatResponse.of('text')"
            )
        if self._response is None and not self._is_open:
            raise self._misuse(
                "returned nothing without a reply from chain.proceed(); proceed (with `await` in an `async def`), "
                "return ChatResponse.of('text'), or raise chatobs.Denied"
            )
        return self._response

    async def _abandon(self) -> None:
        """Close the stream that this interceptor opened and then gave up. Only listeners inside it hear of that."""
        outlet = self._outlet
        if outlet is not None and self._is_open:
            self._is_open, outlet.muted = False, True
            try:
                await self._terminal.abandon()
            finally:
                outlet.muted, outlet.edited = False, None

    def _misuse(self, what: str) -> TypeError:
        return TypeError(f"registration {self._step.name!r} {what}")
