"""What every framing offers."""

from abc import ABC, abstractmethod

BOM = b"\xef\xbb\xbf"

Buffer = bytes | bytearray
Unwrapped = tuple[str | None, bytes]


class Framing(ABC):
    """One instance serves one stream. Every byte belongs to exactly one frame."""

    content_type: str
    textual = False
    """Frames hold their JSON as it is."""

    @abstractmethod
    def end(self, buffer: Buffer, start: int, searched: int) -> int:
        """Where the frame at `start` ends, or -1 if it goes on. An earlier call saw `buffer[:searched]`."""

    @abstractmethod
    def unwrap(self, frame: bytes) -> Unwrapped:
        """The event's name and data. The data is empty for comments and padding."""

    def unwrap_sole(self, read: bytes) -> Unwrapped | None:
        """The same for a read that is plainly one frame, as most are. `None` leaves it to `end` and `unwrap`."""
        return None

    @abstractmethod
    def wrap(self, data: bytes, name: str | None = None) -> bytes:
        """A frame around one line of data."""

    def closes(self, frame: bytes) -> bool:
        """Whether no event can follow this frame, which holds none itself."""
        return False

    def in_sequence(self, frame: bytes) -> bytes:
        """The frame as the next one of a stream in which frames were added or removed."""
        return frame
