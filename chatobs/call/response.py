"""A model's reply."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct, structs

from chatobs.call import jsontext
from chatobs.call.errors import EditError, UnreadableError
from chatobs.call.format import FORMATS
from chatobs.call.message import Message, ToolCall
from chatobs.call.usage import NO_USAGE, Usage

STORED_VERSION = 1

# The finish reasons of OpenAI and its compatibles, Anthropic, Gemini, Bedrock and Ollama, in lower case.
TRUNCATED = ("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
FILTERED = (
    *("content_filter", "content_filtered", "refusal", "guardrail_intervened"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii", "model_armor", "jailbreak"),
    *("image_safety", "image_recitation", "image_prohibited_content"),
)


class ChatResponse(Struct, frozen=True, gc=False, kw_only=True):
    """The facts of a reply, and its body, from which messages are read on demand."""

    id: str | None = None
    model: str | None = None
    usage: Usage = NO_USAGE
    finish_reasons: tuple[str, ...] = ()
    """The provider's own words, one for each choice that finished."""
    tool_names: tuple[str, ...] = ()
    service_tier: str | None = None
    cost: float | None = None
    """USD, where the provider reports it."""
    dimensions: int | None = None
    """The length of an embedding."""
    error_type: str | None = None
    """Set for an error inside a successful HTTP response. Always a word of ours, never the provider's text."""
    unreadable: bool = False
    """The reply was past a limit, so its content is unknown."""
    format: str | None = None
    """The wire format of `body`; `None` for a reply that `of` made."""
    body: bytes | None = None
    """The reply as that format's non-streamed JSON; `None` if nobody asked to keep it."""

    @classmethod
    def of(
        cls,
        text: str = "",
        *,
        tool_calls: Iterable[ToolCall] = (),
        usage: Usage = NO_USAGE,
        model: str | None = None,
        finish_reason: str | None = None,
    ) -> "ChatResponse":
        """A reply that fits any wire format. `finish_reason` takes OpenAI's words."""
        _require_text(text)
        calls = [{"name": call.name, "arguments": call.arguments, "id": call.id} for call in tool_calls]
        return cls(
            model=model,
            usage=usage,
            finish_reasons=(finish_reason or ("tool_calls" if calls else "stop"),),
            tool_names=tuple(str(call["name"]) for call in calls),
            body=jsontext.dumps({"text": text, "tool_calls": calls}),
        )

    def __repr__(self) -> str:
        return f"ChatResponse(model={self.model!r}, finish_reasons={self.finish_reasons}, usage={self.usage})"

    @property
    def messages(self) -> list[Message]:
        """One message for each choice; for an agent's run, all that it produced."""
        if self.unreadable:
            raise UnreadableError("the reply is past chatobs's limit on size or nesting, so it cannot be read")
        if self.body is None:
            return []
        body = _decode(self.body)
        if self.format is None:
            return [Message("assistant", body["text"], [ToolCall(**call) for call in body["tool_calls"]])]
        return FORMATS[self.format].replies.read_messages(body)

    @property
    def text(self) -> str:
        """The first choice's text."""
        return next((message.text for message in self.messages if message.role == "assistant"), "")

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The first choice's tool calls."""
        return next((message.tool_calls for message in self.messages if message.role == "assistant"), [])

    @property
    def finish_reason(self) -> str | None:
        return self.finish_reasons[0] if self.finish_reasons else None

    def has_choice(self, choice: int) -> bool:
        """An agent numbers its messages as they arrive and may take some back, so there any number will do."""
        is_run = self.format is not None and FORMATS[self.format].operation == "agent"
        return self.body is not None and choice >= 0 and (choice < max(1, len(self.messages)) or is_run)

    def replace(self, *, text: str, choice: int = 0) -> "ChatResponse":
        """A reply with one choice's text replaced. That choice's logprobs go too, since they spell the old text."""
        _require_text(text)
        if self.body is None or not self.has_choice(choice):
            raise EditError(f"the reply has no choice {choice} to edit; answer with ChatResponse.of(text) instead")
        body = _decode(self.body)
        if self.format is None:
            body["text"] = text
        else:
            FORMATS[self.format].replies.replace_text(body, choice, text)
        return structs.replace(self, body=jsontext.dumps(body))

    def to_json(self) -> str:
        """Everything in the reply, for `from_json`."""
        stored = msgspec.to_builtins(structs.replace(self, body=None))
        body = None if self.body is None else self.body.decode(errors="surrogateescape")
        return json.dumps({"version": STORED_VERSION, **stored, "body": body})

    @classmethod
    def from_json(cls, text: str | bytes) -> "ChatResponse":
        stored: Any = jsontext.loads(text)
        version = stored.get("version") if isinstance(stored, Mapping) else None
        if version != STORED_VERSION:
            raise ValueError(f"expected ChatResponse.to_json() output of version {STORED_VERSION}, found {version!r}")
        body = stored.pop("body", None)
        response = msgspec.convert(stored, cls)
        if response.format is not None and response.format not in FORMATS:
            raise ValueError(f"the stored reply is in the unknown wire format {response.format!r}")
        if not isinstance(body, str | None):
            raise ValueError("the stored reply's body must be text")
        return structs.replace(response, body=None if body is None else body.encode(errors="surrogateescape"))


def _decode(body: bytes) -> Any:
    """As leniently as the wire format did when it summarised this body."""
    return jsontext.loads(body.removeprefix(BOM_UTF8).decode(errors="replace"))


def _require_text(text: object) -> None:
    if not isinstance(text, str):
        raise TypeError(f"text must be a str, not {type(text).__name__}")
