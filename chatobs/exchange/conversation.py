"""Decoding only the end of a long conversation."""

from functools import cache
from itertools import accumulate
from typing import Any

import msgspec

from chatobs.call import jsontext
from chatobs.call.format import WireFormat
from chatobs.call.jsontext import Json
from chatobs.wire.replies.values import Decode, outline

_CONVERSATIONS = ("messages", "input", "contents")
_HEAVIEST_ITEM = 2000


@cache
def _decoder(prompt_fields: frozenset[str]) -> Decode:
    """Skips all but a request's conversation, and divides that into items without decoding them."""
    kinds = {name: list[msgspec.Raw] | str if name in _CONVERSATIONS else Any for name in prompt_fields - {"tools"}}
    return outline(**kinds)


def newest(content: bytes, format: WireFormat, size: int) -> tuple[Json, bool]:
    """A request's conversation from about `size` bytes before its end, and whether that leaves any out."""
    body, cut = _decoder(format.requests.prompt_fields)(content) or {}, False
    for name in _CONVERSATIONS:
        if type(items := body.get(name)) is list:
            if len(content) > size:
                # A long item may be an image, which takes no room, so none counts for much.
                sizes = accumulate(min(len(item), _HEAVIEST_ITEM) for item in reversed(items))
                wanted = next((count for count, total in enumerate(sizes, 1) if total > size), len(items))
                items, cut = items[-wanted:], wanted < len(items)
            body[name] = jsontext.loads(b"[%b]" % b",".join(items))
    return body, cut
