"""Replies of OpenAI Embeddings."""

import re
from typing import Any

from msgspec import Raw, structs

from chatobs.call.jsontext import Json
from chatobs.call.response import ChatResponse
from chatobs.call.usage import Usage
from chatobs.safety import limits
from chatobs.wire.replies import openai_style
from chatobs.wire.replies.embeddings import EmbeddingReplies, first, vector_length
from chatobs.wire.replies.errors import ERROR_FIELDS, error_type_of
from chatobs.wire.replies.values import count, each, fields, mapping, outline, parse, word

_VECTOR = b'"embedding":'
_FIELD = rb'\s*+"\w++":\s*+(?:\d++|"\w*+")\s*+'
_ITEM = rb"\s*+\{(?:%b,)*+\s*+%b" % (_FIELD, _VECTOR)
_opens_list = re.compile(rb"\[%b" % _ITEM).fullmatch
_leads_to_next_item = re.compile(rb"\]\s*+(?:,%b)*+\}\s*+,%b" % (_FIELD, _ITEM)).match
_WORTH_SHORTENING = 65_536
_BITS_PER_BASE64_DIGIT, _BITS_PER_FLOAT = 6, 32


class _Replies(EmbeddingReplies):
    name = "openai-embeddings"
    decode_outline = staticmethod(outline("id", "model", "usage", *ERROR_FIELDS, data=each(fields(embedding=Raw))))
    error_body = staticmethod(openai_style.error_body)

    def read_whole(self, content: bytes, request: Json) -> ChatResponse | None:
        """Of a long list of vectors, read only the first and the last. The facts lie before and after it."""
        if _WORTH_SHORTENING < len(content) <= limits.MAX_BODY_BYTES:
            start, last = content.find(_VECTOR), content.rfind(_VECTOR)
            second = content.find(_VECTOR, start + 1)
            is_one_list = 0 < second < last and _are_in_one_list(content, start, last)
            ends = super().read_whole(content[:second] + content[last:], request) if is_one_list else None
            if ends is not None and ends.usage and ends.model:
                return structs.replace(ends, body=content)
        return super().read_whole(content, request)

    def summarise(self, body: Json, request: Json, content: bytes | None) -> ChatResponse:
        usage = mapping(body.get("usage"))
        inputs = count(usage.get("prompt_tokens"))
        return ChatResponse(
            id=word(body.get("id")),
            model=word(body.get("model")),
            usage=Usage(count(usage.get("total_tokens")) if inputs is None else inputs),
            cost=openai_style.read_cost(usage),
            dimensions=_dimensions(mapping(first(body.get("data"))).get("embedding"), request),
            error_type=error_type_of(body),
            format=self.name,
            body=content,
        )


def _are_in_one_list(content: bytes, start: int, stop: int) -> bool:
    """Whether the vector at `start` is the first of a list, and nothing but vectors ends before the one at `stop`."""
    if not _opens_list(content, content.rfind(b"[", 0, start), start + len(_VECTOR)):
        return False
    while (start := content.find(b"]", start + 1, stop)) >= 0:
        if not _leads_to_next_item(content, start):
            return False
    return True


def _dimensions(vector: Any, request: Json) -> int | None:
    if type(vector) is Raw and memoryview(vector)[0] == ord('"'):
        vector = parse(bytes(vector))
    if type(vector) is not str:
        return vector_length(vector)
    # Other encodings and types pack the numbers into fewer bits.
    if request.get("encoding_format") != "base64" or request.get("output_dtype") not in (None, "float"):
        return None
    return len(vector.rstrip("=")) * _BITS_PER_BASE64_DIGIT // _BITS_PER_FLOAT or None


REPLIES = _Replies()
