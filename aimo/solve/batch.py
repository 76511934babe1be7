"""A list of problems, each started as soon as the schedule admits it."""

import asyncio
from collections.abc import Sequence
from math import inf

from aimo.errors import AimoError
from aimo.records import End, Problem, Result
from aimo.solve.run import Contest, Run


async def solve_all(run: Run, problems: Sequence[Problem], done: Sequence[Result]) -> list[Result]:
    """Solve whatever is not in `done`. The results are by repeat, then in input order."""
    repeats = range(run.workshop.settings.repeats)
    contests = [run.contest(len(problems), repeat) for repeat in repeats]
    results = {(result.repeat, result.problem.id): result for result in done}
    for result in done:
        contests[result.repeat].recall(result)
    unsolved = 0  # problems that have been admitted and have no result yet

    async def solve(contest: Contest, problem: Problem) -> None:
        nonlocal unsolved
        result = await run.solve(contest, problem)
        await _require_model(run, result)
        run.record(contest, result)
        results[contest.repeat, problem.id] = result
        unsolved -= 1

    try:
        async with asyncio.TaskGroup() as group:
            for contest in contests:
                for problem in problems:
                    if (contest.repeat, problem.id) in results:
                        continue
                    while not contest.schedule.admits(_lengths(run), unsolved):
                        run.changed.clear()
                        await run.changed.wait()
                    unsolved += 1
                    group.create_task(solve(contest, problem))
                    for _ in range(2):  # let the problem, then its method, start the attempts
                        await asyncio.sleep(0)
    except* AimoError as failures:
        raise failures.exceptions[0] from None
    return [results[repeat, problem.id] for repeat in repeats for problem in problems]


def _lengths(run: Run) -> list[int]:
    return [len(rollout.conversation.ids) for context in run.open for rollout in context.running]


async def _require_model(run: Run, result: Result) -> None:
    """A problem that was lost to a dead server gets no verdict, so that resuming solves it."""
    model = run.workshop.model
    faults = [attempt.fault for attempt in result.attempts if attempt.fault]
    if result.answer is not None or not faults:
        return
    if model.heard_at == -inf:
        raise AimoError(f"No attempt reached the model. {faults[0]}")
    gave_up = any(attempt.end is End.SERVER_ERROR for attempt in result.attempts)
    if gave_up and not await model.responds():
        raise AimoError(f"The model no longer answers. {faults[0]}\n--resume goes on from here.")
