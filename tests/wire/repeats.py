"""Streams of one event over and over, with changes that a shortcut could overlook."""

from tests.wire.reply_samples import ANTHROPIC, CHAT, GEMINI, OLLAMA, RESPONSES, candidate, chunk, encode

IMITATIONS = [
    "",
    "a",
    "\u00e9\n",
    '","finish_reason":"stop',
    '"}}],"usage":{"prompt_tokens":9}',
    "\\",
    "data: [DONE]\n\n",
]


def tool_chunk(text, n):
    return chunk(tool_calls=[{"index": 0, "function": {"arguments": text}}])


REPEATED = {
    "chat": (CHAT, lambda text, n: chunk(text) | {"obfuscation": text[::-1]}),
    "chat tool": (CHAT, tool_chunk),
    "chat totals": (CHAT, lambda text, n: chunk(text, usage={"prompt_tokens": 7, "completion_tokens": n})),
    "chat ids": (CHAT, lambda text, n: chunk(text) | {"id": f"c{n}"}),
    "responses": (
        RESPONSES,
        lambda text, n: {"type": "response.output_text.delta", "delta": text, "sequence_number": n},
    ),
    "anthropic": (ANTHROPIC, lambda text, n: {"type": "content_block_delta", "index": 0, "delta": {"text": text}}),
    "gemini": (GEMINI, lambda text, n: candidate(text, usage={"promptTokenCount": n, "candidatesTokenCount": n})),
    "ollama": (OLLAMA, lambda text, n: {"created_at": str(n), "message": {"content": text}, "done": False}),
}
# Each keeps an event's structure, and changes what it means or whether it is JSON at all.
TWISTS = [
    (b'"index":0', b'"index":1'),
    (b'"finish_reason":null', b'"finish_reason":"stop"'),
    (b'"finish_reason":null', b'"finish_re\\u0061son":"stop"'),
    (b'"usage":null', b'"error":"no"'),
    (b'"error":0', b'"error":1'),
    (b'"model":""', b'"model":"late"'),
    (b'"arguments"', b'"name"'),
    (b"response.output_text.delta", b"response.completed"),
    (b"content_block_delta", b"message_stop"),
    (b"content_block_delta", b"ping"),
    (b"false", b"true"),
    (b":7", b":07"),
    (b":7", b":7.5"),
    (b":7", b":7000000000000000"),
    (b'"a"', b'"\\x"'),
    (b'"a"', b'"\xff\\ud83d"'),
    (b'"a"', b'"\t"'),
]


def reordered(value, seed):
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: sum(key.encode()) * seed % 17)
        return {key: reordered(value[key], seed) for key in keys}
    return [reordered(item, seed) for item in value] if isinstance(value, list) else value


def near_repeats(codec, make, random, count=30, rate=0.15):
    order, spaced, ending = random.randrange(6), random.random() < 0.3, random.choice([b"\n", b"\r\n"])
    extra = random.choice([{}, {"error": 0}, {"model": ""}])
    frames = []
    for n in range(count):
        data = encode(reordered(make(random.choice(IMITATIONS), n) | extra, order))
        if n > 5 and random.random() < rate:
            data = data.replace(*random.choice([twist for twist in TWISTS if twist[0] in data] or TWISTS))
        data = data.replace(b'":', b'": ') if spaced else data
        data = data[:-1] + b" " * random.randrange(3) + b"}"
        frames.append(codec.framing().wrap(data).replace(b"\n", ending))
    return frames
