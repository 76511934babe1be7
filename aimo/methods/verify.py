"""The orchestrator's earlier form: solvers, a verifier for each answer, and the master review."""

from aimo.methods.amo.clock import Resources
from aimo.methods.amo.verification import VerificationLoop
from aimo.methods.attempt_group import AttemptGroup
from aimo.records import Verdict
from aimo.runtime.problem_run import ProblemRun

_VERIFIER_TURNS, _RESOLVERS = 8, 2  # as in the last row of the orchestrator's table


async def solve_and_verify(run: ProblemRun) -> Verdict:
    """Start as many solvers as the policy asks for, and verify their answers as they come."""
    solvers = max(1, run.decide([], []).launch)
    for _ in range(solvers):
        run.start()
    quorum = min(run.settings.early_stop, run.settings.max_attempts or run.settings.attempts)
    resources = Resources(solvers, quorum, _VERIFIER_TURNS, _RESOLVERS, 0, 0)
    return await VerificationLoop(AttemptGroup(run), resources).decide()
