"""Assembling a stream of the Responses API."""

from chatobs.call.jsontext import Json
from chatobs.wire.openai_responses.items import FACTS, ITEM_FACTS, LAST_EVENTS, SIGNS_OF_LIFE, is_call, text_part
from chatobs.wire.replies.errors import ERROR_FIELDS
from chatobs.wire.replies.pieces import Place, append
from chatobs.wire.replies.reader import REPEATING, UNIQUE, Reader
from chatobs.wire.replies.values import count, each, ensure, fields, mapping, objects, outline, string, word

_PART_DELTAS: dict[str, tuple[str, str, Json]] = {
    "response.output_text.delta": ("content", "text", text_part("")),
    "response.refusal.delta": ("content", "refusal", {"type": "refusal"}),
    "response.reasoning_text.delta": ("content", "text", {"type": "reasoning_text"}),
    "response.reasoning_summary_text.delta": ("summary", "text", {"type": "summary_text"}),
}
_ITEM_DELTAS = {"response.function_call_arguments.delta": "arguments", "response.custom_tool_call_input.delta": "input"}
_FIRST_WINS = ("id", "model")


class ResponseReader(Reader):
    """The last event holds the whole reply. Items are followed for streams that break off or leave them out there."""

    decode_outline = staticmethod(
        outline("output_index", *ERROR_FIELDS, item=ITEM_FACTS, response=fields(*FACTS, output=each(ITEM_FACTS)))
    )

    def start(self) -> None:
        self._response: Json = {}
        self._items: dict[int, Json] = {}

    def is_event(self, value: Json) -> bool:
        return string(value.get("type")).startswith("response.")

    def absorb(self, event: Json) -> int:
        kind = string(event.get("type"))
        if kind in SIGNS_OF_LIFE or kind == "error":
            return UNIQUE
        self.chunks += 1
        if kind.endswith(".delta"):
            if self.keep:
                self._keep_delta(kind, event)
            return REPEATING
        if "item" in event:
            index, item = count(event.get("output_index")) or 0, mapping(event["item"])
            if is_call(item):
                self._items[index] = item if self.keep else {"type": item["type"], "name": item.get("name")}
            elif self.keep and item and not is_call(self._items.get(index, item)):
                self._items[index] = item
        elif type(response := event.get("response")) is dict:
            for key in _FIRST_WINS:
                if word(self._response.get(key)):
                    response[key] = self._response[key]
            self._response = response
        if kind in LAST_EVENTS:
            self.done = self.ended = True
            self._response.setdefault("status", kind.removeprefix("response."))
        return UNIQUE

    def additions(self, event: Json) -> list[Place]:
        if known := _PART_DELTAS.get(event["type"]):
            item = self._items.get(count(event.get("output_index")) or 0, {})
            if _part_in(item, known[0], event) is None:  # Until its part exists, each delta opens one.
                return []
        return [(event, "delta")] if "delta" in event else []

    def assembled(self) -> Json:
        if self.ended and objects(self._response.get("output")):
            return self._response
        return self._response | {"output": [self._items[index] for index in sorted(self._items)]}

    def _keep_delta(self, kind: str, event: Json) -> None:
        index, delta = count(event.get("output_index")) or 0, string(event.get("delta"))
        if kind in _ITEM_DELTAS and index in self._items:
            append(self._items[index], _ITEM_DELTAS[kind], delta)
        elif kind in _PART_DELTAS:
            place, key, blank = _PART_DELTAS[kind]
            if index not in self._items:
                self._items[index] = (
                    {"type": "reasoning"} if "reasoning" in kind else {"type": "message", "role": "assistant"}
                )
            if (part := _part_in(self._items[index], place, event)) is None:
                ensure(self._items[index], place, list).append(part := dict(blank))
            append(part, key, delta)


def _part_in(item: Json, place: str, event: Json) -> Json | None:
    parts, position = item.get(place), count(event.get(f"{place}_index")) or 0
    part = parts[position] if type(parts) is list and position < len(parts) else None
    return part if type(part) is dict else None
