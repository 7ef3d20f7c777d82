"""Texts beside a message's own: refusals, citations and the titles of embedded documents."""

import json

import pytest

from chatobs.call.message import Message
from chatobs.call.prompt import Prompt
from chatobs.wire import FORMATS
from tests.wire.request_samples import CITATIONS, codec

CONTENT = {"content": {"parts": [{"text": "secret"}]}}
CONFIG = {"embedContentConfig": {"title": "secret title", "taskType": "keep"}}
CITED = [{"type": "text", "text": text, "citations": CITATIONS} for text in ("secret a", "secret b")]
REFUSED = {"role": "assistant", "content": None, "refusal": "secret"}
LINKS = [{"type": "url_citation", "url_citation": {"title": "secret", "url": "keep"}}]
BODIES = [
    ("openai-chat", {"messages": [REFUSED]}),
    ("openai-chat", {"messages": [{"role": "assistant", "refusal": "secret"}], "prediction": {"content": "secret"}}),
    ("openai-chat", {"messages": [{"role": "assistant", "content": "", "refusal": "secret"}]}),
    ("openai-chat", {"messages": [{"role": "assistant", "content": "secret", "refusal": None, "annotations": LINKS}]}),
    ("openai-chat", {"messages": [{"role": "assistant", "audio": {"id": "keep", "transcript": "secret"}}]}),
    ("anthropic-messages", {"messages": [{"role": "assistant", "content": CITED}]}),
    ("anthropic-messages", {"messages": [{"role": "assistant", "content": [CITED[0], CITED[0]]}]}),
    ("gemini-embeddings", {"title": "secret title", **CONTENT}),
    ("gemini-embeddings", CONFIG | CONTENT),
    ("gemini-embeddings", CONTENT | {"embed_content_config": {"title": "secret"}}),
    ("gemini-embeddings", {"requests": [CONTENT | {"title": "secret title"}, CONTENT, CONTENT | CONFIG]}),
    ("gemini-embeddings", {"instances": [{"content": "secret", "title": "secret a"}, {"title": "secret b"}]}),
]


def masked(name, body):
    return codec(name).read_prompt(body).map_text(lambda text: text.replace("secret", "***").replace("keep", "lost"))


@pytest.mark.parametrize(("name", "body"), BODIES)
def test_notes_are_mapped_where_they_stand(name, body):
    sent = json.dumps(body)
    assert json.dumps(codec(name).write_prompt(body, masked(name, body))) == sent.replace("secret", "***")
    assert json.dumps(codec(name).write_prompt(body, codec(name).read_prompt(body).map_text(str))) == sent
    assert json.dumps(body) == sent


@pytest.mark.parametrize(("name", "body"), BODIES)
def test_notes_are_neither_a_messages_text_nor_captured(name, body):
    captured = codec(name).read_messages(body)
    assert [message.text for message in codec(name).read_prompt(body).messages] == [each.text for each in captured]
    others = [part for message in captured for part in message.parts if part.type != "text"]
    assert len(others) == ("prediction" in body)


def test_a_replys_messages_hold_no_notes():
    (refused,) = FORMATS["openai-chat"].replies.read_messages({"choices": [{"message": REFUSED}]})
    (cited,) = FORMATS["anthropic-messages"].replies.read_messages({"content": CITED})
    assert (refused.content, [part.text for part in cited.parts]) == (None, ["secret a", "secret b"])


def test_citations_go_with_their_text_block():
    body = {"messages": [{"role": "assistant", "content": CITED}]}
    prompt = masked("anthropic-messages", body)
    prompt.messages[0].text = "new"
    (block,) = codec("anthropic-messages").write_prompt(body, prompt)["messages"][0]["content"]
    assert (block["text"], block["citations"][0]["cited_text"]) == ("new", "*** page")


def test_notes_do_not_become_text_in_another_format():
    prompt = masked("anthropic-messages", {"messages": [{"role": "assistant", "content": CITED[:1]}]})
    assert codec("openai-chat").write_prompt({}, prompt) == {"messages": [{"role": "assistant", "content": "*** a"}]}


def test_a_new_embedding_input_does_not_take_anothers_title():
    written = codec("gemini-embeddings").write_prompt({"requests": [CONTENT | CONFIG]}, Prompt(Message("user", "new")))
    assert written == {
        "requests": [{"embedContentConfig": {"taskType": "keep"}, "content": {"parts": [{"text": "new"}]}}]
    }


def test_editing_an_embeddings_other_settings_keeps_its_title_mapped():
    requests, path, body = codec("gemini-embeddings"), "/v1/models/m:embedContent", CONTENT | CONFIG
    before, after = requests.read_options(path, body), requests.read_options(path, body)
    after.extra["embedContentConfig"]["taskType"] = "other"
    body = requests.write_prompt(body, masked("gemini-embeddings", body))
    _, body = requests.write_options(path, body, before, after)
    assert body["embedContentConfig"] == {"title": "*** title", "taskType": "other"}
