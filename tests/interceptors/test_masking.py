"""What `map_text` masks beside the messages' own text, through real SDKs."""

import json

import openai
import pytest
from google import genai
from google.oauth2.credentials import Credentials

import chatobs
from tests.support.clients import KEY

VECTOR = {"values": [0.5]}
STATISTICS = {"statistics": {"token_count": 1, "truncated": False}}


def mask(context):
    context.prompt = context.prompt.map_text(lambda text: text.replace("Ann", "***"))


def test_a_refusal_sent_back_is_masked(sdk, provider):
    chatobs.before(mask)
    refused = openai.types.chat.ChatCompletionMessage(role="assistant", content=None, refusal="Not about Ann")

    sdk.chat.completions.create(model="m", messages=[refused])

    assert provider.requests[-1].body["messages"] == [
        {"role": "assistant", "content": None, "refusal": "Not about ***"}
    ]


@pytest.mark.parametrize(
    ("vertex", "model", "contents", "field", "reply"),
    [
        (False, "gemini-embedding-001", ["Ann a", "Ann b"], "requests", {"embeddings": [VECTOR] * 2}),
        (True, "text-embedding-005", ["Ann a"], "instances", {"predictions": [{"embeddings": VECTOR | STATISTICS}]}),
        (True, "gemini-embedding-2", ["Ann a"], "content", {"embedding": VECTOR}),
        (True, "gemini-embedding-2", ["Ann a", "Ann b"], "requests", {"embeddings": [VECTOR] * 2}),
    ],
)
def test_a_gemini_embeddings_title_is_masked(provider, captured, vertex, model, contents, field, reply):
    cloud = {"vertexai": True, "project": "p", "location": "us-central1", "credentials": Credentials(KEY)}
    client = genai.Client(**(cloud if vertex else {"api_key": KEY}), http_options={"base_url": provider.url})
    inputs = [{"parts": [{"text": text}]} for text in contents]

    def sent():
        provider.reply([json.dumps(reply).encode()])
        client.models.embed_content(model=model, contents=inputs, config={"title": "Ann's file"})
        return json.dumps(provider.requests[-1].body)

    unmasked = sent()
    chatobs.before(mask, operations=["embeddings"])

    assert field in json.loads(unmasked)
    assert "Ann's file" in unmasked
    assert sent() == unmasked.replace("Ann", "***")
