"""Recognising an event that repeats an earlier one, without parsing it.

Most of a stream is one event over and over with other text. A shape is learned from such an event after a full
parse: a head, which later frames must repeat byte for byte, and a pattern for the rest, in which only strings
and counts under ordinary keys may differ. A frame that fits is valid JSON of exactly the same structure, whatever
its text imitates. Patterns hold no text or ids, so streams share them and compile nothing.
"""

import re

from msgspec import Struct

from chatobs.wire.replies.values import COUNT_DIGITS

_MAX_FRAME_BYTES = 2048
_MAX_PATTERNS = 256
_MAX_RECENT = 4

_TEXT_KEYS = (
    rb"content|text|delta|arguments|partial_json|thinking|reasoning|reasoning_content|response|created_at|obfuscation|p"
)
"""Strings that change from one event to the next. A reader that only watches must not depend on them."""
_COUNTER_KEYS = rb"sequence_number|completion_tokens"
_FIXED_KEYS = rb"type|object|index|error|modality|finish_reason|finishReason"
"""Values that decide what an event means. Under any other key, only whether a string is empty may do that."""

_CHARACTERS = rb'[^"\\\x00-\x1f]{0,512}+'
_TEXT = rb'%b(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})%b){0,32}+' % (_CHARACTERS, _CHARACTERS)
_WORD = rb'[^"\\\x00-\x1f]{1,512}+'
_COUNT = rb"(?:0|[1-9][0-9]{0,%d}+)" % (COUNT_DIGITS - 1)
_PADDED_END = rb" {0,64}+\} {0,64}+"
"""Anthropic hides the length of its tokens with spaces around an event's last brace."""
_VALUES = (_TEXT, _WORD, _COUNT)

# In valid JSON, a quote between one of "{," and a letter can only open a string, so these find real keys.
_KEY = rb'[{,] ?"(?:%b)": ?'
_ANY_KEY = _KEY % (rb'(?!(?:%b)")\w++' % _FIXED_KEYS)
_split = re.compile(
    rb'(%b")%b(?=")|(%b")%b(?=")|(%b)%b(?![0-9.eE])' % (_KEY % _TEXT_KEYS, _TEXT, _ANY_KEY, _WORD, _ANY_KEY, _COUNT)
).split
_first_changing = re.compile(rb'"(?:(?:%b)": ?"|(?:%b)": ?[0-9])' % (_TEXT_KEYS, _COUNTER_KEYS)).search

_Parts = tuple[bytes | None, ...]
_patterns: dict[_Parts, re.Pattern[bytes]] = {}
_seen_once: set[int] = set()
_recent: dict[str, tuple[tuple[bytes, re.Pattern[bytes], int], ...]] = {}
"""By format, the latest keys, patterns and least lengths. Trying these is quicker than taking a frame apart."""


class Shape(Struct, frozen=True):
    head: bytes
    rest: re.Pattern[bytes]
    least: int
    """About the length of the rest with no text in it."""


NO_SHAPE = Shape(b"", re.compile(rb"(?!)"), 0)


def learn(format_name: str, frame: bytes, data: bytes, loose: bool) -> Shape | None:
    """The shape of a frame around the valid JSON `data`. A `loose` one is slower, but lets ids and times change."""
    if len(frame) > _MAX_FRAME_BYTES or not (trimmed := frame.rstrip()).endswith(data := data.rstrip()):
        return None
    start = len(trimmed) - len(data)
    if not loose:
        for key, pattern, least in _recent.get(format_name, ()):
            size = frame.find(key, start) + len(key)
            if size >= len(key) and pattern.fullmatch(frame, size):
                return Shape(frame[:size], pattern, least)
        if changing := _first_changing(frame, start):
            start = max(start, changing.start() - 2)
    # Literal bytes, then for each value its key in the place of its kind, and the literal bytes after it.
    parts = _split(trimmed[start:-1].rstrip(b" "))
    if len(parts) == 1:
        return None
    key, layout = parts[1] or parts[2] or parts[3], (*parts[1:], frame[len(trimmed) :].lstrip(b" "))
    compiled = _patterns.get(layout) or _compile(layout)
    least = sum(len(part) for part in layout if part) - len(key)
    if compiled and not loose:
        _recent[format_name] = ((key, compiled, least), *_recent.get(format_name, ())[: _MAX_RECENT - 1])
    return compiled and Shape(frame[:start] + parts[0] + key, compiled, least)


def _compile(parts: _Parts) -> re.Pattern[bytes] | None:
    """Compiling costs as much as parsing hundreds of events, so a shape has to turn up twice."""
    for cache in (_patterns, _seen_once):
        if len(cache) >= _MAX_PATTERNS:
            cache.clear()
    if hash(parts) not in _seen_once:
        _seen_once.add(hash(parts))
        return None
    source = b""
    for at in range(0, len(parts) - 1, 4):
        *keys, literal = parts[at : at + 4]
        if b'["' in (literal or b""):  # A list of strings is content, which must not outlive its call.
            return None
        key, value = next((key, value) for key, value in zip(keys, _VALUES, strict=True) if key)
        source += (re.escape(key) if at else b"") + value + re.escape(literal or b"")
    pattern = _patterns[parts] = re.compile(source + _PADDED_END + re.escape(parts[-1] or b""))
    return pattern
