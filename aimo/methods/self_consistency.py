"""The default method: sample attempts for as long as the policy says, then vote."""

from dataclasses import replace

from aimo.records import Verdict
from aimo.runtime.problem_run import ProblemRun


async def self_consistency(run: ProblemRun) -> Verdict:
    while not (decision := run.decide(run.finished, run.running)).stop:
        for _ in range(decision.launch):
            run.start()
        await run.wait(decision.until)
    run.cancel(run.running)
    return replace(run.vote(), reason=decision.stop)
