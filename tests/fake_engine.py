"""Stands in for a Python that has vLLM: a process with a child, serving the scripted stream.

Each launch takes the next word of its plan (the last one repeats):
  ok     answers 42, by a tool call if it may    exit   fails at launch
  die    dies amid 8 streams, leaving a child    hang   stalls for good, while /health says 200
  mute   never listens                           oom    like die, and says it is out of memory

The stand-in writes its log and its metrics as vLLM 0.11.2 does for gpt-oss.
"""

import json
import os
import signal
import sys
import threading
from itertools import pairwise
from pathlib import Path

from aiohttp import web

from aimo.backends.harmony import encoding
from tests.fake_launch import begin, launches_in
from tests.scripted import Scripted, call, final, stall

HALF = "<|channel|>analysis<|message|>Half of a thought"

MIN_P_REFUSAL = (
    "The min_p and logit_bias sampling parameters are not yet supported with speculative decoding."
)


class Release(Scripted):
    """A scripted server that speculates, and shows it, as one release of vLLM does."""

    version = "0.11.2"
    speculative = False
    statistics = True
    generated = drafts = refusals = 0

    @web.middleware
    async def _authorise(self, request, handler):
        if request.path == "/version":
            return web.json_response({"version": self.version})
        return await handler(request)

    async def _metrics(self, request):
        text = (await super()._metrics(request)).text
        if self.version >= "0.32":
            text = text.replace("num_gpu_blocks", "kv_cache_size_tokens")
        text += f'vllm:generation_tokens_total{{engine="0"}} {self.generated}.0\n'
        if self.speculative:
            text += f'vllm:spec_decode_num_drafts_total{{engine="0"}} {self.drafts}.0\n'
        return web.Response(text=text if self.statistics else "")

    async def _complete(self, http):
        refusing = self.speculative and "0.12" <= self.version < "0.36"
        if not (refusing and (await http.json()).get("min_p")):
            return await super()._complete(http)
        self.refusals += 1
        error = {"error": {"message": MIN_P_REFUSAL, "code": 400}}
        if self.version < "0.32":
            return web.json_response(error, status=400)
        return web.Response(text=f"data: {json.dumps(error)}\n\ndata: [DONE]\n\n")


class FakeEngine:
    def __init__(self, folder, *plan, module="tests.fake_launch", version="", kernels=True):
        self.folder, self._kernels = folder, kernels
        self.model = folder / "gpt-oss-120b"
        self.model.mkdir(parents=True)
        (self.model / "model.safetensors").write_bytes(bytes(1000))
        (folder / "plan").write_text(" ".join(plan))
        (folder / "version").write_text(version)
        self.python = folder / "python"
        self.python.write_text(
            f'#!/bin/sh\n[ "$1" = -c ] && exec grep . "{folder}/version"\n'
            f'cd "{Path(__file__).parent.parent}"\n'
            f'exec "{sys.executable}" -m {module} "{folder}" "$@"\n'
        )
        self.python.chmod(0o755)

    @property
    def cfg(self):
        paths = {"engine_python": str(self.python), "model_path": str(self.model)}
        sandbox = {"workers": 1} if self._kernels else {"python": False}
        return {"profile": "h100", **sandbox, **paths}

    @property
    def launches(self):
        return launches_in(self.folder)

    @property
    def survivors(self):
        pids = [pid for launch in self.launches for pid in launch["pids"]]
        return [pid for pid in pids if Path(f"/proc/{pid}").exists()]


def main(folder, *arguments, script=None):
    serve(begin(folder, arguments), folder, arguments, script)


def serve(act, folder, arguments, script=None):
    def planned(request):
        if act in ("die", "oom") and len(server.requests) == 8:
            if act == "oom":
                print("torch.OutOfMemoryError: CUDA out of memory.", flush=True)
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGKILL)).start()
        if act in ("die", "oom", "hang"):
            return stall("" if HALF in request.prompt else HALF)
        if request.turn:
            return final(request.output)
        reply = call("6 * 7") if "# Tools" in request.prompt else final(42)
        return ("<|end|><|start|>assistant" if HALF in request.prompt else "") + reply

    given = dict(pairwise(arguments))
    context = int(given["--max-model-len"].replace("auto", "30000"))
    encoding()
    server = Release(
        script or planned,
        name=given["--served-model-name"],
        port=int(given["--port"]),
        context=context,
    )
    server.version = (folder / "version").read_text() or server.version
    server.speculative = any(word.startswith(("--spec", "-sc")) for word in arguments)
    server.statistics = "--disable-log-stats" not in arguments
    if given.get("--kv-cache-dtype") == "auto":
        server.kv_tokens //= 2
    groups = 2 if "eagle" in " ".join(arguments) else 1
    times = server.kv_tokens / (groups * context + 2192)
    print(f"Maximum concurrency for {context:,} tokens per request: {times:.2f}x", flush=True)
    server.keep = not script
    if act == "hang":
        server.probe = stall()
    with server:
        signal.pause()
