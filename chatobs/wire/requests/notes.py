"""Texts that a message or a text block carries beside its own, such as a refusal or what a citation quotes.

A prompt holds them as "other" parts at the end of their message, so that `map_text` reaches them. Replies and
captured content do not.
"""

from dataclasses import replace
from typing import Any, TypeVar

from chatobs.call.message import Message, Part
from chatobs.wire.requests.blocks import Kind, read_block
from chatobs.wire.requests.origin import Origin
from chatobs.wire.requests.tree import Location, put_all, steps

Holder = TypeVar("Holder", Message, Part)


class Notes:
    def __init__(self, *patterns: str, in_blocks: bool = False) -> None:
        """The patterns start at a message's JSON, or with `in_blocks` at that of each of its text blocks."""
        self.kind = Kind("other", patterns)
        self.fields = frozenset(field for pattern in patterns for field in steps(pattern)[0])
        self._in_blocks = in_blocks

    def read(self, dialect: str, raw: Any) -> list[Part]:
        return [part for part in read_block(dialect, "note", raw, self.kind) if part.text is not None]

    def add_to(self, messages: list[Message]) -> None:
        fields, in_blocks = self.fields, self._in_blocks
        for message in messages:
            if not in_blocks:
                if (origin := message.origin) and not fields.isdisjoint(origin.raw):
                    self._add(message, origin)
            elif type(message.content) is list:
                for part in tuple(message.content):
                    origin = part.origin  # Without a slot, the block is a bare string.
                    if origin and origin.slot and part.type == "text" and not fields.isdisjoint(origin.raw):
                        self._add(message, origin)

    def _add(self, message: Message, origin: Origin) -> None:
        # SDKs write a null or an empty list where there are none.
        if any(map(origin.raw.get, self.fields)) and (notes := self.read(origin.dialect, origin.raw)):
            message.content = parts = message.parts
            parts += notes


def with_notes_written(message: Message) -> Message:
    """The message with its notes back in the JSON that they were read from. None is sent without that JSON."""
    texts: dict[int, dict[Location, str]] = {}
    rest = []
    for part in message.parts:
        if part.type == "other" and isinstance(origin := part.origin, Origin) and origin.home == "note":
            texts.setdefault(id(origin.raw), {})[part.origin.slot] = part.text or ""
        else:
            rest.append(part)
    if not texts:
        return message

    def written(holder: Holder) -> Holder:
        origin = holder.origin
        if not isinstance(origin, Origin) or id(origin.raw) not in texts:
            return holder
        return holder.replace(origin=replace(origin, raw=put_all(origin.raw, texts[id(origin.raw)])))

    return written(message.replace(content=[written(part) for part in rest]))
