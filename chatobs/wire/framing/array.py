"""A JSON array that arrives one object at a time. A frame is an object with the `[` or `,` before it."""

import re

from chatobs.wire.framing.base import BOM, Buffer, Framing, Unwrapped

_SPACE = BOM + b" \t\r\n"
_OUTSIDE_STRING = re.compile(rb'(?:[^"{}]++|"[^"\\]*+")*+').match
_INSIDE_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL).match


class JsonArray(Framing):
    content_type = "application/json"
    _depth = 0
    _in_string = False
    _scanned = 0
    _opened = False

    def end(self, buffer: Buffer, start: int, searched: int) -> int:
        at = start + self._scanned
        while True:
            skipped = (_INSIDE_STRING if self._in_string else _OUTSIDE_STRING)(buffer, at)
            assert skipped is not None
            at = skipped.end()
            mark = buffer[at : at + 1]
            if mark in (b"", b"\\"):
                self._scanned = at - start
                return -1
            at += 1
            if mark == b'"':
                self._in_string = not self._in_string
            elif mark == b"{":
                self._depth += 1
            elif self._depth > 1:
                self._depth -= 1
            else:
                self._depth = self._scanned = 0
                return at

    def unwrap(self, frame: bytes) -> Unwrapped:
        return None, frame.lstrip(_SPACE + b"[,]")

    def wrap(self, data: bytes, name: str | None = None) -> bytes:
        return b"," + data

    def closes(self, frame: bytes) -> bool:
        return True

    def in_sequence(self, frame: bytes) -> bytes:
        value = frame.lstrip(_SPACE + b"[,")
        if not value.startswith(b"{"):
            return value if self._opened and b"[" in frame else frame
        separator = b"," if self._opened else b"["
        self._opened = True
        return frame if frame.lstrip(_SPACE).startswith(separator) else separator + value
