"""A response body that passes through a tap, for httpx and httpx2 alike."""

import sys
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import suppress
from functools import cache
from time import perf_counter
from types import FunctionType, ModuleType
from typing import Any

from chatobs.call.format import CLOSED, LANE_LENGTH
from chatobs.exchange import dropped
from chatobs.exchange.tap import Tap
from chatobs.safety.coroutines import current_loop, drive

_WRAPPERS = ("BoundSyncStream.__iter__", "BoundAsyncStream.__aiter__")
_FORWARDING = frozenset({"_stream", "__aiter__", "isinstance", "AsyncGenerator", "aclose"})


def _source(stream: Any, method: str) -> Any:
    """httpx's own wrapper only times a body as it closes. Each generator costs, so ours reads in its place."""
    read = getattr(type(stream), method, None)
    if type(read) is not FunctionType or read.__code__.co_qualname not in _WRAPPERS:
        return stream
    return stream._stream if _FORWARDING.issuperset(read.__code__.co_names) else stream


class _TappedBody:
    def __init__(self, inner: Any, tap: Tap) -> None:
        self._inner, self._tap, self._closed = inner, tap, False
        dropped.watch(tap)

    def __getattr__(self, name: str) -> Any:
        """httpx2 reads `elapsed` from the stream, and other wrappers keep their own state there."""
        return getattr(object.__getattribute__(self, "_inner"), name)

    def __del__(self) -> None:
        if self._closed:
            return
        with suppress(Exception):  # Nothing is sure to work while the interpreter shuts down.
            tap = self._tap
            if not dropped.is_watched(tap):  # After a fork the connection is the parent's.
                return
            runs_user_code = tap.relayed or (tap.aftermath is not None and tap.aftermath.has_hooks)
            (dropped.end_later if runs_user_code or dropped.collecting() else dropped.end)(tap, self._releaser())

    def _releaser(self) -> Any:
        raise NotImplementedError

    def _settle(self, can_wait: bool) -> Coroutine[Any, Any, None] | None:
        """Returns the run of the `after` hooks, if there are any."""
        dropped.forget(self._tap)
        aftermath = self._tap.aftermath
        return aftermath.run_hooks(can_wait) if aftermath is not None and aftermath.has_hooks else None


def _abandoned() -> bool:
    """`close` was called by a generator that is being discarded, perhaps long after its last read."""
    return isinstance(sys.exception(), GeneratorExit)


class SyncBody(_TappedBody):
    def __iter__(self) -> Iterator[bytes]:
        tap = self._tap
        lane, piecemeal, reading = tap.lane(), tap.relayed or tap.decompress, False
        rests, (head, short, fits) = lane.rests, CLOSED
        try:
            tap.open()
            reading = True
            for data in _source(self._inner, "__iter__"):
                try:
                    rest = bytes.removeprefix(data, head)
                except TypeError:  # httpx takes any buffer. Converting every read would cost 4%.
                    rest = data = bytes(data)
                if rest != data and (len(rest) < short or fits(rest)) and len(rests) < LANE_LENGTH:
                    rests.append(rest)
                    tap.last_read = perf_counter()
                    yield data
                    continue
                reading = False
                if piecemeal:
                    yield from tap.pieces(data)
                elif data := tap.feed(data):
                    yield data
                reading, (head, short, fits) = True, lane.gate
            reading = False
            if data := tap.finish():
                yield data
        except GeneratorExit:
            self.close()
            raise
        except BaseException as error:
            try:
                data = tap.fail(error, reading)
            finally:
                self.close()
            if data and reading and isinstance(error, Exception):
                yield data
            raise

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if dropped.collecting():
            return dropped.end_later(self._tap, self._inner.close)
        try:
            self._tap.close(_abandoned())
        finally:
            self._inner.close()
            if hooks := self._settle(False):
                drive(hooks)

    def _releaser(self) -> Any:
        return self._inner.close


class AsyncBody(_TappedBody):
    package: str

    def __init__(self, inner: Any, tap: Tap) -> None:
        super().__init__(inner, tap)
        self._loop = current_loop()

    def __aiter__(self) -> AsyncIterator[bytes]:
        """openai iterates a second time after the last event, to drain the connection."""
        return aiter(self._inner) if self._tap.is_over() else self._tapped()

    async def _tapped(self) -> AsyncIterator[bytes]:
        tap = self._tap
        lane, piecemeal, reading = tap.lane(), tap.relayed or tap.decompress, False
        rests, (head, short, fits) = lane.rests, CLOSED
        chunks = aiter(_source(self._inner, "__aiter__"))
        try:
            tap.open()
            reading = True
            async for data in chunks:
                try:
                    rest = bytes.removeprefix(data, head)
                except TypeError:
                    rest = data = bytes(data)
                if rest != data and (len(rest) < short or fits(rest)) and len(rests) < LANE_LENGTH:
                    rests.append(rest)
                    tap.last_read = perf_counter()
                    yield data
                    continue
                reading = False
                if piecemeal:
                    for piece in tap.pieces(data):
                        yield piece
                elif data := tap.feed(data):
                    yield data
                reading, (head, short, fits) = True, lane.gate
            reading = False
            if data := tap.finish():
                yield data
        except GeneratorExit:
            # Exactly as the package would, or the event loop's own closing of these generators collides with ours.
            if self.package == "httpx":
                await self.aclose()
            elif hasattr(chunks, "aclose") and not dropped.collecting():
                await chunks.aclose()  # httpx2 closes the response next.
            raise
        except BaseException as error:
            try:
                data = tap.fail(error, reading)
            finally:
                await self.aclose()
            if data and reading and isinstance(error, Exception):
                yield data
            raise

    async def aclose(self) -> None:
        if self._closed:
            return
        self._closed = True
        if dropped.collecting():
            return dropped.end_later(self._tap, self._releaser())
        try:
            self._tap.close(_abandoned())
        finally:
            try:
                await self._inner.aclose()
            finally:
                if hooks := self._settle(True):
                    await hooks

    def _releaser(self) -> Any:
        inner, loop = self._inner, self._loop

        async def close() -> None:
            with suppress(Exception):
                await inner.aclose()

        def release() -> None:
            with suppress(RuntimeError):  # A closed loop has no connections left to release.
                if loop is not None:
                    loop(close)

        return release


class Frames:
    """An unread body whose frames are all at hand."""

    def __init__(self, frames: list[bytes]) -> None:
        self._frames = frames

    def __iter__(self) -> Iterator[bytes]:
        yield from self._frames

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for frame in self._frames:
            yield frame


@cache
def body_class(http: ModuleType, kind: type) -> Any:
    """`kind` as a body for one of the two packages, each of which insists on its own base classes."""
    bases = {"__iter__": http.SyncByteStream, "__aiter__": http.AsyncByteStream}
    needed = (base for method, base in bases.items() if hasattr(kind, method))
    return type(kind.__name__, (kind, *needed), {"package": http.__name__, "__module__": kind.__module__})
