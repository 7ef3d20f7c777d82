"""Finding and changing values in JSON. Only `take` changes the JSON that was given.

A pattern is keys joined by dots. `a|b` is either spelling, `*` is each item or value, and `**` is every
string below; only `find` takes those two. A location is the keys and indexes of one place.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import msgspec

from chatobs.call import jsontext
from chatobs.call.errors import EditError
from chatobs.call.jsontext import Json

Location = tuple[str | int, ...]
Steps = tuple[tuple[str, ...], ...]

_SCALARS = frozenset({str, int, float, bool, type(None)})
_SENTINELS = frozenset({"NotGiven", "Omit"})


def is_sentinel(value: object) -> bool:
    """Whether this is an SDK's way to say that an argument was left out."""
    return type(value).__name__ in _SENTINELS


def plain(value: Any) -> Any:
    """A copy made of dicts and lists, from what an SDK may hold. Iterators are left unread."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, (dict, Mapping)):
        return {key: plain(item) for key, item in value.items() if not is_sentinel(item)}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, msgspec.Raw):
        return jsontext.loads(value)
    if hasattr(type(value), "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return value


def sendable(value: Any, field: str) -> Any:
    """A plain copy of what an interceptor supplied, if it can be sent as JSON."""
    try:
        value = plain(value)
        jsontext.dumps(value)
    except (TypeError, ValueError, RecursionError):
        raise EditError(f"{field} is not JSON; use dicts, lists, strings, numbers and booleans") from None
    return value


def view_of(body: Json, fields: Iterable[str]) -> Json:
    """A plain copy of some fields of a body."""
    view = {}
    for field in fields:
        if field in body:
            if type(value := body[field]) in _SCALARS:
                view[field] = value
            elif not is_sentinel(value):
                view[field] = plain(value)
    return view


def with_changes(body: Json, view: Json, edited: Json) -> Json:
    """The body with the fields that differ between a view and its edit. The others stay the same objects."""
    changed = {key: value for key, value in edited.items() if key not in view or value != view[key]}
    return {key: value for key, value in body.items() if key in edited or key not in view} | changed


@cache
def steps(pattern: str) -> Steps:
    return tuple(tuple(step.split("|")) for step in pattern.split(".") if step)


def locate(node: Any, pattern: str) -> Location:
    """Where a value is, or else where it belongs: under the first spelling of each key that is missing."""
    location: Location = ()
    for spellings in steps(pattern):
        fields = node if isinstance(node, dict) else {}
        key = spellings[0]
        if len(spellings) > 1:
            present = [key for key in spellings if key in fields] or spellings
            key = next((key for key in present if fields.get(key) is not None), present[0])
        location += (key,)
        node = fields.get(key)
    return location


def get(node: Any, pattern: str) -> Any:
    """The first value that is not null."""
    return _get(node, steps(pattern))


def _get(node: Any, rest: Steps) -> Any:
    if not rest:
        return node
    if isinstance(node, dict):
        for key in rest[0]:
            if key in node and (value := _get(node[key], rest[1:])) is not None:
                return value
    return None


def find(node: Any, pattern: str) -> list[tuple[Location, Any]]:
    """Every place that matches, with its value."""
    return _find(node, steps(pattern), (), [])


def _find(node: Any, rest: Steps, at: Location, found: list[tuple[Location, Any]]) -> list[tuple[Location, Any]]:
    if not rest or (rest[0][0] == "**" and isinstance(node, str)):
        found.append((at, node))
    elif (step := rest[0][0]) in ("*", "**"):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            _find(node[key], rest if step == "**" else rest[1:], (*at, key), found)
    elif isinstance(node, dict):
        for key in rest[0]:
            if key in node:
                _find(node[key], rest[1:], (*at, key), found)
    return found


def take(node: Json, rest: Steps) -> Any:
    """Like `get`, but changes `node`: every spelling goes, and so does an object that has nothing else in it."""
    taken = None
    for key in rest[0]:
        value = node.get(key)
        if len(rest) > 1:
            value = take(value, rest[1:]) if isinstance(value, dict) else None
        if len(rest) == 1 or not (isinstance(node.get(key), dict) and node[key]):
            node.pop(key, None)
        if taken is None:
            taken = value
    return taken


def put(node: Any, location: Location, value: Any, *, prune: bool = False) -> Any:
    """A copy with a value set, or removed if it is `None`. `prune` also removes the objects that this empties."""
    if not location:
        return value
    key = location[0]
    if isinstance(key, int):
        return [*node[:key], put(node[key], location[1:], value), *node[key + 1 :]]
    fields = node if isinstance(node, dict) else {}
    old = fields.get(key)
    child = put(old, location[1:], value, prune=prune) if len(location) > 1 else value
    if child is old:
        return node
    if child is None or (prune and value is None and not child):
        return {name: item for name, item in fields.items() if name != key}
    return {**fields, key: child}


def assign(node: Json, pattern: str, value: Any) -> Json:
    """A copy with a value set under the spelling in use, or removed if it is `None`."""
    edited: Json = put(node, locate(node, pattern), value)
    return edited


def overwrite(node: Json, pattern: str, value: Any) -> Json:
    """Like `assign`, under every spelling in use, and leaving no emptied object behind."""
    found = [location for location, old in find(node, pattern) if old is not None]
    for location in found or [locate(node, pattern)]:
        node = put(node, location, value, prune=True)
    return node


def put_all(node: Any, values: Mapping[Location, Any]) -> Any:
    """A copy with many places that exist set at once, so that a long list is copied once."""
    if () in values:
        return values[()]
    below: dict[Any, dict[Location, Any]] = {}
    for location, value in values.items():
        below.setdefault(location[0], {})[location[1:]] = value
    copy = node.copy() if below else node
    for key, inner in below.items():
        copy[key] = put_all(node[key], inner)
    return copy
