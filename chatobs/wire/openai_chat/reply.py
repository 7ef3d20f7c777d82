"""Replies of OpenAI Chat Completions, and of the many servers that imitate it."""

from abc import abstractmethod
from collections.abc import Iterator
from time import time
from typing import Any

from chatobs.call.jsontext import Json
from chatobs.call.message import Message
from chatobs.call.response import ChatResponse
from chatobs.wire.openai_chat.choices import calls_in, function_of, reasoning_beside, text_of
from chatobs.wire.openai_chat.edit import ChatEditor, put_text
from chatobs.wire.openai_chat.request import REQUESTS
from chatobs.wire.openai_chat.stream import ChatReader
from chatobs.wire.replies import openai_style
from chatobs.wire.replies.codec import Replies
from chatobs.wire.replies.draft import Choice, Draft, new_id, words
from chatobs.wire.replies.errors import ERROR_FIELDS, PROVIDER_ERROR, error_in, error_word
from chatobs.wire.replies.messages import choice_in, read_message
from chatobs.wire.replies.values import each, fields, mapping, objects, outline, present, without, word

_CALL = fields("type", function=fields("name"), custom=fields("name"))
_CHOICE = fields("finish_reason", "error", message=fields(tool_calls=each(_CALL), function_call=fields("name")))


class ChoicesReplies(Replies):
    """The part that Chat Completions and Completions share."""

    decode_outline = staticmethod(
        outline("id", "model", "usage", "service_tier", "x_groq", *ERROR_FIELDS, choices=each(_CHOICE))
    )
    last_data = b"[DONE]"
    error_body = staticmethod(openai_style.error_body)

    id_prefix: str
    object_name: str
    chunk_name: str

    @abstractmethod
    def build_choice(self, choice: Choice) -> Json: ...

    @abstractmethod
    def split_choice(self, choice: Json) -> list[Json]:
        """A choice's content as that of several chunks. The last one is empty, and will carry the finish reason."""

    def summarise(self, body: Json, request: Json, content: bytes | None) -> ChatResponse:
        reasons: tuple[str, ...] = ()
        names: list[str] = []
        error = error_in(body)
        for choice in objects(body.get("choices")):
            if reason := word(choice.get("finish_reason")):
                reasons += (reason,)
            error = error or choice.get("error")
            if message := mapping(choice.get("message")):
                names += [name for call in calls_in(message) if (name := word(function_of(call).get("name")))]
        usage = mapping(body.get("usage") or mapping(body.get("x_groq")).get("usage"))
        model = word(body.get("model"))
        return ChatResponse(
            id=word(body.get("id")),
            model=model,
            usage=openai_style.read_usage(usage, model),
            finish_reasons=reasons,
            tool_names=tuple(names),
            service_tier=word(body.get("service_tier") or usage.get("service_tier")),
            cost=openai_style.read_cost(usage),
            error_type=error_word(error) if error else PROVIDER_ERROR if "error" in reasons else None,
            format=self.name,
            body=content,
        )

    def build(self, draft: Draft) -> Json:
        return present(
            id=new_id(self.id_prefix),
            object=self.object_name,
            created=int(time()),
            model=draft.model,
            choices=[
                {"index": index, **self.build_choice(choice), "logprobs": None, "finish_reason": choice.finish}
                for index, choice in enumerate(draft.choices)
            ],
        ) | {"usage": openai_style.write_usage(draft.usage, "prompt", "completion") or {}}  # mistralai requires it.

    def events(self, body: Json, request: Json) -> Iterator[Json]:
        envelope = without(body, "choices", "usage", "error", "x_groq") | {"object": self.chunk_name}
        for index, choice in enumerate(objects(body.get("choices"))):
            *pieces, last = self.split_choice(choice)
            for piece in pieces:
                yield {**envelope, "choices": [{"index": index, **piece, "logprobs": None, "finish_reason": None}]}
            ending = {"finish_reason": None, **without(choice, "message", "text"), "index": index, **last}
            yield {**envelope, "choices": [ending]}
        if body.get("usage") and mapping(request.get("stream_options")).get("include_usage") is True:
            yield {**envelope, "choices": [], "usage": body["usage"]}
        if error := error_in(body):
            yield {"error": error}


class ChatReplies(ChoicesReplies):
    name = "openai-chat"
    reader_type = ChatReader
    editor = staticmethod(ChatEditor)
    id_prefix, object_name, chunk_name = "chatcmpl-", ChatReader.object_name, "chat.completion.chunk"

    def read_messages(self, body: Any) -> list[Message]:
        messages = []
        for choice in objects(mapping(body).get("choices")):
            raw = mapping(choice.get("message"))
            turn = {**raw, "role": "assistant"}
            if raw.get("content") is not None:
                turn["content"] = objects(raw["content"]) or text_of(raw["content"])
            if not mapping(raw.get("function_call")).get("name"):
                turn.pop("function_call", None)
            if raw.get("tool_calls") is not None:
                turn["tool_calls"] = objects(raw["tool_calls"])
            messages.append(read_message(REQUESTS, {"messages": [turn]}, reasoning_beside(raw)))
        return messages

    def replace_text(self, body: Any, choice: int, text: str) -> None:
        put_text(choice_in(body, "choices", choice), "message", text)

    def build_choice(self, choice: Choice) -> Json:
        message: Json = {"role": "assistant", "content": choice.text or (None if choice.tool_calls else "")}
        if choice.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.id or new_id("call_"),
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in choice.tool_calls
            ]
        return {"message": message}

    def split_choice(self, choice: Json) -> list[Json]:
        message = mapping(choice.get("message"))
        if type(message.get("content")) is dict:
            message = message | {"content": text_of(message["content"])}
        texts = [key for key in ("reasoning_content", "reasoning", "content", "refusal") if word(message.get(key))]
        deltas: list[Json] = [{**present(**without(message, *texts, "tool_calls")), "role": "assistant"}]
        if "content" in texts:
            deltas[0]["content"] = ""
        deltas += [{key: piece} for key in texts for piece in words(message[key])]
        # Each call whole, since mistralai requires a name in every fragment.
        deltas += [
            {"tool_calls": [{**call, "index": at}]} for at, call in enumerate(objects(message.get("tool_calls")))
        ]
        return [{"delta": delta} for delta in (*deltas, {})]


REPLIES = ChatReplies()
