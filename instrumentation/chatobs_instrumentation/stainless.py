"""openai, anthropic and groq, which share one generated client. The patch sits above its retry loop."""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from copy import copy
from functools import partial
from typing import Any

from chatobs.call.format import WireFormat
from chatobs.call.jsontext import Json
from chatobs.call.options import Headers, RequestSpec
from chatobs.chain.plan import Plan, plan_for
from chatobs.chain.registration import is_blamed
from chatobs.exchange.adapter import Adapter, read_body
from chatobs.exchange.address import Address
from chatobs.exchange.attempt import read, with_body
from chatobs.exchange.fingerprint import http_identity
from chatobs.exchange.trip import Trip, active_trip
from chatobs.patching import PATCHER, ClientPatch, Target, attachments_of
from chatobs.safety import faults
from chatobs.safety.coroutines import drive
from chatobs.wire import recognise

_RAW_RESPONSE = "X-Stainless-Raw-Response"
_KEYS = ("api_key", "auth_token", "_azure_ad_token", "access_token")
_OTHER_IDENTITY = ("aws_access_key", "aws_profile", "project_id", "_azure_ad_token_provider", "credentials")
_ENDPOINTS = "_chatobs_endpoints"


def _endpoint(client: Any, url: str) -> tuple[object, Address, WireFormat | None]:
    """The client's base URL, and a request's address and format. Model calls' are kept on the client."""
    base, known = client.base_url, getattr(client, _ENDPOINTS, None) or {}
    endpoint: tuple[object, Address, WireFormat | None] | None = known.get(url)
    if endpoint is None or endpoint[0] is not base:
        address = Address.of(url if "://" in url else f"{str(base).partition('?')[0].rstrip('/')}/{url.lstrip('/')}")
        endpoint = base, address, recognise(address.path)
        if endpoint[2] is not None and len(known) < 16:
            setattr(client, _ENDPOINTS, known | {url: endpoint})
    return endpoint


def _is_unset(value: object) -> bool:
    return type(value).__name__ in ("Omit", "NotGiven")


def _body(options: Any, format: WireFormat) -> Json | None:
    body = options.json_data
    if type(body) is dict and not options.extra_json:
        return body
    content = options.__dict__.get("content")
    if isinstance(body, bytes) or isinstance(content, bytes):
        return read_body(content or body, format)
    if type(body) is not dict:
        body = dict(body) if isinstance(body, Mapping) else None
    if body is not None and options.extra_json:
        return {name: value for name, value in {**body, **options.extra_json}.items() if not _is_unset(value)}
    return body  # type: ignore[no-any-return]


class _SdkAdapter(Adapter):
    asks_for_usage = True
    client: Any

    def __init__(
        self,
        format: WireFormat,
        client: Any,
        address: Address,
        is_async: bool,
        request: Callable[..., Any],
        keywords: dict[str, Any],
        cast_to: Any,
        options: Any,
        is_prepared: bool = False,
    ) -> None:
        Adapter.__init__(self, format, client, address, _body(options, format), is_async)
        self._request, self._cast_to, self._options, self._keywords = request, cast_to, options, keywords
        self.prepared = options if is_prepared else None
        """The options being sent, if the SDK has put their body in order already."""
        self._raw = (options.headers or {}).get(_RAW_RESPONSE)
        self.reads_lazily = bool(keywords.get("stream")) or self._raw == "stream"

    def base_url(self) -> str:
        return str(self.client.base_url)

    def api_key(self) -> str | None:
        keys = (getattr(self.client, name, None) for name in _KEYS)
        return next((key for key in keys if key and isinstance(key, str)), None)

    def identity(self) -> list[object]:
        client = self.client
        held = [getattr(client, name, None) for name in (*_KEYS, *_OTHER_IDENTITY, "_api_key_provider")]
        return [*held, client.default_query, self._options.params, *http_identity(client._client)]

    def read_request(self) -> RequestSpec:
        client, options = self.client, self._options
        given = {**client.auth_headers, **client.default_headers, **(options.headers or {})}
        named = {name.lower(): value for name, value in given.items()}
        timeout = client.timeout if _is_unset(options.timeout) else options.timeout
        return RequestSpec(
            self.address.url,
            Headers((name, value) for name, value in named.items() if isinstance(value, str)),
            options.get_max_retries(client.max_retries),
            getattr(timeout, "read", timeout),
        )

    def send(self, trip: Trip) -> Awaitable[Any]:
        options, outgoing = self._options, trip.outgoing
        replaces_span = trip.context.call.traced and getattr(self.client, "_tracer", None) is not None
        signs_edits = outgoing.headers and hasattr(self.client, "aws_region")  # AWS signs above the HTTP layer.
        patience_edited = outgoing.max_retries is not None or outgoing.timeout_edited
        # The SDK takes a raw response's type out of the headers, and an interceptor may need it for another trip.
        if outgoing.body_edited or replaces_span or signs_edits or patience_edited or self._raw:
            options = copy(options)
        if outgoing.body_edited:
            options.json_data, options.extra_json = self._plain(outgoing.body), None
            if options.__dict__.get("content") is not None:
                options.content = None
        if outgoing.max_retries is not None:
            options.max_retries = outgoing.max_retries
        if outgoing.timeout_edited:
            options.timeout = outgoing.timeout
        if signs_edits:
            edits = {name: value for name, value in outgoing.headers.items() if value is not None}
            options.headers = {**(options.headers or {}), **edits}
        if replaces_span and getattr(options, "span_name", None):
            self._replace_span(trip, options)
        if self.prepared is not None:
            self.prepared = options
        trip.http_client = self.client._client
        return trip.through(self._request, self._cast_to, options, **self._keywords)

    def _plain(self, body: Json) -> Json:
        return body if isinstance(self._options.json_data, Mapping) else self.whole(body)

    def _replace_span(self, trip: Trip, options: Any) -> None:
        """anthropic's own span would count the tokens again. Ours takes its place, in `traceparent` too."""
        options.span_name = None
        if getattr(self.client, "_open_telemetry", {}).get("propagation"):
            from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

            trip.trace_headers = {}
            TraceContextTextMapPropagator().inject(trip.trace_headers)

    async def restate(self, trip: Trip, content: bytes) -> Any:
        response = with_body(trip.http, trip.response, content)
        if not self.reads_lazily:
            await read(response, self.is_async)
        options = copy(self._options)
        result = self.client._process_response(
            cast_to=self.client._maybe_override_cast_to(self._cast_to, options),
            options=options,
            response=response,
            stream=False,
            stream_cls=None,
            retries_taken=trip.leg.attempts - 1,
        )
        result = await result if self.is_async else result
        if hasattr(type(result), "call_summary"):
            result.call_summary = getattr(trip.result, "call_summary", None)
        return result


def _request(
    is_async: bool, request: Callable[..., Any], client: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    if len(args) != 2 or not PATCHER.active or getattr(args[1], "method", "").lower() != "post":
        return request(*args, **keywords)
    try:
        _, address, format = _endpoint(client, args[1].url)
        http_client = client._client
    except Exception as error:
        faults.report("adapter", error)
        format = None
    if format is None:
        return request(*args, **keywords)
    plan = plan_for(format.operation, attachments_of(http_client, client))
    if plan.idle:
        return request(*args, **keywords)
    adapt = partial(_SdkAdapter, format, client, address, is_async, request, keywords)
    if plan.intercepts and hasattr(client, "_copy_and_prepare"):
        work = _run_prepared(plan, client, adapt, partial(request, **keywords), is_async, *args)
    else:
        work = PATCHER.run(plan, partial(adapt, *args), partial(request, *args, **keywords), is_async)
    return work if is_async else drive(work)


async def _run_prepared(
    plan: Plan,
    client: Any,
    adapt: Callable[..., Adapter],
    request: Callable[..., Any],
    is_async: bool,
    cast_to: Any,
    options: Any,
) -> Any:
    """anthropic's body still holds sentinels and iterators that can be read only once."""
    options = client._copy_and_prepare(options)
    options = await options if is_async else options
    return await PATCHER.run(plan, partial(adapt, cast_to, options, True), partial(request, cast_to, options), is_async)


def _iter_events(is_async: bool, events: Callable[..., Any], stream: Any, args: Any, keywords: Any) -> Any:
    """A listener's own httpx exception would reach the caller disguised as the SDK's connection error."""
    if "chatobs.listeners" not in stream.response.extensions:
        return events(*args, **keywords)
    return (_aundisguised if is_async else _undisguised)(events(*args, **keywords))


def _true_error(error: Exception) -> BaseException:
    return error.__cause__ if error.__cause__ and is_blamed(error.__cause__) and not is_blamed(error) else error


def _undisguised(events: Iterator[Any]) -> Iterator[Any]:
    try:
        yield from events
    except Exception as error:
        true_error = _true_error(error)
    else:
        return
    raise true_error


async def _aundisguised(events: Any) -> AsyncIterator[Any]:
    try:
        async for event in events:
            yield event
    except Exception as error:
        true_error = _true_error(error)
    else:
        return
    finally:
        await events.aclose()
    raise true_error


def _prepare_once(is_async: bool, prepare: Callable[..., Any], client: Any, args: Any, keywords: Any) -> Any:
    """anthropic would walk the whole prompt again, though `_run_prepared` had it prepared for the interceptors."""
    adapter = (trip := active_trip()) and trip.adapter
    if not (isinstance(adapter, _SdkAdapter) and len(args) == 1 and args[0] is adapter.prepared):
        return prepare(*args, **keywords)

    async def prepared() -> Any:
        return copy(args[0])

    return prepared() if is_async else copy(args[0])


def _carriers(package: str, client: Any) -> list[Any]:
    base = getattr(sys.modules.get(f"{package}._base_client"), "BaseClient", ())
    return [client] if isinstance(client, base) else []


def _patches(package: str) -> tuple[ClientPatch, ...]:
    requests = [
        Target("SyncAPIClient", "request", partial(_request, False)),
        Target("AsyncAPIClient", "request", partial(_request, True)),
        Target("SyncAPIClient", "_copy_and_prepare", partial(_prepare_once, False), required=False),
        Target("AsyncAPIClient", "_copy_and_prepare", partial(_prepare_once, True), required=False),
    ]
    streams = [
        Target("Stream", "_iter_events", partial(_iter_events, False), required=False),
        Target("AsyncStream", "_iter_events", partial(_iter_events, True), required=False),
    ]
    return (
        ClientPatch(f"{package}._base_client", requests, partial(_carriers, package)),
        ClientPatch(f"{package}._streaming", streams),
    )


OPENAI, ANTHROPIC, GROQ = _patches("openai"), _patches("anthropic"), _patches("groq")
