"""The messages of a run, assembled from its events as the official client does it."""

from dataclasses import dataclass, field
from functools import cached_property

from chatobs.call.delta import Delta, ToolCallDelta
from chatobs.call.jsontext import Json
from chatobs.wire.replies.pieces import Pieces, append
from chatobs.wire.replies.values import json_text, mapping, objects, string, without, word
from chatobs.wire.requests.tree import plain

# Each agent and subagent has one lane for chunk events, which may leave out their id while it stays open.
_CLOSE_A_LANE = (
    *("TEXT_MESSAGE_", "TOOL_CALL_", "STATE_", "STEP_", "CUSTOM", "SUBAGENT_FINISHED", "SUBAGENT_ERROR"),
    *("REASONING_START", "REASONING_MESSAGE_", "REASONING_END"),
)
_CLOSE_ALL_LANES = ("RUN_", "MESSAGES_SNAPSHOT")
TEXTLESS_ROLES = ("tool", "reasoning")
"""Listeners do not edit the content of these."""

Key = str | tuple[str, str]


@dataclass(slots=True, eq=False)
class Entry:
    """A message. A snapshot that changes its text replaces the entry, so a number stands for one text."""

    number: int
    message: Json
    new: bool = True
    """The run produced it, rather than repeating the request."""
    calls: list[Json] = field(default_factory=list)

    @property
    def text(self) -> str:
        content = self.message.get("content")
        return "".join(content) if type(content) is Pieces else string(content)


class Transcript:
    def __init__(self, request: Json) -> None:
        self._request = request
        self.entries: dict[Key, Entry] = {}
        self.count = 0
        self.latest: Entry | None = None
        """The message that the last event added to."""
        self.latest_call = ToolCallDelta()
        self.growing: Pieces | None = None
        """The text or arguments that the last event's delta went to."""
        self.unheard: list[Entry] = []
        """The messages in the last snapshot that no earlier event spelled."""
        self._calls: dict[str, tuple[Entry, int]] = {}
        self._lanes: dict[str | None, tuple[str, str]] = {}

    @cached_property
    def _history(self) -> dict[str, Json]:
        """The request's messages, decoded only for a run that refers to them."""
        try:
            return {string(message.get("id")): message for message in objects(plain(self._request.get("messages")))}
        except ValueError:
            return {}

    def apply(self, kind: str, event: Json) -> None:
        self.latest = self.growing = None
        if kind.endswith("_CHUNK"):
            return self._chunk(kind, event)
        if self._lanes:
            if kind.startswith(_CLOSE_A_LANE):
                self._lanes.pop(word(event.get("subagentRunId")), None)
            elif kind.startswith(_CLOSE_ALL_LANES):
                self._lanes.clear()
        match kind:
            case "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_START":
                self._add_text(string(event.get("messageId")), event, word(event.get("role")) or "assistant")
            case "TOOL_CALL_ARGS":
                self._add_to_call(string(event.get("toolCallId")), event, None)
            case "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_START":
                self._add_text(string(event.get("messageId")), event, "reasoning")
            case "TOOL_CALL_START":
                self._add_to_call(string(event.get("toolCallId")), event, string(event.get("toolCallName")))
            case "TOOL_CALL_RESULT":
                self._add_result(event)
            case "MESSAGES_SNAPSHOT":
                self._replace_all(listed_in(event))
            case "RUN_STARTED":
                self._merge([message for message in listed_in(event) if key_of(message) not in self.entries])

    def delta(self, kind: str, event: Json) -> Delta | None:
        """What the event that was applied last added to `latest`."""
        if self.latest is None:
            return None
        number, text = self.latest.number, string(event.get("delta"))
        if kind.startswith("TOOL_CALL"):
            return Delta(choice=number, tool_calls=(self.latest_call,))
        if not text:
            return None
        return Delta(choice=number, reasoning=text) if kind.startswith("REASONING") else Delta(text, number)

    def produced(self) -> list[Entry]:
        """The new messages, with each tool's result after the message that called the tool."""
        entries = [entry for entry in self.entries.values() if entry.new]
        results: dict[Entry | None, list[Entry]] = {}
        others: list[Entry] = []
        earlier_calls: set[str] | None = None
        for entry in entries:
            call_id = string(entry.message.get("toolCallId")) if entry.message["role"] == "tool" else None
            if call_id in self._calls:
                results.setdefault(self._calls[call_id][0], []).append(entry)
                continue
            if call_id is not None and earlier_calls is None:
                earlier_calls = {string(call.get("id")) for old in self._history.values() for call in _calls_in(old)}
            (results.setdefault(None, []) if call_id in (earlier_calls or ()) else others).append(entry)
        return [*results.get(None, ()), *(item for entry in others for item in (entry, *results.get(entry, ())))]

    def _add(self, message: Json, new: bool = True) -> Entry:
        entry = self.entries[key_of(message)] = Entry(self.count, message, new)
        self.count += 1
        return entry

    def _chunk(self, kind: str, event: Json) -> None:
        is_call = kind == "TOOL_CALL_CHUNK"
        if not is_call and kind not in ("TEXT_MESSAGE_CHUNK", "REASONING_MESSAGE_CHUNK"):
            return
        lanes, lane = self._lanes, word(event.get("subagentRunId"))
        given = word(event.get("toolCallId" if is_call else "messageId"))
        fitting = [name for name, held in lanes.items() if held[0] == kind and given in (None, held[1])]
        if lane is None and fitting and None not in fitting:
            lane = fitting[0]
        continues = lane in fitting
        if (target := lanes[lane][1] if continues else given) is None:
            return
        lanes[lane] = kind, target
        if is_call:
            self._add_to_call(target, event, None if continues else word(event.get("toolCallName")))
        else:
            role = "reasoning" if kind == "REASONING_MESSAGE_CHUNK" else word(event.get("role")) or "assistant"
            self._add_text(target, event, role)

    def _add_text(self, message_id: str, event: Json, role: str) -> None:
        entry = self.entries.get(key_of({"id": message_id, "role": role}))
        if entry is None or not entry.new:
            details = {key: event[key] for key in ("name", "subagentRunId") if word(event.get(key))}
            entry = self._add({"id": message_id, "role": role, "content": "", **details})
        if type(text := event.get("delta")) is str:
            append(entry.message, "content", text)
            self.growing = entry.message["content"]
        self.latest = entry

    def _add_to_call(self, call_id: str, event: Json, name: str | None) -> None:
        """A `name` starts the call, or starts it again."""
        if call_id not in self._calls:
            if name is None:
                return
            owner = self._owner(word(event.get("parentMessageId")), call_id)
            self._calls[call_id] = owner, len(owner.calls)
            owner.calls.append({"id": call_id, "type": "function"})
        self.latest, index = self._calls[call_id]
        call, arguments = self.latest.calls[index], string(event.get("delta"))
        if name is not None:
            call["function"] = {"name": name, "arguments": ""}
        append(call["function"], "arguments", arguments)
        self.growing = call["function"]["arguments"]
        self.latest_call = ToolCallDelta(index, None if name is None else call_id, name, arguments)

    def _owner(self, parent_id: str | None, call_id: str) -> Entry:
        for message_id in filter(None, (parent_id, call_id)):
            entry = self.entries.get(message_id)
            if entry is None or not entry.new:
                return self._add({"id": message_id, "role": "assistant"})
            if entry.message["role"] == "assistant":
                return entry
        return self._add({"id": f"{call_id}#{self.count}", "role": "assistant"})

    def _add_result(self, event: Json) -> None:
        content = event.get("content")
        self._add(
            {
                "id": string(event.get("messageId")),
                "role": "tool",
                "toolCallId": string(event.get("toolCallId")),
                "content": content if type(content) is list else json_text(content),
            }
        )

    def _replace_all(self, messages: list[Json]) -> None:
        listed = set(map(key_of, messages))
        # Most servers keep no reasoning, so the client keeps its own unless the snapshot has some.
        lasting = None if any(message["role"] == "reasoning" for message in messages) else "reasoning"
        self.entries = {
            key: entry for key, entry in self.entries.items() if key in listed or entry.message["role"] == lasting
        }
        self._calls.clear()
        self._merge(messages)

    def _merge(self, messages: list[Json]) -> None:
        self.unheard = []
        for listed in messages:
            message, entry = without(listed, "toolCalls"), self.entries.get(key_of(listed))
            text, old = string(listed.get("content")), self._history.get(string(listed.get("id")))
            if entry is not None and entry.text == text:
                entry.message = message
            elif entry is None and old is not None and string(old.get("content")) == text:
                continue
            else:
                entry = self._add(message, old is None if entry is None else entry.new)
                self.unheard.append(entry)
            entry.calls = [{**call, "function": dict(mapping(call.get("function")))} for call in _calls_in(listed)]
            if entry.new:
                self._calls.update((string(call.get("id")), (entry, at)) for at, call in enumerate(entry.calls))


def key_of(message: Json) -> Key:
    """Some servers give a tool's result the id of another message."""
    message_id = string(message.get("id"))
    return (message_id, string(message.get("toolCallId"))) if message["role"] == "tool" else message_id


def listed_in(event: Json) -> list[Json]:
    """The messages that a snapshot or the start of a run spells out. Activities are an interface's state, not talk."""
    holder = mapping(event.get("input")) if event.get("type") == "RUN_STARTED" else event
    return [item for item in objects(holder.get("messages")) if word(item.get("role")) not in (None, "activity")]


def _calls_in(message: Json) -> list[Json]:
    return objects(message.get("toolCalls")) if message.get("role") == "assistant" else []
