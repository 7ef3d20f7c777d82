"""Following the events of a run."""

import re

import msgspec
from msgspec import structs

from chatobs.call.jsontext import Json
from chatobs.call.response import ChatResponse
from chatobs.safety import limits
from chatobs.wire.ag_ui.editor import RunRelayer
from chatobs.wire.ag_ui.transcript import Transcript
from chatobs.wire.replies.errors import INVALID_RESPONSE
from chatobs.wire.replies.pieces import Place
from chatobs.wire.replies.reader import REPEATING, UNIQUE, Reader
from chatobs.wire.replies.values import mapping, objects, present, string, word

RUN = "ag-ui.run"
"""Marks the body that chatobs assembles, since the protocol has no unstreamed reply."""

_FRAGMENTS = frozenset({"TEXT_MESSAGE_CONTENT", "TOOL_CALL_ARGS", "REASONING_MESSAGE_CONTENT"})
_CHUNKS = frozenset({"TEXT_MESSAGE_CHUNK", "TOOL_CALL_CHUNK", "REASONING_MESSAGE_CHUNK"})
_OUTCOMES = ("success", "interrupt", "cancelled")

# The official encoders write a fragment on one line with its delta last, so its successors differ in that alone.
_fragment_head = re.compile(
    rb'data: \{"type": ?"\w+_(?:CONTENT|ARGS|CHUNK)", ?'
    rb'"\w+": ?"[^"\\\r\n]*+", ?"delta": ?(?=")'
).match
_FRAGMENT_END = b'"}\n\n'
_decode_text = msgspec.json.Decoder(str).decode


class RunReader(Reader):
    """A stream may hold several runs, so only the end of the body or an error ends it."""

    _is_run = False
    _flushed = False
    _fragment: bytes | None = None
    """How the last frame began, if it was a fragment that was kept."""

    def start(self) -> None:
        relayer = self._relayer
        self.transcript = relayer.transcript if isinstance(relayer, RunRelayer) else Transcript(self.request)
        self._usage: list[Json] = []
        self._tool_names: dict[str, str] = {}
        self._ending: Json = {}

    def feed(self, data: bytes) -> bytes:
        if not self.keep or self._relayer:
            return super().feed(data)
        # Text that is still to be read comes first.
        head, growing = None if self._unread or self.lane.rests else self._fragment, self.transcript.growing
        if head and growing is not None and data.startswith(head) and (text := _delta_after(head, data)) is not None:
            self._kept_bytes += len(data)
            if self._kept_bytes <= limits.MAX_BODY_BYTES:
                growing.append(text)
                self.chunks += 1
                return data
        aligned, chunks = not self._rest, self.chunks
        passed = super().feed(data)
        found = aligned and self.chunks == chunks + 1 and _fragment_head(data)
        self._fragment = found[0] if found and _delta_after(found[0], data) is not None else None
        return passed

    def absorb(self, event: Json) -> int:
        kind = string(event.get("type"))
        event.pop("error", None)  # Only RUN_ERROR is one, whatever fields other events have.
        if self.keep:
            self.transcript.apply(kind, event)
        if kind in _FRAGMENTS:
            self.chunks += 1
            return REPEATING
        if kind in _CHUNKS or kind == "TOOL_CALL_START":
            self.chunks += 1
            if not (name := word(event.get("toolCallName"))):
                return UNIQUE if kind == "TOOL_CALL_START" else REPEATING
            self._tool_names[string(event.get("toolCallId"))] = name
        elif kind == "RUN_STARTED":
            self._is_run, self.ended, self._ending = True, False, {}
        elif kind in ("RUN_FINISHED", "RUN_ERROR"):
            self._is_run = self.ended = True
            self._end_run(event)
        return UNIQUE

    def additions(self, event: Json) -> list[Place]:
        return [(event, "delta")] if "delta" in event else []

    def _end_run(self, event: Json) -> None:
        self._usage += objects(event.get("usage"))
        if event["type"] == "RUN_ERROR":
            self.error, self.done = {"message": string(event.get("message")), **present(code=event.get("code"))}, True
        else:
            outcome = mapping(event.get("outcome")).get("type")
            self._ending = {
                "finish": outcome if outcome in _OUTCOMES else "success",
                **{key: event[key] for key in ("outcome", "result") if key in event},
            }

    def choices_finished(self) -> bool:
        """A reply that is no run at all has nothing to finish."""
        return self._flushed and not self._is_run and not self.chunks

    def flush(self) -> bytes:
        self._flushed = True
        return super().flush()

    def response(self) -> ChatResponse:
        response = super().response()
        return structs.replace(response, error_type=None) if response.error_type == INVALID_RESPONSE else response

    def assembled(self) -> Json:
        entries = self.transcript.produced()
        return {
            "object": RUN,
            "messages": [
                entry.message | {"toolCalls": entry.calls} if entry.calls else entry.message for entry in entries
            ],
            "numbers": [entry.number for entry in entries],
            "numbered": self.transcript.count,
            "toolNames": list(self._tool_names.values()),
            "usage": self._usage,
            **self._ending,
        }


def _delta_after(head: bytes, frame: bytes) -> str | None:
    """`None` unless one string and the end of the frame are all that follows."""
    try:
        return _decode_text(frame[len(head) : 1 - len(_FRAGMENT_END)]) if frame.endswith(_FRAGMENT_END) else None
    except ValueError:
        return None


class ReplayReader(RunReader):
    """For the earlier runs of a thread. Their tokens and errors were theirs, and there may be none."""

    def _end_run(self, event: Json) -> None:
        pass

    def choices_finished(self) -> bool:
        return self._flushed
