"""A real HTTP server that speaks /v1/chat/completions as one of five kinds of server does.

Each kind repeats what the real program was seen to do, except SGLang and the hosted API, which
follow their documentation. A script gets each `Request` of an attempt, and returns the content
or a `Reply`. The client's probes, which all say "Hello", never reach it.
"""

import asyncio
import json
import math
from dataclasses import dataclass, field

from aiohttp import web

from tests.scripted import Scripted, sse

KINDS = ("vLLM", "llama-server", "Ollama", "SGLang", "API")
_HOSTED = {"model", "messages", "stream", "stream_options", "tools", "tool_choice", "seed"}
_HOSTED |= {"max_completion_tokens", "reasoning_effort"}
_PIECE = 4  # characters to a token


@dataclass
class Reply:
    content: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # code, or (name, arguments)
    finish: str | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    fault: str | None = None  # "drop" or "stall", in place of a finish reason
    logprobs: tuple = (math.log(0.5), math.log(0.5))


@dataclass
class Request:
    body: dict
    prompt: str  # what the model sees
    number: int

    @property
    def messages(self):
        return self.body["messages"]


def render(body, template, prefill):
    """Templates: "full" is like Qwen3's, "lossy" like SmolLM3's, and "bare" like SmolLM2's."""
    messages, text = body["messages"], ""
    if body.get("tools") and template != "bare":
        text += f"<|start_of_turn|>tools\n{json.dumps(body['tools'])}<|end|>"
    asked = max(at for at, message in enumerate(messages) if message["role"] == "user")
    for at, message in enumerate(messages):
        text += f"<|start_of_turn|>{message['role']}\n"
        thought = message.get("reasoning") or message.get("reasoning_content")
        if template == "full" and thought and at > asked:
            is_open = prefill and message is messages[-1] and not message["content"]
            text += f"<think>{thought}" + ("" if is_open else "</think>")
        text += message["content"]
        if template == "full":
            text += "".join(c["function"]["arguments"] for c in message.get("tool_calls", ()))
        text += "<|end|>"
    if prefill and body.get("continue_final_message"):
        return text.removesuffix("<|end|>")
    return text + "<|start_of_turn|>assistant\n"


def _error(message, status=400, headers=None, **more):
    error = {"error": {"message": message, **more}}
    return web.json_response(error, status=status, headers=headers)


class ScriptedChat(Scripted):
    """`script` may be a list of replies. `refuses` maps a request's field to an error message."""

    def __init__(
        self, script, kind="vLLM", template="full", names=("model",), context=None, refuses=()
    ):
        super().__init__((lambda r: script[r.number]) if isinstance(script, list) else script)
        self.kind, self.template, self.names = kind, template, names
        self.context = context or (4096 if kind == "Ollama" else 32_768)
        self.refuses = dict(refuses)
        self.refused = []
        self.truncated = self._loaded = False

    def _add_routes(self, router):
        router.add_get("/v1/models", self._models)
        router.add_post("/v1/chat/completions", self._chat)
        pages = {
            "vLLM": {
                "tokenize": lambda body: {"tokens": list(self._render(body).encode())},
                "detokenize": lambda body: {"prompt": bytes(body["tokens"]).decode()},
            },
            "llama-server": {
                "apply-template": lambda body: {"prompt": self._render(body)},
                "props": lambda _: {"total_slots": 2},
            },
            "Ollama": {"api/ps": lambda _: {"models": self._loaded_models()}},
        }.get(self.kind, {})

        async def page(http):
            body = await http.json() if http.can_read_body else None
            return web.json_response(pages[http.path[1:]](body))

        for path in pages:
            router.add_route("*", f"/{path}", page)

    def _loaded_models(self):
        return [{"name": self.names[0], "context_length": self.context}] if self._loaded else []

    def _render(self, body):
        prefill = self.kind in ("vLLM", "llama-server", "SGLang")
        return render(body, self.template, prefill) if "messages" in body else body["prompt"]

    async def _models(self, _):
        facts = {
            "vLLM": {"owned_by": "vllm", "max_model_len": self.context},
            "SGLang": {"owned_by": "sglang", "max_model_len": self.context},
            "llama-server": {"owned_by": "llamacpp", "meta": {"n_ctx": self.context}},
        }.get(self.kind, {"owned_by": "library"})
        return web.json_response({"data": [{"id": name, **facts} for name in self.names]})

    def _refusal(self, body, size, limit):
        for name, message in self.refuses.items():
            if name in body:
                return _error(message)
        if self.kind == "llama-server" and body.get("logprobs") and body.get("tools"):
            return _error("logprobs is not supported with tools + stream")
        if self.kind == "API" and "max_tokens" in body:
            message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            return _error(message, param="max_tokens")
        if self.kind == "API" and (unknown := sorted(body.keys() - _HOSTED)):
            return _error("Unknown parameter.", param=unknown[0])
        if self.kind == "API" and limit > 16_384:
            return _error(f"max_tokens is too large: {limit}. It supports at most 16384 tokens.")
        if self.kind == "Ollama":
            self.truncated |= size > self.context
        elif self.kind == "llama-server" and size >= self.context:
            return _error(f"request exceeds the available context size ({self.context} tokens)")
        elif size + (limit if self.kind != "llama-server" else 0) > self.context:
            return _error(f"This model's maximum context length is {self.context} tokens.")
        return None

    async def _chat(self, http):
        body = await http.json()
        self._loaded = True
        prompt = self._render(body)
        size = len(prompt) // _PIECE
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or 0
        if (refusal := self._refusal(body, size, limit)) is not None:
            self.refused.append(body)
            return refusal
        reply = "Hi"
        if all(message["content"] != "Hello" for message in body["messages"]):
            self.requests.append(Request(body, prompt, len(self.requests)))
            reply = self.script(self.requests[-1])
        reply = Reply(reply) if isinstance(reply, str) else reply
        if reply.status != 200:
            return _error(reply.content, reply.status, reply.headers)
        self.streams += 1
        self.most_streams = max(self.most_streams, self.streams)
        try:
            return await self._send(http, body, reply, size, limit or self.context - size)
        except ConnectionError:
            return web.Response()
        finally:
            self.streams -= 1

    def _deltas(self, body, reply):
        name = "reasoning_content" if self.kind in ("llama-server", "SGLang") else "reasoning"
        misnamed = self.kind == "vLLM" and body.get("continue_final_message")
        as_content = name if misnamed and not reply.reasoning else "content"
        for key, text in ((name, reply.reasoning), (as_content, reply.content)):
            yield from ({key: text[at : at + _PIECE]} for at in range(0, len(text), _PIECE))
        for index, call in enumerate(reply.calls):
            tool, text = ("python", json.dumps({"code": call})) if isinstance(call, str) else call
            start = {"index": index, "id": f"id{index}", "function": {"name": tool}}
            yield {"tool_calls": [start]}
            for at in range(0, len(text), _PIECE):
                piece = {"arguments": text[at : at + _PIECE]}
                yield {"tool_calls": [{"index": index, "function": piece}]}

    async def _send(self, http, body, reply, size, limit):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        whole = list(self._deltas(body, reply))
        deltas = whole[:limit]
        top = {"content": [{"top_logprobs": [{"logprob": each} for each in reply.logprobs]}]}
        logprobs = top if body.get("logprobs") or body.get("n_probs") else None
        for delta in deltas:
            await response.write(sse({"choices": [{"delta": delta, "logprobs": logprobs}]}))
        if reply.fault == "stall":
            await asyncio.Event().wait()
        if reply.fault:
            return response
        finish = "length" if len(deltas) < len(whole) else "tool_calls" if reply.calls else "stop"
        usage = {"prompt_tokens": size, "completion_tokens": len(deltas)}
        await response.write(sse({"choices": [{"finish_reason": reply.finish or finish}]}))
        await response.write(sse({"choices": [], "usage": usage}) + b"data: [DONE]\n\n")
        return response
