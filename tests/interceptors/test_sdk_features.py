"""Edits beneath the SDKs' helpers, raw responses and cloud variants."""

import copy
import json

import anthropic
import httpx
import openai
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import chatobs
from tests.interceptors.kit import MESSAGES, HeldBack, Listening, Rewrite, add, ask
from tests.support import replies
from tests.support.clients import KEY
from tests.support.replies import TEXT

CHAT = {"model": "gpt-4o-mini", "messages": MESSAGES}
CLAUDE = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": MESSAGES}
AWS = {"aws_access_key": "AKIDEXAMPLE", "aws_secret_key": "fake-secret", "aws_session_token": "fake-session"}
AWS |= {"aws_region": "us-east-1"}
JSON_WORDS = ('{"name": ', '"ann', '"}')
CALLS = [chatobs.ToolCall("lookup", {"order": 7}, id="call_1")]


class Person(pydantic.BaseModel):
    name: str


def masked(text):
    return text.replace("ann", "***")


@pytest.fixture
def claude(provider, captured):
    with anthropic.Anthropic(base_url=provider.url, api_key=KEY, max_retries=0) as client:
        yield client


def test_parse_reads_the_edited_reply(sdk, provider):
    add(Rewrite(masked))
    provider.reply(replies.openai_chat(False, words=JSON_WORDS))
    provider.reply(replies.openai_responses(False, words=JSON_WORDS))

    assert sdk.chat.completions.parse(**CHAT, response_format=Person).choices[0].message.parsed == Person(name="***")
    assert sdk.responses.parse(model="m", input="Hi", text_format=Person).output_parsed == Person(name="***")


def test_an_sdks_own_objects_are_edited_and_left_as_they_were(sdk, provider):
    chatobs.before(lambda context: setattr(context, "prompt", context.prompt.map_text(str.upper)))
    reply = openai.types.chat.ChatCompletionMessage(role="assistant", content="hello")
    messages = (reply, {"role": "user", "content": "hi", "name": openai.omit})

    sdk.chat.completions.create(model="m", messages=messages, tools=openai.omit)

    sent = [{"role": "assistant", "content": "HELLO"}, {"role": "user", "content": "HI"}]
    assert provider.requests[-1].body == {"model": "m", "messages": sent}
    assert (reply.content, messages[1]["content"]) == ("hello", "hi")


def test_an_interceptor_can_repair_what_parse_would_refuse(sdk, provider):
    add(Rewrite(lambda text: text.strip("`")))
    provider.reply(replies.openai_chat(False, words=("```", *JSON_WORDS, "```")))

    assert sdk.chat.completions.parse(**CHAT, response_format=Person).choices[0].message.parsed == Person(name="ann")


def test_parse_reads_an_answer_and_refuses_a_bad_one(sdk):
    answers = iter(['{"name": "bo"}', "not JSON"])
    chatobs.before(lambda context: chatobs.ChatResponse.of(next(answers)))

    assert sdk.chat.completions.parse(**CHAT, response_format=Person).choices[0].message.parsed == Person(name="bo")
    with pytest.raises(pydantic.ValidationError):
        sdk.chat.completions.parse(**CHAT, response_format=Person)


@pytest.mark.parametrize("interceptor", [Rewrite(masked), Listening(HeldBack, masked)], ids=["edited", "held back"])
def test_stream_helpers_assemble_the_edited_text(sdk, claude, provider, interceptor):
    add(interceptor)
    for build in (replies.openai_chat, replies.openai_responses, replies.anthropic):
        provider.reply(build(True, words=JSON_WORDS))

    with sdk.chat.completions.stream(**CHAT, response_format=Person) as stream:
        message = stream.get_final_completion().choices[0].message
        assert (message.role, message.parsed) == ("assistant", Person(name="***"))
    with sdk.responses.stream(model="m", input="Hi", text_format=Person) as stream:
        assert "ann\\" not in "".join(event.model_dump_json(warnings=False) for event in stream)
        assert stream.get_final_response().output_parsed == Person(name="***")
    with claude.messages.stream(**CLAUDE) as stream:
        assert "".join(stream.text_stream) == stream.get_final_text() == '{"name": "***"}'


def test_stream_helpers_assemble_an_answers_tool_calls(sdk, claude):
    chatobs.before(lambda context: chatobs.ChatResponse.of("Looking", tool_calls=CALLS))

    with sdk.chat.completions.stream(**CHAT) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
        assert (call.id, call.function.name, json.loads(call.function.arguments)) == ("call_1", "lookup", {"order": 7})
    with sdk.responses.stream(model="m", input="Hi") as stream:
        call = stream.get_final_response().output[-1]
        assert (call.call_id, call.name, json.loads(call.arguments)) == ("call_1", "lookup", {"order": 7})
    with claude.messages.stream(**CLAUDE) as stream:
        message = stream.get_final_message()
        assert (message.stop_reason, message.content[-1].input) == ("tool_use", {"order": 7})


def test_dropping_every_delta_keeps_the_streams_structure(sdk, captured):
    class Silent(chatobs.ForwardingListener):
        def on_message(self, stream, delta):
            pass

    add(Listening(Silent))
    captured.reply("Looking", tool_calls=CALLS)

    with sdk.chat.completions.stream(**CHAT) as stream:
        (choice,) = stream.get_final_completion().choices
    assert (choice.message.role, choice.message.content or "", choice.finish_reason) == ("assistant", "", "tool_calls")
    assert choice.message.tool_calls[0].function.name == "lookup"


def test_replacing_text_drops_its_logprobs(sdk, provider):
    reply = json.loads(replies.openai_chat(False)[0])
    logprobs = {"content": [{"token": "Hello", "logprob": -1, "top_logprobs": []}]}
    reply["choices"] = [{**reply["choices"][0], "index": index, "logprobs": logprobs} for index in (0, 1)]
    provider.reply([replies.encode(reply)])
    add(Rewrite(str.upper))

    first, second = sdk.chat.completions.create(**CHAT).choices

    assert (first.message.content, first.logprobs) == (TEXT.upper(), None)
    assert (second.message.content, second.logprobs.content[0].token) == (TEXT, "Hello")


@pytest.mark.parametrize("answers", [False, True], ids=["edited", "answered"])
def test_raw_responses_carry_the_edit(sdk, claude, answers):
    add(chatobs.Before(lambda context: chatobs.ChatResponse.of(TEXT.upper())) if answers else Rewrite(str.upper))

    raw = sdk.chat.completions.with_raw_response.create(**CHAT)
    assert raw.parse().choices[0].message.content == TEXT.upper()
    assert raw.headers.get("x-request-id") == (None if answers else "req_1")
    assert raw.elapsed.total_seconds() >= 0
    with sdk.chat.completions.with_streaming_response.create(**CHAT) as response:
        assert response.json()["choices"][0]["message"]["content"] == TEXT.upper()
    chunks = sdk.chat.completions.with_raw_response.create(**CHAT, stream=True).parse()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices) == TEXT.upper()
    assert claude.messages.with_raw_response.create(**CLAUDE).parse().content[0].text == TEXT.upper()


def test_a_raw_response_survives_replaced_headers(sdk):
    chatobs.before(lambda context: setattr(context.request, "headers", {"x-only": "this"}))

    assert sdk.chat.completions.with_raw_response.create(**CHAT).parse().choices[0].message.content == TEXT


def test_edits_keep_unknown_fields_and_never_reach_the_callers_objects(sdk, claude, provider):
    @chatobs.before
    def edit(context):
        context.prompt.messages[0].content[0].text = "edited"
        context.prompt.messages.append(chatobs.Message("user", "more"))
        context.prompt.tools[0].parameters["properties"]["added"] = {}
        context.options.extra["metadata"]["user_id"] = "edited"
        context.request.headers["x-mine"] = "edited"

    parts = [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}, {"type": "future", "data": [1]}]
    schema = {"type": "object", "properties": {}}
    given = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": parts}]}
    given |= {"metadata": {"user_id": "u"}, "extra_headers": {"x-mine": "1"}, "extra_body": {"future": {"a": 1}}}
    for create, tool in (
        (sdk.chat.completions.create, {"type": "function", "function": {"name": "f", "parameters": schema}}),
        (claude.messages.create, {"name": "f", "input_schema": schema}),
    ):
        arguments = {**given, "tools": [tool]}
        before = copy.deepcopy(arguments)
        create(**arguments)

        assert arguments == before
        body = provider.requests[-1].body
        assert body["messages"][0]["content"][:2] == [{**parts[0], "text": "edited"}, parts[1]]
        assert (body["future"], body["metadata"]) == ({"a": 1}, {"user_id": "edited"})
        assert "added" in json.dumps(body["tools"])


def test_messages_that_can_be_read_only_once_are_sent_on_every_trip(sdk, claude, provider):
    add(chatobs.Before(lambda context: context.prompt and None), chatobs.Fallback(chatobs.ChatConfig(model="backup")))

    for create in (sdk.chat.completions.create, claude.messages.create):
        provider.fail(500)
        create(model="m", max_tokens=9, messages=iter(MESSAGES))

    assert [request.body["messages"] for request in provider.requests] == [MESSAGES] * 4


def test_a_part_that_interceptors_share_between_calls_is_never_changed(sdk, provider):
    shared = chatobs.ChatOptions(temperature=0.5)
    chatobs.before(lambda context: setattr(context, "options", shared) or setattr(context.options, "seed", 1))
    ask(sdk)

    assert shared == chatobs.ChatOptions(temperature=0.5)
    assert provider.requests[0].body == {**CHAT, "stream": False, "temperature": 0.5, "seed": 1}


_EDITS = st.one_of(
    st.tuples(st.sampled_from(["temperature", "top_p"]), st.floats(0, 1)),
    st.tuples(st.sampled_from(["seed", "max_tokens"]), st.integers(1, 10**6)),
    st.tuples(st.just("model"), st.text(min_size=1)),
)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(edit=_EDITS, unknown=_JSON, text=st.text())
def test_editing_one_field_changes_nothing_else(captured, edit, unknown, text):
    sent = []

    def answer(request):
        sent.append(json.loads(request.content))
        return httpx.Response(200, content=replies.openai_chat(False)[0])

    message = {"role": "user", "content": [{"type": "text", "text": "Hi", "x": unknown}], "x": unknown}
    body = {"model": "m", "max_tokens": 5, "messages": [message], "x": unknown}
    with httpx.Client(transport=httpx.MockTransport(answer), base_url="http://localhost") as client:
        for function in (
            lambda context: setattr(context.options, *edit),
            lambda context: setattr(context.prompt.messages[0], "text", text),
        ):
            with chatobs.scope(interceptors=[chatobs.Before(function)]):
                client.post("/v1/chat/completions", json=body)

    edited = {**message, "content": [{**message["content"][0], "text": text}]}
    assert sent == [body | dict([edit]), body | {"messages": [edited]}]


def _shout_at_another_model(context):
    context.prompt = context.prompt.map_text(str.upper)
    context.options.model = "other"
    context.request.headers["X-Tenant-Id"] = "acme"


def test_on_azure_a_new_model_is_a_new_deployment(provider, other_provider, captured, streaming):
    add(chatobs.Before(_shout_at_another_model), Rewrite(str.upper))
    add(chatobs.Fallback(chatobs.ChatConfig(base_url=f"{other_provider.url}/v1", api_key="backup-key")))
    with openai.AzureOpenAI(azure_endpoint=provider.url, api_key=KEY, api_version="2024-10-21", max_retries=0) as azure:
        assert ask(azure, streaming) == TEXT.upper()
        provider.fail(429)
        assert ask(azure, streaming) == TEXT.upper()

    request, (rerouted,) = provider.requests[0], other_provider.requests
    assert request.path == "/openai/deployments/other/chat/completions?api-version=2024-10-21"
    assert (request.headers["api-key"], request.body["messages"][0]["content"]) == (KEY, "HI")
    assert (rerouted.path, rerouted.body["model"]) == ("/v1/chat/completions", "other")
    assert rerouted.headers["authorization"] == "Bearer backup-key"
    assert KEY not in repr(rerouted)


def test_on_bedrock_edits_are_signed(provider, captured):
    auth = pytest.importorskip("botocore.auth")
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    add(chatobs.Before(_shout_at_another_model), Rewrite(str.upper))
    provider.reply(replies.anthropic(False))
    with anthropic.AnthropicBedrock(base_url=provider.url, max_retries=0, **AWS) as bedrock:
        assert bedrock.messages.create(**CLAUDE).content[0].text == TEXT.upper()

    (request,) = provider.requests
    assert (request.path, request.body["messages"][0]["content"]) == ("/model/other/invoke", "HI")
    _, names, signature = (field.partition("=")[2] for field in request.headers["authorization"].split(", "))
    assert "x-tenant-id" in names.split(";")
    signed = {name: request.headers[name] for name in names.split(";")}
    received = AWSRequest("POST", provider.url + request.path, signed, request.content)
    received.context["timestamp"] = request.headers["x-amz-date"]
    signer = auth.SigV4Auth(Credentials("AKIDEXAMPLE", "fake-secret"), "bedrock", "us-east-1")
    assert signer.signature(signer.string_to_sign(received, signer.canonical_request(received)), received) == signature


def test_a_fallback_from_bedrock_speaks_anthropics_own_format_with_no_signature(claude, provider, other_provider):
    pytest.importorskip("botocore")
    add(chatobs.Fallback(chatobs.ChatConfig(base_url=other_provider.url, api_key="backup-key")))
    provider.fail(503)
    with anthropic.AnthropicBedrock(base_url=provider.url, max_retries=0, **AWS) as bedrock:
        assert bedrock.messages.create(**CLAUDE).content[0].text == TEXT

    (request,) = other_provider.requests
    assert (request.path, request.body, request.headers["x-api-key"]) == ("/v1/messages", CLAUDE, "backup-key")
    assert request.headers["anthropic-version"] == claude.default_headers["anthropic-version"]
    assert "AKIDEXAMPLE" not in repr(request) and "fake-session" not in repr(request)


def test_compacting_a_conversation_is_guarded_and_counted(provider, captured):
    usage = {"input_tokens": 40, "output_tokens": 9, "total_tokens": 49}
    provider.reply([json.dumps({"id": "r", "object": "response.compaction", "output": [], "usage": usage}).encode()])
    chatobs.before(lambda context: context.replace(prompt=context.prompt.map_text(str.upper)))

    openai.OpenAI(base_url=provider.url, api_key="key").responses.compact(model="gpt-5", input="private")

    assert (provider.requests[0].path, provider.requests[0].body["input"]) == ("/responses/compact", "PRIVATE")
    captured.assert_call(outcome="ok", model="gpt-5", input_tokens=40, output_tokens=9)
