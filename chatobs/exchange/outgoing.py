"""The request that the final context describes, as a difference from the one that the application made."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from chatobs.call.context import ChatContext
from chatobs.call.errors import EditError
from chatobs.call.jsontext import Json
from chatobs.call.live import Destination, LiveCall
from chatobs.call.message import Message
from chatobs.call.options import ChatConfig, Headers, RequestSpec
from chatobs.call.prompt import Prompt, Tool
from chatobs.exchange import routing
from chatobs.exchange.address import Address
from chatobs.exchange.routing import KEY_HEADERS, PROTOCOL_HEADERS

if TYPE_CHECKING:
    from chatobs.exchange.adapter import Adapter

_is_header_name = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII).fullmatch
_has_control = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]").search

# No request works without these, so they outlast a replaced `request` or `headers`.
_INDISPENSABLE = frozenset(
    {"host", "content-length", "content-type", "transfer-encoding", "anthropic-version", "x-stainless-raw-response"}
)


class Outgoing(Struct, eq=False):
    address: Address
    destination: Destination
    body: Json
    model: str | None
    body_edited: bool = False
    moved: bool = False
    """`address` is not the client's own."""
    foreign: bool = False
    """It is at another origin."""
    headers: Mapping[str, str | None] = {}
    """Headers to set, and with `None`, to remove."""
    max_retries: int | None = None
    timeout_edited: bool = False
    timeout: float | None = None
    hide_usage: bool = False
    """The stream reports usage only because chatobs asked."""

    @staticmethod
    def of(adapter: Adapter, context: ChatContext) -> Outgoing:
        outgoing = Outgoing(adapter.address, adapter.destination, adapter.body, adapter.model)
        if touched := context.touched():
            outgoing._edit(adapter, context, touched)
        return outgoing

    def __repr__(self) -> str:
        return f"Outgoing({self.address!r})"

    def _edit(self, adapter: Adapter, context: ChatContext, touched: dict[str, Any]) -> None:
        config = touched.get("config")
        request = touched.get("request")
        if "prompt" in touched:
            self._edit_prompt(adapter, touched["prompt"])
        if config is not None or "options" in touched:
            self._edit_options(adapter, context)
        if config is not None or (request is not None and request.url != adapter.original("request").url):
            self._edit_address(adapter, config, request)
        if config is not None or request is not None:
            self._edit_headers(adapter, context.call, config, request)
        if request is not None:
            self._edit_patience(adapter.original("request"), request)

    def with_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        """The client's headers as they go out."""
        kept = {
            name: value
            for name, value in headers.items()
            if name.lower() not in self.headers and (not self.foreign or name.lower() in PROTOCOL_HEADERS)
        }
        return kept | {name: value for name, value in self.headers.items() if value is not None}

    def _edit_prompt(self, adapter: Adapter, prompt: Prompt) -> None:
        original = adapter.original("prompt")
        if prompt.tool_groups or any(provider not in original.providers for provider in prompt.providers):
            raise EditError(
                "tool groups and providers must be known when a call starts; give them to the caller's Prompt or to "
                "chatobs.scope(interceptors=[...]), or add the tools to prompt.tools"
            )
        if prompt.messages != original.messages or prompt.tools != original.tools:
            for field, kind in (("messages", Message), ("tools", Tool)):
                if not all(isinstance(item, kind) for item in getattr(prompt, field)):
                    raise EditError(f"prompt.{field} must hold chatobs.{kind.__name__} objects only")
            self.body = adapter.format.requests.write_prompt(adapter.original("whole"), prompt)
            self.body_edited = True

    def _edit_options(self, adapter: Adapter, context: ChatContext) -> None:
        before, after = adapter.original("options"), context.peek("options")
        self.model = context.model or adapter.model
        if after.model != self.model:
            after = after.replace(model=self.model)
        if after != before:
            path, self.body = adapter.format.requests.write_options(adapter.path, self.body, before, after)
            self.body_edited = True
            if path != adapter.path:
                self.address, self.moved = self.address.replace(path=path), True

    def _edit_address(self, adapter: Adapter, config: ChatConfig | None, request: RequestSpec | None) -> None:
        source, format = adapter.address, adapter.format
        was = adapter.original("config") if config else None
        provider = config.provider if config and was and config.provider != was.provider else None
        if request and request.url not in (None, adapter.original("request").url):
            target = routing.address_of(request.url, "request.url")
            routing.check_path(format, target.path)
            if target.path == adapter.path:
                target = target.replace(path=self.address.path)  # It keeps a model that was written into the path.
            self.model = format.requests.model(target.path, self.body)
            target = target.replace(query=routing.portable_query(target.query, source, target))
        elif config and was and config.base_url not in (None, was.base_url):
            base = routing.address_of(config.base_url, "config.base_url")
            routing.check_format(format, provider, base)
            query = "&".join(filter(None, (routing.portable_query(source.query, source, base), base.query)))
            target = base.replace(path=format.requests.rebase(self.address.path, base.path), query=query)
        else:
            target = self.address
        self.foreign = target.origin != source.origin
        if self.foreign and target.userinfo == source.userinfo:
            target = target.replace(userinfo="")
        self.address, self.moved = target, target != source
        self.destination = target.destination(provider or (None if self.foreign else adapter.provider), format)

    def _edit_headers(
        self, adapter: Adapter, call: LiveCall, config: ChatConfig | None, request: RequestSpec | None
    ) -> None:
        edits: dict[str, str | None] = {}
        original = adapter.original("request").headers
        spent = routing.Spent(call, self.address) if call.routed else None
        if request is not None:
            assert isinstance(request.headers, Headers)
            changed, removed = request.headers.changes_from(original)
            edits = dict.fromkeys(removed - _INDISPENSABLE)
            for name, value in changed.items():
                value = checked_header(name, value)
                if not (spent and routing.is_secret(name) and routing.bare(name, value) in spent):
                    edits[name] = value
        key = config.api_key if config else None
        if spent and key in spent:
            key = spent.route_key
        if key and not isinstance(key, routing.ClientKey) and not any(edits.get(name) for name in KEY_HEADERS):
            name = adapter.format.key_header
            if self.destination.provider.startswith("azure") or ("api-key" in original and not self.foreign):
                name = "api-key" if name == "authorization" else name
            key = checked_header("config.api_key", key)
            edits |= {**dict.fromkeys(KEY_HEADERS), name: f"Bearer {key}" if name == "authorization" else key}
            if not self.foreign and "key=" in self.address.query:
                query = "&".join(pair for pair in self.address.query.split("&") if not pair.startswith("key="))
                self.address, self.moved = self.address.replace(query=query), True
        if self.foreign and adapter.format.family == "anthropic" and "anthropic-version" not in original:
            edits.setdefault("anthropic-version", _anthropic_version())
        self.headers = edits

    def _edit_patience(self, original: RequestSpec, request: RequestSpec) -> None:
        retries, timeout = request.max_retries, request.timeout
        if retries is not None and retries != original.max_retries:
            check_retries("request.max_retries", retries)
            self.max_retries = retries
        if timeout is not None and timeout != original.timeout:
            check_timeout("request.timeout", timeout)
            self.timeout_edited, self.timeout = True, None if timeout == math.inf else timeout


def _anthropic_version() -> str:
    """The version that the SDK speaks. Its Bedrock and Vertex clients omit the header, which Anthropic requires."""
    return getattr(sys.modules.get("anthropic._constants"), "ANTHROPIC_API_VERSION", "2023-06-01")


def check_retries(field: str, retries: object) -> None:
    if not isinstance(retries, int) or retries < 0:
        raise EditError(f"{field} must be a whole number of 0 or more, not {retries!r}")


def check_timeout(field: str, timeout: object) -> None:
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise EditError(f"{field} must be a number of seconds above 0, or math.inf, not {timeout!r}")


def checked_header(name: str, value: object) -> str:
    if not _is_header_name(name):
        raise EditError(f"{name[:60]!r} is not a valid header name")
    if not isinstance(value, str):
        raise EditError(f"the header {name!r} must be a str, not {type(value).__name__}")
    if _has_control(value := value.strip()) or not value.isascii():
        raise EditError(f"the header {name!r} must be one line of ASCII; encode other text with urllib.parse.quote")
    return value
