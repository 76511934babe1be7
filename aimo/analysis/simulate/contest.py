"""One simulated run. It drives a `Scheduler` exactly as the live loop does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from random import Random

import numpy as np

from aimo.analysis.simulate.gpu import Gpu, Job
from aimo.config.settings import Settings
from aimo.records import Answer, AttemptResult, End, Problem, Result, Verdict
from aimo.scheduling.policy import Policy
from aimo.scheduling.scheduler import Scheduler
from aimo.voting.vote import Voter

_FORCED_ANSWER_TOKENS, _MOST_FORCED_TOKENS = 30, 64
# How often an answer forced at each share of an attempt is the one that it would have reached.
FORCED_CURVE = ((0, 0.25, 0.5, 0.75, 0.9, 1), (0, 0.14, 0.45, 0.75, 0.92, 1))


@dataclass(frozen=True)
class Allowances:
    """What a live run has and recorded attempts may lack. By default, nothing is added."""

    final_tokens: int = 0  # after an attempt's first box, unless it stops there
    forced: bool = False  # whether an attempt that is cut short still answers


@dataclass(frozen=True, slots=True)
class Entry:
    """A problem, and the attempts that the model will make at it, in order of launch."""

    problem: Problem
    attempts: Iterator[AttemptResult]


@dataclass(slots=True)
class _RunningAttempt:
    index: int
    record: AttemptResult
    started: float
    sampled: float  # the share of its context that is not tool calls
    cut: End | None  # why it will end before its record does


@dataclass(slots=True, eq=False)
class _OpenProblem:
    entry: Entry
    policy: Policy
    started: float
    until: float = inf
    finished: list[AttemptResult] = field(default_factory=list)
    running: dict[Job, _RunningAttempt] = field(default_factory=dict)


class Contest:
    def __init__(
        self, settings: Settings, gpu: Gpu, allowances: Allowances | None = None, seed: int = 0
    ) -> None:
        allowances, grace = allowances or Allowances(), settings.box_grace_tokens
        final = allowances.final_tokens
        self._final_tokens = final if grace is None else min(final, grace)
        self._luck = Random(seed) if allowances.forced else None
        self._gpu = gpu
        self._batch_mode = settings.mode == "batch"
        self._clock = settings.notebook_limit
        self._max_tokens = min(settings.context_tokens, settings.attempt_tokens or inf)
        self._scheduler = Scheduler(settings, gpu.machine.kv_tokens)
        self._voter = Voter(settings)
        self._open: list[_OpenProblem] = []
        self._owners: dict[Job, _OpenProblem] = {}
        self._results: list[Result] = []

    def play(self, entries: Sequence[Entry]) -> list[Result]:
        """Run the contest, and return the results in the order in which the problems ended."""
        gpu, waiting = self._gpu, list(reversed(entries))
        while True:
            while waiting and self._admits():
                left, time_left = len(waiting) + len(self._open), self._clock - gpu.now
                entry = waiting.pop()
                policy = self._scheduler.plan(entry.problem.text, gpu.now, time_left, left)
                self._open.append(_OpenProblem(entry, policy, gpu.now))
                self._apply_policy(self._open[-1])
            if not self._open:
                return self._results
            problem = self._open[0]
            for other in self._open:
                if other.until < problem.until:
                    problem = other
            if job := gpu.run(problem.until):
                problem = self._owners[job]
                self._end(problem, job, problem.running[job].cut)
            self._apply_policy(problem)

    def _admits(self) -> bool:
        if self._open and not self._batch_mode:
            return False  # a shortcut: contest mode has one problem open at a time
        return self._scheduler.admits(list(map(self._gpu.context, self._owners)), len(self._open))

    def _apply_policy(self, problem: _OpenProblem) -> None:
        gpu = self._gpu
        tokens = [int(gpu.context(job) * run.sampled) for job, run in problem.running.items()]
        decision = problem.policy.decide(gpu.now, problem.finished, tokens)
        if decision.stop:
            self._close(problem, decision.stop)
            return
        problem.until = decision.until
        if decision.wrap_up:
            for job, run in problem.running.items():
                if run.cut != End.DEADLINE:
                    run.cut = End.DEADLINE
                    gpu.shorten(job, _FORCED_ANSWER_TOKENS)
        for _ in range(decision.launch):
            self._launch(problem)

    def _launch(self, problem: _OpenProblem) -> None:
        record = next(problem.entry.attempts)
        tokens = record.tokens + (0 if record.answer is None else self._final_tokens)
        length = (tokens + self._gpu.machine.call_tokens * record.python_calls) or 1
        sampled, cut = tokens / length, None
        # A record that was itself cut at the limit has passed it by its forced answer.
        if tokens > self._max_tokens + (_MOST_FORCED_TOKENS if record.end is End.CONTEXT else 0):
            length, cut = int(self._max_tokens / sampled), End.CONTEXT
        job = self._gpu.add(length)
        index = len(problem.finished) + len(problem.running)
        problem.running[job] = _RunningAttempt(index, record, self._gpu.now, sampled, cut)
        self._owners[job] = problem

    def _end(self, problem: _OpenProblem, job: Job, cut: End | None) -> None:
        del self._owners[job]
        run = problem.running.pop(job)
        record, tokens = run.record, round(self._gpu.context(job) * run.sampled)
        problem.finished.append(
            AttemptResult(
                run.index,
                cut or record.end,
                self._forced_answer(record, tokens, cut) if cut else record.answer,
                tokens,
                record.entropy,
                record.tail_entropy,
                record.pooled_entropy,
                record.python_calls,
                record.python_errors,
                record.python_timeouts,
                run.started,
                self._gpu.now,
                shaped_entropy=record.shaped_entropy,
            )
        )

    def _forced_answer(self, record: AttemptResult, tokens: int, cut: End) -> Answer | None:
        """The recorded answer by the curve's chance, or else a guess that stands alone."""
        if not self._luck or cut is End.CANCELLED or record.answer is None:
            return None
        chance = np.interp(tokens / max(1, record.tokens), *FORCED_CURVE)
        return record.answer if self._luck.random() < chance else -self._luck.randrange(1, 10**9)

    def _close(self, problem: _OpenProblem, reason: str) -> None:
        for job in list(problem.running):
            self._gpu.remove(job)
            self._end(problem, job, End.CANCELLED)
        self._open.remove(problem)
        stated, attempts = problem.entry.problem, tuple(problem.finished)
        vote = self._voter.decide(stated.text, attempts)
        self._voter.learn(stated.text, attempts)
        self._scheduler.learn(attempts)
        verdict = Verdict(vote.answer, vote.tally, reason, vote.unsure)
        self._results.append(Result(stated, 0, verdict, attempts, problem.started, self._gpu.now))
