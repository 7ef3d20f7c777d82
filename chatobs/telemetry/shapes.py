"""Finding secrets and personal data by their shape, in linear time.

Python's `re` skips ahead quickly only to a literal that starts a pattern; any other pattern costs some fifty times
as much. So each one starts at a rare literal inside its secret, and looks behind for the rest.
"""

import re
import string
from collections.abc import Iterator
from functools import cache
from typing import Any

Place = tuple[int, int]

# A word also starts after an escape such as \n, as it does in a tool's JSON result.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"

_RANDOM = r"(?=[\w-]{0,80}[0-9A-Z]|[\w-]{32})[\w-]{16,}+"
_UNBROKEN = r"(?=[\w-]{0,40}[A-Za-z0-9]{16})[\w-]++"
_KEYS = {
    "sk- pk- rk- sk_ pk_ rk_ glpat-": _RANDOM,
    "gsk_ hf_ r8_ fw_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ npm_ whsec_ tgp_v1_": _UNBROKEN,
    "xai- pplx- csk- nvapi- pypi- tvly-": _UNBROKEN,
    "xoxa- xoxb- xoxp- xoxr- xoxs-": r"[\w-]{16,}+",
    "bedrock-api-key-": r"[A-Za-z0-9+/=]{20,}+",
    "ya29. AQ.": r"[\w.-]{20,}+",
    "A": r"Iza[\w-]{20,}+|[KS]IA[A-Z0-9]{16,}+|BSK[A-Za-z0-9+/=]{20,}+",
    "eyJ": r"[\w-]{13,}+(?:\.[\w-]*+){0,2}",
}
"""How keys begin, and what follows."""

_CREDENTIAL = r"(?=[\w.~+/-]{1,64}[0-9A-Z=])([\w.~+/=-]{12,}+)"
_KINDS_OF_KEY = "|".join(f"(?<={kind}key)|(?<={kind}[ _-]key)" for kind in ("api", "access", "secret", "private"))
_SECRET_NAMES = {
    "key": f"key(?:{_KINDS_OF_KEY})",
    "secret": "secret",
    "passw": "passw(?:or)?d",
    "token": "token",
}
# Without quotes, a value must follow "=" or hold more than letters, since "the secret: patience" is prose.
_ASSIGNMENT = (
    r"""\\?["']?[ ]?[:=][ ]?(?:\\?["']([^"'\\\n]{4,}+)"""
    r"""|(?:(?<==)|(?=[^\s"'&,;\\]{0,64}[0-9_!@#$%-]))([^\s"'&,;\\]{6,}+))"""
)

# Scripts without spaces would lose the words around an address if it could hold any letter.
_LETTERS = string.ascii_letters + "".join(map(chr, range(0xC0, 0x250)))
_LOCAL_PART = _LETTERS + string.digits + "_.%+-"
_DOMAIN = r"@(?:[A-Za-z0-9À-ɏ-]{1,63}+\.){1,8}[A-Za-z]{2,24}"
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")
_NUMBER = rb"0(?:[ .()-]{0,2}+0){7,}+"
_CARD = (
    r"[2-6](?:(?<![A-Za-z0-9].)|(?<=\\[nrt].))(?<![0-9]\..)[0-9]{3}"
    r"(?:[0-9]{9,15}|(?:[ -][0-9]{4}){3}|[ -][0-9]{6}[ -][0-9]{4,5})(?![A-Za-z0-9])"
)
_PHONE = (
    rf"{_START}(?<![0-9][.-])(?:"
    r"\+[1-9](?:[ .()-]{0,2}[0-9]){7,14}"
    r"|(?:1[ .-])?(?:\([0-9]{3}\)[ ]?|[0-9]{3}[ .-])[0-9]{3}[ .-][0-9]{4}"
    r"|\(?0[1-9][0-9]{1,3}\)?[ -][0-9]{3,4}[ -]?[0-9]{3,4}"
    r"|0[1-9](?:[ .][0-9]{2}){4}"
    r")(?![A-Za-z0-9]|[.-][0-9])"
)


_Shape = tuple[str, str]
"""A literal that the text must hold, and a pattern.

The secret runs from the start of the last group that matched, if there is one, to the end of the match.
"""


def _key_shapes() -> Iterator[_Shape]:
    ways: dict[str, list[str]] = {}
    for beginnings, rest in _KEYS.items():
        for beginning in beginnings.split():
            ways.setdefault(beginning[-1], []).append(f"(?<={_START}({re.escape(beginning)}))(?:{rest})")
    for last, alternatives in ways.items():
        yield (last, rf"{re.escape(last)}(?=[\w.+/-]{{13}})(?:{'|'.join(alternatives)})")


_AS_WRITTEN = (
    *_key_shapes(),
    ("B", f"B(?:earer|EARER|asic) {_CREDENTIAL}"),
    ("bearer ", f"bearer {_CREDENTIAL}"),
    ("@", r"://([^\s/:@]{0,256}+:[^\s/@]{1,256}+)(?=@)"),
    ("-----BEGIN ", r"-----BEGIN [A-Z ]{0,40}PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]{0,50}-----|\Z)"),
    ("=", r"""=(?:(?<=[?&]key=)|(?<=[?&]sig=))([^\s"'&,;\\]{6,}+)"""),
)
_IN_LOWER_CASE = tuple((literal, name + _ASSIGNMENT) for literal, name in _SECRET_NAMES.items())
_SECRET_FIELD = rf"(?:{'|'.join(_SECRET_NAMES.values())}|authorization)\Z"


@cache
def _compiled(pattern: str | bytes) -> re.Pattern[Any]:
    """On first use, which keeps start-up quick."""
    return re.compile(pattern, re.ASCII)


def _as_bytes(text: str) -> bytes:
    """One byte for each character, so that positions agree."""
    return text.encode("latin-1", "replace")


def _find(shapes: tuple[_Shape, ...], text: str) -> list[Place]:
    return [
        (match.start(match.lastindex or 0), match.end())
        for literal, pattern in shapes
        if literal in text
        for match in _compiled(pattern).finditer(text)
    ]


def secrets(text: str) -> list[Place]:
    """Keys, tokens, passwords and private keys."""
    places = _find(_AS_WRITTEN, text)
    if ":" in text or "=" in text:
        places += _find(_IN_LOWER_CASE, _as_bytes(text).lower().decode("latin-1"))
    return places


def personal(text: str) -> list[Place]:
    """E-mail addresses, phone numbers and card numbers."""
    places = []
    if "@" in text:
        for domain in _compiled(_DOMAIN).finditer(text):
            before = text[max(0, domain.start() - 256) : domain.start()]
            if length := len(before) - len(before.rstrip(_LOCAL_PART)):
                places.append((domain.start() - length, domain.end()))
    for number in _compiled(_NUMBER).finditer(_as_bytes(text).translate(_DIGITS_AS_ZERO)):
        around = (text, max(0, number.start() - 1), number.end() + 2)
        places += [card.span() for card in _compiled(_CARD).finditer(*around) if _passes_luhn(card[0])]
        places += [phone.span() for phone in _compiled(_PHONE).finditer(*around)]
    return places


def is_secret_field(name: str) -> bool:
    """Whether a JSON field of this name holds a secret, whatever its value looks like."""
    return _compiled(_SECRET_FIELD).search(name[-32:].lower()) is not None


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
