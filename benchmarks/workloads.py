"""Calls through real clients, over a mock transport. Each function returns one that makes `n` calls."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import anthropic
import httpx
import httpx2
import ollama
import openai
from google import genai

import chatobs
from benchmarks import traffic

Run = Callable[[int], object]


def _transport(http: Any, frames: list[bytes]) -> Any:
    class Body(http.SyncByteStream, http.AsyncByteStream):  # type: ignore[misc]
        """Like a connection, it gives each frame once, however often it is iterated."""

        def __init__(self) -> None:
            self._unread = iter(frames)

        def __iter__(self) -> Iterator[bytes]:
            yield from self._unread

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for frame in self._unread:
                yield frame

    headers = {"content-type": "text/event-stream" if len(frames) > 1 else "application/json", "x-request-id": "req_1"}
    return http.MockTransport(lambda _: http.Response(200, headers=headers, stream=Body()))


def _repeated(call: Callable[[], Any], streaming: bool = False) -> Run:
    return lambda n: deque((deque(call(), 0) if streaming else call() for _ in range(n)), 0)


def _on_a_loop(call: Callable[[], Awaitable[object]], together: bool = False) -> Run:
    async def run(n: int) -> None:
        if together:
            await asyncio.gather(*(call() for _ in range(n)))
        for _ in range(0 if together else n):
            await call()

    loop = asyncio.new_event_loop()
    return lambda n: loop.run_until_complete(run(n))


def _openai(frames: list[bytes]) -> openai.OpenAI:
    return openai.OpenAI(api_key="key", http_client=httpx2.Client(transport=_transport(httpx2, frames)))


def _chat_request(frames: list[bytes], turns: int, ask_for_usage: bool = True) -> traffic.Json:
    request = {"model": traffic.GPT, "messages": traffic.messages(turns), "temperature": 0.3}
    if len(frames) > 1:
        request |= {"stream": True, **({"stream_options": {"include_usage": True}} if ask_for_usage else {})}
    return request


def openai_chat(frames: list[bytes], turns: int = 1, ask_for_usage: bool = True) -> Run:
    create, request = _openai(frames).chat.completions.create, _chat_request(frames, turns, ask_for_usage)
    return _repeated(lambda: create(**request), len(frames) > 1)


def openai_chat_async(frames: list[bytes], together: bool = False) -> Run:
    client = openai.AsyncOpenAI(api_key="key", http_client=httpx2.AsyncClient(transport=_transport(httpx2, frames)))
    request = _chat_request(frames, 1)

    async def call() -> None:
        reply: Any = await client.chat.completions.create(**request)
        if len(frames) > 1:
            async for _ in reply:
                if together:
                    await asyncio.sleep(0)

    return _on_a_loop(call, together)


def in_threads(run: Run, threads: int) -> Run:
    pool = ThreadPoolExecutor(threads)
    return lambda n: list(pool.map(run, [n // threads] * threads))


def openai_responses(frames: list[bytes]) -> Run:
    create = _openai(frames).responses.create
    return _repeated(lambda: create(model=traffic.GPT, input="Where is my order?", stream=True), True)


def openai_embeddings(count: int) -> Run:
    create, texts = _openai(traffic.embeddings(count)).embeddings.create, traffic.words(count)
    return _repeated(lambda: create(model="text-embedding-3-small", input=texts, encoding_format="base64"))


def anthropic_messages(frames: list[bytes], turns: int = 1) -> Run:
    client = anthropic.Anthropic(api_key="key", http_client=httpx2.Client(transport=_transport(httpx2, frames)))
    request: Any = {"model": traffic.CLAUDE, "messages": traffic.messages(turns), "max_tokens": 500}
    return _repeated(lambda: client.messages.create(**request, stream=len(frames) > 1), len(frames) > 1)


def gemini(frames: list[bytes]) -> Run:
    options: Any = {"client_args": {"transport": _transport(httpx2, frames)}}
    client = genai.Client(api_key="key", http_options=options)
    method = "generate_content_stream" if len(frames) > 1 else "generate_content"
    return _repeated(lambda: getattr(client.models, method)(model=traffic.GEMINI, contents="Hi"), len(frames) > 1)


def ollama_chat(frames: list[bytes]) -> Run:
    client, messages = ollama.Client(transport=_transport(httpx, frames)), traffic.messages(1)
    return _repeated(lambda: client.chat("llama3.2", messages, stream=True), True)


def plain_httpx(frames: list[bytes], turns: int = 1, path: str = "/v1/chat/completions", method: str = "POST") -> Run:
    client, body = httpx.Client(transport=_transport(httpx, frames)), _chat_request(frames, turns)
    return _repeated(lambda: client.request(method, f"https://api.openai.com{path}", json=body))


def chat_model(frames: list[bytes]) -> Run:
    config = chatobs.ChatConfig(base_url="https://api.openai.com/v1", api_key="key", model=traffic.GPT)
    model = chatobs.OpenAIChatModel(config, http_client=httpx.Client(transport=_transport(httpx, frames)))
    return _repeated(lambda: (model.chat_stream if len(frames) > 1 else model.chat)("Hi"), len(frames) > 1)


def served_run(frames: list[bytes], interceptors: list[Any] | None) -> Run:
    """An ASGI application that streams an agent's run; with `interceptors`, behind the middleware."""
    run = {"threadId": "t-1", "runId": "r-1", "messages": [{"id": "1", **traffic.messages(1)[0]}], "tools": []}
    request = {"type": "http.request", "body": json.dumps(run).encode()}
    scope = {"type": "http", "method": "POST", "path": "/agents/agent/support/run", "query_string": b""}
    scope |= {"scheme": "http", "headers": [(b"host", b"localhost"), (b"content-type", b"application/json")]}

    async def application(scope: Any, receive: Any, send: Any) -> None:
        await receive()
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        for frame in frames:
            await send({"type": "http.response.body", "body": frame, "more_body": True})
        await send({"type": "http.response.body"})

    async def receive() -> Any:
        return request

    async def send(message: Any) -> None:
        pass

    app: Any = application
    if interceptors is not None:
        app = chatobs.asgi.ChatMiddleware(application, prefix="/agents", interceptors=interceptors)
    return _on_a_loop(lambda: app(scope, receive, send))
