"""The middle of a long stream passes unread and is read in runs, which must change nothing that is recorded."""

import asyncio
import time
from functools import partial

import httpx
import pytest
import wrapt
from hypothesis import given, settings
from hypothesis import strategies as st

import chatobs.testing
from chatobs.call.format import LANE_LENGTH
from chatobs.call.usage import Usage
from chatobs.exchange.body import Frames, _source, body_class
from chatobs.exchange.tap import Tap
from tests.support.clients import settled
from tests.wire.repeats import REPEATED, near_repeats
from tests.wire.reply_samples import (
    ANTHROPIC,
    CHAT,
    DONE,
    GEMINI,
    OLLAMA,
    RESPONSES,
    chunk,
    cut,
    facts,
    message_end,
    message_start,
    named,
    sse,
    text_block,
    usage_chunk,
)

quick = settings(derandomize=True, database=None, deadline=None, max_examples=25)
randoms = st.randoms(use_true_random=True)

PATHS = {
    CHAT: "/v1/chat/completions",
    RESPONSES: "/v1/responses",
    ANTHROPIC: "/v1/messages",
    GEMINI: "/v1beta/models/m:streamGenerateContent",
    OLLAMA: "/api/chat",
}
REQUEST = {"model": "m", "messages": [], "input": "", "contents": [], "max_tokens": 1, "stream": True}
TEXTS = sse(*(chunk(f"{n} ") for n in range(2 * LANE_LENGTH + 9)))
ENDING = [*sse(chunk(finish="stop"), usage_chunk()), DONE]


def opened(reads, codec=CHAT, kind=httpx.Client):
    body = body_class(httpx, Frames)(reads)
    client = kind(transport=httpx.MockTransport(lambda _: httpx.Response(200, stream=body)))
    return client.send(client.build_request("POST", f"http://model.test{PATHS[codec]}", json=REQUEST), stream=True)


def read_sync(reads, codec=CHAT):
    return b"".join(opened(reads, codec).iter_raw())


def read_async(reads, codec=CHAT):
    async def read():
        return b"".join([data async for data in (await opened(reads, codec, httpx.AsyncClient)).aiter_raw()])

    return asyncio.run(read())


def as_a_network_would(frames, random):
    """Mostly a frame for each read, with some joined and some split."""
    body, ends, size = b"".join(frames), [], 0
    for frame in frames:
        size += len(frame)
        ends += random.choices([[size], [], [size, size - random.randrange(len(frame))]], [18, 1, 1])[0]
    return cut(body, ends)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize(("codec", "make"), REPEATED.values(), ids=REPEATED)
@quick
@given(random=randoms, read=st.sampled_from([read_sync, read_async]))
def test_the_record_agrees_with_a_full_parse(codec, make, keep, random, read):
    frames = near_repeats(codec, make, random, LANE_LENGTH + 40, random.choice([0, 0.01, 0.1]))
    full = codec.reader(REQUEST, keep=keep)
    full._next_lesson = float("inf")  # It learns no shape, so it parses every frame as it comes.
    frames = [frame for frame in frames if not full.done and full.feed(frame)]
    full.flush()

    with chatobs.testing.capture(keep_content=keep) as captured:
        assert read(as_a_network_would(frames, random), codec) == b"".join(frames)

    ((leg,),) = [call.legs for call in captured.calls]
    assert (facts(leg.response), leg.chunks) == (facts(full.response()), full.chunks)
    assert leg.response.body == full.response().body


@quick
@given(random=randoms, read=st.sampled_from([read_sync, read_async]))
def test_the_usage_that_was_added_stays_hidden(random, read):
    with chatobs.testing.capture(keep_content=False) as captured:
        chatobs.instrument(stream_usage=True)
        assert read(as_a_network_would([*TEXTS, *ENDING], random)) == b"".join([*TEXTS, ENDING[0], DONE])

    assert [(call.usage, call.legs[0].chunks) for call in captured.calls] == [(Usage(7, 3), len(TEXTS) + 1)]


@pytest.mark.parametrize("read", [read_sync, read_async])
@pytest.mark.parametrize("stream_usage", [False, True])
def test_most_reads_do_pass_unread(read, stream_usage, captured, monkeypatch):
    chatobs.instrument(stream_usage=stream_usage)
    fed, feed = [], Tap.feed
    monkeypatch.setattr(Tap, "feed", lambda tap, data: fed.append(data) or feed(tap, data))

    read([*TEXTS, *ENDING])

    assert 2 + len(ENDING) < len(fed) < 12


def test_a_call_ends_with_the_read_that_holds_its_last_text_and_its_ending(captured):
    reads = opened([*TEXTS[:20], b"".join([TEXTS[20], *ENDING])]).iter_raw()

    for _ in range(21):
        next(reads)

    captured.assert_call(outcome="ok", output_tokens=3)


def test_a_stream_closed_midway_counts_the_chunks_that_were_read(captured):
    response = opened(TEXTS)
    reads = response.iter_raw()
    for _ in range(20):
        next(reads)

    response.close()

    assert [(call.outcome, call.legs[0].chunks) for call in captured.calls] == [("cancelled", 20)]


def test_a_connection_that_breaks_after_the_last_event_is_no_failure(captured):
    def reads():
        yield from sse(*(chunk("a", usage={"prompt_tokens": 7, "completion_tokens": n}) for n in range(20)))
        yield sse(chunk("a", "stop", usage={"prompt_tokens": 7, "completion_tokens": 20}))[0] + DONE
        raise httpx.ReadError("reset")

    with pytest.raises(httpx.ReadError):
        read_sync(reads())

    captured.assert_call(outcome="ok", output_tokens=20)


class OwnBytes(bytes):
    pass


def refilled(reads):
    """One buffer for every read, as with `recv_into`."""
    buffer = bytearray()
    for data in reads:
        buffer[:] = data
        yield buffer


@pytest.mark.parametrize("read", [read_sync, read_async])
@pytest.mark.parametrize("buffers", [*(partial(map, kind) for kind in (bytearray, memoryview, OwnBytes)), refilled])
@pytest.mark.parametrize("splits", [None, range(0, 100_000, 100)], ids=["whole", "split"])
def test_a_transport_may_give_any_buffer(read, buffers, splits):
    frames = [*TEXTS, *ENDING]
    body = b"".join(frames)

    with chatobs.testing.capture() as captured:
        assert read(buffers(cut(body, splits) if splits else frames)) == body

    captured.assert_call(outcome="ok", input_tokens=7, output_tokens=3)
    assert captured.calls[0].response.text == CHAT.read(body, {}).text


@pytest.mark.parametrize("kind", [bytes, bytearray])
def test_a_read_that_imitates_a_run_loses_no_text(kind):
    lines = [b'{"done":false,"message":{"content":"a"}}\n'] * 40
    lines[30] += b'\0b"}}\n'  # The byte that divides a run, and then what would fit the shape.

    with chatobs.testing.capture() as captured:
        read_sync(map(kind, [*lines, b'{"done":true}\n']), OLLAMA)

    assert [(call.outcome, call.response.text) for call in captured.calls] == [("ok", "a" * 40)]


@pytest.mark.parametrize("package", ["httpx", "httpx2"])
@pytest.mark.parametrize(("name", "method"), [("BoundSyncStream", "__iter__"), ("BoundAsyncStream", "__aiter__")])
@pytest.mark.parametrize("with_wrapt", [False, True])
def test_httpxs_wrapper_is_read_past_until_someone_patches_it(package, name, method, with_wrapt, monkeypatch):
    kind = getattr(pytest.importorskip(package)._client, name)
    wrapper, original = kind.__new__(kind), getattr(kind, method)
    wrapper._stream = Frames([])
    assert _source(wrapper, method) is wrapper._stream

    def patch(self):
        return original(self)

    proxy = wrapt.FunctionWrapper(original, lambda read, *_: read())
    monkeypatch.setattr(kind, method, proxy if with_wrapt else patch)

    assert _source(wrapper, method) is wrapper


def test_the_wait_for_a_chunk_that_never_comes_is_no_time_between_chunks(captured):
    stalled = []

    def reads():
        yield from TEXTS[:20]
        stalled.append(time.perf_counter())
        raise httpx.ReadTimeout("stalled")

    with pytest.raises(httpx.ReadTimeout):
        read_sync(reads())

    ((leg,),) = [call.legs for call in captured.calls]
    assert leg.chunks == 20
    assert leg.last_chunk_at < stalled[0] < leg.ended


def test_a_long_text_does_not_widen_the_lane_for_a_streams_ending(captured):
    events = [message_start(input_tokens=7), *text_block(0, *["long " * 80] * 20, "a"), *message_end(output_tokens=3)]
    frames = named(*events)
    read_sync(frames, ANTHROPIC)  # Skipping starts with the second stream of a shape.
    reads = opened([*frames[:-4], b"".join(frames[-4:])], ANTHROPIC).iter_raw()

    for _ in range(len(frames) - 3):
        next(reads)

    assert [call.outcome for call in captured.calls] == ["ok", "ok"]


def test_a_stream_that_ended_in_the_lane_ends_at_that_read(captured):
    response = opened([*TEXTS[:20], sse(chunk("a", "stop"))[0] + DONE])
    reads = response.iter_raw()
    for _ in range(21):
        next(reads)
    read = time.perf_counter()

    response.close()

    (call,) = captured.calls
    assert call.outcome == "ok"
    assert call.started + call.duration < read


class Masked(wrapt.ObjectProxy):
    def __iter__(self):
        return (data.replace(b"secret", b"******") for data in self.__wrapped__)

    def __aiter__(self):
        return (data.replace(b"secret", b"******") async for data in self.__wrapped__)


@pytest.mark.parametrize("kind", [httpx.Client, httpx.AsyncClient])
async def test_a_proxy_around_the_body_is_not_read_past(kind, captured):
    def mask(response):
        response.stream = Masked(response.stream)
        return asyncio.sleep(0) if kind is httpx.AsyncClient else None

    masking = partial(kind, event_hooks={"response": [mask]})
    response = await settled(opened([*sse(chunk("secret")), *ENDING], CHAT, masking))

    assert b"******" in (response.read() if kind is httpx.Client else await response.aread())
