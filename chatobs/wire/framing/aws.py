"""The binary event stream of AWS, as Bedrock's InvokeModelWithResponseStream uses it.

A frame is its length, its headers' length, a CRC of those two, the headers, the payload and a CRC of all that.
"""

import struct
from base64 import b64decode, b64encode
from zlib import crc32

from chatobs.call import jsontext
from chatobs.wire.framing.base import Buffer, Framing, Unwrapped

_LENGTHS = struct.Struct(">II")
_PRELUDE, _CHECKSUM = 12, 4
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""Bytes in a header's value by its type. The other types state their length."""


class AwsEventStream(Framing):
    content_type = "application/vnd.amazon.eventstream"

    def end(self, buffer: Buffer, start: int, searched: int) -> int:
        if len(buffer) - start < _PRELUDE:
            return -1
        end = start + max(int.from_bytes(buffer[start : start + 4]), _PRELUDE)
        return end if end <= len(buffer) else -1

    def unwrap(self, frame: bytes) -> Unwrapped:
        """An exception becomes an error event. A damaged frame is its own data, which no JSON parser takes."""
        if len(frame) < _PRELUDE + _CHECKSUM or frame != _checked(frame[:-_CHECKSUM]):
            return None, frame
        payload_start = _PRELUDE + _LENGTHS.unpack_from(frame)[1]
        try:
            headers = _read_headers(frame[_PRELUDE:payload_start])
            if headers.get(":message-type", "event") != "event":
                kind = headers.get(":exception-type") or headers.get(":error-code")
                return "error", jsontext.dumps({"error": {"type": kind}})
            if headers.get(":event-type", "chunk") != "chunk":
                return None, b""
            return None, b64decode(jsontext.loads(frame[payload_start:-_CHECKSUM])["bytes"])
        except (ValueError, LookupError, TypeError):
            return None, frame

    def wrap(self, data: bytes, name: str | None = None) -> bytes:
        headers = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
        return write_frame(headers, b'{"bytes":"%b"}' % b64encode(data))


def write_frame(headers: dict[str, str], payload: bytes) -> bytes:
    written = b""
    for name, value in headers.items():
        key, text = name.encode(), value.encode()
        written += bytes([len(key)]) + key + bytes([_STRING]) + len(text).to_bytes(2) + text
    prelude = _checked(_LENGTHS.pack(_PRELUDE + len(written) + len(payload) + _CHECKSUM, len(written)))
    return _checked(prelude + written + payload)


def _checked(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(_CHECKSUM)


def _read_headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data):
        name_end = at + 1 + data[at]
        name, kind = data[at + 1 : name_end], data[name_end]
        at = name_end + 1
        if kind in _FIXED_SIZES:
            at += _FIXED_SIZES[kind]
            continue
        end = at + 2 + int.from_bytes(data[at : at + 2])
        if kind == _STRING:
            headers[name.decode()] = data[at + 2 : end].decode()
        at = end
    return headers
