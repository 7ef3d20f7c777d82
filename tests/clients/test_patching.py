"""Putting the patches in and taking them out."""

import functools
import inspect
import subprocess
import sys
from importlib import import_module

import pytest
import wrapt

import chatobs
from chatobs.patching import PATCHER, client_patches
from tests.support.clients import BuiltIn, Httpx, OpenAIChat
from tests.support.replies import TEXT, WORDS
from tests.support.spans import USUAL_TOKENS, only_span, tokens


def methods():
    targets = [(import_module(patch.module), target) for patch in client_patches() for target in patch.targets]
    owners = [(getattr(module, target.owner), target.method) for module, target in targets]
    return {(owner, method): vars(owner)[method] for owner, method in owners if method in vars(owner)}


def run(script, provider):
    done = subprocess.run([sys.executable, "-c", script, provider.url], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


async def test_a_client_that_was_made_and_used_before_is_covered(connect, captured):
    chatobs.uninstrument()
    client = connect()
    await client.ask()
    assert not captured.spans

    chatobs.instrument()
    chatobs.instrument()
    await client.ask()
    await client.ask(streaming=True)

    assert [tokens(span) for span in captured.spans] == [USUAL_TOKENS] * 2


def test_each_method_is_wrapped_once_and_restored(captured):
    chatobs.uninstrument()
    originals = methods()
    assert len(originals) >= 14
    assert not any("chatobs" in method.__globals__["__name__"] for method in originals.values())

    chatobs.instrument()
    patched = methods()
    chatobs.instrument()
    assert methods() == patched
    for place, method in patched.items():
        assert method is not originals[place]
        for trait in (inspect.signature, inspect.iscoroutinefunction, inspect.getdoc):
            assert trait(method) == trait(originals[place])

    chatobs.uninstrument()
    assert all(method is originals[place] for place, method in methods().items())


@pytest.mark.clients(where=lambda kind, is_async: kind is not BuiltIn)
async def test_a_stream_outlives_uninstrument(client):
    stream = await client.create(streaming=True)
    events = await client.read_until(stream, WORDS[0])

    chatobs.uninstrument()

    rest = [event async for event in events] if client.is_async else list(events)
    assert "".join(client.delta_of(event) or "" for event in rest) == "".join(WORDS[1:])


async def test_a_patch_that_another_library_put_over_ours_survives(provider, captured):
    client, seen = Httpx(provider.url, False), []
    owner = type(client.sdk)
    ours = vars(owner)["send"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            owner, "send", lambda *args, **options: seen.append(1) or ours.__get__(args[0])(*args[1:], **options)
        )

        chatobs.uninstrument()
        assert await client.ask() == TEXT
        assert not captured.spans

        chatobs.instrument()
        assert await client.ask() == TEXT

    assert len(seen) == 2
    only_span(captured)


async def test_a_patch_of_ours_that_another_library_took_off_is_put_back(provider, captured):
    """A library that patched first puts back what it found."""
    client = Httpx(provider.url, False)
    owner = type(client.sdk)
    chatobs.uninstrument()
    found = vars(owner)["send"]
    chatobs.instrument()
    owner.send = found

    chatobs.instrument()
    await client.ask()

    only_span(captured)


@pytest.mark.parametrize("with_wrapt", [False, True])
async def test_ours_is_put_back_after_a_library_beneath_it_unwraps(with_wrapt, provider, captured, monkeypatch):
    client = Httpx(provider.url, False)
    owner = type(client.sdk)
    chatobs.uninstrument()
    original = vars(owner)["send"]
    if with_wrapt:
        theirs = wrapt.FunctionWrapper(original, lambda send, _, args, options: send(*args, **options))
    else:
        theirs = functools.wraps(original)(lambda *args, **options: original(*args, **options))
    monkeypatch.setattr(owner, "send", theirs)
    chatobs.instrument()
    owner.send = owner.send.__wrapped__

    chatobs.instrument()
    chatobs.instrument()
    await client.ask()

    only_span(captured)
    chatobs.uninstrument()


async def test_a_send_that_was_replaced_to_use_another_client_makes_one_call(provider, captured):
    client = OpenAIChat(provider.url, False)
    owner = next(kind for kind in type(client.sdk._client).__mro__ if "send" in vars(kind))
    with owner() as pool, pytest.MonkeyPatch.context() as patch:
        ours = pool.send
        patch.setattr(owner, "send", lambda _, request, **options: ours(request, **options))

        assert await client.ask() == TEXT

    assert tokens(only_span(captured)) == USUAL_TOKENS


async def test_without_the_private_method_calls_are_seen_at_send_and_that_is_said_once(
    provider, streaming, captured, monkeypatch
):
    chatobs.uninstrument()
    monkeypatch.delattr("openai._base_client.AsyncAPIClient.request")
    chatobs.instrument()
    chatobs.uninstrument()
    chatobs.instrument()

    assert await OpenAIChat(provider.url, False).ask(streaming=streaming) == TEXT

    assert tokens(only_span(captured)) == USUAL_TOKENS
    (said,) = captured.logs
    assert "AsyncAPIClient.request" in said
    assert "falls back" in said
    assert "HTTP layer only" in PATCHER.status["openai._base_client"]
    chatobs.uninstrument()


@pytest.mark.needs("httpx2>=2.18")
def test_instrument_imports_no_client_and_covers_one_imported_later_under_an_alias(provider):
    script = """
import sys, chatobs
chatobs.instrument(console=False)
assert not {"openai", "anthropic", "groq", "google.genai", "httpx"} & set(sys.modules)
import httpx2
httpx2.alias_httpx()
import httpx
assert httpx is httpx2
chatobs.uninstrument()
chatobs.instrument(console=False)
with chatobs.scope() as turn:
    httpx.post(sys.argv[1] + "/v1/chat/completions", json={"model": "m", "messages": []})
chatobs.uninstrument()
print(turn.totals.calls, turn.totals.usage.input_tokens, httpx.Client.send.__globals__["__name__"])
"""
    assert run(script, provider) == "1 11 httpx2._client"


def test_a_stream_still_open_at_exit_is_recorded_quietly(provider):
    provider.reply([*Httpx.frames(True)[:2], provider.stopping])
    script = """
import sys, chatobs, httpx
chatobs.after(lambda call: print(call.outcome))
client, body = httpx.Client(), {"model": "m", "messages": [], "stream": True}
request = client.build_request("POST", sys.argv[1] + "/chat/completions", json=body)
lines = client.send(request, stream=True).iter_lines()
next(lines)
"""
    assert run(script, provider) == "cancelled"


@pytest.mark.needs("openai>=3.77")
def test_openai_still_finds_its_http_clients_own_send(provider, captured, monkeypatch):
    """It retries a body that breaks off only if nobody has replaced `send`."""
    from openai._httpx2 import uses_default_send

    http_client = OpenAIChat(provider.url, False).sdk._client
    assert uses_default_send(http_client.send)

    chatobs.uninstrument()
    owner = next(kind for kind in type(http_client).__mro__ if "send" in vars(kind))
    monkeypatch.setattr(owner, "send", functools.wraps(owner.send)(lambda *args, **options: None))
    chatobs.instrument()
    assert not uses_default_send(http_client.send)
    chatobs.uninstrument()
