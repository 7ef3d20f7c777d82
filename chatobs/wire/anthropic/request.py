"""Requests to Anthropic Messages, directly and through Vertex AI and Bedrock."""

from collections.abc import Mapping
from typing import Any

from chatobs.call.jsontext import Json
from chatobs.call.message import Message, Part
from chatobs.wire.requests.blocks import TEXT, Kind
from chatobs.wire.requests.codec import Codec, PathCodec, names_model_and
from chatobs.wire.requests.dialect import text_or_none, with_call_id
from chatobs.wire.requests.endpoint import VERSION, Endpoint
from chatobs.wire.requests.notes import Notes
from chatobs.wire.requests.options import OptionTable, Thinking
from chatobs.wire.requests.parameters import count
from chatobs.wire.requests.shape import Shape
from chatobs.wire.requests.tree import assign, get, overwrite
from chatobs.wire.requests.turns import TurnDialect

PATH = "/v1/messages"
VERTEX_PATH = r"/publishers/anthropic/models/(?!count-tokens:)(?P<model>[^/]+):(?:rawPredict|streamRawPredict)"
BEDROCK_PATH = r"/model/(?P<model>[^/]+)/invoke(?:-with-response-stream)?"

_EFFORT = "output_config.effort"
_LABELS = ("title", "context")
_TOOL = Shape({"input_schema": {"type": "object"}}, name="name", description="description", parameters="input_schema")
_DOCUMENTS = {
    "text": Kind("file", ("source.data", *_LABELS), mime_type="source.media_type"),
    "content": Kind("file", ("source.content", "source.content.*.text", *_LABELS)),
}
_COMMAND_OUTPUT = Kind("other", ("content.stdout|stderr",))


class _Options(OptionTable):
    required = frozenset({"max_tokens"})

    def read_thinking(self, view: Json) -> Thinking:
        kind = get(view, "thinking.type")
        if kind == "enabled":
            return count(get(view, "thinking.budget_tokens")) or True
        if kind == "adaptive":
            return text_or_none(get(view, _EFFORT)) or True
        return None if kind is None else kind != "disabled"

    def write_thinking(self, view: Json, thinking: Thinking) -> Json:
        if isinstance(thinking, str) or (thinking is True and isinstance(self.read_thinking(view), str)):
            view = overwrite(view, _EFFORT, text_or_none(thinking))
        if not thinking:
            return assign(view, "thinking", None if thinking is None else {"type": "disabled"})
        budget = count(thinking)
        view = assign(view, "thinking.type", "enabled" if budget else "adaptive")
        return assign(view, "thinking.budget_tokens", budget)


class _Citations(Notes):
    def read(self, dialect: str, raw: Any) -> list[Part]:
        """A web search's citation refers to an encrypted result, which cannot be mapped alike."""
        notes = super().read(dialect, raw)
        return [note for note in notes if "encrypted_index" not in raw["citations"][note.origin.slot[1]]]


class _Dialect(TurnDialect):
    name = "anthropic"
    fields = ("system", "messages", "tools")
    system, turns, content = "system", "messages", "content"
    roles: Mapping[str, str] = {
        "system": "system",
        "developer": "system",
        "user": "user",
        "assistant": "assistant",
        "tool": "user",
    }
    kinds: Mapping[str, Kind] = {
        "text": TEXT,
        "thinking": Kind("reasoning", ("thinking",)),
        "redacted_thinking": Kind("reasoning"),
        "image": Kind("image", data="source.data", mime_type="source.media_type"),
        "document": Kind("file", _LABELS, data="source.data", mime_type="source.media_type"),
        "search_result": Kind("other", ("title", "content.*.text")),
        "server_tool_use": Kind("other", ("input.**",)),
        "mcp_tool_use": Kind("other", ("input.**",)),
        "mcp_tool_result": Kind("other", ("content", "content.*.text")),
        "code_execution_tool_result": _COMMAND_OUTPUT,
        "bash_code_execution_tool_result": _COMMAND_OUTPUT,
        "text_editor_code_execution_tool_result": Kind("other", ("content.lines.*",)),
    }
    notes = _Citations("citations.*.cited_text|document_title|title", in_blocks=True)
    tool_shapes: Mapping[str, Shape] = {"function": _TOOL, "custom": _TOOL}
    tool_settings = ("tool_choice",)
    call_shape = Shape(
        {"type": "tool_use"}, object_arguments=True, needs_id=True, id="id", name="name", arguments="input"
    )

    def kind_of(self, block: Json) -> Kind:
        kind = block.get("type")
        if kind == "document":
            return _DOCUMENTS.get(str(get(block, "source.type")), self.kinds["document"])
        # The same field holds base64 when what the server fetched or viewed is no text.
        if kind == "web_fetch_tool_result" and get(block, "content.content.source.type") == "text":
            return Kind("other", ("content.content.source.data", "content.content.title"))
        if kind == "text_editor_code_execution_tool_result" and get(block, "content.file_type") == "text":
            return Kind("other", ("content.content",))
        return super().kind_of(block)

    def is_call(self, block: Json) -> bool:
        return block.get("type") == "tool_use"

    def read_result(self, block: Json) -> Message | None:
        if block.get("type") != "tool_result":
            return None
        content = self.read_content(block.get("content"))
        return Message("tool", content, tool_call_id=text_or_none(block.get("tool_use_id")))

    def write_result(self, message: Message, block: Json | None, names: dict[str | None, str]) -> Json:
        block = with_call_id(block or {"type": "tool_result"}, "tool_use_id", message, new=block is None)
        return self.with_content(block, "content", self.write_content(message.content, "tool", block.get("content")))


class _VertexEndpoint(Endpoint):
    def join(self, base: str, tail: str) -> str:
        return (base or "/v1") + tail  # Here the SDK's base URL includes the version, which a bare host lacks.


class _VertexCodec(PathCodec):
    def is_streaming(self, path: str, body: Json) -> bool:
        return body.get("stream") is True or super().is_streaming(path, body)


_OPTIONS = _Options(
    temperature="temperature",
    top_p="top_p",
    top_k="top_k",
    max_tokens="max_tokens",
    stop="stop_sequences",
    thinking="thinking",
    reasoning_level=_EFFORT,
    output_type="output_config.format.type",
)

REQUESTS = Codec(
    "anthropic-messages", Endpoint(PATH, overlap=VERSION), _OPTIONS, _Dialect(), accepts=names_model_and("messages")
)
VERTEX_REQUESTS = _VertexCodec(
    "anthropic-vertex",
    _VertexEndpoint(
        rf"(?:/projects/[^/]+/locations/[^/]+)?{VERTEX_PATH}", streaming=(":streamRawPredict", ":rawPredict")
    ),
    _OPTIONS,
    _Dialect(),
)
BEDROCK_REQUESTS = PathCodec(
    "anthropic-bedrock",
    Endpoint(BEDROCK_PATH, streaming=("/invoke-with-response-stream", "/invoke")),
    _OPTIONS,
    _Dialect(),
    accepts=lambda body: "anthropic_version" in body and "messages" in body,
)
