"""What a client family supplies so that its calls can run through the chain."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from chatobs.call import jsontext
from chatobs.call.context import ChatContext
from chatobs.call.errors import ProviderError, UnreadableError
from chatobs.call.format import WireFormat
from chatobs.call.jsontext import Json
from chatobs.call.live import Leg
from chatobs.call.message import Message
from chatobs.call.options import ChatConfig, ChatOptions, RequestSpec
from chatobs.call.prompt import Prompt
from chatobs.exchange import conversation, routing
from chatobs.exchange.address import Address
from chatobs.exchange.failures import provider_error
from chatobs.exchange.fingerprint import fingerprint
from chatobs.safety import faults, limits

if TYPE_CHECKING:
    from chatobs.exchange.trip import Trip

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def read_body(content: bytes, format: WireFormat) -> Json | None:
    """A request's JSON object with its prompt left undecoded, or `None` if it is none or past a limit."""
    if len(content) > limits.MAX_BODY_BYTES:
        faults.count("limit")
        return None
    large = format.requests.prompt_fields
    try:
        try:
            fields = _decode_fields(content)
        except RecursionError:
            faults.count("limit")
            return None
        except ValueError:
            body = jsontext.loads(content)
            return body if isinstance(body, dict) else None
        return {name: raw if name in large else jsontext.loads(raw) for name, raw in fields.items()}
    except ValueError:
        return None


def _own_copy(value: object) -> Any:
    return jsontext.loads(value if type(value) is msgspec.Raw else jsontext.dumps(value))


class Adapter(ABC):
    """One call as the application made it, and the means to send it."""

    served = False
    asks_for_usage = False
    """Whether streams may be asked for their usage by default: true where the caller sees no raw bytes."""
    returns_failures = True
    """The caller gets the client's own result, not a `ProviderError`, where the client does not raise."""
    reads_to_the_end = False
    """The application gets a stream's raw bytes, so it does not stop at the format's last event."""
    reads_lazily = False
    """The application reads the body later, though the reply is no stream."""
    provider: str | None = None
    """A name that the application gave, which beats the host's."""

    def __init__(self, format: WireFormat, client: object, address: Address, body: Json | None, is_async: bool) -> None:
        self.format, self.client, self.address, self.is_async = format, client, address, is_async
        self.readable = body is not None
        self.body = body = {} if body is None else body
        self.path = path = address.path
        self.destination = address.destination(self.provider, format)
        self.model = format.requests.model(path, body)
        self.streaming = format.requests.is_streaming(path, body)
        self._originals: dict[str, Any] = {}

    @abstractmethod
    def send(self, trip: Trip) -> Awaitable[Any]:
        """Send `trip.outgoing`, with the client's own retries, and return what the client returns.

        Every attempt is reported to `trip`. Never suspends for a sync client.
        """

    @abstractmethod
    async def restate(self, trip: Trip, content: bytes) -> Any:
        """What the client would have returned if `trip` had brought this body."""

    @abstractmethod
    def read_request(self) -> RequestSpec: ...

    def refusal(self, trip: Trip, error_type: str) -> ProviderError:
        """What the chain sees when the client returns a failure instead of raising it."""
        return provider_error(error_type, trip.leg.status)

    def base_url(self) -> str:
        return self.address.origin + self.format.requests.base_path(self.path)

    def api_key(self) -> str | None:
        return next(routing.secrets_in(self.original("request").headers, self.address), None)

    def identity(self) -> Iterable[object]:
        """Whatever else tells this client's calls from another's, such as credentials that are in no header yet."""
        return ()

    def original(self, part: str) -> Any:
        value = self._originals.get(part)
        if value is None:
            value = self._originals[part] = getattr(self, f"read_{part}")()
        return value

    def read_config(self) -> ChatConfig:
        key = self.api_key()
        return ChatConfig(self.destination.provider, self.base_url(), self.model, key and routing.ClientKey(key))

    def read_options(self) -> ChatOptions:
        return self.format.requests.read_options(self.path, self._readable_body())

    def read_prompt(self) -> Prompt:
        return self.format.requests.read_prompt(self.original("whole"))

    def read_whole(self) -> Json:
        """Decoded once, for reading the prompt and for writing its edits."""
        return self.whole(self._readable_body())

    def _readable_body(self) -> Json:
        if not self.readable:
            raise UnreadableError("the request's body is not a JSON object, or is past chatobs's limits")
        return self.body

    def whole(self, body: Json) -> Json:
        """A body with its prompt as plain JSON values, sharing nothing with the caller's."""
        large = self.format.requests.prompt_fields
        try:
            return {name: _own_copy(value) if name in large else value for name, value in body.items()}
        except (ValueError, TypeError, RecursionError) as error:
            raise UnreadableError(f"the request's prompt cannot be read as JSON ({type(error).__name__})") from None

    def sent_prompt(self, sent: bytes | Json) -> Prompt:
        body = read_body(sent, self.format) if isinstance(sent, bytes) else sent
        return Prompt() if body is None else self.format.requests.read_prompt(self.whole(body))

    def newest_messages(self, sent: bytes | Json, size: int) -> tuple[list[Message], bool]:
        requests = self.format.requests
        if not isinstance(sent, bytes) and msgspec.Raw in map(type, sent.values()):
            sent = jsontext.dumps(sent)
        if isinstance(sent, bytes) and len(sent) <= limits.MAX_BODY_BYTES:
            try:
                newest, cut = conversation.newest(sent, self.format, size)
            except (ValueError, RecursionError):
                pass  # It is no strict JSON of the usual shape, which only the full reading can judge.
            else:
                return requests.read_messages(newest), cut
        body = read_body(sent, self.format) if isinstance(sent, bytes) else sent
        if body is None:
            return [], False
        return requests.read_messages(self.whole({name: body[name] for name in body if name != "tools"})), False

    def credentials(self, leg: Leg | None) -> Iterable[str]:
        if leg is not None and (sent := leg.sent_request) is not None:
            return {*routing.secrets_in(sent.headers, Address.of(str(sent.url))), *filter(None, [self.api_key()])}
        return {*routing.secrets_in(self.original("request").headers, self.address), *filter(None, [self.api_key()])}

    def route(self, context: ChatContext, config: ChatConfig) -> None:
        routing.route(self, context, config)

    def fingerprint(self, context: ChatContext) -> str:
        return fingerprint(self, context)
