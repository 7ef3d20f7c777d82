"""google-genai. Over httpx its attempts are seen at `send`; over aiohttp or requests they are seen here."""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from copy import copy
from functools import cache, partial
from typing import Any

from chatobs.call.errors import EditError
from chatobs.call.format import WireFormat
from chatobs.call.options import Headers, RequestSpec
from chatobs.chain.plan import plan_for
from chatobs.exchange.adapter import Adapter, read_body
from chatobs.exchange.address import Address
from chatobs.exchange.attempt import follow, read, response_of
from chatobs.exchange.body import body_class
from chatobs.exchange.fingerprint import http_identity
from chatobs.exchange.trip import Trip, active_trip
from chatobs.patching import PATCHER, ClientPatch, Target, attachments_of
from chatobs.safety import faults
from chatobs.safety.coroutines import drive
from chatobs.wire import recognise

_MODULE = "google.genai._api_client"


class _SealedHeaders(dict[str, str]):
    """Vertex writes its token into the headers on every attempt, wherever the request is going."""

    def __setitem__(self, name: str, value: str) -> None:
        pass


def _arguments(http_request: Any, http_options: Any = None, stream: bool = False) -> tuple[Any, Any, bool]:
    return http_request, http_options, stream


def _asks(client: Any, question: str) -> bool:
    return bool(getattr(client, question, bool)())


class _GenaiAdapter(Adapter):
    client: Any

    def __init__(
        self,
        format: WireFormat,
        client: Any,
        address: Address,
        is_async: bool,
        send: Callable[..., Any],
        arguments: tuple[Any, Any, bool],
    ) -> None:
        self._send, (self._request, self._options, self._stream) = send, arguments
        data = self._request.data
        super().__init__(
            format, client, address, read_body(data, format) if isinstance(data, bytes) else data, is_async
        )

    def identity(self) -> list[object]:
        return [getattr(self.client, "_credentials", None), *http_identity(self._http_client())]

    def _http_client(self) -> Any:
        return getattr(self.client, "_async_httpx_client" if self.is_async else "_httpx_client", None)

    def _retry_options(self) -> Any:
        options = self._options
        given = options.get("retry_options") if isinstance(options, dict) else getattr(options, "retry_options", None)
        given = given or self.client._http_options.retry_options
        return sys.modules["google.genai.types"].HttpRetryOptions.model_validate(given or {"attempts": 1})

    def read_request(self) -> RequestSpec:
        attempts = self._retry_options().attempts
        retries = None if attempts is None else max(0, attempts - 1)
        return RequestSpec(self.address.url, Headers(self._request.headers), retries, self._request.timeout)

    async def send(self, trip: Trip) -> Any:
        request, options, outgoing = copy(self._request), self._options, trip.outgoing
        if outgoing.body_edited:
            request.data = self.whole(outgoing.body) if isinstance(request.data, bytes) else outgoing.body
        if outgoing.moved:
            request.url = outgoing.address.url
        if outgoing.foreign or outgoing.headers:
            headers = outgoing.with_headers(request.headers)
            request.headers = (
                _SealedHeaders(headers) if outgoing.foreign or "authorization" in outgoing.headers else headers
            )
        if outgoing.foreign and _asks(self.client, f"_use_google_auth_{'async' if self.is_async else 'sync'}"):
            raise EditError(
                "a client that uses mutual TLS adds its credentials itself, so it cannot go to another origin"
            )
        if outgoing.timeout_edited:
            request.timeout = outgoing.timeout
        if outgoing.max_retries is not None:
            options = {"retry_options": self._retry_options().model_copy(update={"attempts": outgoing.max_retries + 1})}
        trip.http_client = self._http_client()
        return await trip.through(self._send, request, options, self._stream)

    async def restate(self, trip: Trip, content: bytes) -> Any:
        headers = {name: value for name, value in trip.result.headers.items() if name.lower() != "content-length"}
        return type(trip.result)(headers, [content.decode()])


def _request(
    is_async: bool, send: Callable[..., Any], client: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    try:
        arguments = _arguments(*args, **keywords)
        address = Address.of(arguments[0].url)
        format = recognise(address.path) if PATCHER.active and arguments[0].method.lower() == "post" else None
    except Exception as error:
        faults.report("adapter", error)
        format = None
    if format is None or (plan := plan_for(format.operation, attachments_of(client))).idle:
        return send(*args, **keywords)
    adapt = partial(_GenaiAdapter, format, client, address, is_async, send, arguments)
    work = PATCHER.run(plan, adapt, partial(send, *args, **keywords), is_async)
    return work if is_async else drive(work)


def _request_once(
    is_async: bool, send: Callable[..., Any], client: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    trip = active_trip()
    over_httpx = not _asks(client, "_use_aiohttp" if is_async else "_use_google_auth_sync")
    if over_httpx or trip is None or trip.adapter.client is not client:
        return send(*args, **keywords)
    work = _attempt(trip, partial(send, *args, **keywords), args[0])
    return work if is_async else drive(work)


async def _attempt(trip: Trip, send: Callable[[], Any], request: Any) -> Any:
    """Dress a reply from another HTTP library as an httpx response, which the SDK reads just as well."""
    import httpx

    sdk, is_async, streaming = sys.modules[_MODULE], trip.adapter.is_async, trip.audience is not None
    sent = httpx.Request("POST", request.url)
    if (made_up := trip.begin(request, request.data)) is not None:
        response = follow(trip, httpx, response_of(made_up, httpx, sent))
        if made_up.status >= 300 or not streaming:
            sdk.errors.APIError.raise_for_response(await read(response, is_async))
        return sdk.HttpResponse(response.headers, response if streaming else [response.text])
    try:
        result = await send() if is_async else send()
    except sdk.errors.APIError as error:
        refusal = error.response
        status = getattr(refusal, "status", None) or getattr(refusal, "status_code", None) or error.code
        trip.responded(status, _raw(getattr(refusal, "headers", {})))
        raise
    except BaseException as error:
        trip.failed(error)
        raise
    headers = _raw(result.headers)
    if not streaming:
        trip.responded(200, headers)
        trip.content = result.response_stream[0].encode(errors="surrogatepass")
        return result
    body = body_class(httpx, _OtherBody)(result.response_stream)
    # Those libraries have decompressed the body already.
    headers = [header for header in headers if header[0].lower() != b"content-encoding"]
    response = _dressed_response(httpx.Response)(200, headers=headers, stream=body, request=sent)
    result.response_stream = follow(trip, httpx, response)
    return result


async def _aiter_lines(response: Any) -> AsyncIterator[str]:
    """Lines as the SDK reads them from aiohttp. httpx would also break them at U+2028, inside a JSON string."""
    line = bytearray()
    async for data in response.aiter_bytes():
        *ends, rest = data.split(b"\n")
        for end in ends:
            line += end + b"\n"
            yield line.decode().rstrip()
            line.clear()
        line += rest
    if line:
        yield line.decode().rstrip()


@cache
def _dressed_response(base: type) -> Any:
    return type("Response", (base,), {"aiter_lines": _aiter_lines})


def _raw(headers: Any) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode(errors="replace")) for name, value in headers.items()]


class _OtherBody:
    """The body of a response from requests (sync) or aiohttp (async)."""

    def __init__(self, response: Any) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        yield from self._response.iter_content(chunk_size=None)

    def close(self) -> None:
        self._response.close()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for data in self._response.content.iter_any():
            yield data

    async def aclose(self) -> None:
        self._response.release()


def _carriers(client: Any) -> list[Any]:
    held = getattr(client, "_api_client", None)
    return [held] if isinstance(held, getattr(sys.modules.get(_MODULE), "BaseApiClient", ())) else []


GOOGLE_GENAI = ClientPatch(
    _MODULE,
    [
        Target("BaseApiClient", "_request", partial(_request, False)),
        Target("BaseApiClient", "_async_request", partial(_request, True)),
        Target("BaseApiClient", "_request_once", partial(_request_once, False)),
        Target("BaseApiClient", "_async_request_once", partial(_request_once, True)),
    ],
    _carriers,
)
