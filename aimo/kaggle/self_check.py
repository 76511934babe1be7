"""The self-check, which every run but a submission begins with."""

from aimo.errors import AimoError
from aimo.records import Problem, Reason, Result
from aimo.runtime.progress import ProblemLog
from aimo.solver import AsyncSolver
from aimo.text import show

# A model may happen to answer without its tool, so there is more than one.
_CHECKS = (
    Problem("self-check", "Use Python to compute 271 * 314.", 271 * 314),
    Problem("self-check", "Use Python to compute pow(3, 2029, 99991).", pow(3, 2029, 99991)),
    Problem("self-check", "Use Python to compute sum(range(400)).", sum(range(400))),
)
_CHECKS_WITHOUT_PYTHON = (Problem("self-check", "What is 12 * 12?", 144),) * 3
_CHECK_SECONDS = 300


async def self_check(solver: AsyncSolver) -> None:
    """Solve easy problems in a separate run, which the contest does not count or learn from."""
    python, seconds = solver.settings.python, min(_CHECK_SECONDS, solver.settings.notebook_limit)
    clock = {"notebook_limit": seconds, "problem_count": 1}
    solver.settings = solver.settings.model_copy(update=clock)
    for problem in _CHECKS if python else _CHECKS_WITHOUT_PYTHON:
        [result] = await solver.solve_problems([problem], listener=ProblemLog())
        if result.verdict.fault or result.verdict.reason == Reason.METHOD_FAILED:
            fault = result.verdict.fault or "The method raised the error above."
            raise AimoError(f"The self-check failed. {fault}")
        if not (lack := _lack(result, python)):
            ran = "ran Python" if python else "replied"
            show(f"The self-check passed: the model {ran}, and a vote gave an answer.")
            return
    raise AimoError(f"The self-check failed: {lack}. Its attempts are listed above.")


def _lack(result: Result, python: bool) -> str | None:
    if python and not any(each.python_calls > each.python_errors for each in result.attempts):
        return "no attempt ran Python without an error"
    return "no attempt gave an answer" if result.answer is None else None
