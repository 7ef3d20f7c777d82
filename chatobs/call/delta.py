"""One step of a streamed reply."""

from typing import Any

from msgspec import Struct, structs

from chatobs.call.errors import EditError


class ToolCallDelta(Struct, frozen=True, gc=False):
    """A fragment of the reply's tool call number `index`."""

    index: int = 0
    id: str | None = None
    name: str | None = None
    arguments: str = ""

    def __repr__(self) -> str:
        return f"ToolCallDelta(index={self.index}, name={self.name!r})"


class Delta(Struct, frozen=True, gc=False):
    """Listeners can edit `text`. The other fields are there to be read."""

    text: str = ""
    choice: int = 0
    """Which of the reply's messages this belongs to."""
    reasoning: str = ""
    tool_calls: tuple[ToolCallDelta, ...] = ()

    def replace(self, **changes: Any) -> "Delta":
        for name in ("reasoning", "tool_calls"):
            if name in changes and changes[name] != getattr(self, name):
                raise EditError(f"a listener can edit a delta's text, but not its {name}")
        return structs.replace(self, **changes)

    def __repr__(self) -> str:
        return f"Delta({len(self.text)} characters, choice={self.choice})"
