"""Assembling a stream of OpenAI's chunks."""

from abc import abstractmethod
from typing import Any

from chatobs.call.jsontext import Json
from chatobs.wire.openai_chat.choices import CallNumbers, calls_in, function_of, index_of, kind_of
from chatobs.wire.replies.errors import ERROR_FIELDS
from chatobs.wire.replies.pieces import Pieces, Place, append, grow, growing, joined, overwrite
from chatobs.wire.replies.reader import ASKED_USAGE, REPEATING, RUNNING, UNIQUE, Reader, check_choices
from chatobs.wire.replies.values import count, each, ensure, fields, mapping, objects, outline, without, word

_FIRST_WINS = ("id", "model", "service_tier")
_NOT_KEPT = frozenset(("choices", "usage", "object", "obfuscation", "p", "error", *_FIRST_WINS))
_CALLS = fields("tool_calls", "function_call")
_CHOICE = fields("index", "finish_reason", "error", delta=_CALLS, message=_CALLS)
_ASSEMBLED = frozenset(("index", "delta", "message", "text", "finish_reason"))
_KINDS = ("function", "custom")
_TEXTS = ("reasoning", "reasoning_content", "refusal", "arguments", "input", "transcript", "data", "text", "summary")


class ChoicesReader(Reader):
    """The part that Chat Completions and Completions share."""

    decode_outline = staticmethod(outline(*_FIRST_WINS, "usage", "x_groq", *ERROR_FIELDS, choices=each(_CHOICE)))
    object_name: str

    def start(self) -> None:
        self._facts: Json = {}
        self._usage: Json = {}
        self.choices: dict[int, Json] = {}

    @abstractmethod
    def new_choice(self, index: int) -> Json: ...

    @abstractmethod
    def absorb_choice(self, index: int, choice: Json) -> bool:
        """Take in a choice's content. Returns whether it told a reader that keeps nothing something new."""

    def absorb(self, event: Json) -> int:
        facts = self._facts
        for key in _FIRST_WINS:
            if key not in facts and word(event.get(key)):
                facts[key] = event[key]
        if self.keep:
            for key in event:
                if key not in _NOT_KEPT and event[key] is not None:
                    facts[key] = event[key]
        kind = REPEATING
        usage = event.get("usage") or ("x_groq" in event and mapping(event["x_groq"]).get("usage"))
        if usage and type(usage) is dict:
            overwrite(self._usage, usage)
            kind = RUNNING
            if event.get("error"):  # OpenRouter's last word: these counts are what it bills.
                self.ended = True
        choices = objects(event.get("choices"))
        if not choices:
            return ASKED_USAGE if kind == RUNNING else UNIQUE
        self.chunks += 1
        for choice in choices:
            index = index_of(choice)
            if index not in self.choices:
                check_choices(len(self.choices))
                self.choices[index] = self.new_choice(index)
            if self.absorb_choice(index, choice):
                kind = UNIQUE
            if choice.get("finish_reason") and word(choice["finish_reason"]):
                self.choices[index]["finish_reason"], kind = choice["finish_reason"], UNIQUE
            if choice.get("error"):  # OpenRouter
                self.error, self.done, kind = self.error or choice["error"], True, UNIQUE
            if self.keep:
                for key in choice:
                    if key not in _ASSEMBLED and choice[key] is not None:
                        grow(self.choices[index], {key: choice[key]}, ())
        return kind

    def choices_finished(self) -> bool:
        return len(self.choices) >= self.choices_asked() and self.begun_choices_finished()

    def begun_choices_finished(self) -> bool:
        return bool(self.choices) and all(choice["finish_reason"] for choice in self.choices.values())

    def choices_asked(self) -> int:
        return count(self.request.get("n")) or 1

    def assembled(self) -> Json:
        body = {**self._facts, "object": self.object_name, "choices": [self.choices[at] for at in sorted(self.choices)]}
        if self._usage:
            body["usage"] = self._usage
        return body


class ChatReader(ChoicesReader):
    object_name = "chat.completion"

    def start(self) -> None:
        super().start()
        self._numbers: dict[int, CallNumbers] = {}

    def is_event(self, value: Json) -> bool:
        return any("delta" in choice and "message" not in choice for choice in objects(value.get("choices")))

    def new_choice(self, index: int) -> Json:
        return {"index": index, "message": {"role": "assistant", "content": None}, "finish_reason": None}

    def absorb_choice(self, index: int, choice: Json) -> bool:
        delta = choice.get("delta") if "delta" in choice else choice.get("message")
        if type(delta) is not dict:
            return False
        if self.keep:
            _keep_content(self.choices[index]["message"], delta)
        if "tool_calls" not in delta and "function_call" not in delta:
            return False
        fragments = calls_in(delta)
        for fragment in fragments:
            self._absorb_call(index, fragment, legacy=not delta.get("tool_calls"))
        return any(fragment.get("id") or function_of(fragment).get("name") for fragment in fragments)

    def additions(self, event: Json) -> list[Place]:
        choice, *others = objects(event["choices"])
        if others or growing(without(choice, "delta"), ()):
            return []
        delta = mapping(choice.get("delta"))
        places = growing(delta, _TEXTS) + ([(delta, "content")] if word(delta.get("content")) else [])
        match delta.get("tool_calls"):
            case [dict(call)] if len(places) == 1 and call.keys() <= {"index", "id", "type", "function"}:
                return growing(function_of(call), _TEXTS) + growing(without(call, "function"), ())
        return places

    def _absorb_call(self, index: int, fragment: Json, legacy: bool) -> None:
        if index not in self._numbers:
            self._numbers[index] = CallNumbers()
        numbers, message = self._numbers[index], self.choices[index]["message"]
        number = numbers.number(fragment)
        if legacy:
            call = {"function": ensure(message, "function_call", dict)}
        else:
            calls = ensure(message, "tool_calls", list)
            calls.extend({} for _ in range(len(calls), number + 1))
            call = calls[number]
        kind = kind_of(fragment if function_of(fragment) else call)
        function = ensure(call, kind, dict)
        if self.keep:
            grow(call, {key: value for key, value in without(fragment, "index", *_KINDS).items() if value}, ())
            grow(function, mapping(fragment.get(kind)), _TEXTS)
            call.setdefault("type", kind)
        function["name"] = numbers.names[number]


def _keep_content(message: Json, delta: Json) -> None:
    content = delta.get("content")
    if type(content) is str and type(message["content"]) is not list:
        if content or message["content"] is None:
            append(message, "content", content)
    elif content and type(content) in (str, list):
        if type(message["content"]) is not list:
            text = joined(message["content"])
            message["content"] = [{"type": "text", "text": Pieces([text])}] if text else []
        _keep_parts(message["content"], [{"type": "text", "text": content}] if type(content) is str else content)
    if len(delta) > ("content" in delta):
        grow(message, without(delta, "role", "content", "tool_calls", "function_call", "reasoning_details"), _TEXTS)
        if details := delta.get("reasoning_details"):
            _keep_parts(ensure(message, "reasoning_details", list), details)


def _keep_parts(kept: list[Json], parts: Any) -> None:
    """A part continues the last one if it is of the same kind, and made of text."""
    for part in objects(parts):
        last = kept[-1] if kept else {}
        textual = "text" in part or "summary" in part or "thinking" in part or "signature" in part
        if not (kept and textual and (last.get("type"), last.get("index")) == (part.get("type"), part.get("index"))):
            kept.append(last := {})
        grow(last, without(part, "thinking"), _TEXTS)
        if type(part.get("thinking")) is list:
            _keep_parts(ensure(last, "thinking", list), part["thinking"])
        elif type(part.get("thinking")) is str:
            append(last, "thinking", part["thinking"])
