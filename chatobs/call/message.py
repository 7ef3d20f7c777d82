"""Messages, in the same words on every wire format.

`origin` is where a wire format keeps the JSON that a value was read from, so that writing it back
loses nothing that chatobs does not model. It is shared between copies and never changed.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from chatobs.call import jsontext

TextMap = Callable[[str], str]


class Replaceable:
    __slots__ = ()

    def replace(self, **changes: Any) -> Self:
        """A copy with the given fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


@dataclass(slots=True)
class Part(Replaceable):
    """A piece of a message: "text", "reasoning", "image", "audio", "video", "file" or "other"."""

    type: str = "text"
    text: str | None = field(default=None, repr=False)
    mime_type: str | None = None
    size: int | None = None
    """Bytes of inline binary data."""
    origin: Any = field(default=None, repr=False)

    def map_text(self, function: TextMap) -> "Part":
        # Providers sign reasoning and refuse it once it is changed.
        text = self.text
        if text is not None and self.type != "reasoning":
            text = (_map_json_text if self.mime_type == "application/json" else _mapped)(function, text)
        return Part(self.type, text, self.mime_type, self.size, self.origin)


@dataclass(slots=True)
class ToolCall(Replaceable):
    """A request to run a tool. `arguments` is JSON text; a dict given here is encoded."""

    name: str
    arguments: str = field(default="{}", repr=False)
    id: str | None = None
    origin: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        given: object = self.arguments
        if not isinstance(given, str):
            self.arguments = jsontext.dumps(given).decode()

    def map_text(self, function: TextMap) -> "ToolCall":
        return ToolCall(self.name, _map_json_text(function, self.arguments), self.id, self.origin)


@dataclass(slots=True)
class Message(Replaceable):
    """One turn. Roles are "system", "developer", "user", "assistant" and "tool" (a tool's result)."""

    role: str
    content: str | list[Part] | None = field(default=None, repr=False)
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_call_id: str | None = None
    name: str | None = field(default=None, repr=False)
    id: str | None = None
    origin: Any = field(default=None, repr=False)

    @property
    def parts(self) -> list[Part]:
        """The content as a list, whichever way it is held."""
        if isinstance(self.content, str):
            return [Part("text", self.content)]
        return self.content or []

    @property
    def text(self) -> str:
        """The text parts, joined. Setting it keeps every other part."""
        if isinstance(self.content, str):
            return self.content
        return "".join(part.text or "" for part in self.parts if part.type == "text")

    @text.setter
    def text(self, text: str) -> None:
        if not isinstance(self.content, list):
            self.content = text
            return
        parts = self.content
        first = next((index for index, part in enumerate(parts) if part.type == "text"), len(parts))
        written = parts[first].replace(text=text) if first < len(parts) else Part("text", text)
        self.content = [*parts[:first], written, *(part for part in parts[first:] if part.type != "text")]

    def replace(self, **changes: Any) -> Self:
        text = changes.pop("text", None)
        message = dataclasses.replace(self, **changes)
        if text is not None:
            message.text = text
        return message

    def copy(self) -> "Message":
        content = self.content
        if isinstance(content, list):
            content = [Part(part.type, part.text, part.mime_type, part.size, part.origin) for part in content]
        calls = [ToolCall(c.name, c.arguments, c.id, c.origin) for c in self.tool_calls] if self.tool_calls else []
        return Message(self.role, content, calls, self.tool_call_id, self.name, self.id, self.origin)

    def map_text(self, function: TextMap) -> "Message":
        content = self.content
        if isinstance(content, str):
            content = _mapped(function, content)
        elif content is not None:
            content = [part.map_text(function) for part in content]
        calls = [call.map_text(function) for call in self.tool_calls] if self.tool_calls else []
        return Message(self.role, content, calls, self.tool_call_id, self.name, self.id, self.origin)


def _mapped(function: TextMap, text: str) -> str:
    result: object = function(text)
    if not isinstance(result, str):
        raise TypeError(f"the function given to map_text must return str, not {type(result).__name__}")
    return result


def _map_json_text(function: TextMap, text: str) -> str:
    """Map the strings inside JSON text, so that escapes hide nothing and the result is still JSON."""

    def walk(value: Any) -> Any:
        if isinstance(value, str):
            return _mapped(function, value)
        if isinstance(value, list):
            return [walk(item) for item in value]
        if isinstance(value, dict):
            return {key: walk(item) for key, item in value.items()}
        return value

    try:
        value = jsontext.loads(text)
    except ValueError:
        return _mapped(function, text)
    mapped = walk(value)
    return text if mapped == value else jsontext.dumps(mapped).decode()
