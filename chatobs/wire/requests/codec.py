"""A `RequestCodec` put together from an endpoint, a table of options and a dialect of prompts."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from chatobs.call.errors import EditError, UnreadableError
from chatobs.call.jsontext import Json
from chatobs.call.message import Message
from chatobs.call.options import ChatOptions
from chatobs.call.prompt import Prompt
from chatobs.wire.requests.dialect import Dialect
from chatobs.wire.requests.endpoint import Endpoint
from chatobs.wire.requests.options import OptionTable
from chatobs.wire.requests.parameters import Reader, collect, parameter_table
from chatobs.wire.requests.tree import view_of, with_changes

T = TypeVar("T")

_STREAM_FIELDS = frozenset({"stream", "stream_options"})


def names_model_and(*fields: str) -> Callable[[Json], bool]:
    """An `accepts` for a path that other APIs use too."""
    wanted = frozenset(fields)
    return lambda body: isinstance(body.get("model"), str) and not wanted.isdisjoint(body)


def _only(body: Json, fields: frozenset[str]) -> Json:
    return {name: value for name, value in body.items() if name in fields}


class Codec:
    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        options: OptionTable,
        dialect: Dialect,
        *,
        accepts: Callable[[Json], bool] | None = None,
        readers: Mapping[str, Reader] | None = None,
    ) -> None:
        """Without `accepts` the path is unmistakable. `readers` are for parameters in the format's own words."""
        self.name = name
        self.endpoint = endpoint
        self.options = options
        self.dialect = dialect
        self.prompt_fields = frozenset({*dialect.fields, *dialect.asides})
        self._prompt_view = self.prompt_fields | dialect.note_fields
        self._not_options = self.prompt_fields | _STREAM_FIELDS | {"model"}
        self._accepts = accepts
        self._parameters = parameter_table(options.patterns, readers or {})

    def accepts(self, body: Json) -> bool:
        return self._accepts is None or self._accepts(body)

    def is_streaming(self, path: str, body: Json) -> bool:
        return body.get("stream") is True

    def model(self, path: str, body: Json) -> str | None:
        model = body.get("model")
        return model if isinstance(model, str) and model else self.endpoint.model(path)

    def parameters(self, body: Json) -> dict[str, Any]:
        return collect(body, self._parameters, {})

    def read_options(self, path: str, body: Json) -> ChatOptions:
        options = self._read(self._read_options, body)
        options.model = self.model(path, body)
        return options

    def write_options(self, path: str, body: Json, before: ChatOptions, after: ChatOptions) -> tuple[str, Json]:
        try:
            self._check_extra(after.extra)
            view = self._options_view(body)
            body = with_changes(body, view, self.options.write(view, before, after))
            if after.model == before.model:
                return path, body
            if not isinstance(after.model, str) or not after.model:
                raise EditError("options.model must be a model's name; give a str that is not empty")
            return self.endpoint.with_model(path, after.model), self.with_model(path, body, after.model)
        except EditError as error:
            raise self._refusal(error) from None

    def with_model(self, path: str, body: Json, model: str) -> Json:
        return {**body, "model": model}

    def read_prompt(self, body: Json) -> Prompt:
        if not body:
            raise self._unreadable("its body is empty or no JSON object")
        return self._read(self.dialect.read, _only(body, self._prompt_view))

    def read_messages(self, body: Json) -> list[Message]:
        return self._read(self.dialect.read_conversation, body)

    def write_prompt(self, body: Json, prompt: Prompt) -> Json:
        view = _only(body, self._prompt_view.union(self.dialect.tool_settings))
        try:
            return with_changes(body, view, self.dialect.write(view, prompt))
        except EditError as error:
            raise self._refusal(error) from None

    def base_path(self, path: str) -> str:
        return self.endpoint.base_path(path)

    def rebase(self, path: str, base_path: str) -> str:
        return self.endpoint.rebase(path, base_path)

    def unstreamed(self, path: str, body: Json) -> tuple[str, Json]:
        return self.endpoint.unstreamed(path), {key: body[key] for key in body if key not in _STREAM_FIELDS}

    def ask_for_usage(self, body: Json) -> Json | None:
        return None

    def _read_options(self, body: Json) -> ChatOptions:
        return self.options.read(self._options_view(body))

    def _options_view(self, body: Json) -> Json:
        return view_of(body, [key for key in body if key not in self._not_options])

    def _check_extra(self, extra: object) -> None:
        if not isinstance(extra, (dict, Mapping)):
            raise EditError(f"options.extra must be a dict, not {type(extra).__name__}")
        for key in extra:
            if key in _STREAM_FIELDS:
                raise EditError(f"options.extra cannot set {key!r}; how a call streams is up to its caller")
            if key in self._not_options:
                fix = "set options.model" if key == "model" else "edit context.prompt"
                raise EditError(f"options.extra cannot set {key!r}; {fix} instead")

    def _read(self, read: Callable[[Json], T], body: Json) -> T:
        try:
            return read(body)
        except UnreadableError as error:
            raise self._unreadable(error) from None
        except RecursionError:
            raise self._unreadable("it is nested too deeply") from None

    def _unreadable(self, reason: object) -> UnreadableError:
        return UnreadableError(f"this {self.name} request cannot be read: {reason}")

    def _refusal(self, reason: object) -> EditError:
        return EditError(f"the {self.name} format cannot carry this edit: {reason}")


class PathCodec(Codec):
    """For a format whose path names the model and says whether the call streams."""

    def is_streaming(self, path: str, body: Json) -> bool:
        return self.endpoint.streams(path)

    def model(self, path: str, body: Json) -> str | None:
        return self.endpoint.model(path)

    def with_model(self, path: str, body: Json, model: str) -> Json:
        return super().with_model(path, body, model) if isinstance(body.get("model"), str) else body
