"""A list of problems, each started as soon as the schedule admits it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from math import inf

from aimo.errors import AimoError
from aimo.records import Problem, Result
from aimo.solve.run import Contest, Run


async def solve_all(run: Run, problems: Sequence[Problem], done: Sequence[Result]) -> list[Result]:
    """Solve whatever is not in `done`. Returns the new results."""
    contests = [
        run.contest(len(problems), repeat) for repeat in range(run.workshop.settings.repeats)
    ]
    solved = {(result.repeat, result.problem.id) for result in done}
    results = []
    for result in done:
        contests[result.repeat].recall(result)
    unsolved = 0  # problems that have been admitted and have no result yet

    async def solve(contest: Contest, problem: Problem) -> None:
        nonlocal unsolved
        result = await _solve_through_outages(run, contest, problem)
        run.record(contest, result)
        results.append(result)
        unsolved -= 1

    try:
        async with asyncio.TaskGroup() as group:
            for contest in contests:
                for problem in problems:
                    if (contest.repeat, problem.id) in solved:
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
    return results


def _lengths(run: Run) -> list[int]:
    return [len(rollout.conversation.ids) for context in run.open for rollout in context.running]


async def _solve_through_outages(run: Run, contest: Contest, problem: Problem) -> Result:
    """A problem that was lost to a dead server gets no verdict, so that resuming solves it."""
    model = run.workshop.model
    for last_try in (False, True):
        result = await run.solve(contest, problem)
        faults = [attempt.fault for attempt in result.attempts if attempt.fault]
        if result.answer is not None or not (faults or model.restarting):
            break
        cause = faults[0] if faults else "vLLM is down."
        if model.heard_at == -inf and not model.restarting:
            raise AimoError(f"No attempt reached the model. {cause}")
        outage = model.restarting
        with suppress(TimeoutError):
            await asyncio.wait_for(model.ready(), contest.time_left(run.now()))
        if model.restarting or not await model.responds():
            raise AimoError(f"The model no longer answers. {cause}\n--resume goes on from here.")
        if last_try or not outage:
            break
        contest.problems_left += 1
    return result
