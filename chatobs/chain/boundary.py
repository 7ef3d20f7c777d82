"""The two ends of an application's listener, which keep the promised order of events whatever it does."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from chatobs.call.completed import Outcome, outcome_of
from chatobs.call.context import ChatContext
from chatobs.call.delta import Delta
from chatobs.call.response import ChatResponse
from chatobs.chain.listener import Stream, StreamListener
from chatobs.chain.registration import Registration


class EditedStream:
    """A stream as one listener passed it on."""

    def __init__(self, source: Stream) -> None:
        self._source = source
        self.failure: BaseException | None = None
        self.heard: defaultdict[int, list[str]] = defaultdict(list)
        self.passed: defaultdict[int, list[str]] = defaultdict(list)
        self.opened = self.closed = False
        self.untold: BaseException | None = None

    @property
    def context(self) -> ChatContext:
        return self._source.context

    @property
    def ended(self) -> float | None:
        return self._source.ended

    @property
    def error(self) -> BaseException | None:
        return self.failure or self._source.error

    @property
    def outcome(self) -> Outcome | None:
        return self._source.outcome if self.failure is None else outcome_of(self.failure)

    @property
    def response(self) -> ChatResponse:
        response = self._source.response
        for choice in self.heard.keys() | self.passed.keys():
            text = "".join(self.passed[choice])
            if text != "".join(self.heard[choice]) and not response.unreadable and response.has_choice(choice):
                response = response.replace(text=text, choice=choice)
        return response


class Outlet(StreamListener):
    """What an interceptor is given to forward to. With no listener of its own, it only passes events on."""

    def __init__(self, listener: StreamListener) -> None:
        self._listener = listener
        self.muted = False
        """The interceptor has given up its stream, which those further out must not hear of."""
        self.edited: EditedStream | None = None

    def on_open(self, stream: Stream) -> None:
        edited = self.edited
        if self.muted or (edited and edited.opened):
            return
        if edited:
            edited.opened = True
        self._listener.on_open(edited or stream)

    def on_message(self, stream: Stream, delta: Delta) -> None:
        if not isinstance(delta, Delta) or not isinstance(delta.text, str):
            raise TypeError("on_message passes on a Delta whose text is a str, such as delta.replace(text=...)")
        if self.muted:
            return
        if edited := self.edited:
            if edited.closed:
                raise RuntimeError("held-back text must be sent before super().on_close(), not after it")
            if not edited.opened:
                self.on_open(stream)
            edited.passed[delta.choice].append(delta.text)
        self._listener.on_message(edited or stream, delta)

    def on_error(self, stream: Stream, error: BaseException) -> None:
        if self.edited:  # It waits for the close, since held-back text may still come and must precede it.
            self.edited.untold = self.edited.untold or error
        elif not self.muted:
            self._listener.on_error(stream, error)

    def on_close(self, stream: Stream) -> None:
        edited = self.edited
        if self.muted or (edited and edited.closed):
            return
        try:
            if edited:
                edited.closed = True
                if edited.untold is not None:
                    self._listener.on_error(edited, edited.untold)
        finally:
            self._listener.on_close(edited or stream)


class Inlet(StreamListener):
    """Calls an application's listener, names it on its exceptions, and forwards what it forgets to."""

    def __init__(self, listener: StreamListener, outlet: Outlet, registration: Registration) -> None:
        self._listener, self._outlet, self._registration = listener, outlet, registration

    def _tell(self, method: Callable[..., Any], *args: Any) -> None:
        try:
            method(*args)
        except Exception as error:
            self._registration.blame(error)
            raise

    def on_open(self, stream: Stream) -> None:
        self._edited = self._outlet.edited = EditedStream(stream)
        try:
            self._tell(self._listener.on_open, stream)
        finally:
            self._outlet.on_open(stream)

    def on_message(self, stream: Stream, delta: Delta) -> None:
        self._edited.heard[delta.choice].append(delta.text)
        self._tell(self._listener.on_message, stream, delta)

    def on_error(self, stream: Stream, error: BaseException) -> None:
        try:
            self._tell(self._listener.on_error, stream, error)
        finally:
            self._outlet.on_error(stream, error)

    def on_close(self, stream: Stream) -> None:
        try:
            self._tell(self._listener.on_close, stream)
        except BaseException as error:
            self._edited.failure = error
            self._outlet.on_error(stream, error)
            raise
        finally:
            self._outlet.on_close(stream)
