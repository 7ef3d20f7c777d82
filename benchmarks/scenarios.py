"""What is timed, and against what."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import chatobs
from benchmarks import traffic as t
from benchmarks import workloads as w
from benchmarks.libraries import Metrics


@dataclass(frozen=True)
class Scenario:
    name: str
    work: Callable[[], w.Run]
    against: Literal["peers", "bare", "chatobs"] = "peers"
    """"chatobs" shows what `interceptors` add to plain observability."""
    interceptors: tuple[Any, ...] = ()
    bare_work: Callable[[], w.Run] | None = None
    """What would be done without chatobs, where that is not `work`."""
    calls: int = 8
    """For each round. A multiple of 8, so that no round misses a batch of the values that the SDK records."""
    content: bool = False
    sampled: bool = True
    metrics: Metrics = "provider"
    has_spans: bool = True


class PassThrough(chatobs.ChatInterceptor):
    def intercept(self, context: chatobs.ChatContext, chain: chatobs.Chain) -> Any:
        return chain.proceed(context)


class Shout(chatobs.ChatInterceptor):
    class Listener(chatobs.ForwardingListener):
        def on_message(self, stream: chatobs.Stream, delta: chatobs.Delta) -> None:
            super().on_message(stream, delta.replace(text=delta.text.upper()))

    def intercept_stream(self, context: chatobs.ChatContext, listener: Any, chain: chatobs.Chain) -> None:
        chain.proceed(context, self.Listener(listener))


def _edit(context: chatobs.ChatContext) -> None:
    context.request.headers["x-tenant"] = "acme"
    context.options.temperature = 0.1


def _rewrite(context: chatobs.ChatContext) -> None:
    context.prompt = context.prompt.map_text(str.upper)


EDIT, REWRITE, AUDIT = chatobs.Before(_edit), chatobs.Before(_rewrite), chatobs.After(lambda call: call.messages)
CHAT, SHORT, LONG = t.chat(), t.chat_stream(20), t.chat_stream(1000)


def _small() -> w.Run:
    return w.openai_chat(CHAT)


def _small_async() -> w.Run:
    return w.openai_chat_async(CHAT)


def _large() -> w.Run:
    return w.openai_chat(CHAT, turns=201)


def _long() -> w.Run:
    return w.openai_chat(LONG)


def _served(name: str, events: int, *hooks: Any) -> Scenario:
    run = t.agent_run(events)
    return Scenario(name, lambda: w.served_run(run, list(hooks)), "bare", bare_work=lambda: w.served_run(run, None))


SCENARIOS = (
    Scenario("small chat", _small),
    Scenario("small chat, async", _small_async),
    Scenario("small chat, chatobs's own metric export", _small, metrics="endpoint"),
    Scenario("small chat, a view on the histograms", _small, metrics="view"),
    Scenario("small chat, sampled out", _small, sampled=False, has_spans=False),
    Scenario("small chat, 8 threads", lambda: w.in_threads(_small(), 8), calls=64),
    Scenario("200 KB prompt", _large),
    Scenario("stream, 20 chunks", lambda: w.openai_chat(SHORT)),
    Scenario("stream, 1,000 chunks", _long),
    Scenario("stream, 1,000 chunks, async", lambda: w.openai_chat_async(LONG)),
    Scenario("stream, 1,000 chunks, usage added", lambda: w.openai_chat(LONG, ask_for_usage=False)),
    Scenario("stream, 500 tool-call chunks", lambda: w.openai_chat(t.chat_stream(500, tool=True))),
    Scenario("stream, 500 chunks with usage", lambda: w.openai_chat(t.chat_stream(500, usage_on_each=True))),
    Scenario("500 streams at once, 20 chunks", lambda: w.openai_chat_async(SHORT, together=True), calls=504),
    Scenario("Responses stream, 200 events", lambda: w.openai_responses(t.responses_stream(200))),
    Scenario("Anthropic", lambda: w.anthropic_messages(t.anthropic())),
    Scenario("Anthropic stream, 200 events", lambda: w.anthropic_messages(t.anthropic(200))),
    Scenario("256 embeddings", lambda: w.openai_embeddings(256)),
    Scenario("content: small chat", _small, content=True),
    Scenario("content: 200 KB prompt", _large, content=True),
    Scenario("content: stream, 1,000 chunks", _long, content=True),
    Scenario("Gemini", lambda: w.gemini(t.gemini()), "bare"),
    Scenario("Gemini stream, 100 chunks", lambda: w.gemini(t.gemini(100)), "bare"),
    Scenario("Ollama stream, 500 lines", lambda: w.ollama_chat(t.ollama_stream(500)), "bare"),
    Scenario("httpx, small chat", lambda: w.plain_httpx(CHAT), "bare"),
    Scenario("httpx, 200 KB prompt", lambda: w.plain_httpx(CHAT, turns=201), "bare"),
    Scenario("httpx GET, not a model call", lambda: w.plain_httpx(CHAT, 1, "/orders", "GET"), "bare", has_spans=False),
    Scenario("httpx POST, not a model call", lambda: w.plain_httpx(CHAT, 1, "/orders"), "bare", has_spans=False),
    Scenario("OpenAIChatModel, against the openai SDK", lambda: w.chat_model(CHAT), "bare", bare_work=_small),
    Scenario("OpenAIChatModel, 1,000 chunks, likewise", lambda: w.chat_model(LONG), "bare", bare_work=_long),
    _served("ASGI middleware, 200 events", 200),
    _served("ASGI middleware, 200 events, audited", 200, AUDIT),
    Scenario("1 pass-through interceptor", _small, "chatobs", (PassThrough(),)),
    Scenario("10 pass-through interceptors", _small, "chatobs", (PassThrough(),) * 10),
    Scenario("1 pass-through interceptor, async", _small_async, "chatobs", (PassThrough(),)),
    Scenario("10 pass-through interceptors, async", _small_async, "chatobs", (PassThrough(),) * 10),
    Scenario("header and option edit", _small, "chatobs", (EDIT,)),
    Scenario("header and option edit, 200 KB prompt", _large, "chatobs", (EDIT,)),
    Scenario("the same on Anthropic", lambda: w.anthropic_messages(t.anthropic(), 201), "chatobs", (EDIT,)),
    Scenario("map_text, 200 KB prompt", _large, "chatobs", (REWRITE,)),
    Scenario("`after` hook, 1,000 chunks", _long, "chatobs", (AUDIT,)),
    Scenario("editing 1,000 chunks", _long, "chatobs", (Shout(),)),
)
