"""How a format spells a prompt: what is common to all of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

from chatobs.call.errors import EditError, UnreadableError
from chatobs.call.jsontext import Json
from chatobs.call.message import Message, Part, ToolCall
from chatobs.call.prompt import Prompt, Tool
from chatobs.wire.requests.blocks import OPAQUE, Block, Kind, block_origin, read_block, write_blocks
from chatobs.wire.requests.notes import Notes, with_notes_written
from chatobs.wire.requests.origin import Origin, own
from chatobs.wire.requests.shape import Shape
from chatobs.wire.requests.tree import assign, get

Content = str | list[Part] | None

SYSTEM_ROLES = ("system", "developer")
_BARE_TEXT = Kind("text", ("",))
_TEXT_OR_NONE = (str, type(None))


class Dialect(ABC):
    """Works on a plain view of the body's prompt fields, which it never changes."""

    name: str
    fields: tuple[str, ...]
    roles: Mapping[str, str]
    """The format's word for each role that it can carry."""
    kinds: Mapping[str, Kind] = {}
    """By a block's `type`."""
    asides: Mapping[str, Kind] = {}
    """Fields beside the conversation that hold text for the model. Their texts are parts of the last message."""
    notes: Notes | None = None
    note_fields: frozenset[str] = frozenset()
    """Fields beside the conversation that hold notes, and stay in `options.extra` too."""
    tool_shapes: Mapping[str, Shape] = {}
    """By a tool's `type`; "function" is the usual one. Tools of other types are run by the provider."""
    tool_settings: tuple[str, ...] = ()
    """Fields that providers refuse in a request without tools."""
    has_names = False

    @abstractmethod
    def read_messages(self, view: Json) -> list[Message]: ...

    @abstractmethod
    def write_messages(self, view: Json, messages: list[Message]) -> Json: ...

    def read(self, view: Json) -> Prompt:
        messages = self.read_conversation(view)
        if self.notes:
            self.notes.add_to(messages)
        return Prompt(messages, self.read_tools(view))

    def read_conversation(self, view: Json) -> list[Message]:
        """The messages, with the texts of the `asides`."""
        messages = self.read_messages(view)
        for field in self.asides:
            if field in view:
                read = read_block(self.name, field, view[field], self.asides[field])
                if parts := [part for part in read if part.text is not None]:
                    messages = messages or [Message("user")]
                    messages[-1].content = [*messages[-1].parts, *parts]
        return messages

    def write(self, view: Json, prompt: Prompt) -> Json:
        _expect(prompt.messages, Message, "prompt.messages")
        _expect(prompt.tools, Tool, "prompt.tools")
        for message in prompt.messages:
            self._check(message)
        view, messages = self._write_asides(view, list(self._sendable(prompt.messages)))
        if prompt.tools and not self.tool_shapes:
            raise EditError("it has no prompt.tools; leave them out, or match on chat calls only")
        if not prompt.tools and self.read_tools(view):
            view = {key: value for key, value in view.items() if key not in self.tool_settings}
        return self.write_tools(self.write_messages(view, messages), prompt.tools)

    def listed(self, value: Any, field: str, *, required: bool = False) -> list[Any]:
        if value is None and not required:
            return []
        if not isinstance(value, list):
            raise UnreadableError(f"{field} is " + ("missing" if value is None else "not a list"))
        return value

    def objects(self, value: Any, field: str, *, required: bool = False) -> list[Json]:
        items = value if type(value) is list else self.listed(value, field, required=required)
        for item in items:
            if not isinstance(item, dict):
                raise UnreadableError(f"an item of {field} is not an object")
        return items

    def with_list(self, node: Json, pattern: str, items: list[Any], *, required: bool = False) -> Json:
        """Set a list. One that is optional goes when it is emptied, since providers refuse some empty lists."""
        old = get(node, pattern)
        if items != ([] if old is None else self.listed(old, pattern)):
            node = assign(node, pattern, items if items or required else None)
        return node

    def role_of(self, raw: Json) -> str:
        role = raw.get("role")
        if not isinstance(role, str):
            raise UnreadableError("a message has no role")
        return role

    def spell_role(self, message: Message, origin: Origin | None) -> Any:
        """A role that was not edited is the caller's affair, known or not."""
        if origin is not None and origin.seen == message.role:
            return origin.raw.get("role")
        if not isinstance(message.role, str) or message.role not in self.roles:
            raise EditError(f"it has no Message.role {message.role!r}; use one of: {', '.join(self.roles)}")
        if message.tool_calls and (message.role != "assistant" or not self.tool_shapes):
            raise EditError(f"a {message.role!r} message has no tool_calls; put them on an 'assistant' message")
        return self.roles[message.role]

    def can_name(self, message: Message) -> bool:
        """A tool's result may always be named: a format that has no place for the name has the call's id."""
        return self.has_names or message.role == "tool"

    def kind_of(self, block: Json) -> Kind:
        return self.kinds.get(type_of(block, "text" if "text" in block else ""), OPAQUE)

    def text_block(self, text: str, role: str) -> Json:
        return {"type": "text", "text": text}

    def read_parts(self, block: Any, position: int) -> list[Part]:
        kind = self.kind_of(block) if isinstance(block, dict) else _BARE_TEXT
        return read_block(self.name, "content", block, kind, position)

    def read_content(self, value: Any) -> Content:
        if value is None or isinstance(value, str):
            return value
        blocks = self.listed(value, "a message's content")
        return [part for position, block in enumerate(blocks) for part in self.read_parts(block, position)]

    def blocks(self, parts: list[Part], role: str) -> list[Block]:
        return write_blocks(self.name, parts, lambda text: self.text_block(text, role))

    def write_content(self, content: Content, role: str, old: Any) -> Any:
        """A string where that loses nothing, unless both the message and what it was read from hold a list."""
        if not isinstance(content, list):
            return content
        blocks = self.blocks(content, role)
        if len(blocks) == 1 and blocks[0].position < 0 and not isinstance(old, list):
            return blocks[0].value["text"]
        values = [block.value for block in blocks]
        return values if values or old == [] else None if old is None else ""

    def only_text(self, message: Message, field: str) -> str:
        """The message as a string, for a field that holds nothing else."""
        for part in message.parts:
            if part.text is None:
                raise EditError(f"{field} holds only text, not a Part of type {part.type!r}; remove that part")
        return "".join(part.text or "" for part in message.parts)

    def read_call(self, raw: Any, shape: Shape, home: str, position: int = 0) -> ToolCall:
        return ToolCall(**shape.read(raw), origin=Origin(self.name, home, raw, position=position))

    def read_tools(self, view: Json) -> list[Tool]:
        return [self.read_tool(raw) for raw in self.objects(view.get("tools"), "tools")]

    def write_tools(self, view: Json, tools: list[Tool]) -> Json:
        return self.with_list(view, "tools", [self.write_tool(tool) for tool in tools])

    def read_tool(self, raw: Json) -> Tool:
        kind = type_of(raw, "function")
        if kind in self.tool_shapes:
            return Tool(**self.tool_shapes[kind].read(raw), origin=Origin(self.name, kind, raw))
        name = raw.get("name")
        return self.provider_tool(name if isinstance(name, str) else kind, raw)

    def provider_tool(self, name: str, raw: Json, group: Any = None) -> Tool:
        return Tool(name, origin=Origin(self.name, "provider", raw, name, group=group))

    def write_tool(self, tool: Tool) -> Any:
        origin = own(tool, self.name)
        if isinstance(tool.origin, Origin) and tool.origin.home == "provider":
            if origin is None or (tool.name, tool.description, tool.parameters) != (origin.seen, None, None):
                raise EditError(f"the provider's own tool {tool.origin.seen!r} cannot be changed; keep or remove it")
            return origin.raw
        shape = self.tool_shapes[origin.home if origin else "function"]
        return shape.write(tool, origin and origin.raw)

    def _sendable(self, messages: list[Message]) -> Iterator[Message]:
        """The messages with their notes written, and without foreign reasoning."""
        for message in messages:
            if not isinstance(message.content, list) or not [
                part for part in message.content if part.type in ("other", "reasoning")
            ]:
                yield message
                continue
            message = with_notes_written(message)
            # Providers take back only reasoning as they sent it, with its signature.
            parts = [part for part in message.parts if part.type != "reasoning" or block_origin(part, self.name)]
            if len(parts) == len(message.parts):
                yield message
            elif parts or message.tool_calls:
                yield message.replace(content=parts or None)

    def _write_asides(self, view: Json, messages: list[Message]) -> tuple[Json, list[Message]]:
        """Write the parts that belong to fields beside the conversation, and take them out of their messages."""
        if not any(view.get(field) is not None for field in self.asides):
            return view, messages
        kept = []
        for message in messages:
            rest = [part for part in message.parts if not block_origin(part, self.name, *self.asides)]
            for field in self.asides:
                parts = [part for part in message.parts if block_origin(part, self.name, field)]
                for block in self.blocks(parts, message.role):
                    view = view | {field: block.value}
            if len(rest) == len(message.parts):
                kept.append(message)
            elif rest or message.tool_calls or message.origin is not None:
                kept.append(message.replace(content=rest))
        return view, kept

    def _check(self, message: Message) -> None:
        if not isinstance(message.content, _TEXT_OR_NONE):
            _expect(message.content, Part, "Message.content, unless it is a str,")
            _expect([part.text for part in message.parts if part.text is not None], str, "the texts of parts")
        _expect(message.tool_calls, ToolCall, "Message.tool_calls")
        for field in ("name", "tool_call_id"):
            if not isinstance(getattr(message, field), _TEXT_OR_NONE):
                raise EditError(f"Message.{field} must be a str or None")
        if message.name is not None and not self.can_name(message):
            raise EditError("it has no Message.name; leave that None, or put the name in the text")


def type_of(raw: Json, default: str) -> str:
    kind = raw.get("type")
    return kind if isinstance(kind, str) else default


def text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def with_text(node: Json, pattern: str, text: str | None) -> Json:
    """Set a string, unless it is what `text_or_none` read there."""
    return node if text == text_or_none(get(node, pattern)) else assign(node, pattern, text)


def with_call_id(result: Json, key: str, message: Message, *, new: bool) -> Json:
    """Say which call a tool's result answers. Only a result that the caller sent that way may lack it."""
    if message.tool_call_id is None and (new or isinstance(result.get(key), str)):
        raise EditError("a 'tool' message needs a tool_call_id; give it the id of the ToolCall that it answers")
    return with_text(result, key, message.tool_call_id)


def _expect(items: object, kind: type, field: str) -> None:
    if not isinstance(items, list) or (items and not all(isinstance(item, kind) for item in items)):
        raise EditError(f"{field} must be a list of {kind.__name__} objects")
