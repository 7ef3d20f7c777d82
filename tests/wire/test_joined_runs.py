"""A run of events that is absorbed as one gives the content that absorbing each of them would."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatobs.wire import ag_ui
from chatobs.wire.replies import reader as reader_module
from tests.wire.repeats import IMITATIONS, reordered
from tests.wire.reply_samples import ANTHROPIC, CHAT, GENERATE, OLLAMA, RESPONSES, chunk, encode, run

RUN = ag_ui.RUN.replies
HALVES = [(b"<1", b"\\ud83d"), (b"2>", b"\\ude00"), (b"<3", b"\xc3"), (b"4>", b"\xa9")]
"""Characters that two events share. Each half has to be decoded alone, as the application's SDK does it."""
TEXTS = [*IMITATIONS, "same", "same", "[", *(mark.decode() for mark, _ in HALVES)]


def call(text, **more):
    return {"index": 0, "function": {"arguments": text}, **more}


def with_choice(event, **more):
    return event | {"choices": [choice | more for choice in event["choices"]]}


def block(**delta):
    return {"type": "content_block_delta", "index": 0, "delta": delta}


def part(text, kind="output_text", **more):
    return {"type": f"response.{kind}.delta", "delta": text, **more}


def line(**message):
    return {"model": "m", "message": {"role": "assistant", **message}, "done": False}


OPENINGS = {
    RESPONSES: [{"type": "response.output_item.added", "output_index": 1, "item": {"type": "function_call"}}],
    RUN: [{"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "f"}],
}
JOINED = {
    "chat": (CHAT, lambda text, n: chunk(text) | {"obfuscation": "x" * (n % 3)}),
    "chat with a role": (CHAT, lambda text, n: chunk(text, role="assistant", refusal=None)),
    "chat reasoning": (CHAT, lambda text, n: chunk("", reasoning_content=text)),
    "chat filter": (CHAT, lambda text, n: with_choice(chunk(text), filter={"hate": {"severity": "safe"}})),
    "chat channel": (CHAT, lambda text, n: chunk(reasoning=text, channel="analysis") | {"created": n // 9}),
    "chat audio": (CHAT, lambda text, n: chunk(audio={"id": "a", "transcript": text})),
    "chat tool": (CHAT, lambda text, n: chunk(tool_calls=[call(text, type="function")])),
    "responses": (RESPONSES, lambda text, n: part(text, item_id="i", content_index=0, sequence_number=n)),
    "responses tool": (RESPONSES, lambda text, n: part(text, "function_call_arguments", output_index=1)),
    "anthropic": (ANTHROPIC, lambda text, n: block(type="text_delta", text=text)),
    "anthropic thinking": (ANTHROPIC, lambda text, n: block(type="thinking_delta", thinking=text)),
    "ollama": (OLLAMA, lambda text, n: line(content=text) | {"created_at": str(n)}),
    "ollama thinking": (OLLAMA, lambda text, n: line(content="", thinking=text)),
    "ollama generate": (GENERATE, lambda text, n: {"response": text, "done": False}),
    "run": (RUN, lambda text, n: {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": text}),
    "run result": (
        RUN,
        lambda text, n: {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "role": "tool", "delta": text},
    ),
    "run tool": (RUN, lambda text, n: {"type": "TOOL_CALL_ARGS", "toolCallId": "c", "delta": text}),
}
# Each of these adds more than its text, or puts it in more than one place.
APART = {
    "two texts": (CHAT, lambda text, n: chunk(text, reasoning="again")),
    "texts in turn": (CHAT, lambda text, n: chunk(text * (n % 2), reasoning=text * (1 - n % 2))),
    "two choices": (
        CHAT,
        lambda text, n: {"choices": chunk(text)["choices"] + chunk(index=1, refusal="no")["choices"]},
    ),
    "token ids": (CHAT, lambda text, n: with_choice(chunk(text), token_ids=[7])),
    "annotations": (CHAT, lambda text, n: chunk(text, annotations=[{"kind": "link"}])),
    "a text that is replaced": (CHAT, lambda text, n: chunk(response=text)),
    "one key twice": (CHAT, lambda text, n: {"content": "same" if n % 2 else text} | chunk("same")),
    "a number for a text": (CHAT, lambda text, n: chunk(n + 1) | {"obfuscation": text}),
    "an inner content": (CHAT, lambda text, n: chunk(extra={"content": text})),
    "a key behind a space": (CHAT, lambda text, n: chunk(**{"content~": "same"}) | {"x": {"content": text}}),
    "a list for a label": (CHAT, lambda text, n: chunk(tool_calls=[call(text, type=[7])])),
    "two calls": (CHAT, lambda text, n: chunk(tool_calls=[call(text), {"index": 1, "function": {"input": "x"}}])),
    "a call's own list": (CHAT, lambda text, n: chunk(tool_calls=[call(text, marks=[7])])),
    "a call and a refusal": (CHAT, lambda text, n: chunk(tool_calls=[call(text)], refusal="no")),
    "items in turn": (RESPONSES, lambda text, n: part(text, output_index=n % 2 * 2)),
    "a part far ahead": (RESPONSES, lambda text, n: part(text, content_index=25)),
    "citations": (ANTHROPIC, lambda text, n: block(text=text, citation=None)),
    "citations as text": (ANTHROPIC, lambda text, n: block(citation=f"source {n}")),
    "signatures": (ANTHROPIC, lambda text, n: block(signature=text)),
    "logprobs": (OLLAMA, lambda text, n: line(content=text) | {"logprobs": [{"token": "a"}]}),
    "images": (OLLAMA, lambda text, n: line(content=text, images=[7])),
    "messages in turn": (
        RUN,
        lambda text, n: {"type": "TEXT_MESSAGE_CONTENT", "delta": text, "messageId": f"m{n % 2}"},
    ),
}


def frames_of(codec, events):
    frames = [codec.framing().wrap(encode(event)) for event in (*OPENINGS.get(codec, ()), *events)]
    for mark, half in HALVES:
        frames = [frame.replace(mark, half) for frame in frames]
    return [frame.replace(b'~":', b'" :') for frame in frames]


@pytest.mark.parametrize(("codec", "make"), (JOINED | APART).values(), ids=JOINED | APART)
@settings(derandomize=True, database=None, deadline=None, max_examples=15)
@given(random=st.randoms(use_true_random=True))
def test_a_run_gives_the_content_of_its_events(codec, make, random):
    order = random.randrange(6)
    frames = frames_of(codec, [reordered(make(random.choice(TEXTS), n), order) for n in range(40)])
    quick, full = codec.reader({}, keep=True), codec.reader({}, keep=True)
    full._next_lesson = float("inf")  # It learns no shape, so it parses every frame as it comes.
    for frame in frames:
        quick.feed(frame)
        full.feed(frame)
        if random.random() < 0.05:
            assert quick.response() == full.response()
    assert (quick.response(), quick.chunks, quick._kept_bytes) == (full.response(), full.chunks, full._kept_bytes)


@pytest.mark.parametrize(("codec", "make"), JOINED.values(), ids=JOINED)
def test_runs_are_in_fact_joined(monkeypatch, codec, make):
    parsed, parse = [], reader_module.parse
    monkeypatch.setattr(reader_module, "parse", lambda *args: parsed.append(args) or parse(*args))
    reader, _ = run(codec, frames_of(codec, [make(f"{n} ", n) for n in range(600)]), keep=True)
    assert "".join(f"{n} " for n in range(600)).encode() in reader.response().body
    assert 0 < len(parsed) < 100
