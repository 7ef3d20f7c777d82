"""Requests to OpenAI's Responses API. Each item of `input` is one message."""

from collections.abc import Mapping
from itertools import groupby, takewhile
from typing import Any

from chatobs.call.errors import UnreadableError
from chatobs.call.jsontext import Json
from chatobs.call.message import Message, Part
from chatobs.wire.requests.blocks import OPAQUE, TEXT, Kind, block_origin, read_block
from chatobs.wire.requests.codec import Codec, names_model_and
from chatobs.wire.requests.dialect import Content, Dialect, text_or_none, type_of, with_call_id
from chatobs.wire.requests.notes import Notes
from chatobs.wire.requests.openai import OpenAIEndpoint, OpenAIOptions
from chatobs.wire.requests.origin import Origin, own
from chatobs.wire.requests.shape import Shape
from chatobs.wire.requests.tree import assign

PATH = "/responses(?:/compact)?"

_CALLS = {
    "function_call": Shape({"type": "function_call"}, needs_id=True, id="call_id", name="name", arguments="arguments"),
    "custom_tool_call": Shape({}, needs_id=True, id="call_id", name="name", arguments="input"),
}
_RESULTS = ("function_call_output", "custom_tool_call_output")
_OTHER_ITEMS = {
    "reasoning": Kind("reasoning", ("summary.*.text", "content.*.text")),
    "mcp_call": Kind("other", ("arguments", "output")),
    "mcp_approval_request": Kind("other", ("arguments",)),
    "file_search_call": Kind("other", ("queries.*", "results.*.text")),
    "web_search_call": Kind("other", ("action.query", "action.queries.*")),
    "code_interpreter_call": Kind("other", ("code", "outputs.*.logs")),
    "computer_call": Kind("other", ("action.text", "actions.*.text")),
    "computer_call_output": Kind("image", data="output.image_url"),
    "image_generation_call": Kind("image", data="result"),
    "shell_call": Kind("other", ("action.commands.*",)),
    "shell_call_output": Kind("other", ("output.*.stdout|stderr",)),
    "local_shell_call": Kind("other", ("action.command.*",)),
    "local_shell_call_output": Kind("other", ("output",)),
    "apply_patch_call": Kind("other", ("operation.diff",)),
    "apply_patch_call_output": Kind("other", ("output",)),
}


class _Dialect(Dialect):
    name = "openai-responses"
    fields = ("instructions", "input", "tools")
    roles: Mapping[str, str] = {role: role for role in ("system", "developer", "user", "assistant", "tool")}
    kinds: Mapping[str, Kind] = {
        "text": TEXT,
        "input_text": TEXT,
        "output_text": TEXT,
        "refusal": Kind("text", ("refusal",)),
        "input_image": Kind("image", data="image_url"),
        "input_audio": Kind("audio", data="input_audio.data", mime_type="input_audio.format"),
        "input_file": Kind("file", data="file_data"),
    }
    asides: Mapping[str, Kind] = {"prompt": Kind("other", ("variables.*", "variables.*.text"))}
    notes = Notes("annotations.*.title", in_blocks=True)
    tool_shapes: Mapping[str, Shape] = {
        # Without `strict` this API assumes it, and then reads an ordinary schema as all required.
        "function": Shape(
            {"type": "function", "strict": False, "parameters": {"type": "object", "properties": {}}},
            name="name",
            description="description",
            parameters="parameters",
        ),
        "custom": Shape({}, name="name", description="description"),
    }
    tool_settings = ("tool_choice",)

    def read_messages(self, view: Json) -> list[Message]:
        instructions, items = view.get("instructions"), view.get("input")
        if not isinstance(instructions, str | None):
            raise UnreadableError("instructions is not text")
        messages = [] if instructions is None else [Message("system", instructions)]
        if isinstance(items, str):
            return [*messages, Message("user", items)]
        return messages + [self._read_item(item) for item in self.objects(items, "input")]

    def write_messages(self, view: Json, messages: list[Message]) -> Json:
        system = list(takewhile(self._is_instruction, messages))
        instructions = "\n\n".join(self.only_text(message, "instructions") for message in system)
        view = assign(view, "instructions", instructions if system else None)
        items = [item for message in messages[len(system) :] for item in self._write_items(message)]
        if not isinstance(view.get("input"), str):
            return self.with_list(view, "input", items, required=True)
        text = text_or_none(items[0].get("content")) if items else None
        return view | {"input": text if items == [{"role": "user", "content": text}] else items}

    def text_block(self, text: str, role: str) -> Json:
        if role == "assistant":
            return {"type": "output_text", "text": text, "annotations": []}
        return {"type": "input_text", "text": text}

    def _is_instruction(self, message: Message) -> bool:
        return message.role == "system" and not message.tool_calls and not own(message, self.name, "message")

    def _read_item(self, item: Json) -> Message:
        kind = type_of(item, "message" if "role" in item or "content" in item else "")
        message = Message("tool" if kind.endswith("_output") else "assistant", id=text_or_none(item.get("id")))
        if message.role == "tool":
            message.tool_call_id = text_or_none(item.get("call_id"))
        if kind == "message":
            message.role, message.content = self.role_of(item), self.read_content(item.get("content"))
            message.origin = Origin(self.name, "message", item, message.role)
        elif kind in _RESULTS:
            message.content = self.read_content(item.get("output"))
            message.origin = Origin(self.name, "result", item, "tool")
        elif kind in _CALLS:
            message.tool_calls.append(self.read_call(item, _CALLS[kind], kind))
        else:
            message.content = read_block(self.name, "item", item, _OTHER_ITEMS.get(kind, OPAQUE))
        return message

    def _write_items(self, message: Message) -> list[Json]:
        origin = own(message, self.name, "result") if message.role == "tool" else None
        origin = origin or own(message, self.name, "message")
        if origin and message.role == "tool" and origin.seen != "tool":
            origin = None
        role = self.spell_role(message, origin)
        items = []
        if isinstance(message.content, list) and message.content:
            for whole, run in groupby(message.content, self._is_item):
                parts = list(run)
                if whole:
                    items += [block.value for block in self.blocks(parts, message.role)]
                else:
                    items.append(self._write_item(message, parts, role, origin))
        elif message.content or origin or not message.tool_calls:
            items.append(self._write_item(message, message.content, role, origin))
        for call in message.tool_calls:
            source = own(call, self.name)
            items.append(_CALLS[source.home if source else "function_call"].write(call, source and source.raw))
        return items

    def _is_item(self, part: Part) -> bool:
        return block_origin(part, self.name, "item") is not None

    def _write_item(self, message: Message, content: Content, role: Any, origin: Origin | None) -> Json:
        if message.role == "tool" and not (origin and origin.home == "message"):
            item = origin.raw if origin else {"type": "function_call_output"}
            item, key = with_call_id(item, "call_id", message, new=origin is None), "output"
        elif origin and (origin.seen == "assistant") == (message.role == "assistant"):
            item, key = assign(origin.raw, "role", role), "content"
            if isinstance(content, str) and "id" in item and isinstance(item.get(key), list):
                content = [Part("text", content)]  # An item with an id takes only a list.
        else:
            # The assistant's text blocks are of another type than everyone else's.
            item, key = {"role": role}, "content"
            if isinstance(content, list):
                content = [Part("text", part.text) if part.type == "text" else part for part in content]
        written = self.write_content(content, message.role, item.get(key))
        if written is None and (origin is None or item.get(key) is not None):
            written = ""
        return assign(item, key, written)


REQUESTS = Codec(
    "openai-responses",
    OpenAIEndpoint(PATH),
    OpenAIOptions(
        temperature="temperature",
        top_p="top_p",
        max_tokens="max_output_tokens",
        thinking="reasoning.effort",
        reasoning_level="reasoning.effort",
        output_type="text.format.type",
    ),
    _Dialect(),
    accepts=names_model_and("input", "instructions", "prompt", "previous_response_id", "conversation"),
)
