"""The one place that every exported string passes through."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from chatobs.safety import faults
from chatobs.telemetry import shapes
from chatobs.telemetry.settings import Mask

MASK = "[REDACTED]"
CUT = "…"
MAX_LABEL = 256

_REMEMBERED_LABELS = 2048
_SHORTEST_CREDENTIAL = 6
"""A shorter key is a placeholder such as "none", and masking it would blank ordinary words."""
_LOOK_PAST = 1024
"""How far past a cut the masks look, so that a secret which lies across it is still recognised."""

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
# The usual ids of replies and requests, where they cannot be the start of a key.
_is_plain_id = re.compile(r"(?:chatcmpl-|msg_|resp_|req_)?(?:(?!A|eyJ)[A-Za-z0-9]{1,128}|[0-9a-f-]{1,64})").fullmatch


def _blanked(text: str, places: list[shapes.Place]) -> str:
    if not places:
        return text
    pieces: list[str] = []
    done = 0
    for start, end in sorted(places):
        if start >= done:
            pieces += (text[done:start], MASK)
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _without_secrets(text: str) -> str:
    return _blanked(text, shapes.secrets(text))


def _as_utf8(text: str) -> str:
    try:
        text.encode("utf-16")  # The quickest way to look for half of a surrogate pair.
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def _masked_start(text: str, limit: int, look_past: int, mask: Callable[[str], str]) -> str:
    """The first `limit` characters of the masked text, without masking all of a long one."""
    if len(text) <= limit + 2 * look_past:
        masked = mask(text)
        return masked if len(masked) <= limit else masked[: limit - 1] + CUT
    masked = mask(text[: limit + 2 * look_past])
    # The last stretch may end in the first half of a secret, which no mask could recognise.
    return masked[: max(0, min(limit - 1, len(masked) - look_past))] + CUT


def _mask_label(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", _without_secrets(text))


def identifier(text: str) -> str:
    """`label` for a value that will not come again, such as a response's id."""
    if _is_plain_id(text):
        return text
    return _masked_start(text, MAX_LABEL, _LOOK_PAST, _mask_label)


class _Labels(dict[str, str]):
    def __missing__(self, text: str) -> str:
        safe = identifier(text)
        if len(text) <= MAX_LABEL:
            if len(self) >= _REMEMBERED_LABELS:
                self.clear()
            self[text] = safe
        return safe


LABELS = _Labels()
"""`LABELS[text]` is `label(text)` without the cost of a call."""


def label(value: object) -> str:
    """One bounded line of valid UTF-8, with no control characters and nothing shaped like a key."""
    return LABELS[value if type(value) is str else _text_of(value)]


def _text_of(value: object) -> str:
    try:
        return str.__str__(str(value))
    except Exception:
        return type(value).__name__


class Redactor(NamedTuple):
    """The built-in masks, then the application's own."""

    masks: tuple[Mask, ...] = ()
    credentials: tuple[str, ...] = ()

    def knowing(self, credentials: Iterable[str]) -> "Redactor":
        """A redactor that also masks these exact values."""
        secrets = {secret for secret in credentials if len(secret) >= _SHORTEST_CREDENTIAL}
        return Redactor(self.masks, tuple(sorted(secrets, key=len, reverse=True)))

    def content(self, text: str, limit: int) -> str:
        """Masked, and then cut to `limit` characters. Raises what a mask raises."""
        # The application's masks may need to see the far end of what they match.
        look_past = len(text) if self.masks else _LOOK_PAST + (len(self.credentials[0]) if self.credentials else 0)
        return _masked_start(text, limit, look_past, self._mask)

    def label(self, value: object) -> str:
        """`label` for an id or attribute that the application gave, which its own masks apply to as well."""
        if not self.masks:
            return label(value)
        try:
            return identifier(self._apply_own(_without_secrets(_text_of(value))))
        except Exception as error:
            faults.report("mask", error)
            return MASK

    def _mask(self, text: str) -> str:
        for secret in self.credentials:
            text = text.replace(secret, MASK)
        return _as_utf8(self._apply_own(_blanked(text, shapes.secrets(text) + shapes.personal(text))))

    def _apply_own(self, text: str) -> str:
        for mask in self.masks:
            result: object = mask.sub(_unless_empty, text) if isinstance(mask, re.Pattern) else mask(text)
            if not isinstance(result, str):
                raise TypeError(f"a redact_telemetry function must return str, not {type(result).__name__}")
            text = result
        return text


def _unless_empty(match: re.Match[str]) -> str:
    return MASK if match[0] else ""
