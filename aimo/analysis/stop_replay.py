"""Finds where another stop rule would have ended each problem, given its recorded attempts."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from math import inf
from typing import Any, NamedTuple

from aimo.analysis.runs import Key, key_of, solvers
from aimo.config.settings import Settings
from aimo.records import AttemptResult, End
from aimo.scheduling.policy import Policy
from aimo.scheduling.scheduler import Scheduler
from aimo.trace_reader import Trace


class Missing(StrEnum):
    """The kind of attempt that a rule needs and the record does not have."""

    CANCELLED = "cancelled"  # attempts that the run cancelled
    UNMADE = "unmade"  # more attempts than the run started


class Ending(NamedTuple):
    attempts: list[AttemptResult]
    lack: Missing | None


def replay_stopping(trace: Trace, settings: Settings) -> Iterator[tuple[Key, Ending]]:
    """Plays each problem under a new policy, with the throughput and time that the run had then."""
    header = trace.header
    problems = len(header.problems) or settings.problem_count
    clock = header.clock / settings.repeats if header.problems else header.clock
    # The recorded attempts have met their deadlines already, so only the clock's end binds.
    limits = {"base_problem_timeout": clock, "high_problem_timeout": None}
    for repeat in {result.repeat for result in trace.results}:
        scheduler = Scheduler(settings.model_copy(update=limits), settings.kv_cache_tokens)
        ended = deque(result for result in trace.results if result.repeat == repeat)
        started = sorted(ended, key=lambda result: result.started)
        # Where problems arrive one by one, the clock has run since the notebook's first cell.
        clock_ends = clock + (started[0].started if header.problems else 0)
        for place, result in enumerate(started):
            while ended and ended[0] is not result and ended[0].ended <= result.started:
                scheduler.learn(ended.popleft().attempts)
            if held := trace.limits.get(key_of(result)):
                scheduler.set_limits(held.batch_size, held.kv_tokens, held.context_tokens)
            now, left = result.started, max(1, problems - place)
            policy = scheduler.plan(result.problem.text, now, clock_ends - now, left)
            yield key_of(result), _ProblemReplay(solvers([result]), now).play(policy)


class _ProblemReplay:
    """Gives a policy one problem's recorded attempts in launch order, each as long as it was."""

    def __init__(self, recorded: Sequence[AttemptResult], now: float) -> None:
        self._waiting = sorted(recorded, key=lambda attempt: -attempt.index)
        self._now = now
        self._running: list[AttemptResult] = []
        self._finished: list[AttemptResult] = []
        self._unmade = 0

    def play(self, policy: Policy) -> Ending:
        """Returns the attempts as they stand when the policy stops or the record runs out."""
        while True:
            lengths = [*map(self._tokens, self._running), *[0] * self._unmade]
            decision = policy.decide(self._now, self._finished, lengths)
            if decision.stop:
                break
            for _ in range(decision.launch):
                self._launch()
            if not self._advance(decision.until):
                break
        cancelled = [attempt for attempt in self._running if attempt.end is End.CANCELLED]
        waited = any(not decision.stop or attempt.ended < self._now for attempt in cancelled)
        lack = Missing.CANCELLED if waited else Missing.UNMADE if self._unmade else None
        unfinished: dict[str, Any] = {
            "end": End.CANCELLED,
            "answer": None,
            "written": None,
            "messages": (),
        }
        stopped = [
            replace(attempt, **unfinished, tokens=self._tokens(attempt))
            for attempt in self._running
        ]
        if not decision.stop:  # the rule would have let them run, so all their tokens count
            stopped = self._running
        return Ending(self._finished + stopped, lack)

    def _launch(self) -> None:
        if not self._waiting:
            self._unmade += 1
            return
        attempt = self._waiting.pop()
        delay = max(0.0, self._now - attempt.started)
        if delay:
            attempt = replace(attempt, started=self._now, ended=attempt.ended + delay)
        self._running.append(attempt)

    def _advance(self, until: float) -> bool:
        """Moves the clock to the next attempt's end or to `until`. Returns whether it could."""
        known = [attempt for attempt in self._running if attempt.end is not End.CANCELLED]
        first = min(known, key=lambda attempt: attempt.ended, default=None)
        if first is None and (self._running or self._unmade):
            return False
        if self._now < until < (first.ended if first else inf):
            self._now = until
            return True
        if first:
            self._now = max(self._now, first.ended)
            self._running.remove(first)
            self._finished.append(first)
        return first is not None

    def _tokens(self, attempt: AttemptResult) -> int:
        """An attempt's tokens so far, assuming that it generated them at a steady rate."""
        if self._now >= attempt.ended:
            return attempt.tokens
        elapsed = max(0.0, self._now - attempt.started)
        return int(attempt.tokens * elapsed / (attempt.ended - attempt.started)) if elapsed else 0
