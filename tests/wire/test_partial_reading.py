"""Reading only a part of a body gives what reading all of it would."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatobs.call.errors import UnreadableError
from chatobs.call.format import FORMATS
from chatobs.exchange.adapter import Adapter, read_body
from chatobs.exchange.address import Address
from tests.wire.request_samples import SAMPLES

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=20)
randoms = st.randoms(use_true_random=True)

IMITATIONS = ['","messages":[', '"embedding":', '{"embedding":[1]}],"usage":{"prompt_tokens":1}}', "]}", "\\", "é"]


class Source(Adapter):
    send = restate = read_request = None

    def __init__(self, name):
        super().__init__(FORMATS[name], None, Address.of("https://example.com" + SAMPLES[name][0]), {}, False)


def spelled(value, random, odd):
    """JSON with its keys in any order, and with the chance `odd` of a space or an escape wherever one may stand."""

    def space():
        return random.choice([" ", "\n\t", "\r\n  "]) if random.random() < odd else ""

    def key(name):
        return f'"\\u{ord(name[0]):04x}{name[1:]}"' if random.random() < odd else json.dumps(name)

    def write(value):
        if isinstance(value, dict):
            items = random.sample(list(value.items()), len(value))
            text = "{" + ",".join(f"{space()}{key(name)}{space()}:{write(item)}" for name, item in items) + "}"
        elif isinstance(value, list):
            text = "[" + ",".join(map(write, value)) + "]"
        else:
            text = json.dumps(value)
        return space() + text + space()

    return write(value).encode()


@pytest.mark.parametrize("name", SAMPLES)
@seeded
@given(random=randoms, size=st.integers(0, 3000), text=st.sampled_from([*IMITATIONS, "\ud83d"]))
def test_the_newest_messages_are_the_end_of_the_whole_prompt(name, random, size, text):
    body = json.loads(json.dumps(SAMPLES[name][1]).replace("secret", json.dumps(text)[1:-1]))
    content, source = spelled(body | {"metadata": {"messages": [], "input": text}}, random, 0.2), Source(name)
    body = json.loads(content)
    whole = source.format.requests.read_messages(body)

    for sent in (content, read_body(content, source.format), body):
        assert source.newest_messages(sent, len(content)) == (whole, False)
        newest, cut = source.newest_messages(sent, size)
        if not cut:
            assert newest == whole
            continue
        field = next(field for field in ("messages", "input", "contents") if field in body)
        ends = []
        for start in range(1, len(body[field])):
            with suppress(UnreadableError):
                ends.append(source.format.requests.read_messages(body | {field: body[field][start:]}))
        assert newest in ends


def test_a_served_requests_undecoded_conversation_is_cut_too():
    source = Source("openai-chat")
    content = json.dumps({"messages": [{"role": "user", "content": str(n)} for n in range(100)]}).encode()
    newest, cut = source.newest_messages(read_body(content, source.format), 40)
    assert ([message.text for message in newest], cut) == (["98", "99"], True)


@settings(seeded, max_examples=200)
@given(random=randoms, odd=st.sampled_from([0, 0, 0.02, 0.5]), text=st.sampled_from(["plain", "plain", *IMITATIONS]))
def test_the_ends_of_a_list_of_vectors_give_the_facts_of_all_of_it(random, odd, text):
    vector = random.choice(["AAAA" * 1600, [0.123456789012345] * 360])
    body = {
        "id": text,
        "model": text,
        "data": [{"index": index, "note": text, "embedding": vector} for index in range(12)],
        "usage": {"prompt_tokens": 7, "cost": 0.5, "details": {"embedding": 7}},
        "error": random.choice([None, {"code": 429, "message": text}]),
        "meta": random.choice([{"embedding": text}, [{"embedding": vector}], [{"embedding": 1}, {"embedding": 2}]]),
    }
    if random.random() < 0.5:
        del body["usage"]["details"]
    if random.random() < 0.3:
        del body["meta"]
    content, request = spelled(body, random, odd), {"encoding_format": "base64"}
    codec = FORMATS["openai-embeddings"].replies
    assert codec.read(content, request) == codec.summarise(json.loads(content), request, content)


@pytest.mark.parametrize("vector", ["AAAA" * 1600, [0.123456789012345] * 360], ids=["base64", "floats"])
@pytest.mark.parametrize("indent", [None, 2])
def test_the_vectors_in_between_are_in_fact_left_unread(vector, indent, monkeypatch):
    codec, parsed = FORMATS["openai-embeddings"].replies, []
    decode = codec.decode_outline
    monkeypatch.setattr(codec, "decode_outline", lambda data: parsed.append(len(data)) or decode(data))
    data = [{"object": "embedding", "embedding": vector, "index": index} for index in range(20)]
    content = json.dumps({"data": data, "model": "m", "usage": {"prompt_tokens": 7}}, indent=indent).encode()

    assert codec.read(content, {}).usage.input_tokens == 7
    assert sum(parsed) < len(content) / 8
