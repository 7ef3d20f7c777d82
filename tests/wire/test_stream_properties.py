"""No bytes and no split make a reader raise, and its shortcuts agree with a full parse."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatobs.call.delta import Delta
from chatobs.call.errors import EditError, UnreadableError
from chatobs.call.message import ToolCall
from chatobs.call.response import ChatResponse
from chatobs.call.usage import Usage
from chatobs.wire.replies import reader as reader_module
from chatobs.wire.replies import shapes
from tests.wire.repeats import IMITATIONS, REPEATED, near_repeats
from tests.wire.reply_samples import (
    BEDROCK,
    EMBEDDINGS,
    RESPONSES,
    TEXTUAL,
    WITH_TOOLS,
    cut,
    encode,
    facts,
    run,
    streamed,
)

quick = settings(derandomize=True, database=None, deadline=None, max_examples=40)
positions = st.lists(st.integers(0, 100_000), max_size=12)
randoms = st.randoms(use_true_random=True)

ALL = TEXTUAL | EMBEDDINGS
SCRAPS = [
    b"data: ",
    b"event: error",
    b"[DONE]",
    b"\xef\xbb\xbf",
    b'{"choices":[{',
    b"\x00\x00\x00\x10",
    *map(str.encode, '\n\r{}[]",\\'),
]
ODD = [None, True, -1, 0, 3, 1.5, 10**30, "", "text", "\ud83d", "error", [], {}, [7], [{}], [[]], {"text": "x"}]


def outcome(reader):
    return facts(reader.response()), reader.chunks, reader.done, reader.finished


def check_harmless(codec, body, splits):
    watcher, output = run(codec, cut(body, splits))
    keeper, _ = run(codec, [body], keep=True)
    assert output == body
    assert outcome(watcher) == outcome(keeper)
    for response in (keeper.response(), codec.read(body, {})):
        assert all(isinstance(message.text, str) for message in response.messages)
        with suppress(EditError):
            codec.write_stream(response.replace(text="new"), {}, "m")
    with suppress(UnreadableError):
        run(codec, cut(body, splits), relay=lambda delta: [Delta("a"), Delta("b")], late=[Delta("c")])


@pytest.mark.parametrize("codec", ALL.values(), ids=ALL)
@quick
@given(scraps=st.lists(st.sampled_from(SCRAPS) | st.binary(max_size=4), max_size=20), splits=positions)
def test_any_bytes_are_harmless(codec, scraps, splits):
    check_harmless(codec, b"".join(scraps), splits)


def mutated(value, random, rate):
    if random.random() < rate:
        return random.choice(ODD)
    if isinstance(value, dict):
        return {key: mutated(item, random, rate) for key, item in value.items() if random.random() > rate / 2}
    return [mutated(item, random, rate) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("codec", TEXTUAL.values(), ids=TEXTUAL)
@quick
@given(random=randoms, splits=positions)
def test_any_value_in_any_field_is_harmless(codec, random, splits):
    calls = [ToolCall("f", {"x": 1}), ToolCall("g")] if codec in WITH_TOOLS.values() else []
    reply = ChatResponse.of("a b c d e", tool_calls=calls, usage=Usage(9, 5, 2, 1, 3))
    body, rate = json.loads(codec.write(reply, {}, "m")), random.choice([0.02, 0.1])
    events = [mutated(event, random, rate) for event in codec.events(body, {})]
    check_harmless(codec, b"".join(codec.framing().wrap(encode(event)) for event in events), splits)
    check_harmless(codec, encode(mutated(body, random, rate)), splits)


@pytest.mark.parametrize(("codec", "make"), REPEATED.values(), ids=REPEATED)
@quick
@given(random=randoms, splits=st.none() | positions)
def test_skipping_repeated_events_agrees_with_a_full_parse(codec, make, random, splits):
    frames = [*near_repeats(codec, make, random), codec.framing().wrap(b"[DONE]")]
    watcher, keeper, full = codec.reader({}), codec.reader({}, keep=True), codec.reader({}, keep=True)
    full._next_lesson = float("inf")  # It learns no shape, so it parses every frame as it comes.
    for data in frames if splits is None else cut(b"".join(frames), splits):
        assert watcher.feed(data) is keeper.feed(data) is full.feed(data) is data
        assert len({(reader.chunks, reader.done, reader.finished) for reader in (watcher, keeper, full)}) == 1
        if random.random() < 0.1:
            assert outcome(watcher) == outcome(keeper) == outcome(full)
    assert outcome(watcher) == outcome(keeper) == outcome(full)
    assert keeper.response().body == full.response().body


@pytest.mark.parametrize("splits", [None, [1000, 90_000]])
def test_kept_text_is_whole_across_long_runs_of_skipped_events(splits):
    codec, make = next(iter(REPEATED.values()))
    frames = [codec.framing().wrap(encode(make(f"{n} ", n))) for n in range(1200)]
    reader, _ = run(codec, frames if splits is None else cut(b"".join(frames), splits), keep=True)
    assert (reader.chunks, reader.response().text) == (1200, "".join(f"{n} " for n in range(1200)))


@pytest.mark.parametrize(("codec", "make"), REPEATED.values(), ids=REPEATED)
def test_repeated_events_are_in_fact_skipped(monkeypatch, codec, make):
    parsed, parse = [], reader_module.parse
    monkeypatch.setattr(reader_module, "parse", lambda *args: parsed.append(args) or parse(*args))
    frames = [codec.framing().wrap(encode(make(IMITATIONS[n % len(IMITATIONS)], n))) for n in range(300)]
    assert run(codec, frames)[0].chunks == 300
    assert 0 < len(parsed) < 40


@pytest.mark.parametrize(
    "field",
    [
        b'"delta":"%b"' % (b"secret " * 80),
        b'"delta":"secret%b"' % (b"\\n" * 40),
        b'"delta" : "secret"',
        b'"refusal":"a \\"secret\\""',
        b'"words":["secret"]',
        b'"words":[7, "secret"]',
    ],
    ids=["long", "escapes", "spaces", "quotes", "list", "mixed list"],
)
def test_no_text_outlives_its_call_in_a_shape(field):
    data = b'{"type":"response.output_text.delta","sequence_number":1,%b}' % field
    for _ in range(3):
        assert run(RESPONSES, [RESPONSES.framing().wrap(data)] * 5)[0].chunks == 5
    assert not [layout for layout in shapes._shapes if b"secret" in b"".join(filter(None, layout))]


@pytest.mark.parametrize("codec", TEXTUAL.values(), ids=TEXTUAL)
@quick
@given(random=randoms, splits=positions)
def test_the_application_reads_exactly_what_listeners_pass_on(codec, random, splits):
    calls = [ToolCall("f", {"x": 1})] if codec in WITH_TOOLS.values() and random.random() < 0.5 else []
    text = "secret " * random.randrange(0 if calls else 1, 4)
    body = b"".join(streamed(codec, ChatResponse.of(text, tool_calls=calls, usage=Usage(7, 3))))
    assert run(codec, cut(body, splits), relay=lambda delta: [delta])[1] == body
    passed = []

    def relay(delta):
        returned = [delta.replace(text=f"<{len(passed) + n}>") for n in range(random.randrange(3))]
        passed.extend(returned)
        return returned

    late = [Delta("late"), Delta("r")][: random.randrange(3)]
    reader, output = run(codec, cut(body, splits), relay=relay, late=late)
    delivered = codec.read(output, {})
    assert delivered.text == "".join(delta.text for delta in passed + late)
    assert facts(delivered) == facts(reader.response())
    assert reader.response().text == text
    assert b"secret" not in output or codec is BEDROCK
