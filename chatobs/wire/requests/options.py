"""`ChatOptions` to and from a body, by a table of where each option lives."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from chatobs.call.errors import EditError
from chatobs.call.jsontext import Json
from chatobs.call.options import ChatOptions
from chatobs.wire.requests.parameters import count, integer, number
from chatobs.wire.requests.tree import Location, get, overwrite, put, sendable, steps, take

Thinking = bool | int | str | None


class Extra(dict[str, Any]):
    """The `extra` that was read from a request. A key missing from it was deleted; from any other dict, not named."""

    def copy(self) -> Self:
        return type(self)(self)

    def __or__(self, other: Any) -> Self:  # type: ignore[override]
        return type(self)({**self, **other})


def _stop(value: Any) -> str | list[str] | None:
    if isinstance(value, (list, tuple)) and all(isinstance(item, str) for item in value):
        return list(value)
    return value if isinstance(value, str) else None


def _thinking(value: Any) -> Thinking:
    return value if isinstance(value, (bool, str)) else count(value)


_TYPES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "temperature": (number, "a finite number"),
    "max_tokens": (count, "an int of 0 or more"),
    "top_p": (number, "a finite number"),
    "stop": (_stop, "a str or a list of str"),
    "seed": (integer, "an int of at most 64 bits"),
    "thinking": (_thinking, "a bool, a budget in tokens or an effort such as 'low'"),
}


class OptionTable:
    """Every option but the model. It works on a plain view of the body's fields other than the prompt."""

    required: frozenset[str] = frozenset()
    stop_is_list = True
    merged: tuple[str, ...] = ()
    """Objects in `extra` that hold a part of the prompt too, so that only their edited keys may be written."""

    def __init__(self, **patterns: str) -> None:
        """Where each option, and each parameter that telemetry records, lives."""
        self.patterns = patterns
        self._options = {name: patterns[name] for name in _TYPES if name in patterns}
        self._readers = [(name, _TYPES[name][0], steps(pattern)) for name, pattern in self._options.items()]
        # Objects that hold options beside other fields, such as Ollama's `options`, by depth.
        self._shared = {
            (depth, key)
            for pattern in self._options.values()
            for depth, spellings in enumerate(steps(pattern)[:-1])
            for key in spellings
        } | {(0, key) for key in self.merged}

    def read(self, view: Json) -> ChatOptions:
        """Takes the options out of `view`. What is left is their `extra`."""
        thinking = self.read_thinking(view) if "thinking" in self._options else None
        options = ChatOptions()
        for name, read, place in self._readers:
            for root in place[0]:
                if root in view:
                    setattr(options, name, read(take(view, place)))
                    break
        options.thinking, options.extra = thinking, Extra(view)
        return options

    def write(self, view: Json, before: ChatOptions, after: ChatOptions) -> Json:
        derived = isinstance(after.extra, Extra)
        for name, (read, expected) in _TYPES.items():
            old, value = getattr(before, name), getattr(after, name)
            if value is old or (value == old and isinstance(value, bool) == isinstance(old, bool)):
                continue
            if name not in self._options:
                raise EditError(f"it has no options.{name}; leave that None, or use options.extra for a server's own")
            if value is not None and read(value) is None:
                raise EditError(f"options.{name} must be {expected}, and this {type(value).__name__} is not")
            if value is None and name in self.required:
                if derived:
                    raise EditError(f"it requires options.{name}; set a value instead of None")
            elif name == "thinking":
                view = self.write_thinking(view, value)
            else:
                if name == "stop" and value is not None:
                    value = [value] if self.stop_is_list and isinstance(value, str) else read(value)
                view = overwrite(view, self.pattern_of(name, after), value)
        return self._write_extra(view, (), before.extra, after.extra, derived) if before.extra or after.extra else view

    def pattern_of(self, name: str, options: ChatOptions) -> str:
        return self._options[name]

    def read_thinking(self, view: Json) -> Thinking:
        return _thinking(get(view, self._options["thinking"]))

    def write_thinking(self, view: Json, thinking: Thinking) -> Json:
        """For a format that takes a switch or an effort."""
        if type(thinking) is int:
            raise EditError("it has no budget for options.thinking; use True, False or an effort such as 'low'")
        return overwrite(view, self._options["thinking"], thinking)

    def _write_extra(self, view: Json, at: Location, before: Json, after: Mapping[str, Any], derived: bool) -> Json:
        deleted = dict.fromkeys(key for key in before if derived and key not in after)
        for key, value in {**after, **deleted}.items():
            old = before.get(key)
            if not isinstance(key, str):
                raise EditError(f"the keys of options.extra must be str, not {type(key).__name__}")
            if key in before and key in after and value == old and type(value) is type(old):
                continue
            if (len(at), key) in self._shared and (value is None or isinstance(value, Mapping)):
                rest = old if isinstance(old, dict) else {}
                view = self._write_extra(view, (*at, key), rest, value or {}, derived or value is None)
            else:
                view = put(view, (*at, key), sendable(value, f"options.extra[{key!r}]"), prune=True)
        return view
