"""Passing a reply's text through listeners, and writing what they return back into its frames."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from msgspec import Struct

from chatobs.call import jsontext
from chatobs.call.delta import Delta, ToolCallDelta
from chatobs.call.format import Relay
from chatobs.call.jsontext import Json
from chatobs.call.response import ChatResponse
from chatobs.wire.framing.base import Framing
from chatobs.wire.replies.editor import Carried, Editor
from chatobs.wire.replies.values import parse

if TYPE_CHECKING:
    from chatobs.wire.replies.codec import Replies


class _Frame(Struct):
    event: Json | None
    name: str | None
    original: bytes | None = None
    """`None` once the event has to be written anew."""
    choices: Collection[int] = ()
    """Known only where they decide what is withheld."""
    texts: dict[int, tuple[str, Callable[[str], None]]] = {}
    """For each choice, the last text in the event and how to replace it."""


class Relayer:
    """Frames keep their order, except that a choice's ending waits until the stream ends or that choice goes on."""

    edits = True

    def __init__(self, codec: Replies, editor: Editor, relay: Relay) -> None:
        self._codec = codec
        self._editor = editor
        self._relay = relay
        self._framing: Framing | None = None
        self._output: list[bytes] = []
        self._held: list[_Frame] = []
        self._waiting: dict[int, list[Delta]] = {}
        """Text for which the stream has had no place yet, by choice."""
        self._edited: set[int] = set()
        self._released = False
        self._whole: bytes | None = None
        self._whole_texts: dict[int, str] = {}

    def output(self) -> bytes:
        """What the application may read by now."""
        output = b"".join(self._output)
        self._output.clear()
        return output

    def take(
        self, framing: Framing, original: bytes, name: str | None, event: Json | None, last: bool, complete: bool
    ) -> None:
        """Take the provider's next frame. `last` says that the stream is over; an incomplete frame lacks its end."""
        self._framing = framing
        frame, editor, ending = _Frame(event, name, original), self._editor, last
        extra: list[Delta] = []
        if event is not None:
            ending = last or editor.ends(event)
            if ending or self._held:
                frame.choices = editor.choices(event)
            if not complete and not ending:
                frame.original = None
            carried = editor.carried(event)
            if frame.choices and not ending:
                self._resume(frame.choices)
            for item in carried:
                extra += self._pass(frame, item)
        if not self._released and (ending or (self._held and not frame.choices)):
            self._held.append(frame)
        else:
            self._send(frame)
        if extra or self._waiting:
            self._say(extra)

    def take_whole(self, response: ChatResponse) -> None:
        """Take a reply that came as one JSON body. It is withheld, since late text belongs inside it."""
        self._whole = response.body
        for choice, message in enumerate(response.messages):
            reasoning = "".join(part.text or "" for part in message.parts if part.type == "reasoning")
            calls = (
                ToolCallDelta(at, call.id, call.name, call.arguments) for at, call in enumerate(message.tool_calls)
            )
            delta = Delta(message.text, choice, reasoning, tuple(calls))
            self._whole_texts.setdefault(choice, "")
            if delta.text or delta.reasoning or delta.tool_calls:
                self._add_to_whole(self._relay(delta))
        if self._released:
            self._output.append(self.release([]))

    def release(self, late: list[Delta]) -> bytes:
        self._released = True
        if self._whole is not None:
            self._add_to_whole(late)
            whole, self._whole = self._whole, None
            return self._edit_whole(whole)
        if self._framing is None:
            return b""
        self._say(late)
        for choice in list(self._waiting):
            before, after = self._editor.make_room(choice)
            self._send_new(before)
            self._say([])
            self._send_new(after)
        self._waiting.clear()
        held, self._held = self._held, []
        for frame in held:
            self._send(frame)
        return self.output()

    def _pass(self, frame: _Frame, carried: Carried) -> list[Delta]:
        """Run a delta through the listeners. Returns the text that does not fit in its frame."""
        delta, put = carried.delta, carried.put
        text = ""
        rest: list[Delta] = []
        for returned in self._relay(delta):
            if put and not (text or rest) and returned.choice == delta.choice and delta.choice not in self._waiting:
                text = returned.text
            elif returned.text:
                rest.append(returned)
        if put and text != delta.text:
            put(text)
            frame.original = None
            self._edited.add(delta.choice)
        if put and text:
            frame.texts[delta.choice] = text, put
        return rest

    def _say(self, deltas: list[Delta]) -> None:
        """Deliver text outside the frame that it came in, as soon as there is a place for it."""
        for delta in deltas:
            if delta.text:
                self._edited.add(delta.choice)
                self._waiting.setdefault(delta.choice, []).append(delta)
        for choice, waiting in list(self._waiting.items()):
            if self._extend_held(choice, waiting) or all(self._send_text(delta) for delta in waiting):
                del self._waiting[choice]

    def _extend_held(self, choice: int, deltas: list[Delta]) -> bool:
        """Text that is withheld along with a finish reason must not be overtaken, so what follows it joins it."""
        for frame in reversed(self._held):
            if choice in frame.texts:
                text, put = frame.texts[choice]
                text += "".join(delta.text for delta in deltas)
                put(text)
                frame.texts[choice], frame.original = (text, put), None
                return True
        return False

    def _send_text(self, delta: Delta) -> bool:
        event = self._editor.say(delta)
        if event is not None:
            self._send_new([event])
        return event is not None

    def _resume(self, choices: Collection[int]) -> None:
        """These choices go on, so what was withheld was not their end after all."""
        held, self._held = self._held, []
        for frame in held:
            if frame.choices and not any(choice in choices for choice in frame.choices):
                self._held.append(frame)
            else:
                self._send(frame)

    def _send_new(self, events: list[Json]) -> None:
        for event in events:
            self._send(_Frame(event, self._codec.event_name(event)))

    def _send(self, frame: _Frame) -> None:
        assert self._framing is not None
        written = frame.original
        if frame.event is not None:
            if written is None and self._editor.is_hollow(frame.event):
                return
            if self._editor.outgoing(frame.event, self._edited) or written is None:
                written = self._framing.wrap(jsontext.dumps(frame.event), frame.name)
        self._output.append(self._framing.in_sequence(written or b""))

    def _add_to_whole(self, deltas: list[Delta]) -> None:
        for delta in deltas:
            self._whole_texts[delta.choice] = self._whole_texts.get(delta.choice, "") + delta.text

    def _edit_whole(self, content: bytes) -> bytes:
        body, changed = parse(content), False
        for choice, message in enumerate(self._codec.read_messages(body)):
            if self._whole_texts[choice] != message.text:
                self._codec.replace_text(body, choice, self._whole_texts[choice])
                changed = True
        return jsontext.dumps(body) + b"\n" if changed else content


class Teller(Relayer):
    """Runs the deltas through the listeners, and leaves the frames as they are."""

    edits = False

    def take(
        self, framing: Framing, original: bytes, name: str | None, event: Json | None, last: bool, complete: bool
    ) -> None:
        if event is not None:
            for carried in self._editor.carried(event):
                self._relay(carried.delta)
        self._output.append(original)
