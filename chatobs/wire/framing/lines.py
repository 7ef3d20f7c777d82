"""One JSON value on each line."""

from chatobs.wire.framing.base import Buffer, Framing, Unwrapped


class JsonLines(Framing):
    content_type = "application/x-ndjson"
    textual = True

    def end(self, buffer: Buffer, start: int, searched: int) -> int:
        end = buffer.find(10, max(start, searched))
        return end if end < 0 else end + 1

    def unwrap(self, frame: bytes) -> Unwrapped:
        return None, frame.strip()

    def unwrap_sole(self, read: bytes) -> Unwrapped | None:
        return self.unwrap(read) if 0 < read.find(10) == len(read) - 1 else None

    def wrap(self, data: bytes, name: str | None = None) -> bytes:
        return data + b"\n"
