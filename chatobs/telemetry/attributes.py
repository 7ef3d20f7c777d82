"""Writing attributes that are known to be valid. All use of the SDK span's private attributes is in this module."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from types import MethodType
from typing import Any

from opentelemetry.trace import INVALID_SPAN_CONTEXT


def set_valid(span: Any, attributes: Mapping[str, Any]) -> None:
    """`set_attributes` for a recording span, and for text, numbers and tuples of text.

    The SDK checks the type of every key and value, which would be a tenth of a call's overhead. So where nobody has
    changed that method and none of the SDK's limits can apply, the values go straight into the span.
    """
    method = span.set_attributes
    held: Any = getattr(span, "_attributes", None)
    holder: Any = type(held)
    if (
        type(method) is MethodType
        and _is_as_expected(method.__func__, holder)
        and held.max_value_len is None
        and len(held._dict) + len(attributes) <= (held.maxlen or 0)
    ):
        held._dict.update(attributes)
    else:
        method(attributes)


@lru_cache(maxsize=16)
def _is_as_expected(function: Any, holder: type) -> bool:
    """Whether these are the SDK's own, and a trial span shows what is put straight into it."""
    if getattr(function, "__globals__", {}).get("__name__") != "opentelemetry.sdk.trace":
        return False
    with suppress(Exception):  # Another version of the SDK.
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import _Span

        trial: Any = _Span("trial", INVALID_SPAN_CONTEXT, resource=Resource.get_empty())
        held = trial._attributes
        held._dict.update(key="value")
        has_limits = hasattr(held, "maxlen") and hasattr(held, "max_value_len")
        return type(held) is holder and has_limits and trial.attributes == {"key": "value"}
    return False
