"""Assembling and editing a stream of Ollama's lines, from /api/chat or /api/generate."""

from collections.abc import Collection
from functools import partial

from chatobs.call.delta import Delta, ToolCallDelta
from chatobs.call.jsontext import Json
from chatobs.wire.replies.editor import Carried, Editor
from chatobs.wire.replies.pieces import Place, grow, growing
from chatobs.wire.replies.reader import REPEATING, RUNNING, UNIQUE, Reader
from chatobs.wire.replies.values import ensure, json_text, mapping, objects, string, without, word

_TEXTS = ("content", "response", "thinking")
_FACTS = ("done", "done_reason", "prompt_eval_count", "prompt_eval_cached_count", "eval_count")


def calls_in(line: Json) -> list[Json]:
    return objects(mapping(line.get("message")).get("tool_calls"))


def name_of(call: Json) -> str | None:
    return word(mapping(call.get("function")).get("name"))


def put_text(is_chat: bool, line: Json, text: str) -> None:
    if is_chat:
        ensure(line, "message", dict).update(role="assistant", content=text)
    else:
        line["response"] = text
    line.pop("logprobs", None)
    line.pop("context", None)  # The tokens of the whole conversation, the old text's included.


class LinesReader(Reader):
    def start(self) -> None:
        self._body: Json = {}
        self._model: str | None = None

    def is_event(self, value: Json) -> bool:
        return value.get("done") is False or self.request.get("stream") is not False

    def absorb(self, event: Json) -> int:
        if event.get("error"):
            return UNIQUE
        self.chunks += 1
        self._model = self._model or word(event.get("model"))
        names = [name for call in calls_in(event) if (name := name_of(call))]
        if self.keep:
            grow(self._body, without(event, "model", "message"), _TEXTS)
            if message := mapping(event.get("message")):
                calls = {"tool_calls": calls_in(event)} if names else {}
                grow(self._body, {"message": without(message, "tool_calls") | calls}, _TEXTS)
        else:
            named = {"message": {"tool_calls": [{"function": {"name": name}} for name in names]}} if names else {}
            grow(self._body, named | {key: event[key] for key in _FACTS if key in event}, ())
        if event.get("done") is True:
            self.done = self.ended = True
        if names or self.done:
            return UNIQUE
        return REPEATING if event.keys().isdisjoint(_FACTS[1:]) else RUNNING

    def additions(self, event: Json) -> list[Place]:
        return growing(event, _TEXTS)

    def assembled(self) -> Json:
        return {"model": self._model, **self._body}


class LinesEditor(Editor):
    def __init__(self, is_chat: bool) -> None:
        self._is_chat = is_chat
        self._envelope: Json = {}
        self._calls = 0

    def carried(self, event: Json) -> list[Carried]:
        self._envelope = self._envelope or {key: event[key] for key in ("model", "created_at") if key in event}
        holder = mapping(event.get("message")) if self._is_chat else event
        text, reasoning = string(holder.get("content" if self._is_chat else "response")), string(holder.get("thinking"))
        calls = tuple(
            ToolCallDelta(number, word(call.get("id")), name_of(call), json_text(_arguments(call)))
            for number, call in enumerate(calls_in(event), self._calls)
        )
        self._calls += len(calls)
        if not (text or reasoning or calls):
            return []
        return [Carried(Delta(text, 0, reasoning, calls), partial(put_text, self._is_chat, event))]

    def ends(self, event: Json) -> bool:
        return event.get("done") is True

    def say(self, delta: Delta) -> Json:
        line = {**self._envelope, "done": False}
        put_text(self._is_chat, line, delta.text)
        return line

    def outgoing(self, event: Json, edited: Collection[int]) -> bool:
        return bool(edited) and event.pop("context", None) is not None


def _arguments(call: Json) -> object:
    return mapping(call.get("function")).get("arguments")
