"""The default method: do as the plan says, then vote."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import inf

from aimo.policy.plan import Plan
from aimo.policy.schedule import Schedule
from aimo.policy.vote import Voter
from aimo.records import Attempt, Result, Verdict
from aimo.settings import Settings
from aimo.solve.context import Context


async def follow_plan(
    context: Context, leave: Callable[[], bool] = bool, wake_at: float = inf
) -> str:
    """Returns the plan's reason to stop; or none, with attempts still running, once `leave()`.

    That is asked whenever the plan is, and at `wake_at`.
    """
    while True:
        now, lengths = context.now(), [rollout.tokens for rollout in context.running]
        decision = context.plan.decide(now, context.finished, lengths)
        if decision.stop:
            context.cancel(context.running)
        if decision.stop or leave():
            return decision.stop
        if decision.wrap_up:
            context.wrap_up()
        for _ in range(decision.launch):
            context.start()
        await context.wait(min(decision.until, wake_at) if now < wake_at else decision.until)


class Sampling:
    def __init__(self, settings: Settings, schedule: Schedule) -> None:
        self.settings = settings
        self.schedule = schedule
        self.voter = Voter(settings)

    def plan(self, text: str, now: float, time_left: float, problems_left: int) -> Plan:
        return self.schedule.plan(text, now, time_left, problems_left)

    async def solve(self, context: Context) -> Verdict:
        reason = await follow_plan(context)
        return replace(self.vote(context.text, context.finished), reason=reason)

    def vote(self, text: str, attempts: Iterable[Attempt]) -> Verdict:
        return self.voter.decide(text, list(attempts))

    def learn(self, result: Result) -> None:
        self.schedule.learn(result.attempts)
        self.voter.learn(result.problem.text, result.attempts)
