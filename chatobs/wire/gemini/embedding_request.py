"""Requests for Gemini's embeddings: one `content`, a batch of `requests`, or Vertex AI's `instances`."""

from collections.abc import Mapping
from typing import Any

from chatobs.call.errors import EditError, UnreadableError
from chatobs.call.jsontext import Json
from chatobs.call.message import Message
from chatobs.wire.gemini.request import RESOURCE, GeminiCodec, GeminiDialect, GeminiEndpoint, resource_name
from chatobs.wire.requests.codec import Codec
from chatobs.wire.requests.dialect import text_or_none
from chatobs.wire.requests.notes import Notes
from chatobs.wire.requests.options import OptionTable
from chatobs.wire.requests.origin import Origin, own
from chatobs.wire.requests.shape import Shape
from chatobs.wire.requests.tree import assign, find, get, overwrite, put, put_all, view_of

PATH = rf"/{RESOURCE}:(?:embedContent|batchEmbedContents)|/models/(?=[^/]*embedding)[^/]+:predict"

_CONTENT = {"requests": "content.parts", "instances": "content|text"}
_CONFIG = "embedContentConfig|embed_content_config"
_TITLES = Notes("title", f"{_CONFIG}.title")


class _Dialect(GeminiDialect):
    fields = ("content", "requests", "instances")
    roles: Mapping[str, str] = {"user": "user"}
    notes = _TITLES
    note_fields = _TITLES.fields
    tool_shapes: Mapping[str, Shape] = {}
    tool_settings = ()

    def read_messages(self, view: Json) -> list[Message]:
        field, messages = _batch_field(view), []
        for item in [view] if field is None else self.objects(view[field], field):
            if field != "instances" and not isinstance(item.get("content"), dict):
                raise UnreadableError("content is missing or not an object")
            content = self.read_content(get(item, _CONTENT[field or "requests"]))
            messages.append(Message("user", content, origin=Origin(self.name, field or "content", item, "user")))
        return messages

    def write_messages(self, view: Json, messages: list[Message]) -> Json:
        for message in messages:
            self.spell_role(message, None)
        field = _batch_field(view)
        if field is None:
            if len(messages) != 1:
                raise EditError(f"this endpoint takes one input, not {len(messages)}; keep one in prompt.messages")
            if origin := own(messages[0], self.name, "content"):
                for title in _TITLES.read(self.name, origin.raw):
                    view = put(view, title.origin.slot, title.text)
            return self._write_item(view, "requests", messages[0])
        old = self.objects(view[field], field)
        # A new input takes the batch's settings, so that its vector is comparable with the others.
        settings = {key: value for key, value in (old[0] if old else {}).items() if key not in _OF_ONE_INPUT}
        settings = overwrite(settings, f"{_CONFIG}.title", None)
        models = {text_or_none(item.get("model")) for item in old}
        items = []
        for message in messages:
            origin = own(message, self.name, field)
            item = origin.raw if origin else settings
            if text_or_none(item.get("model")) not in models:  # The model was edited since this was read.
                item = assign(item, "model", settings.get("model"))
            items.append(self._write_item(item, field, message))
        return self.with_list(view, field, items, required=True)

    def _write_item(self, item: Json, field: str, message: Message) -> Json:
        pattern = _CONTENT[field]
        old = get(item, pattern)
        if field == "requests" or not isinstance(old, str | None):
            return self.with_content(item, pattern, self.write_content(message.content, "user", old))
        absent = message.content is None or (old is None and not message.parts)
        text = None if absent else self.only_text(message, "an instance")
        return assign(item, pattern, text)


_OF_ONE_INPUT = ("content", "text", "title", "image", "video")


def _batch_field(view: Json) -> str | None:
    return next((field for field in _CONTENT if view.get(field) is not None), None)


class _Options(OptionTable):
    merged = tuple(_CONFIG.split("|"))


class _Codec(GeminiCodec):
    def with_model(self, path: str, body: Json, model: str) -> Json:
        """The API refuses a batch whose requests name another model than its path."""
        view = view_of(body, ["requests"])
        names: dict[Any, str] = {location: resource_name(model) for location, _ in find(view, "requests.*.model")}
        return super().with_model(path, body | put_all(view, names), model)


REQUESTS: Codec = _Codec(
    "gemini-embeddings", GeminiEndpoint("embedContent|batchEmbedContents|predict"), _Options(), _Dialect()
)
