"""Follows a reply's bytes on their way to the application, tells the listeners, and ends the call exactly once."""

from collections.abc import Callable, Iterable, Iterator
from time import perf_counter
from typing import TYPE_CHECKING

from msgspec import Struct

from chatobs.call.completed import Outcome, outcome_of
from chatobs.call.delta import Delta
from chatobs.call.format import Lane, StreamReader
from chatobs.call.response import ChatResponse
from chatobs.chain.aftermath import Aftermath
from chatobs.chain.listener import Stream, StreamListener
from chatobs.exchange.failures import fail, provider_error
from chatobs.safety import faults

if TYPE_CHECKING:
    from chatobs.exchange.trip import Trip

UNREADABLE = ChatResponse(unreadable=True)


class Sink(StreamListener):
    """The outermost listener. What reaches it is what the application reads."""

    delivered: ChatResponse | None = None
    keeps_deltas = False
    """The application takes the deltas from here, and does not read the bytes."""

    def __init__(self) -> None:
        self._deltas: list[Delta] = []

    def on_message(self, stream: Stream, delta: Delta) -> None:
        self._deltas.append(delta)

    def on_close(self, stream: Stream) -> None:
        self.delivered = stream.response

    def take(self) -> list[Delta]:
        deltas, self._deltas = self._deltas, []
        return deltas


class Audience(Struct, frozen=True):
    listener: StreamListener
    """The innermost."""
    sink: Sink
    relayed: bool
    """Listeners must hear every delta, and may edit it."""


class _Blind:
    """Stands in for a reader that failed or cannot see the body, which then passes unseen."""

    chunks, done, finished = 0, False, True

    def __init__(self) -> None:
        self.lane = Lane()

    def feed(self, data: bytes) -> bytes:
        return data

    def flush(self) -> bytes:
        return b""

    def release(self, late: list[Delta]) -> bytes:
        return b""

    def response(self) -> ChatResponse:
        return UNREADABLE


def _events(data: bytes) -> list[bytes]:
    """Roughly an event at a time, so that listeners run as the application reads however the bytes arrived."""
    end = data.find(b"\n\n")
    if end < 0:
        return data.splitlines(keepends=True)
    if end == len(data) - 2:
        return [data]
    *whole, rest = data.split(b"\n\n")
    return [*(event + b"\n\n" for event in whole), rest]


class Tap:
    """The `Stream` that the innermost listener sees. It does no I/O and holds no response object."""

    _reader: StreamReader

    def __init__(self, trip: "Trip", audience: Audience) -> None:
        self.outcome: Outcome | None = None
        self.error: BaseException | None = None
        self.ended: float | None = None
        self.aftermath: Aftermath | None = None
        self.decompress: Callable[[bytes], Iterable[bytes]] | None = None
        self._response: ChatResponse | None = None
        self._opened = False
        self.context = context = trip.context
        self._listener, self._sink, self.relayed = audience.listener, audience.sink, audience.relayed
        self._leg, self._answer, outgoing = trip.leg, trip.answer, trip.outgoing
        self.rewrites = self.relayed or outgoing.hide_usage
        """The application reads other bytes than the provider sent."""
        try:
            self._reader = trip.format.replies.reader(
                outgoing.body,
                keep=context.call.keep_content,
                hide_usage=outgoing.hide_usage,
                relay=self._relay if self.relayed else None,
                rewrite=not self._sink.keeps_deltas,
            )
        except Exception as error:
            self._lose_sight(error)
        self._awaiting_first = context.streaming
        self._awaits_usage = None if trip.adapter.reads_to_the_end and not self.rewrites else False
        self.last_read = perf_counter()
        self._unended = iter([True])  # next() on it is atomic: a close from another thread cannot end us twice.

    @property
    def response(self) -> ChatResponse:
        if self._response is not None:
            return self._response
        try:
            return self._reader.response()
        except Exception as error:
            if not self.relayed:
                self.look_away()
            faults.report("wire", error)
            return UNREADABLE

    def open(self) -> None:
        if not self._opened:
            self._opened = True
            self._listener.on_open(self)

    def feed(self, data: bytes) -> bytes:
        """Take decoded bytes from the provider, and return what the application reads for them."""
        self.last_read = perf_counter()
        reader = self._reader
        try:
            data = reader.feed(data)
        except Exception as error:
            self._lose_sight(error)
        if self._awaiting_first and reader.chunks:
            self._awaiting_first, self._leg.first_chunk_at = False, self.last_read
        return data + self._end() if reader.done and not self._lacks_usage() else data

    def _lacks_usage(self) -> bool:
        """Some gateways send usage after the last event. A client that reads on to the end lets us wait for it."""
        if self._awaits_usage is None:
            self._awaits_usage = not self.response.usage
        return self._awaits_usage

    def is_over(self) -> bool:
        """The call has ended, and whatever follows passes as it is."""
        return self.outcome is not None and not self.rewrites

    def lane(self) -> Lane:
        """Whoever puts a read in it sets `last_read`."""
        return Lane() if self.decompress else self._reader.lane

    def pieces(self, data: bytes) -> Iterator[bytes]:
        """`feed` for a body that is compressed or relayed."""
        for decoded in self._decoded(self.decompress, data) if self.decompress else (data,):
            for piece in _events(decoded) if self.relayed else (decoded,):
                if self.relayed and self.outcome is not None:
                    return
                if (passed := self.feed(piece)) and self.rewrites:
                    yield passed
        if not self.rewrites:
            yield data

    def _decoded(self, decompress: Callable[[bytes], Iterable[bytes]], data: bytes) -> Iterator[bytes]:
        try:
            yield from decompress(data)
        except Exception as error:
            self._end(error, from_provider=True)
            if self.rewrites:  # Otherwise the application's own decoder is about to raise the same.
                raise

    def finish(self) -> bytes:
        """The body has ended. Returns the last bytes for the application."""
        if self.is_over() or (self.relayed and self.outcome is not None):
            return b""
        try:
            rest = self._reader.flush()
        except Exception as error:
            self._lose_sight(error)
            rest = b""
        if self._awaiting_first and self._reader.chunks:
            self._leg.first_chunk_at = self.last_read
        return (rest if self.rewrites else b"") + self._end(at_end_of_body=True)

    def fail(self, error: BaseException, from_provider: bool) -> bytes:
        """Reading raised. Returns what listeners still had for the application."""
        return self._end(error, from_provider=from_provider)

    def close(self, dropped: bool = False) -> None:
        self._end(at=self.last_read if dropped else None)

    def look_away(self) -> None:
        self._reader = _Blind()

    def disown(self) -> None:
        """Never end: the call has gone on without this body, or belongs to the process that forked this one."""
        next(self._unended, False)

    def _relay(self, delta: Delta) -> list[Delta]:
        if self._awaiting_first:
            self._awaiting_first, self._leg.first_chunk_at = False, self.last_read
        self._listener.on_message(self, delta)
        return self._sink.take()

    def _lose_sight(self, error: Exception) -> None:
        if self.relayed:
            raise error
        self.look_away()
        faults.report("wire", error)

    def _end(
        self,
        error: BaseException | None = None,
        *,
        from_provider: bool = False,
        at_end_of_body: bool = False,
        at: float | None = None,
    ) -> bytes:
        if not next(self._unended, False):
            return b""
        is_behind = bool(self._reader.lane.rests)
        response = self._response = self.response
        leg, reader = self._leg, self._reader
        if is_behind and reader.done:  # It had ended among the reads in the lane, whatever has happened since.
            error, at = None, self.last_read
        finished = reader.finished
        if error is None and (error_type := response.error_type or (at_end_of_body and not finished)):
            error = provider_error("incomplete_stream" if error_type is True else error_type, leg.status)
            from_provider = True
        if error is not None and (from_provider or not isinstance(error, Exception)):
            fail(leg, error)
        self.error, self.ended = error, at or perf_counter()
        leg.ended = self.ended
        if error is not None:
            self.outcome = outcome_of(error)
        else:
            self.outcome = "short_circuit" if self._answer else "ok" if finished else "cancelled"
        if self._answer is None:
            leg.chunks, leg.last_chunk_at = reader.chunks, self.last_read
            leg.receive(response, self.context.operation)
        self._tell_listeners(error)
        return reader.release(self._sink.take()) if self.relayed else b""

    def _tell_listeners(self, error: BaseException | None) -> None:
        try:
            try:
                self.open()
                if isinstance(error, Exception):
                    self._listener.on_error(self, error)
            finally:
                self._listener.on_close(self)
        except BaseException as raised:
            self.error, self.outcome = raised, outcome_of(raised)
            raise
        finally:
            if self.aftermath is not None:
                self.aftermath.record(self._sink.delivered or self._response, self.error, self.outcome, self.ended)
