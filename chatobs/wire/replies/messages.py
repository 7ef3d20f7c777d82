"""A reply's messages are read as a request's are, so that one appended to a prompt loses nothing."""

from collections.abc import Callable
from typing import Any

from chatobs.call.errors import EditError
from chatobs.call.format import RequestCodec
from chatobs.call.jsontext import Json
from chatobs.call.message import Message, Part
from chatobs.wire.replies.values import mapping, objects


def read_message(requests: RequestCodec, request: Json, reasoning: str = "") -> Message:
    """The assistant's turn in a request that holds nothing else, as one message."""
    read = [message for message in requests.read_messages(request) if message.role == "assistant"]
    if len(read) == 1:
        message = read[0]
    else:
        parts = [part for each in read for part in each.parts]
        message = Message("assistant", parts, [call for each in read for call in each.tool_calls])
    if reasoning:
        message.content = [Part("reasoning", reasoning), *message.parts]
    return message


def with_one_text(blocks: list[Json], is_text: Callable[[Json], Any], block: Json | None) -> list[Json]:
    """`block` in the place of all text blocks: where the first of them stood, or else at the end."""
    first = next((at for at, each in enumerate(blocks) if is_text(each)), len(blocks))
    return [*blocks[:first], *([block] if block else []), *(each for each in blocks[first:] if not is_text(each))]


def choice_in(body: Any, key: str, choice: int) -> Json:
    choices = objects(mapping(body).get(key))
    if not 0 <= choice < len(choices):
        raise EditError(f"the reply has no choice {choice} to edit; answer with ChatResponse.of(text) instead")
    return choices[choice]
