"""Recognising an event that repeats an earlier one, without parsing it.

Most of a stream is one event over and over with other text. A shape is learned from such an event after a full
parse: a head, which later frames must repeat byte for byte, and a pattern for the rest, in which only strings
and counts under ordinary keys may differ. A frame that fits is valid JSON of exactly the same structure, whatever
its text imitates. Patterns hold no text or ids, so streams share them and compile nothing.
"""

import re

from msgspec import Struct

from chatobs.wire.replies.values import COUNT_DIGITS, parse

_MAX_FRAME_BYTES = 2048
_MAX_SHAPES = 256
_MAX_RECENT = 4

_TEXT_KEYS = (
    rb"content|text|delta|arguments|partial_json|thinking|reasoning|reasoning_content|response|created_at|obfuscation|p"
)
"""Strings that change from one event to the next. A reader that only watches must not depend on them."""
_COUNTER_KEYS = rb"sequence_number|completion_tokens"
_PASSING_KEYS = (b"created", b"created_at", b"obfuscation", b"p", b"sequence_number")
"""Values of which even a reader that keeps content keeps only the last."""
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
_holds_no_text = re.compile(rb'(?:[^"]++|"(?:%b)": ?"[\w.-]*+"|"[^"\\]*+"\s*+:|"")*+' % _FIXED_KEYS).fullmatch

MARK = "70248163957"
"""Shows where a value of a frame lands in its event. It is valid in a string and as a count."""


class Shape(Struct, frozen=True):
    """What follows the head."""

    key: bytes
    """The end of the head."""
    rest: re.Pattern[bytes]
    capturing: bytes
    """`rest` with a group for each value that is kept. Groups would slow every match, so only `join` uses them."""
    run: re.Pattern[bytes]
    """Any number of rests, each followed by a zero byte, which no rest can hold."""
    least: int
    """About the length of a rest with no text in it."""

    def fitting(self, rests: list[bytes]) -> int:
        """How many fit before the first that does not, or fewer. One match for all takes half the time."""
        joined = b"\0".join(rests) + b"\0"
        found = joined.count(0) == len(rests) and self.run.match(joined)
        return len(rests) - joined.count(0, found.end()) if found else 0

    def join(self, rests: list[bytes]) -> tuple[bytes, str] | None:
        """For rests that fit and differ in one value: the last with `MARK` in its place, and the text of all."""
        pattern = re.compile(self.capturing)
        values, step = pattern.split(b"\0".join(rests)), pattern.groups + 1
        groups = [group for group in range(1, step) if len(set(values[group::step])) > 1]
        if len(groups) != 1 or not (last := pattern.fullmatch(rests[-1])):
            return None
        start, end = last.span(groups[0])
        # Each is decoded alone, as the application does it, even if two hold the halves of one character.
        texts = parse(b'["%b"]' % b'","'.join(values[groups[0] :: step]))
        return rests[-1][:start] + MARK.encode() + rests[-1][end:], "".join(texts)


_NEVER = re.compile(rb"(?!)")
NO_SHAPE = Shape(b"", _NEVER, b"", _NEVER, 0)

_Parts = tuple[bytes | None, ...]
_shapes: dict[_Parts, Shape] = {}
_seen_once: set[int] = set()
_recent: dict[str, tuple[Shape, ...]] = {}
"""By format. Trying these is quicker than taking a frame apart."""


def learn(format_name: str, frame: bytes, data: bytes, loose: bool) -> tuple[bytes, Shape] | None:
    """The head and shape of a frame around the valid JSON `data`. A `loose` one is slower, but lets ids change."""
    if len(frame) > _MAX_FRAME_BYTES or not (trimmed := frame.rstrip()).endswith(data := data.rstrip()):
        return None
    start = len(trimmed) - len(data)
    if not loose:
        for known in _recent.get(format_name, ()):
            size = frame.find(known.key, start) + len(known.key)
            if size >= len(known.key) and known.rest.fullmatch(frame, size):
                return frame[:size], known
        if changing := _first_changing(frame, start):
            start = max(start, changing.start() - 2)
    # Literal bytes, then for each value its key in the place of its kind, and the literal bytes after it.
    parts = _split(trimmed[start:-1].rstrip(b" "))
    if len(parts) == 1:
        return None
    layout = (*parts[1:], frame[len(trimmed) :].lstrip(b" "))
    if (shape := _shapes.get(layout) or _compile(layout)) is None:
        return None
    if not loose:
        _recent[format_name] = (shape, *_recent.get(format_name, ())[: _MAX_RECENT - 1])
    return frame[:start] + parts[0] + shape.key, shape


def _compile(parts: _Parts) -> Shape | None:
    """Compiling costs as much as parsing hundreds of events, so a shape has to turn up twice."""
    for cache in (_shapes, _seen_once):
        if len(cache) >= _MAX_SHAPES:
            cache.clear()
    if hash(parts) not in _seen_once:
        _seen_once.add(hash(parts))
        return None
    # A string that fitted no value's pattern would stay in ours, and content must not outlive its call.
    if not _holds_no_text(b"".join(filter(None, parts))):
        return None
    bare = capturing = b""
    for at in range(0, len(parts) - 1, 4):
        *keys, literal = parts[at : at + 4]
        key, value = next((key, value) for key, value in zip(keys, _VALUES, strict=True) if key)
        before, after = re.escape(key) if at else b"", re.escape(literal or b"")
        bare += before + value + after
        capturing += before + (value if key.split(b'"')[1] in _PASSING_KEYS else b"(%b)" % value) + after
    end = _PADDED_END + re.escape(parts[-1] or b"")
    key, *others = filter(None, parts)
    rest, run = re.compile(bare + end), re.compile(rb"(?:%b\0)*+" % (bare + end))
    shape = _shapes[parts] = Shape(key, rest, capturing + end, run, sum(map(len, others)))
    return shape
