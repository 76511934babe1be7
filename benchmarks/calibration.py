"""Checks the simulator against real runs: prints predicted beside measured seconds.

python -m benchmarks.calibration BASE_URL FILE [--limit 5] [--set FIELD=VALUE ...]
One `record` run gives the pool and the machine. Then the same problems, which need known answers,
are solved by `baseline`, the default (twice, to show the machine's noise) and batch mode. With
`scripted` for BASE_URL, the server is a scripted one whose pace is known. The range is the luck of
which attempts are drawn. The error a token leaves that luck out, and so judges the machine's model.
"""

import argparse
import asyncio
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from random import Random
from statistics import fmean, quantiles

from aiohttp import web

from aimo import Solver, read_problems
from aimo.analysis.simulate.contest import Contest, Entry
from aimo.analysis.simulate.gpu import Gpu
from aimo.analysis.simulate.pool import read_pool
from aimo.config.loader import parse_assignments, resolve
from aimo.runtime.runner import clock_for
from benchmarks.markdown import heading, row
from tests.scripted import Scripted, final, sse, think

RUNS = {
    "baseline": {"preset": "baseline"},
    "default": {},
    "default again": {},
    "batch": {"mode": "batch"},
}
# With this, an odd number of problems makes the record run at the widths of both modes.
BATCH_SIZE = 16
CONTESTS = 200


def scripted_step(width):
    return 0.004 + 0.0008 * width


class Paced(Scripted):
    """Decodes at `scripted_step`. Attempts vary in length, and a quarter of them are wrong."""

    def __init__(self):
        super().__init__(self.reply)

    @staticmethod
    def reply(request):
        if request.forced:
            return "7}<|return|>"
        random = Random(f"{request.problem} {request.attempt}")
        words = " so" * round(random.lognormvariate(5, 0.5))
        return think(words) + final(7 if random.random() < 0.75 else random.randrange(3))

    async def _stream(self, http, request, reply):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        loop, whole = asyncio.get_running_loop(), self._codec.encode(reply.text)
        ids = whole[: request.body["max_tokens"]]
        finish = "stop" if ids == whole else "length"
        due = loop.time()
        for start in range(0, len(ids), 8):
            piece, last = ids[start : start + 8], start + 8 >= len(ids)
            due += len(piece) * scripted_step(self.streams)
            await asyncio.sleep(due - loop.time())
            choice = {"text": "", "token_ids": piece, "finish_reason": finish if last else None}
            await response.write(sse({"choices": [choice]}))
        await response.write(b"data: [DONE]\n\n")
        return response


def seconds_of(results):
    return max(result.ended for result in results) - min(result.started for result in results)


def simulated(pool, settings):
    """Many runs of the pool's own problems, on an engine that has started."""
    machine, count, random = replace(pool.machine, startup=0), len(pool.problems), Random(0)
    contest = {"problem_count": count, "notebook_limit": clock_for(settings, count)}
    settings = machine.limited(settings).model_copy(update=contest)
    for _ in range(CONTESTS):
        entries = [Entry(r.problem, map(random.choice, repeat(r.attempts))) for r in pool.problems]
        yield Contest(settings, Gpu(machine)).play(entries)


def tokens_of(results):
    return sum(result.tokens for result in results)


def calibrate(cfg, problems, folder):
    def solve(changes, some=problems, out=None):
        """vLLM's `cache_salt` keeps a run from using the prefixes that an earlier one cached."""
        with Solver(cfg | changes | {"extra_body": {"cache_salt": f"run {time.time()}"}}) as solver:
            return solver.solve_all(some, out)

    solve({"max_attempts": 1}, problems[:1])  # a server's first request is slow
    recorded = solve({"preset": "record"}, out=folder)
    pool = read_pool([folder])
    heading("Attempts at once", "ms a step")
    for width, ms in zip(pool.machine.widths, pool.machine.step_ms, strict=True):
        row(width, f"{ms:.1f}")

    heading("Run", "Predicted s", "90% range", "Measured s", "Error", "Error a token")
    measured = {}
    for name, changes in {"record": {"preset": "record"}, **RUNS}.items():
        contests = list(simulated(pool, resolve(cfg | changes)))
        times = list(map(seconds_of, contests))
        low, *_, high = quantiles(times, n=20)
        results = solve(changes) if name in RUNS else recorded
        real = measured[name] = seconds_of(results)
        ratio = fmean(times) / real
        a_token = ratio * tokens_of(results) / fmean(map(tokens_of, contests))
        cells = f"{fmean(times):.1f}", f"{low:.1f} to {high:.1f}", f"{real:.1f}"
        row(name, *cells, f"{ratio - 1:+.0%}", f"{a_token - 1:+.0%}")
    noise = abs(measured["default again"] / measured["default"] - 1)
    print(f"\nThe two default runs differ by {noise:.0%}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_url")
    parser.add_argument("file", type=Path)
    parser.add_argument("--limit", type=int, default=5, help="how many of the problems")
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=VALUE")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        url = arguments.base_url
        if url == "scripted":
            url = stack.enter_context(Paced()).url
            steps = (f"{1000 * scripted_step(width):.1f} at {width}" for width in (1, 2, 4, 8, 16))
            print("The server's ms a step:", ", ".join(steps))
        cfg = {"base_url": url, "batch_size": BATCH_SIZE, **parse_assignments(arguments.set)}
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        calibrate(cfg, read_problems(arguments.file)[: arguments.limit], folder)


if __name__ == "__main__":
    main()
