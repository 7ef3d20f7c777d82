"""Assembling a body from fragments in linear time."""

from collections.abc import Container
from typing import Any

from chatobs.call.jsontext import Json
from chatobs.wire.replies.values import ensure

Place = tuple[Json, str]
"""An object, and one of its keys."""


class Pieces(list[str]):
    """A string that is still growing."""


def append(holder: Json, key: str, text: str) -> None:
    pieces = holder.get(key)
    if type(pieces) is not Pieces:
        pieces = holder[key] = Pieces([pieces] if type(pieces) is str else ())
    pieces.append(text)


def grow(holder: Json, fragment: Json, texts: Container[str]) -> None:
    """Add a fragment: strings under `texts` and lists get longer, objects grow, and other values are replaced.

    Nothing in `fragment` is changed, now or by later calls.
    """
    for key, value in fragment.items():
        if type(value) is str and key in texts:
            append(holder, key, value)
        elif type(value) is list:
            ensure(holder, key, list).extend(value)
        elif type(value) is dict:
            grow(ensure(holder, key, dict), value, texts)
        elif value is not None:
            holder[key] = value


def growing(fragment: Json, texts: Container[str]) -> list[Place]:
    """The strings and lists of a fragment that `grow` would make something longer with."""
    places: list[Place] = []
    for key, value in fragment.items():
        if type(value) is dict:
            places += growing(value, texts)
        elif value and (type(value) is list or key in texts):
            places.append((fragment, key))
    return places


def overwrite(holder: Json, latest: Json) -> None:
    """Take the latest value of each field that has one."""
    for key, value in latest.items():
        if value is not None:
            holder[key] = value


def joined(value: Any) -> Any:
    """A copy of a body in which all `Pieces` are strings."""
    if type(value) is dict:
        return {key: joined(item) for key, item in value.items()}
    if type(value) is list:
        return [joined(item) for item in value]
    return "".join(value) if type(value) is Pieces else value
