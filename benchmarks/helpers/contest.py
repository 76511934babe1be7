"""One contest through the product's own runner, attempts and method."""

from collections.abc import Sequence
from random import Random
from types import SimpleNamespace

from aimo.analysis.simulate.gpu import Gpu
from aimo.analysis.simulate.pool import Recorded
from aimo.answers.integer import IntegerFormat
from aimo.config.settings import Settings
from aimo.records import Result
from aimo.runtime.resources import Runtime
from aimo.runtime.runner import Runner
from benchmarks.helpers.clock import GpuLoop
from benchmarks.helpers.model import SimulatedBackend, Skill


class _Kernels:
    """A pool and its kernel in one. A cell prints nothing, and its time is charged as tokens."""

    preload = None

    async def acquire(self) -> "_Kernels":
        return self

    async def run(self, code: str) -> SimpleNamespace:
        return SimpleNamespace(output="", failed=False, timed_out=False)

    def close(self) -> None:
        pass


def play(
    problems: Sequence[Recorded], settings: Settings, skill: Skill, words: Sequence[str], seed: int
) -> list[Result]:
    """The problems come one at a time, as on Kaggle."""
    loop, seeds = GpuLoop(Gpu()), Random(seed)
    model = SimulatedBackend(loop, skill, words)
    servers = SimpleNamespace(
        batch_size=settings.batch_size,
        kv_tokens=loop.gpu.machine.kv_tokens,
        context_tokens=settings.context_tokens,
        restarting=False,
    )
    runtime = Runtime(settings, servers, model, _Kernels(), IntegerFormat())
    runner = Runner(runtime, len(problems), [])
    runner.now = loop.time
    model.attempts = lambda: reversed(runner.open[0].attempts)
    results = []
    try:
        for recorded in problems:
            model.pose(recorded, seeds.getrandbits(60))
            results.append(loop.run_until_complete(runner.solve_next(recorded.problem)))
    finally:
        loop.close()
    return results
