"""Assembling a stream of Anthropic's events."""

from chatobs.call.jsontext import Json
from chatobs.wire.replies.pieces import Pieces, Place, append, overwrite
from chatobs.wire.replies.reader import REPEATING, UNIQUE, Reader
from chatobs.wire.replies.values import count, ensure, mapping, objects, parse, without

_TEXTS = ("text", "thinking", "partial_json", "content")
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class MessageReader(Reader):
    def start(self) -> None:
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: list[Json] = []
        self._open: dict[int | None, Json] = {}

    def is_event(self, value: Json) -> bool:
        return value.get("type") == "message_start"

    def absorb(self, event: Json) -> int:
        kind = event.get("type")
        if kind == "ping" or kind == "error":
            return UNIQUE
        self.chunks += 1
        if kind == "content_block_delta":
            if self.keep:
                self._keep_delta(count(event.get("index")), mapping(event.get("delta")))
            return REPEATING
        if kind == "content_block_start":
            self._start_block(count(event.get("index")), mapping(event.get("content_block")))
        elif kind == "message_start":
            message = mapping(event.get("message"))
            self._message = without(message, "content", "usage")
            overwrite(self._usage, mapping(message.get("usage")))
            for index, block in enumerate(objects(message.get("content"))):
                self._start_block(index, block)
        elif kind == "message_delta":
            overwrite(self._message, mapping(event.get("delta")))
            overwrite(self._message, without(event, "type", "delta", "usage"))
            self._update_usage(mapping(event.get("usage")))
        elif kind == "message_stop":
            self.done = self.ended = True
        return UNIQUE

    def additions(self, event: Json) -> list[Place]:
        delta = mapping(event.get("delta"))
        return [] if "citation" in delta else [(delta, key) for key in _TEXTS if delta.get(key)]

    def choices_finished(self) -> bool:
        return bool(self._message.get("stop_reason"))

    def assembled(self) -> Json:
        body = {**self._message, "content": [_with_input(block) for block in self._blocks]}
        if self._usage:
            body["usage"] = self._usage
        return body

    def _update_usage(self, usage: Json) -> None:
        """Counts are running totals. No request has no input, so all zeros there are a gateway's filler."""
        if not any(map(usage.get, _INPUT_COUNTS)) and any(map(self._usage.get, _INPUT_COUNTS)):
            usage = without(usage, *_INPUT_COUNTS)
        overwrite(self._usage, usage)

    def _start_block(self, index: int | None, block: Json) -> None:
        if self.keep:
            kept = self._open[index] = {key: [*value] if type(value) is list else value for key, value in block.items()}
            self._blocks.append(kept)
        elif block.get("type") == "tool_use":
            self._blocks.append({"type": "tool_use", "name": block.get("name")})

    def _keep_delta(self, index: int | None, delta: Json) -> None:
        if index not in self._open:
            self._start_block(index, {"type": "thinking" if "thinking" in delta else "text"})
        block = self._open[index]
        for key, value in delta.items():
            if key == "citation":
                ensure(block, "citations", list).append(value)
            elif key in _TEXTS and type(value) is str:
                append(block, key, value)
            elif key != "type":
                block[key] = value


def _with_input(block: Json) -> Json:
    """A tool's input arrives as JSON text. If that broke off, the block keeps the input that it started with."""
    pieces = block.get("partial_json")
    if type(pieces) is not Pieces:
        return block
    arguments = parse("".join(pieces).encode(errors="backslashreplace"))
    return without(block, "partial_json") | ({} if arguments is None else {"input": arguments})
