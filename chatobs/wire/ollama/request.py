"""Requests to Ollama's native API."""

from collections.abc import Mapping
from typing import Any

from chatobs.call.errors import EditError, UnreadableError
from chatobs.call.jsontext import Json
from chatobs.call.message import Message
from chatobs.wire.openai_chat.request import ChatDialect
from chatobs.wire.requests.blocks import Kind, block_origin, read_block
from chatobs.wire.requests.codec import Codec, names_model_and
from chatobs.wire.requests.dialect import SYSTEM_ROLES, Content, Dialect, with_text
from chatobs.wire.requests.endpoint import Endpoint
from chatobs.wire.requests.inputs import InputDialect
from chatobs.wire.requests.options import OptionTable
from chatobs.wire.requests.parameters import output_type
from chatobs.wire.requests.shape import Shape
from chatobs.wire.requests.tree import assign

CHAT_PATH = "/api/chat"
GENERATE_PATH = "/api/generate"
EMBEDDING_PATH = "/api/embed(?:dings)?"

_IMAGE = Kind("image", data="")


def _read_text(raw: Json, key: str) -> str | None:
    text = raw.get(key)
    if not isinstance(text, str | None):
        raise UnreadableError(f"{key} is not text")
    return text


def _read_body(dialect: Dialect, raw: Json, key: str) -> Content:
    """Text, and the images that stand beside it."""
    text, images = _read_text(raw, key), dialect.listed(raw.get("images"), "images")
    parts = [part for image in images for part in read_block(dialect.name, "images", image, _IMAGE)]
    return [*Message("user", text).parts, *parts] if parts else text


def _write_body(dialect: Dialect, raw: Json, key: str, message: Message) -> Json:
    images = [part for part in message.parts if block_origin(part, dialect.name, "images")]
    rest = [part for part in message.parts if not block_origin(part, dialect.name, "images")]
    raw = assign(raw, key, dialect.only_text(Message("user", rest), key) if rest else None)
    return dialect.with_list(raw, "images", [block.value for block in dialect.blocks(images, message.role)])


class _ChatDialect(ChatDialect):
    name = "ollama"
    fields = ("messages", "tools")
    roles: Mapping[str, str] = {**ChatDialect.roles, "developer": "system"}
    asides: Mapping[str, Kind] = {}
    notes = None
    call_shapes: Mapping[str, Shape] = {
        "function": Shape({}, object_arguments=True, id="id", name="function.name", arguments="function.arguments")
    }
    tool_settings = ()
    has_names = False
    name_key = "tool_name"

    def read_messages(self, view: Json) -> list[Message]:
        # A request without messages loads the model.
        return [] if view.get("messages") is None else super().read_messages(view)

    def read_body(self, raw: Json) -> Content:
        return _read_body(self, raw, "content")

    def write_body(self, raw: Json, message: Message, *, new: bool) -> Json:
        return with_text(_write_body(self, raw, "content", message), "tool_call_id", message.tool_call_id)


class _GenerateDialect(Dialect):
    name = "ollama"
    fields = ("system", "prompt", "images")
    roles: Mapping[str, str] = {"system": "system", "developer": "system", "user": "user"}
    asides: Mapping[str, Kind] = {"suffix": Kind("other", ("",))}

    def read_messages(self, view: Json) -> list[Message]:
        contents = {"system": _read_text(view, "system"), "user": _read_body(self, view, "prompt")}
        return [Message(role, content) for role, content in contents.items() if content is not None]

    def write_messages(self, view: Json, messages: list[Message]) -> Json:
        asked = [message for message in messages if self.spell_role(message, None) == "user"]
        if len(asked) > 1:
            raise EditError(f"it takes one user message, not {len(asked)}; join their texts in prompt.messages")
        system = [self.only_text(message, "system") for message in messages if message.role in SYSTEM_ROLES]
        view = assign(view, "system", "\n\n".join(system) if system else None)
        return _write_body(self, view, "prompt", asked[0] if asked else Message("user"))


class _StreamingCodec(Codec):
    def is_streaming(self, path: str, body: Json) -> bool:
        return body.get("stream") is not False


def _output_type(value: Any) -> Any:
    return "json" if isinstance(value, dict) else output_type(value)


_SAMPLING = ("temperature", "top_p", "top_k", "stop", "seed", "frequency_penalty", "presence_penalty")
_OPTIONS = OptionTable(
    **{name: f"options.{name}" for name in _SAMPLING},
    max_tokens="options.num_predict",
    thinking="think",
    reasoning_level="think",
    output_type="format",
)


def _codec(name: str, path: str, dialect: Dialect, field: str) -> Codec:
    endpoint, readers = Endpoint(path, overlap="/api"), {"output_type": _output_type}
    return _StreamingCodec(name, endpoint, _OPTIONS, dialect, accepts=names_model_and(field), readers=readers)


REQUESTS = _codec("ollama-chat", CHAT_PATH, _ChatDialect(), "messages")
GENERATE_REQUESTS = _codec("ollama-generate", GENERATE_PATH, _GenerateDialect(), "prompt")
EMBEDDING_REQUESTS = Codec(
    "ollama-embeddings",
    Endpoint(EMBEDDING_PATH, overlap="/api"),
    OptionTable(),
    InputDialect("input|prompt", single="prompt"),
    accepts=names_model_and("input", "prompt"),
)
