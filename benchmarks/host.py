"""`make bench`: the host side of the solver beside the usual way of doing its job, in one run."""

import asyncio
import json
import os
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import openai
import psutil

from aimo import Settings, Solver
from aimo.records import Problem
from aimo.sandbox.pool import KernelPool
from aimo.text import table
from benchmarks import mock
from benchmarks.usual import StockKernel, UsualSolver, start_kernels, timed

ROUNDS = 3
EIGHT = {"max_attempts": 8, "stop": "quorum", "budget": "unlimited"}


@dataclass
class Row:
    name: str
    unit: str
    target: float
    usual: float
    ours: float


def children_pss():
    return sum(child.memory_full_info().pss for child in psutil.Process().children(True)) / 2**20


async def our_kernels():
    """Seconds until 16 are ready, their memory with the parent's, and seconds for one more."""
    started = time.monotonic()
    async with KernelPool(Settings(workers=16)) as pool:
        await pool.filled()
        ready = time.monotonic() - started
        await asyncio.sleep(0.5)
        memory, forks = children_pss(), []
        for _ in range(ROUNDS):  # taking a ready one is instant, so time the one that replaces it
            started = time.monotonic()
            kernel = await pool.acquire()
            await pool.filled()
            await kernel.run("1")
            forks.append(time.monotonic() - started)
            kernel.close()
            await asyncio.sleep(0.2)
    return ready, memory, median(forks)


def kernel_rows(stack):
    rounds = [asyncio.run(our_kernels()) for _ in range(3)]
    ready, memory, fork = map(median, zip(*rounds, strict=True))
    starts = []
    for _ in range(3):
        kernel, seconds = timed(StockKernel)
        kernel.close()
        starts.append(seconds)
    kernels, usual_ready = timed(lambda: start_kernels(16))
    for kernel in kernels:
        stack.callback(kernel.close)
    return kernels, [
        Row("16 kernels ready", "s", 5, usual_ready, ready),
        Row("Their memory (PSS)", "MiB", 2, children_pss(), memory),
        Row("A new process for an attempt", "ms", 10, median(starts) * 1e3, fork * 1e3),
    ]


def side_by_side(address, scenario, kernels, early_stop, measure):
    """The median of `measure(the mock's report, CPU seconds, time of return)` for each solver."""
    url = f"{address}/{scenario}/v1"
    usual = UsualSolver(url, kernels)

    def ours():  # with the trace, as users run it
        with TemporaryDirectory() as out:
            return solver.solve_all([Problem("p", "What is it?")], out)[0].answer

    with Solver({"base_url": url, "early_stop": early_stop, **EIGHT}) as solver:
        figures = {lambda: usual.solve("What is it?", early_stop)[0]: [], ours: []}
        for _ in range(1 + ROUNDS):
            for solve, taken in figures.items():
                time.sleep(0.5)  # the pool refills
                cpu = time.process_time()
                assert solve() == 42
                cpu, returned = time.process_time() - cpu, time.monotonic()
                with urlopen(f"{address}/report") as report:
                    taken.append(measure(json.load(report), cpu, returned))
    return [median(taken[1:]) for taken in figures.values()]  # the first round warms up


def solver_rows(address, kernels):
    def gap(report, *_):
        return median(report["gaps"]) * 1e3

    def lag(report, _, returned):
        return (returned - report["votes"][3]) * 1e3

    name = "Gap per tool turn at 60K tokens, 8 attempts"
    yield Row(name, "ms", 5, *side_by_side(address, "turns", kernels, 8, gap))
    for chunk, target in ((200, 2), (1, 4)):
        tokens = 8 * mock.STREAM_TOKENS[chunk]
        seconds = side_by_side(address, chunk, kernels, 8, lambda _, cpu, __: cpu)
        name = f"Client CPU per token, chunks of {chunk}"
        yield Row(name, "us", target, *(each / tokens * 1e6 for each in seconds))
    name = "Deciding vote to answer, a cell running"
    yield Row(name, "ms", 20, *side_by_side(address, "vote", kernels, 4, lag))


def crowd():
    """256 attempts over 4 servers, each streamed at a GPU's pace and running its own cells."""
    with ExitStack() as stack:
        urls = [f"{stack.enter_context(mock.running())}/crowd/v1" for _ in range(4)]
        cfg = {"base_url": urls, "attempts": 256, "stop": "never", "budget": "unlimited"}
        solver = stack.enter_context(Solver(cfg))
        cpu = time.process_time()
        result, seconds = timed(lambda: solver.solve("What is it?"))
        cpu = time.process_time() - cpu
    assert [(a.answer, a.python_errors) for a in result.attempts] == [(42, 0)] * 256
    ideal = result.tokens / 256 / mock.CROWD_RATE
    return (
        f"256 attempts on 4 servers: {result.tokens:,} tokens and {256 * (mock.CROWD_TURNS - 1)} "
        f"cells in {seconds:.1f} s, of which the servers' pace alone takes {ideal:.1f} s; "
        f"the solver used {cpu / seconds:.0%} of a core."
    )


def main():
    with ExitStack() as stack:
        kernels, rows = kernel_rows(stack)
        rows += solver_rows(stack.enter_context(mock.running()), kernels)
    lines = [("", "usual", "ours", "", "ratio", "target", "")]
    for row in rows:
        ratio = row.usual / row.ours
        figures = (f"{row.usual:,.2f}", f"{row.ours:,.2f}", row.unit, f"{ratio:.1f}", row.target)
        lines.append((row.name, *figures, "met" if ratio >= row.target else "MISSED"))
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}, openai {openai.__version__}")
    print(table(lines, left=(0, 3, 6)), flush=True)
    print(crowd())


if __name__ == "__main__":
    main()
