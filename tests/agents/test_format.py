import json

import pytest
from ag_ui.core import RunAgentInput
from hypothesis import given, settings
from hypothesis import strategies as st

import chatobs
from chatobs.wire.ag_ui import RUN
from tests.agents.support import FINISHED, INPUT, STARTED, USUAL, events_in, frame, snapshot, text

CALL = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"q":"shoes"}'}}
RICH = {
    **INPUT,
    "messages": [
        {
            "id": "1",
            "role": "user",
            "metadata": {"from": "web"},
            "content": [
                {"type": "text", "text": "look"},
                {"type": "image", "source": {"type": "data", "value": "AAAA", "mimeType": "image/png"}},
            ],
        },
        {"id": "2", "role": "activity", "activityType": "plan", "content": {"steps": 2}},
        {"id": "3", "role": "assistant", "toolCalls": [CALL]},
        {"id": "4", "role": "tool", "toolCallId": "c", "content": "found"},
        {"id": "5", "role": "assistant", "tool_calls": [CALL]},
        {"id": "6", "role": "tool", "tool_call_id": "c", "content": "found"},
    ],
    "tools": [{"name": "find", "description": "Finds", "parameters": {"type": "object"}}],
}


def read(events, request=INPUT):
    return RUN.replies.read(b"".join(map(frame, events)), request)


def test_an_edit_keeps_all_that_chatobs_does_not_model():
    prompt = RUN.requests.read_prompt(RICH)
    assert (prompt.messages[0].parts[1].mime_type, prompt.messages[0].parts[1].size) == ("image/png", 3)
    assert RUN.requests.write_prompt(RICH, prompt) == RICH

    expected = json.dumps(RICH)
    for word in ("look", "shoes", "found"):
        expected = expected.replace(word, word.upper())
    edited = prompt.map_text(lambda text: text if text == "q" else text.upper())
    assert RUN.requests.write_prompt(RICH, edited) == json.loads(expected)


def test_new_messages_are_valid_for_the_official_models():
    messages = [
        chatobs.Message("system", [chatobs.Part("text", "Be "), chatobs.Part("text", "brief")]),
        chatobs.Message("assistant", tool_calls=[chatobs.ToolCall("find", id="c")]),
        chatobs.Message("tool", tool_call_id="c"),
    ]
    run = RunAgentInput.model_validate(RUN.requests.write_prompt(INPUT, chatobs.Prompt(messages)))
    assert [message.content for message in run.messages] == ["Be brief", None, ""]
    assert len({message.id for message in run.messages}) == 3


@pytest.mark.parametrize("change", [{"model": "gpt-4o"}, {"temperature": 0.5}])
def test_a_run_has_no_model_options(change):
    options = RUN.requests.read_options("/", INPUT)
    with pytest.raises(chatobs.EditError, match=next(iter(change))):
        RUN.requests.write_options("/", INPUT, options, options.replace(**change))


def test_results_follow_their_calls_and_unknown_events_are_ignored():
    response = read(
        [
            STARTED,
            {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "find"},
            {"type": "TOOL_CALL_ARGS", "toolCallId": "c", "delta": "{}"},
            {"type": "FUTURE_CHUNK", "delta": "x", "error": "not the run's"},
            *text("a", "Waiting"),
            {"type": "TOOL_CALL_RESULT", "messageId": "a", "toolCallId": "c", "content": "found"},
            {**FINISHED, "outcome": {"type": "interrupt", "interrupts": []}},
        ]
    )
    assert [(message.id, message.role, message.text) for message in response.messages] == [
        ("c", "assistant", ""),
        ("a", "tool", "found"),
        ("a", "assistant", "Waiting"),
    ]
    assert (response.tool_names, response.finish_reason, response.error_type) == (("find",), "interrupt", None)


def test_a_snapshot_replaces_what_was_streamed_and_leaves_out_the_request():
    response = read([STARTED, *text("a", "draft"), *text("b", "old"), snapshot(c="only here", b="new"), FINISHED])
    assert [(message.id, message.text) for message in response.messages] == [("b", "new"), ("c", "only here")]


def test_a_stored_reply_plays_again_for_another_run():
    stored = chatobs.ChatResponse.from_json(read(USUAL).to_json())
    _, frames = RUN.replies.write_stream(stored, {**INPUT, "runId": "r-2"}, None)
    again = read(frames)
    assert (again.text, again.usage) == ("It has shipped.", chatobs.Usage(11, 6))
    assert events_in(frames[-1])[0]["runId"] == "r-2"
    assert again.messages[0].id != "m1"


KINDS = [
    *(
        f"{stem}_{part}"
        for stem in ("TEXT_MESSAGE", "REASONING_MESSAGE")
        for part in ("START", "CONTENT", "END", "CHUNK")
    ),
    *(f"TOOL_CALL_{part}" for part in ("START", "ARGS", "CHUNK", "RESULT")),
    *("MESSAGES_SNAPSHOT", "RUN_STARTED", "RUN_FINISHED"),
]
odd = st.sampled_from(["a", "a", "b", "u1", "", "é\n", None, 7, [], {}, [{"type": "text"}], "tool", "assistant"])
messages = st.fixed_dictionaries(
    {"id": odd, "role": st.sampled_from(["assistant", "tool", "reasoning", 7]), "content": odd},
    optional={
        "toolCallId": odd,
        "toolCalls": st.lists(st.fixed_dictionaries({"id": odd, "function": odd}), max_size=1),
    },
)
FIELDS = ("messageId", "toolCallId", "toolCallName", "parentMessageId", "delta", "role", "content", "subagentRunId")
events = st.fixed_dictionaries(
    {"type": st.sampled_from(KINDS)},
    optional={**dict.fromkeys((*FIELDS, "usage", "outcome"), odd), "messages": st.lists(messages, max_size=3)},
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(events, min_size=3, max_size=14), st.integers(1, 90))
def test_odd_events_are_read_alike_however_their_bytes_arrive(events, size):
    content = b"".join(map(frame, [STARTED, *events, FINISHED]))
    whole = RUN.replies.read(content, INPUT)
    for relay in (None, lambda delta: [delta]):
        reader = RUN.replies.reader(INPUT, keep=True, relay=relay)
        passed = [reader.feed(content[at : at + size]) for at in range(0, len(content), size)]
        assert b"".join([*passed, reader.flush(), reader.release([])]) == content
        assert reader.response().messages == whole.messages


fragments = st.builds(
    lambda kind, target, delta, more: {"type": kind[0], kind[1]: target, "delta": delta, **more},
    st.sampled_from([("TEXT_MESSAGE_CONTENT", "messageId")] * 3 + [("TOOL_CALL_ARGS", "toolCallId")]),
    st.sampled_from(["a", "a", "a", "c"]),
    st.sampled_from(["", "word ", 'a"}\n\n', "é\\", "\ud83d", 7]),
    st.sampled_from([{}, {}, {}, {"name": "n"}, {"messageId": "b"}]),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.one_of(fragments, fragments, st.just(snapshot(a="new"))), min_size=8, max_size=20))
def test_fragments_that_arrive_singly_are_read_as_those_that_arrive_together(events):
    events = [STARTED, {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "find"}, *events, FINISHED]
    reader = RUN.replies.reader(INPUT, keep=True)
    for event in events:
        assert reader.feed(frame(event)) == frame(event)
    assert reader.response() == read(events)


@pytest.mark.parametrize("joined", range(1, 6))
def test_text_keeps_its_order_when_some_fragments_arrive_in_one_read(joined):
    start, *fragments, end = map(frame, text("m", *"0123456789"))
    for _ in range(2):  # Skipping starts with the second stream of a shape.
        reader = RUN.replies.reader(INPUT, keep=True)
        for data in (frame(STARTED), start, b"".join(fragments[:joined]), *fragments[joined:], end):
            reader.feed(data)
        assert reader.response().text == "0123456789"
