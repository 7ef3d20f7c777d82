"""Editing the text in a stream of OpenAI's chunks."""

from abc import abstractmethod
from collections.abc import Collection
from functools import partial

from chatobs.call.delta import Delta, ToolCallDelta
from chatobs.call.jsontext import Json
from chatobs.wire.openai_chat.choices import (
    SPELLINGS_OF_TEXT,
    CallNumbers,
    calls_in,
    function_of,
    index_of,
    reasoning_beside,
    text_of,
)
from chatobs.wire.replies.editor import Carried, Editor
from chatobs.wire.replies.messages import with_one_text
from chatobs.wire.replies.values import ensure, json_text, mapping, objects, word

_ENVELOPE = ("id", "object", "created", "model", "system_fingerprint", "service_tier")


class ChoicesEditor(Editor):
    """The part that Chat Completions and Completions share."""

    def __init__(self) -> None:
        self._envelope: Json = {}

    @abstractmethod
    def delta_of(self, choice: Json) -> Delta: ...

    @abstractmethod
    def has_content(self, choice: Json) -> bool: ...

    @abstractmethod
    def put(self, choice: Json, text: str) -> None: ...

    def carried(self, event: Json) -> list[Carried]:
        choices = objects(event.get("choices"))
        if choices and not self._envelope.get("id"):
            self._envelope = {key: event[key] for key in _ENVELOPE if key in event}
        carried = []
        for choice in choices:
            delta = self.delta_of(choice)
            if delta.text or delta.reasoning or delta.tool_calls:
                carried.append(Carried(delta, partial(self.put, choice)))
        return carried

    def choices(self, event: Json) -> Collection[int]:
        choices = objects(event.get("choices"))
        return [index_of(choice) for choice in choices if choice.get("finish_reason") or self.has_content(choice)]

    def ends(self, event: Json) -> bool:
        choices = objects(event.get("choices"))
        for choice in choices:
            if choice.get("finish_reason"):
                return True
        return not choices and bool(event.get("usage"))

    def say(self, delta: Delta) -> Json:
        choice = {"index": delta.choice, "logprobs": None, "finish_reason": None}
        self.put(choice, delta.text)
        return {**self._envelope, "choices": [choice]}


class ChatEditor(ChoicesEditor):
    def __init__(self) -> None:
        super().__init__()
        self._numbers: dict[int, CallNumbers] = {}
        self._delivered: dict[int, list[str]] = {}

    def has_content(self, choice: Json) -> bool:
        delta = _delta(choice)
        return bool(text_of(delta.get("content")) or _reasoning(delta) or calls_in(delta))

    def delta_of(self, choice: Json) -> Delta:
        index, delta = index_of(choice), _delta(choice)
        if len(delta) == 1 and type(text := delta.get("content")) is str:  # Nearly every chunk.
            return Delta(text, index)
        calls = tuple(self._call_delta(index, fragment) for fragment in calls_in(delta))
        return Delta(text_of(delta.get("content")), index, _reasoning(delta), calls)

    def _call_delta(self, index: int, fragment: Json) -> ToolCallDelta:
        number, function = self._numbers.setdefault(index, CallNumbers()).number(fragment), function_of(fragment)
        arguments = json_text(function.get("arguments", function.get("input")))
        return ToolCallDelta(number, word(fragment.get("id")), word(function.get("name")), arguments)

    def put(self, choice: Json, text: str) -> None:
        put_text(choice, "message" if "message" in choice and "delta" not in choice else "delta", text)

    def say(self, delta: Delta) -> Json:
        event = super().say(delta)
        if delta.choice not in self._delivered:
            event["choices"][0]["delta"]["role"] = "assistant"
        return event

    def outgoing(self, event: Json, edited: Collection[int]) -> bool:
        changed = False
        for choice in objects(event.get("choices")):
            index = index_of(choice)
            delivered = self._delivered.setdefault(index, [])
            delivered.append(text_of(_delta(choice).get("content")))
            # Perplexity repeats the whole text so far beside each delta.
            if (
                "message" in choice
                and "delta" in choice
                and index in edited
                and mapping(choice["message"]).get("content")
            ):
                choice["message"]["content"], changed = "".join(delivered), True
        return changed


def put_text(choice: Json, key: str, text: str) -> None:
    """Replace the text of a choice's message or delta, and drop whatever spells the old one."""
    message = ensure(choice, key, dict)
    if type(message.get("content")) is list:
        block = {"type": "text", "text": text}
        message["content"] = with_one_text(objects(message["content"]), _is_text, block)
    else:
        message["content"] = text
    message.pop("token_id", None)
    if "text" in choice:  # Together
        choice["text"] = text
    forget_spelling(choice)


def forget_spelling(choice: Json) -> None:
    for key in SPELLINGS_OF_TEXT:
        if key in choice:
            choice[key] = None


def _is_text(part: Json) -> bool:
    return part.get("type") in ("text", "refusal")


def _delta(choice: Json) -> Json:
    return mapping(choice["delta"] if "delta" in choice else choice.get("message"))


def _reasoning(delta: Json) -> str:
    thoughts = (text_of(part.get("thinking")) for part in objects(delta.get("content")))
    return reasoning_beside(delta) or "".join(thoughts)
