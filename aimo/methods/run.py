"""The `run` that a user's method gets. docs/api.md is its reference."""

import asyncio
import inspect
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter, ValidationError

from aimo.config.functions import Function, FunctionFault, shown
from aimo.records import AttemptResult, Reason, Verdict
from aimo.runtime.attempt import Attempt, Hook
from aimo.runtime.attempt_spec import AttemptSpec
from aimo.runtime.problem_run import ProblemRun
from aimo.scheduling.budget import NO_LIMIT
from aimo.text import encodable

_SPEC = TypeAdapter(AttemptSpec)
_OPTIONS = [*(field.name for field in fields(AttemptSpec)), "steer"]
_MOST_WITHOUT_A_CLOCK = 256  # attempts at one problem, unless `max_attempts` is higher


class Run:
    """One problem, as a user's method sees it. It never holds the ground truth."""

    def __init__(self, run: ProblemRun) -> None:
        self.problem = run.problem
        self.settings = run.settings
        self._run = run
        self._closed = False

    @property
    def attempts(self) -> list[AttemptResult]:
        """The attempts that have ended, in that order."""
        return list(self._run.finished)

    @property
    def time_left(self) -> float:
        """The seconds until the running attempts are made to answer, and no more can start."""
        return max(0.0, self._run.wrap_up_at - self._run.now())

    async def attempt(
        self, prompt: str | None = None, *, fork: AttemptResult | None = None, **options: Any
    ) -> AttemptResult:
        """Run one attempt. With `fork`, the prompt is a further turn of that conversation."""
        spec, parent = _spec(prompt, options), self._parent(fork, prompt)
        while self._room() < 1:
            await self._wait_for_room()
        attempt = self._start(spec, options, parent)
        try:
            while not attempt.result:
                await self._run.wait()
        finally:
            self._run.cancel([attempt])
        return self._results([attempt])[0]

    async def sample(self, prompt: str | None = None, **options: Any) -> list[AttemptResult]:
        """Run attempts until the stop rule has enough of them, as the default method does."""
        run, spec = self._run, _spec(prompt, options)
        own: list[Attempt] = []
        while self._room() < 1:
            await self._wait_for_room()
        try:
            while True:
                decision = run.decide(self._results(own), [a for a in own if not a.result])
                if decision.stop:
                    break
                for _ in range(min(decision.launch, self._room())):
                    own.append(self._start(spec, options))
                if not run.running:
                    break
                await run.wait(decision.until)
        finally:
            run.cancel(own)
        return self._results(own)

    def vote(self, attempts: Iterable[AttemptResult] | None = None) -> Verdict:
        """The vote over these attempts, or over all that have ended."""
        if attempts is not None:  # an answer may have joined an equal one since its attempt ended
            attempts = [attempt.pooled(self._run.pools.groups) for attempt in attempts]
        return self._run.vote(attempts)

    def note(self, text: object) -> None:
        """Write a line to the trace, which the viewer shows beside this problem."""
        if not self._closed:
            self._run.note(encodable(str(text)))

    def _start(
        self, spec: AttemptSpec, options: dict[str, Any], fork: Attempt | None = None
    ) -> Attempt:
        attempt = self._run.start(spec, fork=fork)
        if steer := options.get("steer"):
            attempt.hooks.append(_UserSteering(self._run, steer))
        return attempt

    def _close(self) -> None:
        self._closed = True

    def _room(self) -> int:
        """How many attempts may start now."""
        return (
            0 if self._closed or self._limit() else self.settings.attempts - len(self._run.running)
        )

    def _limit(self) -> str:
        """The reason why no further attempt will start, if there is one."""
        run = self._run
        most = max(_MOST_WITHOUT_A_CLOCK, self.settings.max_attempts or 0)
        if self.time_left > NO_LIMIT / 2 and len(run.attempts) >= most:
            return "attempt limit"
        return run.stopped or (Reason.DEADLINE if run.attempts and not self.time_left else "")

    async def _wait_for_room(self) -> None:
        if not (self._closed or self._run.running):
            self._run.stop(self._limit())
        if self._closed or self._run.stopped:
            await asyncio.Event().wait()  # until the method is cancelled
        await self._run.wait()

    def _results(self, attempts: list[Attempt]) -> list[AttemptResult]:
        indices = {attempt.index for attempt in attempts}
        return [result for result in self._run.finished if result.index in indices]

    def _parent(self, fork: object, prompt: str | None) -> Attempt | None:
        if fork is None:
            return None
        if not prompt:
            raise TypeError("A fork needs a prompt, which is the next turn of its conversation.")
        for attempt in self._run.attempts:
            if isinstance(fork, AttemptResult) and attempt.result:  # noqa: SIM102
                if (fork.index, fork.started) == (attempt.index, attempt.result.started):
                    return attempt
        raise TypeError("fork takes a finished attempt of this problem: await run.attempt() first.")


class _UserSteering(Hook):
    """Shows `steer` the messages after each cell, and adds what it returns as a thought."""

    def __init__(self, run: ProblemRun, steer: Function) -> None:
        self._run, self._steer = run, steer

    async def on_output(self, attempt: Attempt, worked: bool) -> None:
        guard, messages = self._run.guard, tuple(attempt.session.messages)
        try:
            thought = guard.call("steer", lambda: self._steer(messages))
        except FunctionFault as fault:
            guard.report(str(fault))
            return
        if not isinstance(thought, str | None):
            guard.report(f"The steer function returned {shown(thought)}, which is not text.")
        elif thought:
            room = attempt.free() - self._run.settings.buffer_tokens
            if len((thought := encodable(thought)).encode()) < room:  # a byte may be a token
                attempt.think(thought)


def _spec(prompt: str | None, options: dict[str, Any]) -> AttemptSpec:
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise TypeError(
            f"An attempt has no option {', '.join(unknown)}. It has: {', '.join(_OPTIONS)}."
        )
    given = {"prompt": prompt, **options}
    steer = given.pop("steer", None)
    if steer is not None and (not callable(steer) or inspect.iscoroutinefunction(steer)):
        raise TypeError("steer takes a plain def, which gets the attempt's messages.")
    given |= {name: encodable(text) for name, text in given.items() if isinstance(text, str)}
    try:
        spec = _SPEC.validate_python({"weight": float(given.get("boxed", True))} | given)
    except ValidationError as error:
        faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
        raise TypeError(f"Bad option for an attempt. {faults}.") from None
    limits = {"temperature": (0, 2), "weight": (0, 1000), "turns": (1, 10**9), "tokens": (1, 10**9)}
    for name, (least, most) in limits.items():
        if (value := getattr(spec, name)) is not None and not least <= value <= most:
            raise ValueError(f"An attempt's {name} must be from {least} to {most:,}, not {value}.")
    return spec
