"""Prompts and replies in OpenTelemetry's GenAI message format, masked and capped."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from itertools import chain, takewhile
from typing import Any

from opentelemetry.trace import Span, set_span_in_context

from chatobs.call import jsontext
from chatobs.call.completed import CompletedCall
from chatobs.call.errors import UnreadableError
from chatobs.call.jsontext import Json
from chatobs.call.message import Message, Part, ToolCall
from chatobs.safety import faults
from chatobs.telemetry import names, spans
from chatobs.telemetry.redaction import CUT, MASK, MAX_LABEL, Redactor, label
from chatobs.telemetry.shapes import is_secret_field

MAX_TEXT = 16_000
"""Characters of one text."""
MAX_ATTRIBUTE = 32_000
"""Characters of the input, of the output, and of the system instructions."""
MAX_DEPTH = 16
"""Nesting within a tool call's arguments."""

_FRAME = 48
"""What the JSON around a message or a part counts as."""
_INSTRUCTION_FIELDS = frozenset(("system", "instructions", "systemInstruction", "system_instruction"))


def capture(call: CompletedCall, span: Span, attributes: Json, redactor: Redactor, places: tuple[str, ...]) -> None:
    """Add the content to a span's `attributes`, emit it as a log event, or both. After any fault there is none."""
    if call.outcome == "denied":
        return
    try:
        found = _content(call, redactor)
        if "event" in places and found:
            _emit(call, span, attributes | found)
        if "span" in places:
            attributes |= {
                key: value if value is True else jsontext.dumps(value).decode() for key, value in found.items()
            }
    except Exception as error:
        faults.report("content", error)


def _content(call: CompletedCall, redactor: Redactor) -> Json:
    source = call.live.source
    # The request as the application made it has other credentials only if an interceptor has touched it.
    requests = call.legs if call.legs and not call.live.interceptors else (None, *call.legs)
    writer = _Writer(redactor.knowing(chain.from_iterable(map(source.credentials, requests))))
    sent, cut = _sent(call)
    found: Json = {}
    # The convention keeps system messages in the history, unless the format has a field for them.
    if not _INSTRUCTION_FIELDS.isdisjoint(source.format.requests.prompt_fields):
        instructions = list(takewhile(lambda message: message.role == "system", sent))
        sent = sent[len(instructions) :]
        if parts := [part for message in writer.messages(instructions) for part in message["parts"]]:
            found[names.SYSTEM_INSTRUCTIONS] = parts
    if sent:  # The newest messages are the ones to keep.
        found[names.INPUT_MESSAGES] = writer.messages(sent[::-1])[::-1]
    if call.response and call.operation != "embeddings" and (reply := writer.messages(call.messages)):
        found[names.OUTPUT_MESSAGES] = reply
        for message, reason in zip(reply, call.response.finish_reasons, strict=False):
            message["finish_reason"] = label(reason)
    if cut or writer.cut:
        found[names.CONTENT_TRUNCATED] = True
    return found


def _sent(call: CompletedCall) -> tuple[list[Message], bool]:
    """A long conversation is read only as far back as there is room for."""
    if not call.legs or (body := call.legs[-1].sent_body) is None:
        return call.prompt.messages if call.legs else [], False
    try:
        return call.live.source.newest_messages(body, MAX_ATTRIBUTE * 5 // 4)
    except UnreadableError:
        return [], False


def _emit(call: CompletedCall, span: Span, attributes: Json) -> None:
    # Version 1.46 made the module public and deprecated its old name.
    logs = import_module("opentelemetry.logs" if find_spec("opentelemetry.logs") else "opentelemetry._logs")
    _, opening = spans.opening(call.live.source, call.destination, call.model)
    record = logs.LogRecord(
        event_name=names.CONTENT_EVENT, context=set_span_in_context(span), attributes=opening | attributes
    )
    logs.get_logger(names.SCOPE).emit(record)


class _Writer:
    """Writes messages, and notes whether anything had to be cut."""

    __slots__ = ("_redactor", "_room", "cut")

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self.cut = False

    def messages(self, messages: Sequence[Message]) -> list[Json]:
        """As many as one attribute has room for."""
        self._room = MAX_ATTRIBUTE
        return list(map(self._message, takewhile(self._fits, messages)))

    def _fits(self, _: object) -> bool:
        self._room -= _FRAME
        if self._room <= 0:
            self.cut = True
        return self._room > 0

    def _text(self, text: str, limit: int = MAX_TEXT) -> str:
        masked = self._redactor.content(text, max(1, min(limit, self._room)))
        self._room -= len(masked)
        if masked.endswith(CUT) and not text.endswith(CUT):
            self.cut = True
        return masked

    def _name(self, name: str | None) -> str | None:
        return None if name is None else self._text(name, MAX_LABEL)

    def _message(self, message: Message) -> Json:
        parts: list[Json] = []
        content, is_result = message.content, message.role == "tool"
        if is_result:
            identifier = self._name(message.tool_call_id)
            parts.append({"type": "tool_call_response", "id": identifier, "response": self._text(message.text)})
        if isinstance(content, list):
            others = [part for part in content if part.type != "text" or (part.text and not is_result)]
            parts += map(self._part, takewhile(self._fits, others))
        elif content and not is_result and self._fits(content):
            parts.append({"type": "text", "content": self._text(content)})
        if message.tool_calls:
            parts += map(self._tool_call, takewhile(self._fits, message.tool_calls))
        role = label(message.role)
        self._room -= len(role)
        written = {"role": role, "parts": parts}
        return written | {"name": self._name(message.name)} if message.name else written

    def _part(self, part: Part) -> Json:
        if part.type in ("text", "reasoning"):
            return {"type": part.type, "content": self._text(part.text or "")}
        # Neither data nor a URL, which may be signed. The convention's "blob" and "uri" parts require them.
        described = {"type": self._name(part.type), "mime_type": self._name(part.mime_type), "size": part.size}
        return {key: value for key, value in described.items() if value is not None}

    def _tool_call(self, call: ToolCall) -> Json:
        try:
            arguments = jsontext.loads(call.arguments)
        except ValueError:
            arguments = call.arguments
        identifier, name = self._name(call.id), self._name(call.name)
        return {"type": "tool_call", "id": identifier, "name": name, "arguments": self._value(arguments, MAX_DEPTH)}

    def _value(self, value: Any, depth: int) -> Any:
        """Decoded JSON is masked string by string, so that escapes hide nothing."""
        if isinstance(value, str):
            return self._text(value)
        if not isinstance(value, dict | list):
            masked = self._text(str(value))
            return value if masked == str(value) else masked
        if not depth:
            self.cut = True
            return CUT
        if isinstance(value, list):
            return [self._value(item, depth - 1) for item in takewhile(self._fits_item, value)]
        return {
            self._name(key): MASK if is_secret_field(key) else self._value(value[key], depth - 1)
            for key in takewhile(self._fits_item, value)
        }

    def _fits_item(self, item: object) -> bool:
        self._room += _FRAME - len(MASK) - 6
        return self._fits(item)
