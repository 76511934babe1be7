"""Times `aimo solve` beside inspect_ai, on one scripted chat server that answers at once.

python -m benchmarks.harness PYTHON [WORKLOAD ...]
PYTHON belongs to an environment of its own, with inspect_ai, openai and sympy. Each side makes 8
attempts at every problem, and an attempt runs 6 cells. The server boxes what the last cell printed,
so a full score shows that the code ran.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import web

from aimo.trace_reader import read_trace
from benchmarks.markdown import heading, row
from benchmarks.usual import timed
from tests.scripted import sse
from tests.scripted_chat import Reply, ScriptedChat
from tests.support import command

CELLS, TRUTH = 6, 4950


@dataclass(frozen=True)
class Workload:
    problems: int = 10
    cell: str = "print(sum(range(100)))"
    tokens: int = 1  # of reasoning before each cell; more than one is streamed, with logprobs


WORKLOADS = {
    "plain": Workload(),
    "sympy": Workload(cell="import sympy\nprint(sympy.binomial(100, 2))"),
    "streamed": Workload(tokens=500),
    "large": Workload(problems=100),
}


@cache
def thought_frames(tokens):
    """A chunk for each token, with five logprobs, as vLLM sends them."""
    token = {"token": " so", "logprob": -1.6, "bytes": [32, 115, 111]}
    logprobs = {"content": [token | {"top_logprobs": [token] * 5}]}
    return chunk({"reasoning": " so"}, logprobs=logprobs) * tokens


def chunk(delta, **more):
    return sse(completion("chat.completion.chunk", delta=delta, **more))


def completion(kind, **choice):
    about = {"id": "1", "object": kind, "created": 0, "model": "model"}
    return about | {"choices": [{"index": 0, **choice}]}


class QuickChat(ScriptedChat):
    """Costs little of the CPU that the clients are timed on, and also replies without a stream."""

    def __init__(self, workload):
        super().__init__(self.reply)
        self.workload = workload

    def reply(self, request):
        self.requests.clear()
        outputs = [each["content"] for each in request.messages if each["role"] == "tool"]
        if len(outputs) < CELLS:
            return Reply(calls=[f"{self.workload.cell}  # {len(outputs)}"])
        return Reply("\\boxed{" + "".join(re.findall(r"\d", outputs[-1])) + "}")

    async def _send(self, http, body, reply, size, limit):
        tokens = min(limit, self.workload.tokens)
        message = {"role": "assistant", "content": reply.content}
        for code in reply.calls:
            function = {"name": "python", "arguments": json.dumps({"code": code})}
            call = {"index": 0, "id": f"id{size}", "type": "function", "function": function}
            message["tool_calls"] = [call]
        usage = {"prompt_tokens": size, "completion_tokens": tokens, "total_tokens": size + tokens}
        end = {"finish_reason": "tool_calls" if reply.calls else "stop"}
        if not body.get("stream"):
            whole = completion("chat.completion", message=message | {"reasoning": " so"}, **end)
            return web.json_response(whole | {"usage": usage})
        counts = sse(completion("chat.completion.chunk") | {"choices": [], "usage": usage})
        frames = [thought_frames(tokens), chunk(message), chunk({}, **end), counts]
        stream = b"".join(frames) + b"data: [DONE]\n\n"
        return web.Response(body=stream, content_type="text/event-stream")


def run(line, folder, **env):
    """Returns what a command prints, and its seconds."""
    options = {"cwd": folder, "env": os.environ | env, "text": True, "capture_output": True}
    done, seconds = timed(lambda: subprocess.run(line, **options, check=False))
    assert not done.returncode, done.stderr
    return done.stdout, seconds


def time_ours(url, folder):
    line = command(
        "solve", "problems.jsonl", "--base-url", url, "--preset", "record", "--out", "run"
    )
    _, seconds = run(line, folder)
    attempts = [attempt for each in read_trace(folder / "run").results for attempt in each.attempts]
    assert {(attempt.answer, attempt.python_calls) for attempt in attempts} == {(TRUTH, CELLS)}
    return seconds


def run_peer(python, url, folder, *options):
    """Returns what inspect_task.py prints for the folder's problems.jsonl, and its seconds."""
    # Its tool runs `python3` in a login shell, which should find sympy and load nothing else.
    (folder / ".bash_profile").write_text(f"PATH={shlex.quote(str(python.parent))}:$PATH\n")
    task = Path(__file__).with_name("inspect_task.py")
    line = [python, task, url, "problems.jsonl", *options]
    printed, seconds = run(line, folder, HOME=str(folder))
    return json.loads(printed), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    arguments = parser.parse_args()
    heading("Workload", "inspect_ai, s", "aimo solve, s", "Ratio")
    for name in arguments.workloads:
        workload = WORKLOADS[name]
        with TemporaryDirectory() as scratch, QuickChat(workload) as server:
            folder, numbers = Path(scratch), range(workload.problems)
            rows = ({"problem": f"Problem {each}", "answer": str(TRUTH)} for each in numbers)
            (folder / "problems.jsonl").write_text("\n".join(map(json.dumps, rows)))
            options = ["--stream"] * (workload.tokens > 1)
            outcome, peer = run_peer(arguments.python.absolute(), server.url, folder, *options)
            assert outcome["accuracy"] == 1
            ours = time_ours(server.url, folder)
        row(name, f"{peer:.1f}", f"{ours:.1f}", f"{peer / ours:.1f}")


if __name__ == "__main__":
    main()
