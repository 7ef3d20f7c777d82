"""The same interceptors on every client, sync and async, plain and streamed."""

import json
from contextlib import suppress
from importlib import import_module

import pytest

import chatobs
from tests.interceptors.kit import Around, HeldBack, Listening, Mapped, Recorder, Rewrite, add, raising, total
from tests.support import replies
from tests.support.clients import KEY
from tests.support.replies import INPUT_TOKENS, OUTPUT_TOKENS, TEXT, WORDS

MODEL = "gen_ai.request.model"


def found(value, *names):
    """The value under one of the names, at any depth of a body."""
    if not isinstance(value, dict):
        return None
    here = [value[name] for name in names if name in value]
    return next((item for item in (*here, *(found(item, *names) for item in value.values())) if item), None)


def model_of(request):
    return request.body.get("model") or request.path.rpartition("/")[2].partition(":")[0]


def key_of(request):
    (key,) = (value for name, value in request.headers.items() if name.endswith(("authorization", "api-key")))
    return key.removeprefix("Bearer ")


async def test_the_context_reads_the_same_and_reading_changes_nothing(client, streaming, provider):
    seen = {}

    def read(context):
        seen.update(
            messages=[(message.role, message.text) for message in context.prompt.messages],
            models=(context.model, context.config.model),
            temperature=context.options.temperature,
            key=context.config.api_key,
            url=context.request.url.startswith(context.config.base_url.rstrip("/")),
            content_type=context.request.headers["Content-Type"],
            timeout=context.request.timeout,
            kind=(context.operation, context.streaming),
            shown=KEY in repr([context, context.config, context.request, context.request.headers]),
        )

    await client.ask("Hi", streaming)
    with chatobs.scope(interceptors=[chatobs.Before(read)]):
        assert await client.ask("Hi", streaming) == TEXT

    assert seen == {
        "messages": [("user", "Hi")],
        "models": (client.model, client.model),
        "temperature": None,
        "key": KEY,
        "url": True,
        "content_type": "application/json",
        "timeout": 10,
        "kind": ("chat", streaming),
        "shown": False,
    }
    untouched, after_reading = provider.requests
    assert (after_reading.path, after_reading.content) == (untouched.path, untouched.content)
    assert after_reading.headers.keys() == untouched.headers.keys()


async def test_prompt_options_config_and_headers_are_edited_in_the_same_words(client, streaming, provider, captured):
    @chatobs.before
    def edit(context):
        context.prompt = context.prompt.map_text(lambda text: text.replace("secret", "******"))
        context.prompt.messages.insert(0, chatobs.Message("system", "Be brief."))
        context.prompt.tools.append(chatobs.Tool("lookup", "Finds it", {"type": "object", "properties": {}}))
        context.options = chatobs.ChatOptions(model="other-model", temperature=0.25, max_tokens=33, extra={"x": 1})
        context.config.api_key = "key-of-the-tenant"
        context.request.headers["X-Tenant-Id"] = "acme"

    assert await client.ask("a secret word", streaming) == TEXT

    (request,) = provider.requests
    for text in (b"a ****** word", b"Be brief.", b'"lookup"'):
        assert text in request.content
    assert b"secret" not in request.content
    assert found(request.body, "temperature") == 0.25
    limits = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict")
    assert found(request.body, *limits) == 33
    assert (model_of(request), key_of(request), request.body["x"]) == ("other-model", "key-of-the-tenant", 1)
    assert request.headers["x-tenant-id"] == "acme"
    (span,) = captured.spans
    assert (span.attributes[MODEL], span.attributes["gen_ai.request.temperature"]) == ("other-model", 0.25)
    assert tuple(span.attributes["chatobs.interceptors"]) == ("edit",)
    assert total(captured, "chatobs.tokens", kind="input", **{MODEL: "other-model"}) == INPUT_TOKENS
    captured.assert_no_leak("key-of-the-tenant", "acme")


async def test_url_retries_and_timeout_are_edited(connect, streaming, provider, captured):
    client = connect(max_retries=1)

    def edit(context):
        url = context.request.url.replace(provider.url, f"{provider.url}/gateway")
        context.config.base_url = f"{provider.url}/ignored"
        context.config.api_key = "ignored"
        context.request = chatobs.RequestSpec(url, {"Authorization": "Bearer explicit"}, max_retries=2)

    provider.fail(503, times=2)
    with chatobs.scope(interceptors=[chatobs.Before(edit)]):
        assert await client.ask("Hi", streaming) == TEXT
    assert {(request.path.split("/")[1], key_of(request)) for request in provider.requests} == {("gateway", "explicit")}
    captured.assert_call(outcome="ok", attempts=3)

    def hurry(context):
        context.request.timeout, context.request.max_retries = 0.02, 0

    provider.reply(delay=20)
    with chatobs.scope(interceptors=[chatobs.Before(hurry)]), suppress(Exception):
        await client.ask("Hi", streaming)
    captured.assert_call(outcome="error", error_type="timeout", attempts=1)


async def test_an_answer_comes_in_the_clients_own_type_and_spends_nothing(client, streaming, provider, captured):
    answer = chatobs.ChatResponse.of("From the cache", usage=chatobs.Usage(5, 5))
    with chatobs.scope(interceptors=[chatobs.Before(lambda context: answer)]) as turn:
        result = await client.create("Hi", streaming)
        text = "".join([text async for text in client.texts(result)]) if streaming else client.text_of(result)

    assert text == "From the cache"
    assert provider.requests == []
    (span,) = captured.spans
    assert span.attributes["chatobs.outcome"] == "short_circuit"
    assert not [name for name in span.attributes if name.startswith("gen_ai.usage")]
    assert not span.attributes.get("chatobs.cost.usd")
    assert total(captured, "chatobs.tokens") == total(captured, "chatobs.cost.usd") == 0
    assert (turn.totals.calls, turn.totals.cost, bool(turn.totals.usage)) == (1, 0, False)
    if not streaming:
        assert type(result) is type(await client.create())


async def test_a_denial_or_an_exception_arrives_as_itself_with_a_note(connect, streaming, provider, captured):
    client, audited = connect(max_retries=2), []
    chatobs.after(audited.append)
    errors = {"denied": chatobs.Denied("no", status=402), "error": import_module("httpx").ReadTimeout("mine")}

    for error in errors.values():
        guard = chatobs.Registration("guard", Around(raising(error)))
        with chatobs.scope(interceptors=[guard]), pytest.raises(type(error)) as raised:
            await client.ask("Hi", streaming)
        assert raised.value is error
        assert error.__notes__ == ["raised by the chatobs registration 'guard'"]

    assert provider.requests == []
    assert [(call.outcome, call.error) for call in audited] == list(errors.items())
    assert [span.attributes["chatobs.outcome"] for span in captured.spans] == list(errors)
    assert audited[0].status == 402


async def test_a_stored_reply_replays_with_its_tool_calls(client, streaming, captured):
    calls = [chatobs.ToolCall("lookup", {"order": 7}, id="call_1"), chatobs.ToolCall("refund", {}, id="call_2")]
    chatobs.instrument(stream_usage=True)
    captured.reply("Let me look.", tool_calls=calls, usage=chatobs.Usage(3, 4))
    store, delivered = {}, []

    class Keep(chatobs.ForwardingListener):
        def on_close(self, stream):
            store[stream.context.fingerprint()] = stream.response.to_json()
            super().on_close(stream)

    def cache(context, proceed):
        if stored := store.get(key := context.fingerprint()):
            return chatobs.ChatResponse.from_json(stored)
        if response := proceed(context):
            store[key] = response.to_json()
        return response

    add(Around(cache), Listening(Keep), chatobs.After(delivered.append))

    for as_stream in (streaming, False, True):
        assert await client.ask("Hi", as_stream) == "Let me look."

    assert [call.outcome for call in delivered] == ["ok", "short_circuit", "short_circuit"]
    for call in delivered:
        asked = [(tool.name, json.loads(tool.arguments)) for tool in call.response.tool_calls]
        assert asked == [("lookup", {"order": 7}), ("refund", {})]
    assert total(captured, "chatobs.tokens", kind="output") == 4


async def test_a_reply_is_replaced_and_still_counted(client, streaming, captured):
    audited = []
    add(Rewrite(str.upper), chatobs.After(audited.append))

    assert await client.ask("Hi", streaming) == TEXT.upper()

    assert [call.messages[0].text for call in audited] == [TEXT.upper()]
    captured.assert_call(outcome="ok", input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS)


async def test_listeners_edit_drop_and_hold_back_from_the_inside_out(client):
    inner, middle, outer = [], [], []

    class Picky(chatobs.ForwardingListener):
        def on_message(self, stream, delta):
            for text in {" there": (), " friend": (" dear", " friend")}.get(delta.text, (delta.text,)):
                super().on_message(stream, delta.replace(text=text))

    add(Listening(Recorder, outer), Listening(HeldBack, str.upper), Listening(Recorder, middle))
    add(Listening(Picky), Listening(Recorder, inner))

    assert await client.ask("Hi", True) == "HELLO DEAR FRIEND"

    assert inner == ["open", *WORDS, ("close", "ok", TEXT)]
    assert middle == ["open", "Hello", " dear", " friend", ("close", "ok", "Hello dear friend")]
    assert outer == ["open", "HELLO DEAR FRIEND", ("close", "ok", "HELLO DEAR FRIEND")]


async def test_listeners_hear_how_a_stream_ends(client, provider):
    events = []
    add(Listening(Recorder, events))

    provider.fail(400)
    with suppress(Exception):
        await client.ask("Hi", True)
    assert events == []

    stream = await client.create("Hi", True)
    rest = await client.read_until(stream, "Hello")
    assert events == ["open", "Hello"]
    assert [event async for event in rest] if client.is_async else list(rest)
    assert events == ["open", *WORDS, ("close", "ok", TEXT)]

    events.clear()
    provider.reply([*client.frames_around("Hello")[0], replies.error_event(client.frames)])
    with suppress(Exception):
        await client.ask("Hi", True)
    opened, text, error, closed = events
    assert (opened, text, closed) == ("open", "Hello", ("close", "error", "Hello"))
    assert isinstance(error, chatobs.ProviderError)


@pytest.mark.parametrize("package", ["httpx", "httpx2"])
async def test_a_listeners_own_timeout_is_not_taken_for_the_providers(connect, provider, captured, package):
    error, events = pytest.importorskip(package).ReadTimeout("the moderation service is slow"), []
    add(Listening(Recorder, events), chatobs.Registration("moderation", Listening(Mapped, raising(error))))

    with pytest.raises(type(error)) as raised:
        await connect(max_retries=2).ask("Hi", True)

    assert raised.value is error
    assert error.__notes__ == ["raised by the chatobs registration 'moderation'"]
    assert events == ["open", error, ("close", "error", "")]
    assert len(provider.requests) == 1
    captured.assert_call(outcome="error", error_type="ReadTimeout")


async def test_each_proceed_starts_from_the_interceptors_own_context(client, streaming, provider, captured):
    def twice(context, proceed):
        proceed(context)
        context.options.model = "second-model"
        return proceed(context)

    def append(context):
        context.prompt.messages[0].text += "!"
        context.attributes["trips"] = context.attributes.get("trips", 0) + 1

    add(Around(twice), chatobs.Before(append))

    assert await client.ask("Hi", streaming) == TEXT

    assert [(model_of(request), b'"Hi!"' in request.content) for request in provider.requests] == [
        (client.model, True),
        ("second-model", True),
    ]
    assert captured.assert_call(outcome="ok", model="second-model").attributes == {"trips": 2}
    assert len(captured.spans) == 1
    charged = [total(captured, "chatobs.tokens", kind="output", **{MODEL: m}) for m in (client.model, "second-model")]
    assert charged == [0 if streaming else OUTPUT_TOKENS, OUTPUT_TOKENS]


async def test_fallback_takes_no_credential_to_the_other_origin(client, streaming, provider, other_provider, captured):
    @chatobs.before
    def tenant(context):
        context.request.headers.update({"X-Tenant-Id": "acme", "X-Gateway-Token": "for-the-first"})

    backup = chatobs.ChatConfig(base_url=client.base_url_at(other_provider.url), api_key="backup-key", model="backup")
    add(chatobs.Fallback(backup))
    provider.fail(503)

    assert await client.ask("Hi", streaming) == TEXT

    (first,), (second,) = provider.requests, other_provider.requests
    assert (key_of(first), key_of(second), model_of(second)) == (KEY, "backup-key", "backup")
    assert second.path == first.path.replace(client.model, "backup")
    assert second.headers["x-tenant-id"] == "acme"
    assert second.headers["host"] == other_provider.url.removeprefix("http://")
    assert KEY not in repr(second) and "for-the-first" not in repr(second)
    (span,) = captured.spans
    assert (span.attributes[MODEL], span.attributes["chatobs.outcome"]) == ("backup", "ok")
    assert other_provider.url.endswith(f":{span.attributes['server.port']}")
    assert total(captured, "chatobs.tokens", kind="input") == INPUT_TOKENS
    assert total(captured, "chatobs.tokens", kind="input", **{MODEL: "backup"}) == INPUT_TOKENS
    assert total(captured, "chatobs.retries", reason="fallback") == 1


async def test_attach_covers_one_client(connect, provider):
    attached, other = connect(), connect()
    tenant = chatobs.Before(lambda context: context.request.headers.update({"x-tenant": context.attributes["tenant"]}))

    assert chatobs.attach(attached.sdk, tenant, attributes={"tenant": "acme"}) is attached.sdk
    await attached.ask()
    await other.ask()

    assert [request.headers.get("x-tenant") for request in provider.requests] == ["acme", None]


async def test_a_tool_group_joins_through_a_scope(client, provider):
    @chatobs.tool
    def lookup(order: int):
        """Finds an order."""

    with chatobs.scope(interceptors=[chatobs.ToolGroup("orders", [lookup], "Look it up.")]):
        await client.ask()

    (request,) = provider.requests
    assert b"Look it up." in request.content
    assert all(text in json.dumps(request.body["tools"]) for text in ('"lookup"', "Finds an order.", '"order"'))


async def test_a_provider_that_raises_stops_the_call(client, provider, captured):
    class Broken:
        def chat_interceptors(self):
            raise LookupError("no policy")

    with chatobs.scope(interceptors=[Broken()]), pytest.raises(LookupError, match="no policy"):
        await client.ask()

    assert not provider.requests
    assert not captured.logs, "it was taken for a fault of ours, which would spare the call"
