"""Server-sent events."""

import re

from chatobs.wire.framing.base import BOM, Buffer, Framing, Unwrapped

_BLANK_LINE = re.compile(rb"(?>\r\n|\n|\r){2}").search
_FIELDS = (b"", b"data", b"event", b"id", b"retry")


class ServerSentEvents(Framing):
    content_type = "text/event-stream"
    textual = True
    _has_returns = False

    def end(self, buffer: Buffer, start: int, searched: int) -> int:
        if buffer[start] == 10:  # A spare line, or the second half of a CRLF whose first half ended a frame.
            return start + 1
        if searched - 3 > start:
            start = searched - 3
        if not self._has_returns:
            end = buffer.find(b"\n\n", start)
            if buffer.find(13, start, None if end < 0 else end) < 0:
                return end if end < 0 else end + 2
            self._has_returns = True
        found = _BLANK_LINE(buffer, start)
        return found.end() if found else -1

    def unwrap_sole(self, read: bytes) -> Unwrapped | None:
        """Nearly every frame is one line of data, perhaps after its name."""
        line, _, rest = read.partition(b"\n")
        name = None
        if rest != b"\n" and line[:7] == b"event: ":
            name = line[7:].decode("utf-8", "replace")
            line, _, rest = rest.partition(b"\n")
        return (name, line[6:]) if rest == b"\n" and line[:6] == b"data: " and 13 not in read else None

    def unwrap(self, frame: bytes) -> Unwrapped:
        if usual := self.unwrap_sole(frame):
            return usual
        name, data, foreign = None, [], []
        for line in frame.removeprefix(BOM).splitlines():
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
            elif field == b"event":
                name = value.removeprefix(b" ").decode(errors="replace")
            elif field not in _FIELDS:
                foreign.append(line)
        # Gemini reports a failure in the middle of a stream as bare JSON.
        return name, b"\n".join(data or foreign).strip()

    def wrap(self, data: bytes, name: str | None = None) -> bytes:
        return b"event: %b\ndata: %b\n\n" % (name.encode(), data) if name else b"data: %b\n\n" % data
