"""Following the events of a run."""

from msgspec import structs

from chatobs.call.jsontext import Json
from chatobs.call.response import ChatResponse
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


class RunReader(Reader):
    """A stream may hold several runs, so only the end of the body or an error ends it."""

    _is_run = False
    _flushed = False

    def start(self) -> None:
        relayer = self._relayer
        self.transcript = relayer.transcript if isinstance(relayer, RunRelayer) else Transcript(self.request)
        self._usage: list[Json] = []
        self._tool_names: dict[str, str] = {}
        self._ending: Json = {}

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

    def text_place(self, event: Json) -> Place | None:
        return event, "delta"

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


class ReplayReader(RunReader):
    """For the earlier runs of a thread. Their tokens and errors were theirs, and there may be none."""

    def _end_run(self, event: Json) -> None:
        pass

    def choices_finished(self) -> bool:
        return self._flushed
