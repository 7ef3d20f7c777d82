"""One request for each format. Each text that may be edited holds "secret", and each that may not holds "keep"."""

from chatobs.wire import FORMATS

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CACHE = {"cache_control": {"type": "ephemeral"}}
FUNCTION = {"name": "weather", "description": "Looks", "parameters": SCHEMA}
VERTEX = "/v1/projects/p/locations/eu/publishers"
CITATIONS = [
    {"type": "char_location", "cited_text": "secret page", "document_title": "secret title", "document_index": 0},
    {"type": "web_search_result_location", "cited_text": "keep", "title": "keep", "encrypted_index": "keep"},
    {"type": "search_result_location", "cited_text": "secret rain", "title": "secret", "source": "keep"},
]

ANTHROPIC = {
    "max_tokens": 64,
    "system": [{"type": "text", "text": "secret rules", **CACHE}],
    "messages": [
        {
            "role": "user",
            "content": [
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAAAA=="}},
                {
                    "type": "document",
                    "title": "secret title",
                    "source": {"type": "text", "media_type": "text/plain", "data": "secret page"},
                },
                {"type": "text", "text": "secret question"},
            ],
        },
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "keep", "signature": "sig"},
                {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "secret"}},
                {"type": "hologram", "text": "keep"},
                {"type": "text", "text": "secret claim", "citations": CITATIONS},
                {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "secret"}},
                {"type": "tool_use", "id": "b", "name": "weather", "input": {}, **CACHE},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": "secret sun", "is_error": False},
                {
                    "type": "tool_result",
                    "tool_use_id": "b",
                    "content": [
                        {
                            "type": "search_result",
                            "source": "s",
                            "title": "secret",
                            "content": [{"type": "text", "text": "secret rain"}],
                        }
                    ],
                },
                {"type": "text", "text": "secret thanks"},
            ],
        },
    ],
    "tools": [{"name": "weather", "input_schema": SCHEMA, **CACHE}, {"type": "web_search_20250305", "name": "search"}],
    "tool_choice": {"type": "auto"},
    "top_k": 5,
}

SAMPLES = {
    "openai-chat": (
        "/v1/chat/completions",
        {
            "model": "m",
            "messages": [
                {"content": "secret rules", "role": "system"},
                {
                    "role": "user",
                    "name": "ann",
                    "content": [
                        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAAAA=="}},
                        {"type": "hologram", "text": "keep"},
                        {"type": "text", "text": "secret question", **CACHE},
                    ],
                },
                {
                    "role": "assistant",
                    "content": None,
                    "reasoning_content": "keep",
                    "tool_calls": [
                        {"id": "a", "type": "function", "function": {"name": "weather", "arguments": '{"c":"secret"}'}}
                    ],
                },
                {"role": "tool", "tool_call_id": "a", "content": "secret sun"},
                {"role": "assistant", "content": None, "refusal": "secret refusal"},
            ],
            "prediction": {"type": "content", "content": "secret draft"},
            "tools": [{"type": "function", "function": {**FUNCTION, "strict": True}}],
            "tool_choice": "auto",
            "max_completion_tokens": 64,
            "temperature": 1,
            "user": None,
            "stream": True,
        },
    ),
    "openai-responses": (
        "/v1/responses",
        {
            "model": "m",
            "instructions": "secret rules",
            "input": [
                {
                    "role": "user",
                    "content": [
                        {"type": "input_image", "image_url": "data:image/png;base64,AAAAAA=="},
                        {"type": "input_text", "text": "secret question"},
                    ],
                },
                {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "keep"}]},
                {"id": "msg_0"},
                {"type": "function_call", "call_id": "a", "id": "f", "name": "weather", "arguments": '{"c":"secret"}'},
                {"type": "function_call_output", "call_id": "a", "output": "secret sun"},
                {"type": "shell_call_output", "call_id": "b", "output": [{"stdout": "secret", "stderr": "secret"}]},
                {
                    "type": "message",
                    "id": "msg_1",
                    "role": "assistant",
                    "content": [
                        {
                            "type": "output_text",
                            "text": "secret answer",
                            "annotations": [
                                {"type": "url_citation", "url": "keep", "title": "secret"},
                                {"type": "file_citation", "file_id": "keep", "filename": "keep"},
                            ],
                        }
                    ],
                },
            ],
            "prompt": {"id": "p", "variables": {"who": "secret", "what": {"type": "input_text", "text": "secret"}}},
            "tools": [{"type": "function", **FUNCTION}, {"type": "web_search"}],
            "reasoning": {"effort": "low", "summary": "auto"},
        },
    ),
    "openai-completions": ("/v1/completions", {"model": "m", "prompt": "secret start", "suffix": "secret end", "n": 2}),
    "openai-embeddings": ("/v1/embeddings", {"model": "m", "input": ["secret a", "secret b"], "dimensions": 8}),
    "anthropic-messages": ("/v1/messages", {"model": "m", **ANTHROPIC}),
    "anthropic-vertex": (f"{VERTEX}/anthropic/models/m:streamRawPredict", {**ANTHROPIC, "stream": True}),
    "anthropic-bedrock": ("/model/m/invoke", {**ANTHROPIC, "anthropic_version": "bedrock-2023-05-31"}),
    "gemini": (
        "/v1beta/models/m:streamGenerateContent",
        {
            "system_instruction": {"role": "user", "parts": [{"text": "secret rules"}]},
            "contents": [
                {
                    "parts": [
                        {"inlineData": {"mime_type": "image/png", "data": "AAAAAA=="}},
                        {"text": "secret question"},
                    ]
                },
                {
                    "role": "model",
                    "parts": [
                        {"text": "keep", "thought": True},
                        {
                            "functionCall": {"id": "a", "name": "weather", "args": {"c": "secret"}},
                            "thoughtSignature": "s",
                        },
                        {"function_call": {"name": "weather"}},
                        {"executableCode": {"language": "PYTHON", "code": "secret()"}},
                    ],
                },
                {
                    "role": "user",
                    "parts": [
                        {"functionResponse": {"id": "a", "name": "weather", "response": {"result": "secret sun"}}},
                        {"function_response": {"name": "weather", "response": {"days": [{"sky": "secret"}], "n": 1}}},
                    ],
                },
            ],
            "tools": [{"function_declarations": [FUNCTION, {"name": "time"}], "urlContext": {}}, {"googleSearch": {}}],
            "generation_config": {"top_p": 0.5, "topK": 4.0, "thinkingConfig": {"include_thoughts": True}},
        },
    ),
    "gemini-embeddings": (
        "/v1beta/models/m:batchEmbedContents",
        {
            "requests": [
                {"model": "models/m", "content": {"parts": [{"text": f"secret {n}"}]}, "outputDimensionality": 8}
                for n in "ab"
            ]
        },
    ),
    "ollama-chat": (
        "/api/chat",
        {
            "model": "m",
            "messages": [
                {"role": "system", "content": "secret rules"},
                {"role": "user", "content": "secret question", "images": ["AAAAAA=="]},
                {
                    "role": "assistant",
                    "thinking": "keep",
                    "tool_calls": [{"function": {"name": "weather", "arguments": {"c": "secret"}}}],
                },
                {"role": "tool", "tool_name": "weather", "content": "secret sun"},
            ],
            "tools": [{"type": "function", "function": FUNCTION}],
            "options": {"num_ctx": 4096, "num_predict": -1},
        },
    ),
    "ollama-generate": (
        "/api/generate",
        {"model": "m", "system": "secret rules", "prompt": "secret question", "images": ["AAAAAA=="], "stream": False},
    ),
    "ollama-embeddings": ("/api/embed", {"model": "m", "input": "secret a", "truncate": True}),
}


def codec(name):
    return FORMATS[name].requests


def differences(old, new, at=()):
    """The places in which two JSON values differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [place for key in old | new for place in differences(old.get(key, ...), new.get(key, ...), (*at, key))]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [place for n, pair in enumerate(zip(old, new, strict=True)) for place in differences(*pair, (*at, n))]
    return [] if old == new else [at]
