"""The protocol that a wire format fulfils: bytes to values and back, with no I/O.

Reading never raises on odd input: what has the wrong type counts as absent. Writing never changes its
arguments, and raises `EditError` for what the format cannot carry.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec import Struct, field

if TYPE_CHECKING:
    from chatobs.call.delta import Delta
    from chatobs.call.jsontext import Json
    from chatobs.call.message import Message
    from chatobs.call.options import ChatOptions
    from chatobs.call.prompt import Prompt
    from chatobs.call.response import ChatResponse

Operation = Literal["chat", "embeddings", "agent"]

Relay = Callable[["Delta"], "list[Delta]"]
"""Runs a delta through the listeners, and returns those that came out."""


class RequestCodec(Protocol):
    """`path` is a URL's path as sent: percent-encoded, without its query.

    Only `read_prompt`, `read_messages` and `write_prompt` look inside `prompt_fields`. They need plain JSON there,
    which they share with their result and nobody may change. For every other method those fields may still be
    undecoded, so that its cost does not grow with the prompt.
    """

    prompt_fields: frozenset[str]

    def accepts(self, body: Json) -> bool:
        """Whether a body sent to this format's path on an unknown host is a model call."""

    def is_streaming(self, path: str, body: Json) -> bool: ...

    def model(self, path: str, body: Json) -> str | None: ...

    def parameters(self, body: Json) -> dict[str, Any]:
        """What telemetry may record: numbers, and words from fixed lists.

        Keys: temperature, top_p, frequency_penalty, presence_penalty (floats); max_tokens, top_k, seed,
        choice_count (ints); reasoning_level, output_type (words); encoding_formats (a tuple of words).
        """

    def read_options(self, path: str, body: Json) -> ChatOptions: ...

    def write_options(self, path: str, body: Json, before: ChatOptions, after: ChatOptions) -> tuple[str, Json]:
        """The path and body with the difference applied. Whether the call streams never changes."""

    def read_prompt(self, body: Json) -> Prompt: ...

    def read_messages(self, body: Json) -> list[Message]:
        """The messages of `read_prompt`, without the texts that travel beside them, such as citations."""

    def write_prompt(self, body: Json, prompt: Prompt) -> Json: ...

    def base_path(self, path: str) -> str:
        """The start of `path` that belongs to a base URL, as this format's SDK understands one."""

    def rebase(self, path: str, base_path: str) -> str:
        """The same endpoint under another base URL's path."""

    def unstreamed(self, path: str, body: Json) -> tuple[str, Json]:
        """The same request with no trace of whether it streams."""

    def ask_for_usage(self, body: Json) -> Json | None:
        """A body that makes the stream report usage; `None` if it does anyway or the caller chose."""


Gate = tuple[bytes, int, Callable[[bytes], object]]
"""`head, short, fits`. It admits a read that starts with `head`, if the rest is shorter than `short` or `fits`."""

CLOSED: Gate = (b"", 0, lambda rest: None)


class Lane(Struct, eq=False):
    """The way past `feed` for the middle of a long stream.

    A read that the gate admits goes to the application as it is, and its rest into `rests` while they are fewer than
    `LANE_LENGTH`. The reader takes those in a run before it does anything else. That costs far less than one at a
    time, between which the SDK's own work pushes our code out of the CPU's caches.
    """

    gate: Gate = CLOSED
    """Any call of the reader may change it, once it has taken the rests, which belong to the old head."""
    rests: list[bytes] = field(default_factory=list)


LANE_LENGTH = 256


class StreamReader(Protocol):
    """Reads a reply as its bytes pass, however they are split. A plain JSON body is understood too."""

    chunks: int
    """Events of the reply so far. Comments, pings and events without a choice do not count."""

    done: bool
    """The format's last event, or an error event, has arrived."""

    lane: Lane
    """Always the same one. `chunks` and `done` cover its reads only after `feed`, `flush` or `response`."""

    @property
    def finished(self) -> bool:
        """Every choice has finished, or the format's last event has arrived."""

    def feed(self, data: bytes) -> bytes:
        """Take bytes, and return what the application reads in their place: `data` itself when only watching."""

    def flush(self) -> bytes:
        """The body has ended: take what is left as the last event, and return what the application reads for it."""

    def release(self, late: list[Delta]) -> bytes:
        """With a relay: text that listeners sent as they closed, then the finish frames that were withheld."""

    def response(self) -> ChatResponse:
        """The reply so far, as the provider sent it."""


class ReplyCodec(Protocol):
    def read(self, content: bytes, request: Json) -> ChatResponse:
        """A whole successful HTTP body, which may turn out to be a stream's."""

    def reader(
        self,
        request: Json,
        *,
        keep: bool = False,
        hide_usage: bool = False,
        relay: Relay | None = None,
        rewrite: bool = True,
    ) -> StreamReader:
        """`keep` assembles the content. `hide_usage` removes the chunk that `ask_for_usage` caused.

        With `relay`, which implies `keep`, the application reads the text that it returns. Exceptions from
        it pass through, and a stream that cannot be read raises `UnreadableError` instead of passing unseen.
        Without `rewrite` the relay's result is ignored, for an application that takes the deltas and not the bytes.
        """

    def read_messages(self, body: Any) -> list[Message]: ...

    def replace_text(self, body: Any, choice: int, text: str) -> None:
        """Edit a decoded body in place."""

    def write(self, response: ChatResponse, request: Json, model: str | None) -> bytes:
        """A JSON body for a reply that came from this format, another, or `ChatResponse.of`."""

    def write_stream(self, response: ChatResponse, request: Json, model: str | None) -> tuple[str, list[bytes]]:
        """The same as a stream: its content type and frames."""

    def write_error(self, status: int, message: str) -> bytes:
        """An error body in the provider's shape."""


@dataclass(frozen=True, slots=True, eq=False)
class WireFormat:
    name: str
    family: str
    """Whose protocol this is. It names the provider when the host is unknown."""
    operation: Operation
    span_operation: str
    """The value of `gen_ai.operation.name`."""
    path: str | None
    """A regular expression for the end of the URL's path."""
    key_header: str
    requests: RequestCodec
    replies: ReplyCodec


FORMATS: dict[str, WireFormat] = {}
"""Every known format by name. `chatobs.wire` fills it."""
