"""A real HTTP server that speaks vLLM's completions stream, and says what a script tells it to.

A script gets each `Request`, and returns Harmony text with its markup or, for more control, a
`Reply`. For example: `lambda request: final(request.output) if request.turn else call("6 * 7")`.
"""

import asyncio
import json
import math
import threading
from dataclasses import dataclass
from functools import cached_property

from aiohttp import web

from aimo.backends import harmony
from aimo.backends.protocol import SEED_STRIDE


def think(text):
    """Reasoning, to be followed by another message."""
    return f"<|channel|>analysis<|message|>{text}<|end|><|start|>assistant"


def call(code):
    return f"<|channel|>analysis to=python code<|message|>{code}<|call|>"


def say(text):
    return f"<|channel|>final<|message|>{text}<|return|>"


def final(answer):
    return say(f"\\boxed{{{str(answer).strip()}}}")


class HarmonyCodec:
    stops = (harmony.RETURN, harmony.CALL, harmony.END_OF_TEXT)

    def encode(self, text):
        return harmony.encoding().encode(text, allowed_special="all")

    def decode(self, ids):
        return harmony.encoding().decode(ids)


@dataclass
class Reply:
    text: str = ""
    status: int = 200
    delay: float = 0  # before the first token
    pace: float = 0  # between chunks
    chunk: int = 50
    top: float = 0.8  # the likeliest token's probability; four others share the rest
    finish: str | None = None  # by default "stop" after a stop token, else "length"
    # How it ends in place of a finish reason: "drop", "silence" (a clean end), "error" or "stall".
    fault: str | None = None


def stall(text=""):
    return Reply(text, fault="stall")


@dataclass
class Request:
    body: dict
    codec: object

    @property
    def ids(self):
        return self.body["prompt"]

    @cached_property
    def prompt(self):
        return self.codec.decode(self.ids)

    @cached_property
    def problem(self):
        """The first user message."""
        return self.prompt.partition("<|start|>user<|message|>")[2].partition("<|end|>")[0]

    @property
    def outputs(self):
        replies = self.prompt.split("<|start|>python to=assistant")[1:]
        return [reply.partition("<|message|>")[2].partition("<|end|>")[0] for reply in replies]

    @property
    def output(self):
        return self.outputs[-1]

    @property
    def turn(self):
        return self.prompt.count("<|start|>python to=assistant")

    @property
    def attempt(self):
        """The attempt's index, under the default seeds in the first repeat."""
        return math.isqrt(self.body["seed"] % SEED_STRIDE) - 42

    @property
    def number(self):
        """How many requests its attempt has made before, under the default seeds."""
        return self.body["seed"] // SEED_STRIDE

    @property
    def forced(self):
        return self.prompt.endswith("\\boxed{")


class Scripted:
    def __init__(
        self, script, *, name="gpt-oss", context=65_536, key=None, port=0, codec=None, root=None
    ):
        self.script = script
        self.requests = []  # without the one-token probes
        self.keep = True  # whether to fill `requests`
        self.probe = Reply("ok")
        self.streams = self.most_streams = 0
        self.kv_tokens = 414_000
        self._served = 0
        self._card = {"id": name, "root": root or name, "max_model_len": context}
        self._key, self._port, self._codec = key, port, codec or HarmonyCodec()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=1 << 26, middlewares=[self._authorise])
        self._add_routes(app.router)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        return self

    def _add_routes(self, router):
        router.add_get("/health", self._health)
        router.add_get("/metrics", self._metrics)
        router.add_get("/v1/models", self._models)
        router.add_post("/v1/completions", self._complete)

    def __exit__(self, *_):
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _listen(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    @web.middleware
    async def _authorise(self, request, handler):
        given = request.headers.get("Authorization")
        if self._key and request.path.startswith("/v1") and given != f"Bearer {self._key}":
            return web.json_response({"error": f"Unauthorized: {given}"}, status=401)
        return await handler(request)

    async def _health(self, _):
        return web.Response()

    async def _models(self, _):
        return web.json_response({"object": "list", "data": [self._card]})

    async def _metrics(self, _):
        return web.Response(
            text=f'vllm:prefix_cache_queries_total{{engine="0"}} {100.0 * self._served}\n'
            f'vllm:prefix_cache_hits_total{{engine="0"}} {90.0 * self._served}\n'
            f'vllm:cache_config_info{{block_size="1",num_gpu_blocks="{self.kv_tokens}"}} 1.0\n'
        )

    async def _complete(self, http):
        request = Request(await http.json(), self._codec)
        if len(request.ids) + request.body["max_tokens"] > self._card["max_model_len"]:
            return web.json_response({"error": {"message": "maximum context length"}}, status=400)
        if len(request.ids) == 1:
            reply = self.probe
        else:
            self._served += 1
            if self.keep:
                self.requests.append(request)
            reply = self.script(request)
        reply = Reply(reply) if isinstance(reply, str) else reply
        if reply.status != 200:
            return web.json_response({"error": {"message": reply.text}}, status=reply.status)
        self.streams += 1
        self.most_streams = max(self.most_streams, self.streams)
        try:
            return await self._stream(http, request, reply)
        except ConnectionError:
            return web.Response()
        finally:
            self.streams -= 1

    async def _stream(self, http, request, reply):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        await asyncio.sleep(reply.delay)
        whole = self._codec.encode(reply.text)
        ids = whole[: request.body["max_tokens"]]
        cut = len(ids) < len(whole)
        finish = "stop" if ids and ids[-1] in self._codec.stops else "length"
        finish = "length" if cut else None if reply.fault else reply.finish or finish
        others = math.log((1 - reply.top) / 4) if reply.top < 1 else -9999.0
        top = {"token_id:0": math.log(reply.top)} | {f"token_id:{i}": others for i in range(1, 5)}
        starts = range(0, max(1, len(ids)), reply.chunk)
        for start in starts:
            piece = ids[start : start + reply.chunk]
            choice = {
                "index": 0,
                "text": "",
                "token_ids": piece,
                "prompt_token_ids": request.ids if start == 0 else None,
                "finish_reason": finish if start == starts[-1] else None,
                "logprobs": {"top_logprobs": [top] * len(piece)},
            }
            await response.write(sse({"object": "text_completion", "choices": [choice]}))
            await asyncio.sleep(reply.pace if start != starts[-1] else 0)
        if finish:
            await response.write(b"data: [DONE]\n\n")
        elif reply.fault == "error":
            await response.write(sse({"error": {"message": "EngineDeadError", "code": 400}}))
            await response.write(b"data: [DONE]\n\n")
        elif reply.fault == "stall":
            await asyncio.Event().wait()
        elif reply.fault == "drop":
            http.transport.close()
        return response


def sse(data):
    """One server-sent event."""
    return f"data: {json.dumps(data)}\n\n".encode()
