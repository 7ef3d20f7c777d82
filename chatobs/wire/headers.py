"""What a reply's headers say: the provider's id for the request, and its rate limits."""

import re
from collections.abc import Iterable

from chatobs.call.live import RateLimit

# A provider's own header precedes `x-request-id`, which any proxy on the way may add. Azure's
# `apim-request-id` is the one that its support asks for.
_REQUEST_IDS = (b"request-id", b"apim-request-id", b"x-amzn-requestid", b"mistral-correlation-id", b"x-request-id")
_RANKS = {name: rank for rank, name in enumerate(_REQUEST_IDS)}
_is_id = re.compile(rb"[\w.:=+/|-]{1,128}").fullmatch
_MAX_DIGITS = 18

_RESOURCES = ("requests", "tokens", "input_tokens", "output_tokens")
_SPELLINGS = ("x-ratelimit-{figure}-{resource}", "anthropic-ratelimit-{resource}-{figure}")
_LIMITS = {
    spelling.format(figure=figure, resource=resource.replace("_", "-")).encode(): (resource, index)
    for spelling in _SPELLINGS
    for resource in _RESOURCES
    for index, figure in enumerate(("remaining", "limit"))
}
_WANTED = frozenset({*_RANKS, *_LIMITS})


def read_headers(raw: Iterable[tuple[bytes, bytes]]) -> tuple[str | None, tuple[RateLimit, ...]]:
    request_id, best = None, len(_RANKS)
    figures: dict[str, list[int | None]] = {}
    for name, value in raw:
        name = name.lower()
        if name not in _WANTED:
            continue
        value = value.strip()
        if name in _RANKS:
            if _RANKS[name] < best and _is_id(value):
                request_id, best = value.decode(), _RANKS[name]
        elif value.isdigit() and len(value) <= _MAX_DIGITS:
            resource, index = _LIMITS[name]
            figures.setdefault(resource, [None, None])[index] = int(value)
    return request_id, tuple([RateLimit(resource, *pair) for resource, pair in figures.items()]) if figures else ()
