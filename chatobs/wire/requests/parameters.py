"""The request parameters that telemetry may record: bounded numbers, and words from fixed lists."""

from collections.abc import Callable, Mapping
from typing import Any

from chatobs.call.jsontext import Json
from chatobs.wire.requests.tree import steps

Reader = Callable[[Any], Any]
"""Returns the value to record, or `None`."""

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

_INT64 = 2**63
_LONGEST_WORD = 32


def number(value: Any) -> float | None:
    kind = type(value)
    return float(value) if (kind is float or kind is int) and -1e308 < value < 1e308 else None


def integer(value: Any) -> int | None:
    return value if type(value) is int and -_INT64 <= value < _INT64 else None


def count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < _INT64 else None


def word(meanings: Mapping[str, Any]) -> Reader:
    return lambda value: meanings.get(value.lower()) if isinstance(value, str) and len(value) < _LONGEST_WORD else None


effort = word({level: level for level in EFFORTS})
output_type = word({"text": "text", "json": "json", "json_object": "json", "json_schema": "json"})

_READERS: dict[str, Reader] = {
    "temperature": number,
    "top_p": number,
    "frequency_penalty": number,
    "presence_penalty": number,
    "max_tokens": count,
    "top_k": lambda value: count(int(value) if type(value) is float and value.is_integer() else value),
    "seed": integer,
    "choice_count": count,
    "reasoning_level": effort,
    "output_type": output_type,
    "encoding_formats": word({"float": ("float",), "base64": ("base64",)}),
}


def parameter_table(patterns: Mapping[str, str], readers: Mapping[str, Reader]) -> Json:
    """For `collect`, which reads each recordable name among `patterns` in one pass over a body."""
    table: Json = {}
    for name, pattern in patterns.items():
        if name in _READERS:
            *parents, last = steps(pattern)
            level = table
            for spellings in parents:
                inner = level.get(spellings[0], {})
                level.update(dict.fromkeys(spellings, inner))
                level = inner
            level.update(dict.fromkeys(last, (name, readers.get(name, _READERS[name]))))
    return table


def collect(node: Json, table: Json, found: dict[str, Any]) -> dict[str, Any]:
    for key in node:
        if key in table:
            rule, value = table[key], node[key]
            if type(rule) is tuple:
                if (value := rule[1](value)) is not None:
                    found[rule[0]] = value
            elif isinstance(value, dict):
                collect(value, rule, found)
    return found
