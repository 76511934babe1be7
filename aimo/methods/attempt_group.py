"""Runs a method's helper attempts in rounds, within the user's limits and the problem's clock."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from aimo.methods.pacing import Pacer
from aimo.records import SOLVER, AttemptResult, End, Verdict
from aimo.runtime.attempt import Attempt
from aimo.runtime.attempt_spec import AttemptSpec
from aimo.runtime.problem_run import ProblemRun

_HELPER_SYSTEM = (
    "You assist a team that works on olympiad mathematics. Reply in the form requested."
)

_T = TypeVar("_T")
_Job = tuple[AttemptSpec, Attempt | None]  # with the attempt whose context it forks
# It gives None for a reply that it can't use. A reply that no limit cut short ends in a newline.
Reader = Callable[[str], _T | None]


def helper(role: str, prompt: str, tokens: int, prefill: str | None = "") -> AttemptSpec:
    """A short reply in text, with no tool and no vote. It reasons first if `prefill` is None."""
    return AttemptSpec(
        role, prompt, _HELPER_SYSTEM, weight=0, boxed=False, tools=False, effort="low",
        tokens=tokens, prefill=prefill,
    )  # fmt: skip


class AttemptGroup:
    """Limits how many attempts run at once. A fork of a running attempt counts as part of it.

    A helper waits for a free place, and never takes a solver's.
    """

    def __init__(self, run: ProblemRun, paced: bool = True) -> None:
        self.run = run
        self.pacer = Pacer(run, paced)
        self._forks: set[Attempt] = set()
        self._unreadable: set[int] = set()

    @property
    def free(self) -> int:
        """How many more attempts may start now."""
        return self.run.settings.attempts - len(set(self.run.running) - self._forks)

    @property
    def solvers(self) -> list[Attempt]:
        """The solvers that still run."""
        return [attempt for attempt in self.run.running if attempt.spec.role == SOLVER]

    @property
    def solved(self) -> list[AttemptResult]:
        """The solvers that have ended."""
        return [attempt for attempt in self.run.finished if attempt.role == SOLVER]

    def after(self, share: float) -> float:
        """The time at which this share of the remaining working time will have passed."""
        now = self.run.now()
        return now + share * (self.run.wrap_up_at - now)

    def start(self, spec: AttemptSpec, fork: Attempt | None = None) -> Attempt:
        """Start an attempt now, held to the user's limits on tokens and turns."""
        settings = self.run.settings
        limited = replace(
            spec,
            tokens=min(filter(None, (spec.tokens, settings.attempt_tokens)), default=None),
            turns=min(spec.turns or settings.turns, settings.turns),
        )
        return self.run.start(limited, fork=fork)

    def read(self, attempt: Attempt, reader: Reader[_T]) -> _T | None:
        """Read a reply, unless a server or the clock broke it off, since half would mislead."""
        assert attempt.result
        end = attempt.result.end
        late = end is End.CANCELLED or (end is End.DEADLINE and attempt.spec.prefill is not None)
        if late or attempt.result.fault:
            return None
        if (reply := reader(attempt.text.strip() + "\n" * (end is End.REPLIED))) is None:
            self._unreadable.add(attempt.index)
        return reply

    def with_unreadable(self, verdict: Verdict) -> Verdict:
        """The verdict, listing the helpers whose replies had no form or box that could be read."""
        ended = [each for each in self.run.finished if each.role != SOLVER]
        boxless = {each.index for each in ended if each.end is End.NO_ANSWER}
        return replace(verdict, unreadable=tuple(sorted(self._unreadable | boxless)))

    async def ask_forks(
        self, spec: AttemptSpec, attempts: Sequence[Attempt], until: float, reader: Reader[_T]
    ) -> list[_T | None]:
        """Ask a fork of each attempt one question. A late or unreadable reply is None."""
        return await self._replies([(spec, attempt) for attempt in attempts], until, reader)

    async def ask_new(
        self, specs: Iterable[AttemptSpec], until: float, reader: Reader[_T]
    ) -> list[_T | None]:
        """The reply of a new attempt for each spec. A late or unreadable one is None."""
        return await self._replies([(spec, None) for spec in specs], until, reader)

    async def run_all(self, specs: Iterable[AttemptSpec], until: float) -> list[Attempt]:
        """Run these to their ends. Returns those that were started."""
        return await self._round([(spec, None) for spec in specs], until)

    async def _replies(self, jobs: list[_Job], until: float, reader: Reader[_T]) -> list[_T | None]:
        replies = [self.read(attempt, reader) for attempt in await self._round(jobs, until)]
        return replies + [None] * (len(jobs) - len(replies))

    async def _round(self, jobs: list[_Job], until: float) -> list[Attempt]:
        """Start each job when there is room. Those that still run at `until` are made to reply."""
        run, until = self.run, min(until, self.run.wrap_up_at)
        started: list[Attempt] = []
        try:
            while run.now() < until:
                for spec, parent in jobs[len(started) :]:
                    shares = parent in run.running
                    if not shares and self.free < 1:
                        break
                    started.append(self.start(spec, parent))
                    self._forks.update(started[-1:] if shares else ())
                if len(started) == len(jobs) and all(each.result for each in started):
                    return started
                await run.wait(until)
            await run.join(started, until)
            return started
        finally:
            run.cancel(started)
