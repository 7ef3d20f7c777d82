"""Requests to OpenAI Chat Completions, and to the many servers that speak it."""

import re
from collections.abc import Mapping

from chatobs.call.jsontext import Json
from chatobs.call.message import Message, ToolCall
from chatobs.call.options import ChatOptions
from chatobs.call.prompt import Tool
from chatobs.wire.requests.blocks import TEXT, Kind
from chatobs.wire.requests.dialect import Content, Dialect, text_or_none, type_of, with_call_id, with_text
from chatobs.wire.requests.notes import Notes
from chatobs.wire.requests.openai import SAMPLING, OpenAIEndpoint, OpenAIOptions, UsageOnRequestCodec
from chatobs.wire.requests.origin import Origin, own
from chatobs.wire.requests.shape import Shape
from chatobs.wire.requests.tree import assign

PATH = "/(?:chat|agents)/completions"  # Mistral's agents speak this format too.

_PLAIN_TURN = frozenset(("role", "content"))
_refuses_max_tokens = re.compile(r"(?:^|[/.:])(?:o\d|gpt-[5-9])").search


class _Options(OpenAIOptions):
    def pattern_of(self, name: str, options: ChatOptions) -> str:
        # OpenAI's reasoning models take only the newer name, which many other servers do not know.
        if name == "max_tokens" and _refuses_max_tokens(str(options.model)):
            return "max_completion_tokens|max_tokens"
        return super().pattern_of(name, options)


class ChatDialect(Dialect):
    name = "openai-chat"
    fields: tuple[str, ...] = ("messages", "tools", "functions")
    roles: Mapping[str, str] = {role: role for role in ("system", "developer", "user", "assistant", "tool")}
    kinds: Mapping[str, Kind] = {
        "text": TEXT,
        "refusal": Kind("text", ("refusal",)),
        "thinking": Kind("reasoning", ("thinking", "thinking.*.text")),
        "image_url": Kind("image", data="image_url.url"),
        "input_audio": Kind("audio", data="input_audio.data", mime_type="input_audio.format"),
        "audio_url": Kind("audio", data="audio_url.url"),
        "video_url": Kind("video", data="video_url.url"),
        "file": Kind("file", data="file.file_data"),
        "document_url": Kind("file", data="document_url"),
    }
    asides: Mapping[str, Kind] = {"prediction": Kind("other", ("content", "content.*.text"))}
    notes: Notes | None = Notes("refusal", "audio.transcript", "annotations.*.url_citation.title")
    tool_shapes: Mapping[str, Shape] = {
        "function": Shape(
            {"type": "function"},
            name="function.name",
            description="function.description",
            parameters="function.parameters",
        ),
        "custom": Shape({}, name="custom.name", description="custom.description"),
        "functions": Shape({}, name="name", description="description", parameters="parameters"),
    }
    call_shapes: Mapping[str, Shape] = {
        "function": Shape(
            {"type": "function"}, needs_id=True, id="id", name="function.name", arguments="function.arguments"
        ),
        "custom": Shape({}, needs_id=True, id="id", name="custom.name", arguments="custom.input"),
        "function_call": Shape({}, name="name", arguments="arguments"),
    }
    tool_settings: tuple[str, ...] = ("tool_choice", "parallel_tool_calls", "function_call")
    has_names = True
    name_key = "name"

    def read_messages(self, view: Json) -> list[Message]:
        return [self._read_message(raw) for raw in self.objects(view.get("messages"), "messages", required=True)]

    def write_messages(self, view: Json, messages: list[Message]) -> Json:
        return self.with_list(view, "messages", [self._write_message(message) for message in messages], required=True)

    def read_tools(self, view: Json) -> list[Tool]:
        shape = self.tool_shapes["functions"]
        functions = self.objects(view.get("functions"), "functions")
        legacy = [Tool(**shape.read(raw), origin=Origin(self.name, "functions", raw)) for raw in functions]
        return super().read_tools(view) + legacy

    def write_tools(self, view: Json, tools: list[Tool]) -> Json:
        current, legacy = [], []
        # A caller that declares only `functions` reads only `function_call`, so new tools go there too.
        only_legacy = view.get("functions") and not view.get("tools")
        for tool in tools:
            origin = own(tool, self.name, "functions")
            if origin or only_legacy:
                legacy.append(self.tool_shapes["functions"].write(tool, origin and origin.raw))
            else:
                current.append(tool)
        return self.with_list(super().write_tools(view, current), "functions", legacy)

    def read_body(self, raw: Json) -> Content:
        return self.read_content(raw.get("content"))

    def write_body(self, raw: Json, message: Message, *, new: bool) -> Json:
        """Write the content, and which call it answers."""
        content = self.write_content(message.content, message.role, raw.get("content"))
        if content is None and not message.tool_calls and (new or raw.get("content") is not None):
            content = ""
        raw = assign(raw, "content", content)
        if message.role == "tool":
            return with_call_id(raw, "tool_call_id", message, new=new)
        return with_text(raw, "tool_call_id", message.tool_call_id)

    def _read_message(self, raw: Json) -> Message:
        role = self.role_of(raw)
        role = "tool" if role == "function" else role
        message = Message(role, self.read_body(raw), [], None, None, None, Origin(self.name, "messages", raw, role))
        if raw.keys() <= _PLAIN_TURN:
            return message
        message.tool_call_id = text_or_none(raw.get("tool_call_id"))
        message.name = text_or_none(raw.get(self.name_key)) if self.can_name(message) else None
        for call in self.objects(raw.get("tool_calls"), "tool_calls"):
            custom = type_of(call, "") == "custom" and "custom" in self.call_shapes
            message.tool_calls.append(self._read_call(call, "custom" if custom else "function"))
        if isinstance(raw.get("function_call"), dict) and "function_call" in self.call_shapes:
            message.tool_calls.append(self._read_call(raw["function_call"], "function_call"))
        return message

    def _read_call(self, raw: Json, home: str) -> ToolCall:
        return self.read_call(raw, self.call_shapes[home], home)

    def _write_message(self, message: Message) -> Json:
        origin = own(message, self.name, "messages")
        raw = origin.raw if origin else {}
        if new := origin is None or origin.seen != message.role:
            raw = assign(raw, "role", self.spell_role(message, origin))
        raw = self.write_body(raw, message, new=new)
        if raw.keys() <= _PLAIN_TURN and not message.tool_calls and message.name is None:
            return raw
        calls, legacy = [], None
        for call in message.tool_calls:
            source = own(call, self.name)
            written = self.call_shapes[source.home if source else "function"].write(call, source and source.raw)
            if source and source.home == "function_call":
                legacy = written
            else:
                calls.append(written)
        if legacy is not None or (isinstance(raw.get("function_call"), dict) and "function_call" in self.call_shapes):
            raw = assign(raw, "function_call", legacy)
        raw = self.with_list(raw, "tool_calls", calls)
        return with_text(raw, self.name_key, message.name) if self.can_name(message) else raw


REQUESTS = UsageOnRequestCodec(
    "openai-chat",
    OpenAIEndpoint(PATH),
    _Options(
        **SAMPLING,
        max_tokens="max_tokens|max_completion_tokens",
        thinking="reasoning_effort",
        reasoning_level="reasoning_effort",
        output_type="response_format.type",
    ),
    ChatDialect(),
)
