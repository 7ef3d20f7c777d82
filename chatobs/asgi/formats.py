"""Served requests that are no run. Observability passes over a format named "http"."""

from dataclasses import replace

from chatobs.call.jsontext import Json
from chatobs.call.message import Message
from chatobs.call.options import ChatOptions
from chatobs.call.prompt import Prompt
from chatobs.wire import ag_ui
from chatobs.wire.ag_ui.reply import ReplayReplies
from chatobs.wire.ag_ui.request import RunRequests


class _NoInput(RunRequests):
    """Hooks that edit runs meet every other request too, and must not break it."""

    def read_prompt(self, body: Json) -> Prompt:
        return Prompt()

    def read_messages(self, body: Json) -> list[Message]:
        return []

    def write_prompt(self, body: Json, prompt: Prompt) -> Json:
        return body

    def write_options(self, path: str, body: Json, before: ChatOptions, after: ChatOptions) -> tuple[str, Json]:
        return path, body


OTHER = replace(ag_ui.RUN, name="http", requests=_NoInput())
CONNECT = replace(ag_ui.RUN, name="http", replies=ReplayReplies())
EMPTY_CONNECT = replace(CONNECT, requests=OTHER.requests)
