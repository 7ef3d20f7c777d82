"""One attempt of a trip over httpx or httpx2. No interceptor runs here, where an SDK would wrap its exceptions."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from chatobs.call import jsontext
from chatobs.call.format import WireFormat
from chatobs.exchange.address import Address
from chatobs.exchange.body import AsyncBody, Frames, SyncBody, body_class
from chatobs.exchange.routing import KEY_HEADERS, is_secret
from chatobs.exchange.trip import MadeUp, Trip
from chatobs.safety import faults

_BODY_HEADERS = ("content-length", "transfer-encoding", "content-encoding")


async def attempt(
    trip: Trip,
    http: ModuleType,
    send: Callable[..., Any],
    request: Any,
    options: dict[str, Any],
    format: WireFormat | None = None,
    content: bytes | None = None,
) -> Any:
    """`send(request, **options)`, with the trip's edits applied and its reply followed. `content` is a new body."""
    outgoing, is_async = trip.outgoing, trip.adapter.is_async
    if trip.trace_headers:
        request.headers.update(trip.trace_headers)
    if content is not None or outgoing.moved or outgoing.headers or outgoing.timeout_edited:
        request, format = _edited(trip, http, request, content, format)
        if outgoing.foreign or any(name in outgoing.headers for name in KEY_HEADERS):
            options = {**options, "auth": None}
    made_up = trip.begin(request, getattr(request, "_content", None), format)
    trip.in_flight = request
    try:
        if made_up is None:
            response = send(request, **options)
            if is_async:
                response = await response
        else:
            response = response_of(made_up, http, request)
            if not options.get("stream"):
                await read(response, is_async)
    except BaseException as error:
        _report_failure(trip, error)
        raise
    finally:
        trip.in_flight = None
    response = follow(trip, http, response)
    if trip.buffers and trip.tap is None and options.get("stream") and not response.is_closed:
        response = trip.response = await _buffered(trip, http, response)
    return response


def _report_failure(trip: Trip, error: BaseException) -> None:
    if type(error).__name__ == "HTTPStatusError":  # An event hook called raise_for_status().
        response = error.response  # type: ignore[attr-defined]
        trip.responded(response.status_code, response.headers.raw)
    else:
        trip.failed(error)


def follow(trip: Trip, http: ModuleType, response: Any) -> Any:
    """Report a response to the trip. Returns the response for the client."""
    status = response.status_code
    trip.responded(status, response.headers.raw)
    if trip.audience is not None and status < 300:
        response = _tap(trip, http, response)
    trip.response, trip.http = response, http
    return response


async def _buffered(trip: Trip, http: ModuleType, response: Any) -> Any:
    """Read the body for the chain, and give the client the unread response that it expects."""
    try:
        await read(response, trip.adapter.is_async)
    except Exception as error:
        trip.response = None
        if response.status_code < 300:
            trip.failed(error)
        raise
    trip.content = response.content
    return with_body(http, response, response.content)


def _tap(trip: Trip, http: ModuleType, response: Any) -> Any:
    is_async = trip.adapter.is_async
    tap = trip.open_tap()
    if response.is_closed:  # A mock or an event hook has read it, so its stream will never be asked again.
        content = getattr(response, "_content", b"")
        if not tap.rewrites:
            trip.content = content
            return response
        response = with_body(http, response, content)
    elif "content-encoding" in response.headers:
        try:
            tap.decompress = _decompressor(http, response.headers)
        except Exception as error:
            faults.report("wire", error)
    if tap.rewrites:
        for name in ("content-length", "content-encoding"):
            response.headers.pop(name, None)
    if tap.relayed:
        response.extensions["chatobs.listeners"] = True
    response.stream = body_class(http, AsyncBody if is_async else SyncBody)(response.stream, tap)
    trip.release = response.aclose if is_async else response.close
    return response


def _decompressor(http: ModuleType, headers: Any) -> Callable[[bytes], Iterable[bytes]]:
    """The package's own decoder, so that we understand exactly the encodings that the application does."""
    if hasattr(http._decoders, "_ZstdDecompressor"):
        # Early httpx2 shares one zstd context among its decoders, so a second one would corrupt the application's.
        http = import_module("httpx")
    decode = http.Response(200, headers=headers.raw, stream=body_class(http, Frames)([]))._get_content_decoder().decode

    def decompress(data: bytes) -> Iterable[bytes]:
        decoded = decode(data)  # httpx2 gives bounded pieces, so a small body cannot fill memory.
        return (decoded,) if isinstance(decoded, bytes) else decoded

    return decompress


def _edited(
    trip: Trip, http: ModuleType, request: Any, content: bytes | None, format: WireFormat | None
) -> tuple[Any, WireFormat | None]:
    outgoing, own = trip.outgoing, trip.adapter.address
    url, headers = request.url, request.headers
    if outgoing.moved:
        target, built = outgoing.address, Address.of(str(url))
        same_provider = not outgoing.foreign or (target.provider is not None and target.provider == own.provider)
        if built.path != own.path and built.path != target.path:  # The SDK rewrote the path: Azure, Bedrock, Vertex.
            if same_provider and target.path == own.path:
                target = target.replace(path=built.path)
            else:
                content, format = jsontext.dumps(outgoing.body), trip.adapter.format
        if same_provider and built.query != own.query:  # The SDK added its default query.
            named = {pair.partition("=")[0] for pair in (*target.query.split("&"), *own.query.split("&"))}
            added = [pair for pair in built.query.split("&") if pair.partition("=")[0] not in named]
            added = [pair for pair in added if not outgoing.foreign or pair.startswith("api-version=")]
            target = target.replace(query="&".join(filter(None, (*added, target.query))))
        url = http.URL(target.url)
    if outgoing.foreign:
        headers = http.Headers(outgoing.with_headers(headers))
        headers.setdefault("user-agent", "chatobs")
        content = request.content if content is None else content
    else:
        headers = headers.copy()
        for name, value in outgoing.headers.items():
            if value is None:
                headers.pop(name, None)
            else:
                headers[name] = value
    extensions = request.extensions
    if outgoing.foreign:
        extensions = {name: value for name, value in extensions.items() if name != "sni_hostname"}
    if outgoing.timeout_edited:
        extensions = {**extensions, "timeout": http.Timeout(outgoing.timeout).as_dict()}
    if content is None:
        edited = http.Request(request.method, url, headers=headers, stream=request.stream, extensions=extensions)
        if hasattr(request, "_content"):
            edited.read()
        return edited, format
    for name in _BODY_HEADERS:
        headers.pop(name, None)
    edited = http.Request(request.method, url, headers=headers, content=content, extensions=extensions)
    if outgoing.foreign:
        edited.headers = _sealed_headers(http)(edited.headers)
    return edited, format


@cache
def _sealed_headers(http: ModuleType) -> Any:
    """Headers that take no further credential. Event hooks and transports add the client's, whatever the host."""

    class SealedHeaders(http.Headers):  # type: ignore[name-defined,misc]
        def __setitem__(self, name: str, value: str) -> None:
            if not is_secret(name):
                super().__setitem__(name, value)

        def update(self, headers: Any = None) -> None:
            for name, value in http.Headers(headers).items():
                self[name] = value

    return SealedHeaders


def response_of(made_up: MadeUp, http: ModuleType, request: Any) -> Any:
    if made_up.failure is not None:
        raise getattr(http, made_up.failure)("a scripted failure", request=request)
    body = body_class(http, Frames)(made_up.frames)
    response = http.Response(made_up.status, headers=made_up.headers, stream=body, request=request)
    response.elapsed = timedelta()
    return response


def with_body(http: ModuleType, response: Any, content: bytes) -> Any:
    """An unread copy of a response, with a decoded body."""
    headers = [(name, value) for name, value in response.headers.raw if name.lower().decode() not in _BODY_HEADERS]
    copy = http.Response(
        response.status_code,
        headers=[*headers, (b"content-length", b"%d" % len(content))],
        stream=body_class(http, Frames)([content]),
        request=response.request,
        extensions=response.extensions,
        history=response.history,
        default_encoding=response.default_encoding,
    )
    try:
        copy.elapsed = response.elapsed
    except RuntimeError:
        copy.elapsed = timedelta()
    return copy


async def read(response: Any, is_async: bool) -> Any:
    try:
        await response.aread() if is_async else response.read()
    except BaseException:
        await response.aclose() if is_async else response.close()
        raise
    return response
