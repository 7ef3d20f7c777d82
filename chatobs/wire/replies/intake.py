"""Dividing a reply's bytes into frames as they pass, and skipping the frames that only repeat an earlier one."""

import re
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from chatobs.call.format import CLOSED, Lane
from chatobs.safety import limits
from chatobs.wire.framing.array import JsonArray
from chatobs.wire.framing.aws import AwsEventStream
from chatobs.wire.framing.base import BOM, Buffer, Framing, Unwrapped
from chatobs.wire.framing.lines import JsonLines
from chatobs.wire.framing.sse import ServerSentEvents
from chatobs.wire.replies import shapes

if TYPE_CHECKING:
    from chatobs.wire.replies.relay import Relayer

_first_mark = re.compile(b"[^ \t\r\n%b]" % BOM).search
_SHORT = 4096
_MAX_UNREAD = 256
_SLACK = 48
"""Bytes of text that a read may hold and enter the lane unchecked. A second event is longer, but for "[DONE]"."""
_FREE_LESSONS, _LESSON_INTERVAL = 4, 16


class PastLimitError(Exception):
    """The reply is larger than chatobs reads."""


class Intake(ABC):
    __slots__ = (
        "_framing",
        "_head",
        "_hid_last",
        "_hiding",
        "_is_json",
        "_lessons",
        "_lines_ruled_out",
        "_looking",
        "_next_lesson",
        "_relayer",
        "_rest",
        "_running",
        "_shape",
        "_skipped",
        "_unread",
        "chunks",
        "lane",
    )

    def __init__(self, keep: bool, hiding: bool, relayer: "Relayer | None") -> None:
        self._relayer = relayer
        """With one, the application reads its output in the place of the frames."""
        self.chunks = 0
        self._hiding = hiding
        """Frames may be kept from the application, so half of one cannot be passed on."""
        self._hid_last = False
        self._looking = True
        self._framing: Framing | None = None
        self._rest: Buffer = b""
        self._is_json = self._lines_ruled_out = False
        """A body that starts as a JSON object is read whole, unless its first line proves to be an event."""
        self._skipped: bytes | None = None
        """The last frame that fitted the shape, without its head."""
        self._unread: list[bytes] | None = [] if keep else None
        """When content is kept, all such frames. They are read in a run, which is several times faster."""
        self._lessons = 0
        self._next_lesson = 2  # A stream's first chunk is rarely like the others.
        self._head, self._shape, self._running = b"", shapes.NO_SHAPE, False
        self.lane = Lane()

    @abstractmethod
    def _take_frame(self, framing: Framing, frame: bytes, event: Unwrapped, complete: bool) -> bool:
        """Read one frame. Returns whether the application may see it."""

    @abstractmethod
    def _take_whole(self, content: bytes) -> None:
        """Read a body that is no stream."""

    @abstractmethod
    def _starts_lines(self, line: bytes) -> bool: ...

    def feed(self, data: bytes) -> bytes:
        if self.lane.rests:
            self._take_lane()
        if self._rest:
            return self._take(data, False)
        if self._head:
            rest = data.removeprefix(self._head)
            if rest != data and self._shape.rest.fullmatch(rest) and self._has_room():
                self._skip([rest])
                return data
        framing = self._framing
        if framing is None and self._looking and data.startswith((b"data:", b"event:")):
            framing = self._framing = ServerSentEvents()
        if not (framing and len(data) <= limits.MAX_EVENT_BYTES and (event := framing.unwrap_sole(data))):
            return self._take(data, False)
        try:
            self._hid_last = not self._take_frame(framing, data, event, True)
        except PastLimitError:
            self._stop_looking()
            return data
        return self._relayer.output() if self._relayer else b"" if self._hid_last else data

    def _take_lane(self) -> None:
        """Reads that do not fit the shape after all, and those after them, are read like any others."""
        run = self.lane.rests.copy()
        del self.lane.rests[: len(run)]  # Another thread may be closing the stream that this one reads.
        fitting = len(run) if self._hiding else self._shape.fitting(run)
        if fitting:
            self._skip(run[:fitting])
        if fitting < len(run):
            self._take(self._head + self._head.join(run[fitting:]), False)

    def _stop_looking(self) -> None:
        self._looking, self._framing, self._rest, self._is_json = False, None, b"", False
        self._use(b"", shapes.NO_SHAPE)
        self._unread = None

    def _take(self, data: bytes, last: bool) -> bytes:
        if not self._looking:
            return b"" if self._relayer else data
        searched = len(self._rest)
        buffer: Buffer = data
        if searched:
            self._rest += data
            buffer = self._rest
        framing = self._framing
        if framing is None:
            framing = self._framing = self._sniff(buffer, searched)
            if framing:
                searched = 0
        if framing:
            data = self._take_frames(framing, buffer, searched, data, last)
        else:
            data = self._take_unframed(buffer, data, last)
        self._set_lane()
        return self._relayer.output() if self._relayer else data

    def _sniff(self, buffer: Buffer, searched: int) -> Framing | None:
        """The framing, if the bytes so far show it."""
        if not self._is_json:
            found = _first_mark(buffer, searched)
            if found is None:
                return None
            if found[0] == b"[":
                return JsonArray()
            if found[0] != b"{":
                return AwsEventStream() if buffer[0] < 9 else ServerSentEvents()
            self._is_json, searched = True, found.start()
        if not self._lines_ruled_out and (end := buffer.find(10, searched)) >= 0:
            if self._starts_lines(bytes(buffer[:end])):
                self._is_json = False
                return JsonLines()
            self._lines_ruled_out = True
        return None

    def _take_unframed(self, buffer: Buffer, data: bytes, last: bool) -> bytes:
        """Gather a body that is, or may still turn out to be, one JSON object."""
        too_large = len(buffer) > limits.MAX_BODY_BYTES
        if self._hiding:
            self._hiding = not (self._is_json or last or too_large)
            data = b"" if self._hiding else bytes(buffer)
        if too_large:
            self._stop_looking()
        elif last:
            self._looking, self._rest = False, b""
            self._take_whole(bytes(buffer))
        elif buffer is not self._rest:
            self._rest = bytearray(buffer)
        return data

    def _take_frames(self, framing: Framing, buffer: Buffer, searched: int, data: bytes, last: bool) -> bytes:
        start, size = 0, len(buffer)
        shown: list[Buffer] = []
        shown_to = 0
        try:
            while start < size:
                # A long frame is not matched again for each of its pieces.
                if self._head and (start or searched < _SHORT) and self._has_room():
                    start = self._skip_repeats(buffer, start)
                    if start == size:
                        break
                found = framing.end(buffer, start, searched)
                end = size if found < 0 else found
                if end - start > limits.MAX_EVENT_BYTES:
                    raise PastLimitError
                if found < 0 and not last:
                    break
                frame = bytes(buffer[start:end])
                if not (self._hid_last and frame == b"\n"):  # The second half of a hidden frame's CRLF.
                    self._hid_last = not self._take_frame(framing, frame, framing.unwrap(frame), found >= 0)
                if self._hid_last:
                    shown.append(buffer[shown_to:start])
                    shown_to = end
                start = end
        except PastLimitError:
            self._stop_looking()
            start = size
        if self._hiding:
            data = b"".join((*shown, buffer[shown_to:start])) if shown else bytes(buffer[:start])
        if start == size:
            self._rest = b""
        elif start or buffer is not self._rest:
            self._rest = bytearray(buffer[start:])
        return data

    def _skip_repeats(self, buffer: Buffer, start: int) -> int:
        head, rest = self._head, self._shape.rest
        rests: list[bytes] = []
        while buffer.startswith(head, start) and (found := rest.match(buffer, start + len(head))):
            rests.append(found[0])
            start = found.end()
        if rests:
            self._skip(rests)
        return start

    def _skip(self, rests: list[bytes]) -> None:
        self.chunks += len(rests)
        self._skipped = rests[-1]
        if self._unread is not None:
            self._unread += rests

    def _learn(self, format_name: str, frame: bytes, data: bytes, running: bool) -> None:
        """Skip later frames of this one's shape. Learning is rationed, since some streams never repeat themselves."""
        self._lessons += 1
        if self._lessons >= _FREE_LESSONS:
            self._next_lesson = self.chunks + _LESSON_INTERVAL
        # A shape that never fitted suggests that something in its head keeps changing.
        loose = self._lessons > 2 and bool(self._head) and self._skipped is None
        if learned := shapes.learn(format_name, frame, data, loose):
            self._use(*learned, running)

    def _use(self, head: bytes, shape: shapes.Shape, running: bool = False) -> None:
        self._running = running
        """The last frame that was skipped has totals to be read."""
        self._head, self._shape, self._skipped = head, shape, None
        self._set_lane()

    def _set_lane(self) -> None:
        """Closed in the middle of a frame. While frames may have to be hidden, no read passes on its length alone."""
        short = 0 if self._hiding else self._shape.least + _SLACK
        self.lane.gate = CLOSED if self._rest else (self._head, short, self._shape.rest.fullmatch)

    def _has_room(self) -> bool:
        return self._unread is None or len(self._unread) < _MAX_UNREAD
