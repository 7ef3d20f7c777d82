import json
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatobs.call.errors import EditError, UnreadableError
from chatobs.call.message import Message, Part, ToolCall
from chatobs.call.prompt import Prompt, Tool
from tests.wire.request_samples import FUNCTION, SAMPLES, SCHEMA, codec, differences

CHATS = ["openai-chat", "openai-responses", "anthropic-messages", "gemini", "ollama-chat"]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)


def read(name):
    return codec(name).read_prompt(SAMPLES[name][1])


def write(name, prompt):
    return codec(name).write_prompt(SAMPLES[name][1], prompt)


def gist(messages):
    return [(m.role, m.text, [(call.name, call.arguments) for call in m.tool_calls]) for m in messages]


@pytest.mark.parametrize("name", SAMPLES)
def test_an_unedited_prompt_is_written_back_exactly(name):
    assert json.dumps(write(name, deepcopy(read(name)))) == json.dumps(SAMPLES[name][1])


@pytest.mark.parametrize("name", SAMPLES)
def test_map_text_reaches_every_text_and_nothing_else(name):
    prompt = read(name).map_text(lambda text: text.replace("secret", "***").replace("keep", "lost"))
    assert json.dumps(write(name, prompt)) == json.dumps(SAMPLES[name][1]).replace("secret", "***")


def test_map_text_sees_the_strings_of_a_function_response_one_by_one():
    result = write("gemini", read("gemini").map_text(lambda text: f'"{text}"'))["contents"][2]["parts"][1]
    assert result["function_response"]["response"] == {"days": [{"sky": '"secret"'}], "n": 1}


@pytest.mark.parametrize("name", SAMPLES)
@seeded
@given(data=st.data(), word=st.text("abc é", min_size=1, max_size=5))
def test_editing_one_field_changes_nothing_else(name, data, word):
    body = deepcopy(SAMPLES[name][1])
    prompt = codec(name).read_prompt(body)
    fields = [(tool, field) for tool in prompt.tools if tool.parameters for field in ("name", "description")]
    for message in prompt.messages:
        fields += [(call, field) for call in message.tool_calls for field in ("name", "id")]
        if isinstance(message.content, str):
            fields.append((message, "content"))
        else:
            fields += [(part, "text") for part in message.parts if part.text and part.mime_type != "application/json"]
    value, field = fields[data.draw(st.integers(0, len(fields) - 1))]
    setattr(value, field, f"<{word}>")
    unwritten = deepcopy(prompt)
    written = codec(name).write_prompt(body, prompt)
    assert len(differences(body, written)) == 1
    assert f"<{word}>" in json.dumps(written, ensure_ascii=False)
    assert json.dumps(body) == json.dumps(SAMPLES[name][1])
    assert prompt == unwritten


@pytest.mark.parametrize("name", CHATS)
@seeded
@given(data=st.data())
def test_messages_and_tools_can_be_inserted_deleted_and_reordered(name, data):
    prompt = read(name)
    system, *rest = prompt.messages
    choices = [*rest, Message("user", "new"), Message("assistant", "new")]
    order = data.draw(st.lists(st.integers(0, len(choices) - 1), max_size=8))
    tools = data.draw(st.permutations([*prompt.tools, Tool("new")]))[data.draw(st.integers(0, 3)) :]
    wanted = Prompt([system, *(choices[index] for index in order)], tools)
    found = codec(name).read_prompt(write(name, wanted))
    assert gist(found.messages) == gist(wanted.messages)
    arrange = sorted if name == "gemini" else list  # It lists a new function beside the others.
    assert arrange(tool.name for tool in found.tools) == arrange(tool.name for tool in tools)


@pytest.mark.parametrize("name", CHATS)
def test_every_format_is_read_in_the_same_words(name):
    prompt = read(name)
    assert [(m.role, m.text) for m in prompt.messages[:2]] == [("system", "secret rules"), ("user", "secret question")]
    image = next(part for part in prompt.messages[1].parts if part.type == "image")
    assert (image.size, image.mime_type) == (4, None if name == "ollama-chat" else "image/png")
    asking = next(message for message in prompt.messages if message.tool_calls)
    call, result = asking.tool_calls[0], next(message for message in prompt.messages if message.role == "tool")
    assert (asking.role, call.name, *json.loads(call.arguments).values()) == ("assistant", "weather", "secret")
    assert (result.text, result.tool_call_id) == ("secret sun", call.id)
    assert (prompt.tools[0].name, prompt.tools[0].parameters) == ("weather", SCHEMA)


CALL = {"name": "weather", "arguments": '{"c": 1}'}
NEW_BODIES = {
    "openai-chat": {
        "messages": [
            {"role": "system", "content": "rules"},
            {"role": "user", "content": "hi"},
            {"role": "assistant", "tool_calls": [{"type": "function", "id": n, "function": CALL} for n in "ab"]},
            *({"role": "tool", "content": "sun", "tool_call_id": n} for n in "ab"),
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
    },
    "openai-responses": {
        "instructions": "rules",
        "input": [
            {"role": "user", "content": "hi"},
            *({"type": "function_call", "call_id": n, **CALL} for n in "ab"),
            *({"type": "function_call_output", "call_id": n, "output": "sun"} for n in "ab"),
        ],
        "tools": [{"type": "function", "strict": False, **FUNCTION}],
    },
    "anthropic-messages": {
        "system": "rules",
        "messages": [
            {"role": "user", "content": "hi"},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": n, "name": "weather", "input": {"c": 1}} for n in "ab"],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": n, "content": "sun"} for n in "ab"]},
        ],
        "tools": [{"name": "weather", "description": "Looks", "input_schema": SCHEMA}],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "rules"}]},
        "contents": [
            {"role": "user", "parts": [{"text": "hi"}]},
            {
                "role": "model",
                "parts": [{"functionCall": {"id": n, "name": "weather", "args": {"c": 1}}} for n in "ab"],
            },
            {
                "role": "user",
                "parts": [
                    {"functionResponse": {"id": n, "name": "weather", "response": {"output": "sun"}}} for n in "ab"
                ],
            },
        ],
        "tools": [
            {"functionDeclarations": [{"name": "weather", "description": "Looks", "parametersJsonSchema": SCHEMA}]}
        ],
    },
    "ollama-chat": {
        "messages": [
            {"role": "system", "content": "rules"},
            {"role": "user", "content": "hi"},
            {
                "role": "assistant",
                "tool_calls": [{"id": n, "function": {"name": "weather", "arguments": {"c": 1}}} for n in "ab"],
            },
            *({"role": "tool", "content": "sun", "tool_call_id": n} for n in "ab"),
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
    },
}


@pytest.mark.parametrize("name", CHATS)
@pytest.mark.parametrize("origin", [None, {"from": "a reply"}])
def test_new_values_take_the_formats_own_shape(name, origin):
    calls = [ToolCall(**CALL, id=n, origin=origin) for n in "ab"]
    messages = [
        Message("system", "rules"),
        Message("user", [Part("text", "hi", origin=origin)], origin=origin),
        Message("assistant", [Part("reasoning", "unsigned", origin=origin)], calls),
        *(Message("tool", "sun", tool_call_id=n) for n in "ab"),
    ]
    assert codec(name).write_prompt({}, Prompt(messages, [Tool(**FUNCTION, origin=origin)])) == NEW_BODIES[name]


@pytest.mark.parametrize("source", CHATS)
@pytest.mark.parametrize("target", CHATS)
def test_a_prompt_read_in_one_format_can_be_written_in_another(source, target):
    written = codec(target).write_prompt({}, codec(source).read_prompt(NEW_BODIES[source]))
    found, expected = (codec(target).read_prompt(body) for body in (written, NEW_BODIES[target]))
    assert written["tools"] == NEW_BODIES[target]["tools"]
    for prompt in (found, expected):
        assert [json.loads(c.arguments) for m in prompt.messages for c in m.tool_calls] == [{"c": 1}] * 2
    assert [(m.role, m.text) for m in found.messages if m.text] == [
        (m.role, m.text) for m in expected.messages if m.text
    ]


@pytest.mark.parametrize("name", CHATS)
def test_a_schema_edited_in_place_is_sent_and_the_callers_is_untouched(name):
    prompt = read(name)
    prompt.tools[0].parameters["properties"]["city"]["type"] = "integer"
    assert [place[-2:] for place in differences(SAMPLES[name][1], write(name, prompt))] == [("city", "type")]
    assert SCHEMA["properties"]["city"] == {"type": "string"}


@pytest.mark.parametrize("name", CHATS)
def test_removing_every_tool_removes_the_choice_among_them(name):
    assert not {"tools", "tool_choice"} & write(name, read(name).replace(tools=[])).keys()


def test_a_second_system_message_joins_the_first_without_losing_its_cache_mark():
    prompt = read("anthropic-messages")
    prompt.messages.append(Message("system", "more"))
    body = SAMPLES["anthropic-messages"][1]
    assert write("anthropic-messages", prompt) == {
        **body,
        "system": [*body["system"], {"type": "text", "text": "more"}],
    }


def test_a_part_turned_into_text_and_a_deleted_text_leave_nothing_behind():
    prompt = read("anthropic-messages")
    image, page, _title, question = prompt.messages[1].parts
    prompt.messages[1].content = [image.replace(type="text", text="[image]"), page, question]
    image, document, _ = write("anthropic-messages", prompt)["messages"][0]["content"]
    assert (image, document["title"]) == ({"type": "text", "text": "[image]"}, "")


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("openai-responses", {"input": "secret"}),
        ("openai-completions", {"prompt": ["secret", "secret"]}),
        ("openai-embeddings", {"input": [{"text": "secret"}, [1, 2], {"image": "x"}]}),
        ("openai-embeddings", {"input": [1, 2]}),
        ("ollama-embeddings", {"prompt": "secret"}),
        ("gemini-embeddings", {"content": {"parts": [{"text": "secret"}]}}),
        ("gemini-embeddings", {"instances": [{"content": "secret", "task_type": "t"}]}),
        (
            "anthropic-messages",
            {"messages": [{"role": "user", "content": "a"}, {"role": "system", "content": "secret"}]},
        ),
        (
            "openai-chat",
            {
                "messages": [
                    {"role": "assistant", "function_call": {"name": "f", "arguments": "secret"}, "tool_calls": None},
                    {"role": "function", "name": "f", "content": "secret"},
                    {"role": "narrator", "content": ["secret"]},
                ],
                "functions": [FUNCTION],
            },
        ),
    ],
)
def test_rarer_shapes_keep_their_shape(name, body):
    prompt = codec(name).read_prompt(body).map_text(lambda text: text.replace("secret", "***"))
    assert json.dumps(codec(name).write_prompt(body, prompt)) == json.dumps(body).replace("secret", "***")


def test_a_new_embedding_input_takes_the_settings_of_its_batch():
    prompt = read("gemini-embeddings")
    prompt.messages.append(Message("user", "secret a"))
    requests = write("gemini-embeddings", prompt)["requests"]
    assert requests[2] == requests[0]


@pytest.mark.parametrize(
    ("name", "body"),
    [
        *((name, {}) for name in SAMPLES),
        ("openai-chat", {"model": "m"}),
        ("openai-chat", {"messages": "hi"}),
        ("openai-chat", {"messages": iter([])}),
        ("openai-chat", {"messages": ["hi"]}),
        ("openai-chat", {"messages": [{"role": "user", "content": {"text": "hi"}}]}),
        ("openai-responses", {"input": {"role": "user"}}),
        ("openai-embeddings", {"input": 4}),
        ("anthropic-messages", {"messages": [], "system": {"text": "hi"}}),
        ("gemini", {"contents": "hi"}),
        ("gemini", {"contents": [], "systemInstruction": "hi"}),
        ("ollama-generate", {"prompt": ["hi"]}),
    ],
)
def test_a_prompt_that_cannot_be_read_never_looks_empty(name, body):
    with pytest.raises(UnreadableError, match=name):
        codec(name).read_prompt(body)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"anthropic-vertex", "anthropic-bedrock"}))
def test_junk_anywhere_is_either_refused_or_kept(name):
    path, body = deepcopy(SAMPLES[name])
    for node, key in list(places(body)):
        good = node[key]
        for node[key] in (None, 7, "", [], {}, [[]]):
            options = codec(name).read_options(path, body)
            assert codec(name).write_options(path, body, options, options.copy()) == (path, body)
            try:
                prompt = codec(name).read_prompt(body)
            except UnreadableError:
                continue
            assert codec(name).write_prompt(body, prompt) == body
        node[key] = good


@pytest.mark.parametrize(
    ("name", "prompt", "message"),
    [
        ("openai-chat", Prompt([Message("wizard", "x")]), "role 'wizard'; use one of"),
        ("openai-chat", Prompt([Message("user", 4)]), "Message.content"),
        ("openai-chat", Prompt([Message("user", [Part("image")])]), "nothing to send"),
        ("openai-chat", Prompt([Message("tool", "x")]), "needs a tool_call_id"),
        ("openai-chat", Prompt([Message("user", "x", [ToolCall("f", id="a")])]), "has no tool_calls"),
        ("openai-responses", Prompt([Message("assistant", None, [ToolCall("f")])]), "ToolCall.id"),
        ("anthropic-messages", Prompt([Message("assistant", None, [ToolCall("f", "[", "a")])]), "JSON object"),
        ("anthropic-messages", Prompt([Message("user", "x", name="ann")]), "Message.name"),
        ("anthropic-messages", Prompt("x", read("gemini").tools), "own tool 'urlContext'"),
        ("gemini", Prompt([Message("tool", "x")]), "needs a name"),
        ("gemini", Prompt("x", [Tool("f", parameters="{}")]), "Tool.parameters"),
        ("openai-embeddings", Prompt("x", [Tool("f")]), "no prompt.tools"),
        ("openai-completions", Prompt([Message("system", "x")]), "role 'system'"),
        ("ollama-generate", Prompt([Message("user", "x")] * 2), "one user message"),
    ],
)
def test_what_a_format_cannot_carry_is_refused_by_name(name, prompt, message):
    with pytest.raises(EditError, match=f"{name} format .*{message}"):
        write(name, prompt)


def test_gemini_takes_one_object_for_a_list_and_media_in_a_function_response():
    media = [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]
    body = {"contents": {"parts": {"functionResponse": {"name": "f", "response": {"out": "a"}, "parts": media}}}}
    prompt = codec("gemini").read_prompt(body)
    assert [(part.type, part.text) for part in prompt.messages[0].parts] == [("text", "a"), ("image", None)]
    assert codec("gemini").write_prompt(body, prompt) == body
    (turn,) = codec("gemini").write_prompt(body, prompt.map_text(str.upper))["contents"]
    assert turn == {"parts": [{"functionResponse": {"name": "f", "response": {"out": "A"}, "parts": media}}]}


@pytest.mark.parametrize("kind", ["mcp_call", "mcp_approval_request"])
def test_map_text_reaches_the_arguments_of_an_mcp_call(kind):
    body, requests = {"input": [{"type": kind, "arguments": '{"to": "secret"}'}]}, codec("openai-responses")
    prompt = requests.read_prompt(body).map_text(lambda text: text.replace("secret", "***"))
    assert requests.write_prompt(body, prompt) == {"input": [{"type": kind, "arguments": '{"to": "***"}'}]}
