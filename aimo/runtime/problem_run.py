"""What a method works with on one problem: attempts to start and stop, the vote and the clock."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from statistics import fmean

from aimo.config.functions import FunctionFault
from aimo.errors import AimoError
from aimo.records import AttemptResult, Verdict
from aimo.runtime.answer_pools import AnswerPools
from aimo.runtime.attempt import Attempt
from aimo.runtime.attempt_spec import AttemptSpec, opening_for, sampling_for
from aimo.runtime.guard import Guard
from aimo.runtime.hooks import hooks_for
from aimo.runtime.resources import Runtime
from aimo.scheduling.policy import Decision, Policy
from aimo.scheduling.stopping import StopFunction, settled, standing_of
from aimo.trace import CURVE_TOKENS, Ended, Event, Note, Rescheduled, Transcript
from aimo.voting.vote import Voter


@dataclass(frozen=True, slots=True)
class PastProblem:
    """How an earlier problem went: its seconds, and its solvers without their messages."""

    seconds: float
    solvers: tuple[AttemptResult, ...]


@dataclass(frozen=True)
class Progress:
    """Where the whole run stands as a problem starts."""

    time_left: float
    problems_left: int  # with this one
    history: list[PastProblem]


class ProblemRun:
    """One problem while it is being solved. It never holds the ground truth."""

    def __init__(
        self,
        runtime: Runtime,
        key: tuple[str, int],
        problem: str,
        policy: Policy,
        voter: Voter,
        progress: Progress,
        now: Callable[[], float],
        emit: Callable[[Event], None],
        on_launch: Callable[[], None],
        given_up: dict[str, str],
    ) -> None:
        self.id, self.repeat = key
        self.problem = problem  # the statement
        self.settings = runtime.settings
        self.policy = policy  # says how many attempts are worth starting, and when to stop
        self.progress = progress
        self.now = now
        self.wrap_up_at = policy.wrap_up_at  # attempts that still run then are made to answer
        self.deadline = policy.deadline  # the method is cancelled then, and `fallback` decides
        self.fallback: Callable[[], Verdict] = self.vote  # a method may replace it
        self.attempts: list[Attempt] = []  # by index
        self.finished: list[AttemptResult] = []  # in the order in which they ended
        self.pools = AnswerPools(runtime.answers)
        self.answers, self.servers = runtime.answers, runtime.servers
        self.stopped = ""  # the reason to end the problem now, whatever the method is doing
        # A function that hangs must leave most of the problem's time to the attempts.
        patience = min(self.settings.function_timeout, max(1.0, (self.deadline - now()) / 4))
        self.guard = Guard(patience, given_up, self.note)
        stop = self.settings.stop
        self._stop = StopFunction(stop, self.guard.call) if callable(stop) else None
        self._stop_failed = False
        self._runtime = runtime
        self._voter = voter
        self._emit = emit
        self._on_launch = on_launch
        self._tasks: dict[Attempt, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()

    @property
    def running(self) -> list[Attempt]:
        return list(self._tasks)

    def start(
        self,
        spec: AttemptSpec | None = None,
        *,
        fork: Attempt | None = None,
        keep: int | None = None,
    ) -> Attempt:
        """Start an attempt. With `fork`, its prompt is a further user turn in that context.

        With `keep` too, it has no prompt, and goes on from that many of the other's tokens.
        """
        runtime, settings = self._runtime, self.settings
        spec, index = spec or AttemptSpec(), len(self.attempts)
        spec = spec if settings.python and runtime.kernels else replace(spec, tools=False)
        sampling = sampling_for(spec, settings, index, self.repeat)
        if fork and keep is not None:
            sampling = replace(fork.sampling, seed=sampling.seed)
            session = fork.session.rewind(keep, sampling)
        elif fork:
            session = fork.session.fork(sampling)
            session.add_user(spec.prompt or "")
        else:
            opening = opening_for(spec, self.problem, settings, index, runtime.preloaded)
            session = runtime.backend.open(opening, sampling, runtime.servers, settings)
        if spec.prefill is not None:
            session.prefill("final", spec.prefill)
        hooks = list(hooks_for(spec, settings))
        attempt = Attempt(runtime, index, spec, sampling, session, hooks, self.now())
        self.attempts.append(attempt)
        self._tasks[attempt] = task = asyncio.create_task(self._run(attempt))
        task.add_done_callback(lambda _: self._ended(attempt))
        self._on_launch()
        return attempt

    async def wait(self, until: float = inf) -> None:
        """Wait for an attempt to end, or for the clock to reach `until`."""
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(None if until == inf else until - self.now()):
                await self._changed.wait()

    async def join(self, attempts: Iterable[Attempt], until: float = inf) -> None:
        """Wait for these to end. At `until` they are made to answer, and soon after cancelled."""
        awaited = list(attempts)
        for limit in (until, until + self.deadline - self.wrap_up_at):
            while any(attempt in self._tasks for attempt in awaited) and self.now() < limit:
                await self.wait(limit)
            for attempt in awaited:
                attempt.wrap_up()
        self.cancel(awaited)

    def cancel(self, attempts: Iterable[Attempt]) -> None:
        """End these at once. Their results are in `finished` on return."""
        for attempt in attempts:
            if task := self._tasks.get(attempt):
                task.cancel()
                self._record(attempt)

    def vote(self, attempts: Iterable[AttemptResult] | None = None) -> Verdict:
        """The run's vote over these attempts, or over all that have finished."""
        counted = self.finished if attempts is None else list(attempts)
        try:
            verdict = self._voter.decide(self.problem, counted, self.guard.call)
        except FunctionFault as fault:
            verdict = replace(self._voter.decide(self.problem, counted, None), fault=str(fault))
        if verdict.fault:
            self.guard.report(verdict.fault)
        return verdict

    def decide(self, finished: Sequence[AttemptResult], running: Sequence[Attempt]) -> Decision:
        """The policy's next step for these attempts, unless the user's `stop` overrules it."""
        reason = self.stopped
        if self._stop_failed and not reason:
            default = self.settings.model_copy(update={"stop": "paced"})
            to_come = (default.max_attempts or default.attempts) - len(finished)
            reason = settled(default, standing_of(finished), to_come)
        if reason:
            return Decision(stop=reason)
        return self.policy.decide(self.now(), finished, [each.tokens for each in running])

    def stop(self, reason: str) -> None:
        """End the problem now. The method is cancelled, and `fallback` decides."""
        self.stopped = self.stopped or reason
        self.wake()

    def wake(self) -> None:
        """End every `wait`."""
        self._changed.set()

    def set_deadline(self, wrap_up_at: float, deadline: float) -> None:
        """Replace the times that the scheduler chose for this problem."""
        self.wrap_up_at, self.deadline = wrap_up_at, deadline
        self._emit(Rescheduled(id=self.id, repeat=self.repeat, time=self.now(), deadline=deadline))
        self._changed.set()

    def note(self, text: str) -> None:
        """Write a line to the trace, which the viewer shows beside this problem."""
        self._emit(Note(id=self.id, repeat=self.repeat, time=self.now(), text=text))

    async def _run(self, attempt: Attempt) -> None:
        await attempt.run()
        if attempt.answer is not None:
            try:
                await self.pools.add(attempt.answer)
            except AimoError as error:
                self.note(f"The answer of attempt {attempt.index} was not compared. {error}")

    def _ended(self, attempt: Attempt) -> None:
        if attempt not in self._tasks:  # it was cancelled
            return
        self._record(attempt)
        try:
            if self._stop and (reason := self._stop.reason(self.finished)):
                self.stop(reason)
        except FunctionFault as fault:
            self._stop, self._stop_failed = None, True
            self.guard.report(str(fault))

    def _record(self, attempt: Attempt) -> None:
        del self._tasks[attempt]
        result = attempt.finish(self.now())
        self.finished.append(result)
        if pools := self.pools.groups:
            self.finished[:] = [each.pooled(pools) for each in self.finished]
        self._changed.set()
        entropies = attempt.session.entropies
        curve = tuple(
            round(fmean(entropies[start : start + CURVE_TOKENS]), 3)
            for start in range(0, len(entropies), CURVE_TOKENS)
        )
        self._emit(Ended(id=self.id, repeat=self.repeat, attempt=replace(result, messages=())))
        self._emit(
            Transcript(
                id=self.id,
                repeat=self.repeat,
                index=result.index,
                entropy=curve,
                messages=result.messages,
            )
        )
