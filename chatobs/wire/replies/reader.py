"""Reading a reply's events. A format adds what they mean."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Final

from msgspec import structs

from chatobs.call import jsontext
from chatobs.call.errors import UnreadableError
from chatobs.call.jsontext import Json
from chatobs.call.response import ChatResponse
from chatobs.call.usage import NO_USAGE
from chatobs.safety import faults, limits
from chatobs.wire.framing.base import Framing, Unwrapped
from chatobs.wire.replies import shapes
from chatobs.wire.replies.errors import INVALID_RESPONSE, error_in
from chatobs.wire.replies.intake import Intake, PastLimitError
from chatobs.wire.replies.pieces import Place, joined
from chatobs.wire.replies.values import Decode, decode_all, parse

if TYPE_CHECKING:
    from chatobs.call.delta import Delta
    from chatobs.wire.replies.codec import Replies
    from chatobs.wire.replies.relay import Relayer

# What `Reader.absorb` says of an event, and so of later ones of the same shape (see `shapes`).
UNIQUE: Final = 0
REPEATING: Final = 1
"""They each count as one chunk, and tell a reader that keeps no content nothing new."""
RUNNING: Final = 2
"""Likewise, but they carry running totals, so the last of them has to be read."""
ASKED_USAGE: Final = 3
"""The chunk that `hide_usage` removes."""

_MAX_CHOICES = 4096


class Reader(Intake):
    __slots__ = (
        "_decode",
        "_has_events",
        "_kept_bytes",
        "_result",
        "codec",
        "done",
        "ended",
        "error",
        "keep",
        "request",
    )

    decode_outline: Decode = staticmethod(decode_all)
    """Decodes at least the fields of an event that matter when no content is kept."""

    def __init__(self, codec: Replies, request: Json, keep: bool, hide_usage: bool, relayer: Relayer | None) -> None:
        Intake.__init__(self, keep, hide_usage, relayer)
        self.codec = codec
        self.request = request
        self.keep = keep
        self.done = self._has_events = False
        self.ended = False
        """The format's last event has arrived."""
        self.error: Any = None
        self._decode = decode_all if keep else self.decode_outline
        self._kept_bytes = 0
        self._result: ChatResponse | None = None
        self.start()

    @abstractmethod
    def start(self) -> None:
        """Set up the format's own state."""

    @abstractmethod
    def absorb(self, event: Json) -> int:
        """Take in an event, and count it if it is a chunk. Keep its content only under `keep`."""

    @abstractmethod
    def assembled(self) -> Json:
        """The reply so far as a non-streamed body, in which strings may be `Pieces`."""

    def additions(self, event: Json) -> list[Place]:
        """The values of a repeating event that absorbing it appends, or none if the format cannot tell.

        A run of events that each append one text is absorbed as a single event.
        """
        return []

    def choices_finished(self) -> bool:
        """Every choice that was asked for has finished."""
        return False

    def begun_choices_finished(self) -> bool:
        """Every choice that began has finished. That is enough once the body ends, as some servers ignore `n`."""
        return False

    def is_event(self, value: Json) -> bool:
        """Whether a body whose first line is this object is a stream, rather than a whole reply."""
        return False

    @property
    def finished(self) -> bool:
        return self.ended or self.choices_finished()

    def flush(self) -> bytes:
        if self.lane.rests:
            self._take_lane()
        data = self._take(b"", True)
        self.ended = self.ended or self.begun_choices_finished()
        if not self._has_events and self._result is None:
            self._result = ChatResponse(format=self.codec.name, error_type=INVALID_RESPONSE)
        return data

    def release(self, late: list[Delta]) -> bytes:
        return self._relayer.release(late) if self._relayer else b""

    def response(self) -> ChatResponse:
        if self.lane.rests:
            self._take_lane()
        if self._result is None:
            try:
                whole = self.codec.read_whole(bytes(self._rest), self.request) if self._is_json else None
                return whole or self._summary()
            except (RecursionError, PastLimitError):
                self._give_up()
        assert self._result is not None
        return self._result

    def _stop_looking(self) -> None:
        self._give_up()
        if self._relayer:
            raise _unreadable() from None

    def _give_up(self) -> None:
        super()._stop_looking()
        faults.count("limit")
        self._result, self.ended = ChatResponse(format=self.codec.name, unreadable=True), True
        self.start()

    def _summary(self) -> ChatResponse:
        if self._running or self._unread:
            self._catch_up()
        body, content = self.assembled(), None
        if self.error is not None:
            body = {**body, "error": self.error}
        if self.keep:
            body = joined(body)
            content = jsontext.dumps(body)
        response = self.codec.summarise(body, self.request, content)
        return response if self.ended or self.choices_finished() else _cut_short(response)

    def _starts_lines(self, line: bytes) -> bool:
        try:
            value = parse(line) if self.codec.streams else None
        except RecursionError:
            return False
        return type(value) is dict and self.is_event(value)

    def _take_whole(self, content: bytes) -> None:
        self._result = self.codec.read_whole(content, self.request)
        self.done = self.ended = self._result is not None
        if self._relayer and content.strip():
            if self._result is None or self._result.unreadable:
                raise _unreadable()
            self._relayer.take_whole(self._result)

    def _take_frame(self, framing: Framing, frame: bytes, unwrapped: Unwrapped, complete: bool) -> bool:
        name, data = unwrapped
        kind = UNIQUE
        if data[:6] == b"[DONE]":
            self.done = self.ended = self._has_events = True
            if self._unread:
                self._catch_up()
            data = b""
        elif data:
            try:
                event = parse(data, self._decode)
                if type(event) is not dict or (name and "type" not in event):
                    event = self._with_name(event, name)
                if event is None:
                    if self._relayer and (complete or not self._has_events):
                        raise _unreadable()
                    return True  # With a relay, this drops the half event at which a stream broke off.
                kind = self._take_event(event, name)
            except RecursionError:
                raise PastLimitError from None
            if self.keep:
                self._count_kept(len(frame))
            repeats = UNIQUE < kind <= RUNNING and complete and framing.textual and not self._relayer
            if repeats and self.chunks >= self._next_lesson:
                self._learn(self.codec.name, frame, data, running=kind == RUNNING)
        if kind == ASKED_USAGE and self._hiding:
            return False
        if self._relayer:
            # Edits must not reach what was kept of the provider's reply, so the relay gets an event of its own.
            own = (self._with_name(parse(data), name) if self._relayer.edits else event) if data else None
            self._relayer.take(framing, frame, name, own, self.done or (not data and framing.closes(frame)), complete)
        return True

    def _take_event(self, event: Json, name: str | None) -> int:
        if self._running or self._unread:
            self._catch_up()
        self._has_events = True
        kind = self.absorb(event)
        if error := error_in(event):
            self.error, self.done = self.error or error, True
            return UNIQUE
        return kind

    def _with_name(self, value: Any, name: str | None) -> Json | None:
        """The event in a frame's value, whose name may stand in for its type; `None` if there is none."""
        if type(value) is not dict:
            return {"type": name} if name == "error" else None
        if name and (name == "error" or self.codec.named_events):
            value.setdefault("type", name)
        return value

    def _count_kept(self, size: int) -> None:
        self._kept_bytes += size
        if self._kept_bytes > limits.MAX_BODY_BYTES:
            raise PastLimitError

    def _catch_up(self) -> None:
        """Read the frames that were skipped: all of them for their content, or the last one for its totals."""
        if self._skipped:
            rests, chunks = self._unread or [self._skipped], self.chunks
            self._unread, self._skipped = [] if self.keep else None, b""
            if self.keep:
                self._count_kept(len(rests) * len(self._head) + sum(map(len, rests)))
            for event in self._as_one(rests) or map(self._event_of, rests):
                self.absorb(event)
            self.chunks = chunks

    def _as_one(self, rests: list[bytes]) -> list[Json] | None:
        """The last event with the text of all, if they add nothing else."""
        if len(rests) > 2 and (found := self._shape.join(rests)):
            marked, text = found
            event = self._event_of(marked)
            match self.additions(event):
                case [(holder, key)] if holder[key] == shapes.MARK:
                    holder[key] = text
                    return [event]
        return None

    def _event_of(self, rest: bytes) -> Json:
        assert self._framing is not None
        name, data = self._framing.unwrap(self._head + rest)
        return self._with_name(parse(data), name) or {}


def _cut_short(response: ChatResponse) -> ChatResponse:
    """Until a reply has finished, its output count is a placeholder or a running total, and so is a zero input."""
    usage = structs.replace(
        response.usage, output_tokens=None, reasoning_tokens=None, output_audio_tokens=None, output_image_tokens=None
    )
    return structs.replace(response, usage=usage if usage.input_tokens else NO_USAGE, cost=None)


def check_choices(known: int) -> None:
    """Call this before tracking one more choice, so that a stream cannot make a watcher grow without end."""
    if known >= _MAX_CHOICES:
        raise PastLimitError


def _unreadable() -> UnreadableError:
    return UnreadableError("the reply is malformed or past a limit on size or nesting, so listeners cannot see it")
