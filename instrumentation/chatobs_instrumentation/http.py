"""httpx and httpx2: an attempt of an SDK's call, a model call in its own right, or other traffic."""

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from chatobs.call.format import WireFormat
from chatobs.call.jsontext import Json
from chatobs.chain.plan import Plan, plan_for
from chatobs.exchange.adapter import read_body
from chatobs.exchange.address import Address
from chatobs.exchange.attempt import attempt
from chatobs.exchange.http import HttpAdapter
from chatobs.exchange.terminal import Exchange
from chatobs.exchange.trip import Trip, active_trip
from chatobs.patching import PATCHER, ClientPatch, Target, attachments_of
from chatobs.safety import faults
from chatobs.safety.coroutines import drive
from chatobs.wire import recognise, recognise_body


def _send(
    package: str, is_async: bool, send: Callable[..., Any], client: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    request = args[0] if args else options.get("request")
    if getattr(request, "method", None) != "POST" or len(args) > 1:
        return send(*args, **options)
    assert request is not None
    content = getattr(request, "_content", None)
    format = recognise(request.url.raw_path.partition(b"?")[0].decode()) or (content and recognise_body(content))
    if not format:
        return send(*args, **options)
    if not args:
        options = {name: value for name, value in options.items() if name != "request"}

    http, trip = sys.modules[package], active_trip()
    if trip is not None:
        if trip.in_flight is not None:
            if getattr(trip.in_flight, "_content", None) == content:  # A transport hands the attempt to another client.
                return send(request, **options)
        elif client is trip.http_client or _delegates(trip, is_async):
            work = attempt(trip, http, send, request, options, format)
            return work if is_async else drive(work)
    plan = plan_for(format.operation, attachments_of(client))
    if plan.idle or not PATCHER.active or request.extensions.get("chatobs.bypass"):
        return send(request, **options)
    work = _call(plan, format, client, is_async, http, send, request, options)
    return work if is_async else drive(work)


def _delegates(trip: Trip, is_async: bool) -> bool:
    """The SDK's HTTP client has a `send` of its own, so an attempt may reach us through some other client."""
    if trip.http_client is None or trip.adapter.is_async != is_async:
        return False
    return not PATCHER.covers(type(trip.http_client), "send")


def _is_model_call(format: WireFormat, address: Address, body: Json | None) -> bool:
    """At a provider's host the path is proof enough, but Bedrock serves every maker's format under one path."""
    by_host = address.provider is not None and (body is None or address.provider != "aws.bedrock")
    return by_host or format.requests.accepts(body or {})


async def _call(
    plan: Plan,
    format: WireFormat,
    client: Any,
    is_async: bool,
    http: ModuleType,
    send: Callable[..., Any],
    request: Any,
    options: dict[str, Any],
) -> Any:
    content = getattr(request, "_content", None)
    if content is None and plan.intercepts:
        content = await request.aread() if is_async else request.read()
    adapter = None
    try:
        address = Address.of(str(request.url))
        body = None if content is None else read_body(content, format)
        # JSON that cannot be read may well be a model call, and must not pass a guard on that account.
        in_doubt = body is None and plan.intercepts and content is not None and content.lstrip().startswith(b"{")
        if in_doubt or _is_model_call(format, address, body):
            adapter = HttpAdapter(format, client, address, body, is_async, http, send, request, options)
    except Exception as error:
        if plan.intercepts:
            raise
        faults.report("adapter", error)
    if adapter is None:
        return await send(request, **options) if is_async else send(request, **options)
    return await adapter.finish(await Exchange.of(adapter, plan).run())


def _carriers(package: str, client: Any) -> list[Any]:
    """The HTTP clients themselves, also where ollama and mistralai keep theirs."""
    http = sys.modules.get(package)
    if http is None or hasattr(client, "with_options"):
        return []
    settings = getattr(client, "sdk_configuration", None)
    inside = (getattr(client, "_client", None), *(getattr(settings, name, None) for name in ("client", "async_client")))
    return [held for held in (client, *inside) if isinstance(held, http.Client | http.AsyncClient)]


def _patch(package: str) -> ClientPatch:
    targets = [
        Target("Client", "send", partial(_send, package, False)),
        Target("AsyncClient", "send", partial(_send, package, True)),
    ]
    return ClientPatch(package, targets, partial(_carriers, package))


HTTPX, HTTPX2 = _patch("httpx"), _patch("httpx2")
