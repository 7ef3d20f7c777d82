"""A fault in telemetry, a change of settings or a stream dropped in an odd place breaks no call and loses no count."""

import asyncio
import gc
import itertools
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import Mock

import httpx
import pytest
import trio
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.sampling import Sampler

import chatobs
from chatobs.call.price_book import PRICES
from chatobs.patching import PATCHER
from chatobs.safety.coroutines import drive
from tests.support.clients import MATRIX, Anthropic, BuiltIn, Httpx, OpenAIChat
from tests.support.replies import INPUT_TOKENS, TEXT, WORDS
from tests.support.spans import USUAL_TOKENS, tokens

SECRET = "a fault that quotes the prompt"


@pytest.fixture
def fault():
    fault = Mock(side_effect=RuntimeError(SECRET))
    yield fault
    assert fault.called


def broken(base, fault, *methods):
    return type("Broken", (base,), dict.fromkeys(methods, fault))()


def outcomes(outputs):
    return [span.attributes["chatobs.outcome"] for span in outputs.spans]


def stall(provider, client):
    provider.reply([*client.frames_around(WORDS[0])[0], provider.stopping])


BROKEN_TRACING = {
    "sampler": lambda fault: broken(Sampler, fault, "should_sample", "get_description"),
    "on_start": lambda fault: broken(SpanProcessor, fault, "on_start"),
    "on_end": lambda fault: broken(SpanProcessor, fault, "on_end"),
    "force_flush": lambda fault: broken(SpanProcessor, fault, "force_flush"),
    "exporter": lambda fault: SimpleSpanProcessor(broken(SpanExporter, fault, "export")),
    "batched_exporter": lambda fault: BatchSpanProcessor(broken(SpanExporter, fault, "export")),
}
some_clients = pytest.mark.parametrize("pair", [(OpenAIChat, False), (Anthropic, True)], ids=["sync", "async"])


async def calls_go_on(client, outputs, caplog):
    lookup = chatobs.tool(lambda: "found", name="lookup")
    for streaming in (False, True) * 3:
        with chatobs.scope("turn") as turn:
            assert (await client.ask(streaming=streaming), lookup()) == (TEXT, "found")
        assert turn.totals.usage.input_tokens == INPUT_TOKENS
    chatobs.flush()
    assert outputs.total("calls_total", chatobs_outcome="ok") == chatobs.summary().total.calls == 6
    assert (outputs.total("tokens_total", kind="input"), outputs.total("calls_active")) == (6 * INPUT_TOKENS, 0)
    said = [record.getMessage() for record in caplog.records if record.name == "chatobs"]
    assert len(said) <= 1 and SECRET not in str(said)


@some_clients
@pytest.mark.parametrize("part", BROKEN_TRACING)
async def test_tracing_that_raises(part, fault, client, outputs, caplog):
    made = BROKEN_TRACING[part](fault)
    provider = TracerProvider(made if part == "sampler" else None, shutdown_on_exit=False)
    if part != "sampler":
        provider.add_span_processor(made)
    outputs.instrument(tracer_provider=provider)

    await calls_go_on(client, outputs, caplog)

    provider.shutdown()


@some_clients
async def test_a_price_look_up_that_raises(fault, client, outputs, caplog, monkeypatch):
    await PRICES.loaded()
    monkeypatch.setattr(PRICES, "_look_up", fault)
    monkeypatch.setattr(PRICES, "_rates", {})

    await calls_go_on(client, outputs, caplog)

    assert outputs.total("anomalies_total", kind="price_unknown") == 6
    assert not any("chatobs.cost.usd" in span.attributes for span in outputs.spans)


@some_clients
async def test_a_console_that_is_closed(client, outputs, caplog, monkeypatch, tmp_path):
    outputs.instrument(console=True)
    with (tmp_path / "stderr").open("w") as closed:
        monkeypatch.setattr(sys, "stderr", closed)

    await calls_go_on(client, outputs, caplog)


def race(provider, change):
    """Make calls on several threads while `change` runs again and again. Returns how many were made."""
    numbers, stopping = itertools.count(), False

    async def calls(kind, is_async):
        client = kind(provider.url, is_async)
        for streaming in itertools.takewhile(lambda _: not stopping, itertools.cycle((False, True))):
            with chatobs.scope(turn_id=next(numbers)):
                assert await client.ask(streaming=streaming) == TEXT
        await client.close()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor() as pool:
        pairs = itertools.product((OpenAIChat, Httpx), (False, True))
        threads = [pool.submit(asyncio.run, calls(*pair)) for pair in pairs]
        try:
            for round in itertools.count():
                change()
                time.sleep(0.002)
                if any(thread.done() for thread in threads) or (round >= 40 and len(provider.requests) >= 200):
                    break
        finally:
            stopping = True
            sys.setswitchinterval(interval)
    for thread in threads:
        thread.result()
    return next(numbers)


def recorded_once_everywhere(outputs):
    """The number of calls that were recorded."""
    spans = outputs.spans
    assert len({span.attributes["chatobs.turn.id"] for span in spans}) == len(spans)
    assert {(tokens(span), span.attributes["chatobs.outcome"]) for span in spans} == {(USUAL_TOKENS, "ok")}
    assert outputs.total("calls_total") == chatobs.summary().total.calls == len(spans)
    assert outputs.total("tokens_total", kind="input") == len(spans) * INPUT_TOKENS
    assert outputs.total("calls_active") == outputs.total("internal_errors_total") == 0
    return len(spans)


def test_new_settings_amid_calls_lose_none(provider, outputs):
    made = race(provider, outputs.instrument)

    assert recorded_once_everywhere(outputs) == made


def test_switching_off_and_on_amid_calls_records_each_whole_or_not_at_all(provider, outputs):
    def switch():
        chatobs.uninstrument()
        time.sleep(0.001)
        outputs.instrument()

    made = race(provider, switch)

    assert 0 < recorded_once_everywhere(outputs) <= made


async def test_a_call_that_began_before_uninstrument_keeps_its_edits_and_counts(client, provider, outputs):
    @chatobs.before
    def edit(context):
        context.request.headers["x-tenant"] = "acme"
        chatobs.uninstrument()

    assert await client.ask(streaming=True) == TEXT

    assert provider.requests[0].headers["x-tenant"] == "acme"
    assert [tokens(span) for span in outputs.spans] == [USUAL_TOKENS]
    assert httpx.Client.send.__globals__["__name__"] == "httpx._client"


@pytest.mark.parametrize("kind", [OpenAIChat, Anthropic])
def test_a_call_between_two_patches_is_recorded_whole_or_not_at_all(kind, provider, outputs, monkeypatch):
    client, wrap = kind(provider.url, is_async=False), PATCHER._wrap
    chatobs.uninstrument()
    monkeypatch.setattr(PATCHER, "_wrap", lambda *target: (wrap(*target), client.call("Hi", False)))

    outputs.instrument()

    assert {tokens(span) for span in outputs.spans} == {USUAL_TOKENS}


def collect_until_ended(outputs):
    for _ in range(20):
        gc.collect()
        if outputs.spans:
            break
    assert outcomes(outputs) == ["cancelled"] and outputs.total("calls_active") == 0


async def half_read(client):
    stream = await client.create(streaming=True)
    return [stream, await client.read_until(stream, WORDS[0])]


@pytest.mark.parametrize("kind", [kind for kind, is_async in MATRIX if not is_async])
def test_a_stream_dropped_in_another_thread(kind, provider, outputs, manual_gc):
    client = kind(provider.url, is_async=False)
    stall(provider, client)
    held = drive(half_read(client))

    with ThreadPoolExecutor() as pool:
        pool.submit(held.clear).result()
        pool.submit(collect_until_ended, outputs).result()

    assert drive(client.ask()) == TEXT


ASYNC_KINDS = [kind for kind, is_async in MATRIX if is_async]


@pytest.mark.parametrize("kind", ASYNC_KINDS)
async def test_a_stream_dropped_in_another_thread_while_its_loop_runs(kind, provider, outputs, manual_gc, caplog):
    client = kind(provider.url, is_async=True)
    stall(provider, client)
    held = await asyncio.create_task(half_read(client))

    await asyncio.to_thread(held.clear)
    for _ in range(20):
        if not outputs.spans:
            await asyncio.to_thread(gc.collect)

    collect_until_ended(outputs)
    assert await client.ask() == TEXT
    await client.close()
    assert not [record for record in caplog.records if record.name.startswith(("chatobs", "opentelemetry"))]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # The SDKs' own, as without us.
@pytest.mark.parametrize("tidy", [True, False], ids=["generators_closed", "abruptly"])
@pytest.mark.parametrize("kind", ASYNC_KINDS)
def test_a_stream_dropped_after_its_loop_has_closed(kind, tidy, provider, outputs, manual_gc):
    audited, loop = [], asyncio.new_event_loop()

    @chatobs.after
    async def audit(call):
        audited.append(call.outcome)

    async def start():
        client = kind(provider.url, is_async=True)
        stall(provider, client)
        return await half_read(client)

    held = loop.run_until_complete(start())
    if tidy:
        loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()
    del held, loop

    collect_until_ended(outputs)
    assert audited == ["cancelled"]


@pytest.mark.parametrize("kind", [OpenAIChat, Anthropic, Httpx, BuiltIn])
def test_trio_with_hooks_a_cancellation_and_a_dropped_stream(kind, provider, outputs, manual_gc):
    audited = []
    chatobs.before(lambda context: context.request.headers.update({"x-seen": "yes"}))

    @chatobs.after(background=True)
    async def audit(call):
        await trio.sleep(0)
        audited.append(call.outcome)

    async def main():
        client = kind(provider.url, is_async=True)
        async with trio.open_nursery() as nursery:
            for streaming in (False, True):
                nursery.start_soon(client.ask, "Hi", streaming)
        stall(provider, client)
        _, events = await half_read(client)
        with trio.move_on_after(0.01):
            _ = [event async for event in events]
        stall(provider, client)
        await client.create(streaming=True)
        with trio.fail_after(20):
            while len(audited) < 4:
                gc.collect()
                await trio.sleep(0.005)
        with suppress(Exception):
            await client.close()

    trio.run(main)

    assert outcomes(outputs) == audited == ["ok", "ok", "cancelled", "cancelled"]
    assert [request.headers["x-seen"] for request in provider.requests] == ["yes"] * 4
    assert outputs.total("calls_active") == outputs.total("internal_errors_total") == 0
