"""Every way into an SDK is covered, and returns the SDK's own types."""

import base64
import inspect
import struct
from contextlib import asynccontextmanager
from datetime import timedelta

import anthropic
import openai
import pydantic
import pytest

from tests.support import replies
from tests.support.clients import (
    Anthropic,
    Gemini,
    GeminiAiohttp,
    Groq,
    Httpx,
    Httpx2,
    Mistral,
    Ollama,
    OpenAIChat,
    OpenAIResponses,
    settled,
)
from tests.support.replies import INPUT_TOKENS, OUTPUT_TOKENS, TEXT, WORDS, encode
from tests.support.spans import USUAL_TOKENS, only_span, tokens

MESSAGES = [{"role": "user", "content": "Hi"}]


def on(*kinds):
    return pytest.mark.clients(where=lambda kind, is_async: kind in kinds)


stainless = on(OpenAIChat, OpenAIResponses, Anthropic, Groq)


class Answer(pydantic.BaseModel):
    city: str


@asynccontextmanager
async def entered(manager):
    if hasattr(manager, "__aenter__"):
        async with manager as value:
            yield value
    else:
        with manager as value:
            yield value


async def listed(items):
    return [item async for item in items] if hasattr(items, "__aiter__") else list(items)


def resource(client):
    """The SDK's object that has `create`, and the arguments for it."""
    if isinstance(client, Anthropic):
        return client.sdk.messages, {"model": client.model, "messages": MESSAGES, "max_tokens": 50}
    if isinstance(client, OpenAIResponses):
        return client.sdk.responses, {"model": client.model, "input": "Hi"}
    return client.sdk.chat.completions, {"model": client.model, "messages": MESSAGES}


async def text_in(client, result, streaming):
    return "".join([text async for text in client.texts(result)]) if streaming else client.text_of(result)


@stainless
async def test_with_raw_response(client, streaming, captured):
    api, arguments = resource(client)

    raw = await settled(api.with_raw_response.create(**arguments, stream=streaming))

    assert raw.headers["x-request-id"] == "req_1"
    assert len(captured.spans) == (0 if streaming else 1)
    assert await text_in(client, await settled(raw.parse()), streaming) == TEXT
    await client.close_stream(raw.http_response)
    assert raw.elapsed > timedelta()
    assert tokens(only_span(captured)) == USUAL_TOKENS


@stainless
async def test_with_streaming_response(client, streaming, captured):
    api, arguments = resource(client)

    async with entered(api.with_streaming_response.create(**arguments, stream=streaming)) as raw:
        assert not raw.is_closed
        assert await text_in(client, await settled(raw.parse()), streaming) == TEXT

    assert raw.elapsed > timedelta()
    span = only_span(captured)
    assert tokens(span) == USUAL_TOKENS
    assert ("gen_ai.response.time_to_first_chunk" in span.attributes) is streaming


@stainless
async def test_with_streaming_response_left_unread(client, captured):
    api, arguments = resource(client)

    async with entered(api.with_streaming_response.create(**arguments)) as raw:
        assert raw.status_code == 200

    assert tokens(only_span(captured, "cancelled")) == (None, None)


@stainless
async def test_break_inside_with(client, provider, captured):
    provider.reply([*client.frames_around(WORDS[0])[0], provider.stopping])

    async with entered(await client.create(streaming=True)) as stream:
        await client.read_until(stream, WORDS[0])

    assert stream.response.is_closed
    only_span(captured, "cancelled")


@on(OpenAIChat, OpenAIResponses)
async def test_parse(client, provider, captured):
    provider.reply(client.frames(False, words=['{"city": "Oslo"}']))
    api, arguments = resource(client)

    if isinstance(client, OpenAIResponses):
        parsed = (await settled(api.parse(**arguments, text_format=Answer))).output_parsed
    else:
        parsed = (await settled(api.parse(**arguments, response_format=Answer))).choices[0].message.parsed

    assert parsed == Answer(city="Oslo")
    assert tokens(only_span(captured)) == USUAL_TOKENS


@on(OpenAIChat)
async def test_a_reply_that_parse_rejects_was_still_paid_for(client, provider, captured):
    provider.reply([client.frames(False)[0].replace(b'"stop"', b'"length"')])
    api, arguments = resource(client)

    with pytest.raises(openai.LengthFinishReasonError):
        await settled(api.parse(**arguments, response_format=Answer))

    assert tokens(only_span(captured)) == USUAL_TOKENS


@on(OpenAIChat, OpenAIResponses, Anthropic)
async def test_the_stream_helper(client, captured):
    api, arguments = resource(client)
    final = {OpenAIChat: "completion", OpenAIResponses: "response", Anthropic: "message"}[type(client)]

    async with entered(api.stream(**arguments)) as stream:
        assert type(stream).__module__.startswith(f"{client.package}.lib.streaming")
        await settled(stream.until_done())
        assert client.text_of(await settled(getattr(stream, f"get_final_{final}")())) == TEXT

    assert tokens(only_span(captured)) == USUAL_TOKENS


@on(Anthropic)
async def test_anthropics_text_stream_and_beta_messages(client, captured):
    async with entered(client.sdk.beta.messages.stream(**resource(client)[1])) as stream:
        assert await listed(stream.text_stream) == list(WORDS)

    assert tokens(only_span(captured)) == USUAL_TOKENS


@on(OpenAIChat, Anthropic)
async def test_one_shot_iterators_and_sentinels_reach_the_provider_as_they_would(client, provider, captured):
    api, arguments = resource(client)
    parts = [{"type": "text", "text": "Hi"}]
    unset = (anthropic if isinstance(client, Anthropic) else openai).NOT_GIVEN
    messages = iter([{"role": "user", "content": iter(parts)}])

    await settled(api.create(**arguments | {"messages": messages, "metadata": unset, "tools": unset}))

    assert provider.requests[0].body == {**arguments, "messages": [{"role": "user", "content": parts}]}
    assert not captured.logs
    only_span(captured)


@on(OpenAIChat)
async def test_parameters_are_recorded_as_sent(client, captured):
    api, arguments = resource(client)

    await settled(api.create(**arguments, temperature=0.5, top_p=openai.NOT_GIVEN, extra_body={"temperature": 0.25}))

    attributes = only_span(captured).attributes
    assert attributes["gen_ai.request.temperature"] == 0.25
    assert "gen_ai.request.top_p" not in attributes


@pytest.mark.parametrize("of_module", [False, True])
def test_a_base_url_that_changes_is_followed(of_module, provider, captured, monkeypatch):
    monkeypatch.setattr(openai, "api_key", "key")
    monkeypatch.setattr(openai, "_client", None)
    sdk = openai if of_module else openai.OpenAI(api_key="key")

    for host in ("127.0.0.1", "localhost"):
        monkeypatch.setattr(sdk, "base_url", f"{provider.url}/v1/".replace("127.0.0.1", host))
        sdk.chat.completions.create(model="m", messages=[])
    (openai._client or sdk).close()

    assert [call.destination.host for call in captured.calls] == ["127.0.0.1", "localhost"]


@on(OpenAIResponses)
@pytest.mark.parametrize("status", ["failed", "incomplete"])
async def test_a_response_that_ends_badly_inside_its_body(client, streaming, provider, captured, status):
    why = {"failed": {"error": {"code": "server_error", "message": "no"}}}.get(
        status, {"incomplete_details": {"reason": "max_output_tokens"}}
    )
    response = {"id": "reply-1", "object": "response", "status": status, "output": [], **why}
    event = {"type": f"response.{status}", "response": response}
    provider.reply(replies.named_sse(event) if streaming else [encode(response)])

    assert await client.ask(streaming=streaming) == ""

    (span,) = captured.spans
    assert span.attributes["chatobs.outcome"] == ("error" if status == "failed" else "ok")
    assert status == "failed" or span.attributes["gen_ai.response.finish_reasons"]


@on(OpenAIChat)
async def test_legacy_completions(client, streaming, provider, captured):
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    choice = {"index": 0, "text": TEXT, "finish_reason": "stop"}
    reply = {"id": "reply-1", "object": "text_completion", "model": "instruct", "choices": [choice], "usage": usage}
    provider.reply([*replies.sse(reply), b"data: [DONE]\n\n"] if streaming else [encode(reply)])

    result = await settled(client.sdk.completions.create(model="instruct", prompt="Hi", stream=streaming))

    assert ((await listed(result))[0] if streaming else result).choices[0].text == TEXT
    span = only_span(captured)
    assert (span.name, tokens(span)) == ("text_completion instruct", USUAL_TOKENS)


@on(OpenAIChat, Mistral, Gemini, GeminiAiohttp, Ollama)
async def test_embeddings(client, provider, captured):
    vector, sdk = [0.5, 0.25, 1.0], client.sdk
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": 0, "total_tokens": INPUT_TOKENS}

    def answer(embedding):
        data = [{"object": "embedding", "index": 0, "embedding": embedding}]
        provider.reply([encode({"id": "1", "object": "list", "model": "embedder", "data": data, "usage": usage})])

    if isinstance(client, Gemini):
        provider.reply([encode({"embeddings": [{"values": vector}]})])
        models = (sdk.aio if client.is_async else sdk).models
        got = (await settled(models.embed_content(model="embedder", contents="Hi"))).embeddings[0].values
    elif isinstance(client, Ollama):
        provider.reply([encode({"model": "embedder", "embeddings": [vector], "prompt_eval_count": INPUT_TOKENS})])
        got = (await settled(sdk.embed(model="embedder", input="Hi"))).embeddings[0]
    elif isinstance(client, Mistral):
        answer(vector)
        create = sdk.embeddings.create_async if client.is_async else sdk.embeddings.create
        got = (await settled(create(model="embedder", inputs="Hi"))).data[0].embedding
    else:
        answer(base64.b64encode(struct.pack("<3f", *vector)).decode())
        got = (await settled(sdk.embeddings.create(model="embedder", input="Hi"))).data[0].embedding

    span = only_span(captured)
    assert (got, span.name) == (vector, "embeddings embedder")
    assert span.attributes["gen_ai.embeddings.dimension.count"] == 3
    assert tokens(span)[0] == (None if isinstance(client, Gemini) else INPUT_TOKENS)


@on(Gemini, GeminiAiohttp)
async def test_automatic_function_calling_gives_a_span_for_each_model_call(client, streaming, provider, captured):
    def weather(city: str) -> str:
        """The weather in a city."""
        return f"Rain in {city}"

    part = {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}}
    usage = {"promptTokenCount": 3, "candidatesTokenCount": 2}
    asks = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    asks["usageMetadata"] = usage
    provider.reply(replies.sse(asks) if streaming else [encode(asks)])
    models = (client.sdk.aio if client.is_async else client.sdk).models
    generate = models.generate_content_stream if streaming else models.generate_content

    result = await settled(generate(model=client.model, contents="Hi", config={"tools": [weather]}))

    assert await text_in(client, result, streaming) == TEXT
    assert b"Rain in Oslo" in provider.requests[1].content
    first, second = captured.spans
    assert (tokens(first), tokens(second)) == ((3, 2), USUAL_TOKENS)
    assert first.attributes["chatobs.tool_calls"] == ("weather",)


@on(Gemini, GeminiAiohttp)
async def test_the_gemini_clients_use_the_library_that_they_claim_to(client):
    assert client.sdk._api_client._use_aiohttp() is client.over_aiohttp


@on(Httpx, Httpx2)
async def test_a_stream_that_is_posted_and_read_whole(client, captured):
    body = {"model": client.model, "messages": MESSAGES, "stream": True}

    response = await settled(client.sdk.post("/chat/completions", json=body))

    assert response.content == b"".join(client.frames(True))
    assert response.is_closed
    assert response.elapsed > timedelta()
    assert tokens(only_span(captured)) == USUAL_TOKENS


@on(Httpx, Httpx2)
async def test_a_plain_reply_that_is_read_as_a_stream(client, captured):
    body = {"model": client.model, "messages": MESSAGES}

    async with entered(client.sdk.stream("POST", "/chat/completions", json=body)) as response:
        chunks = await listed(response.aiter_raw() if client.is_async else response.iter_raw())

    assert chunks == client.frames(False)
    assert response.elapsed > timedelta()
    assert tokens(only_span(captured)) == USUAL_TOKENS


@stainless
async def test_patched_methods_look_as_they_did(client):
    assert inspect.iscoroutinefunction(client.sdk.request) is client.is_async
    assert "options" in inspect.signature(client.sdk.request).parameters
