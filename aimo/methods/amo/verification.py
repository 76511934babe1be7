"""Verifies answers as they arrive, and calls in resolvers where the evidence does not suffice."""

import asyncio
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from aimo.methods.amo.clock import Resources
from aimo.methods.amo.evidence import Evidence, Verification, code_bonus
from aimo.methods.amo.review import run_resolvers, verify
from aimo.methods.amo.scouts import Direction
from aimo.methods.attempt_group import AttemptGroup
from aimo.methods.candidates import last_words
from aimo.records import AttemptResult, Verdict

_SOLVING = 0.65  # of the time that is left when the solvers start; resolvers wait no longer


class VerificationLoop:
    """Takes a problem from the start of its solvers to its verdict."""

    def __init__(
        self, group: AttemptGroup, resources: Resources, extremum: Direction | None = None
    ) -> None:
        self._group, self._run = group, group.run
        self._resources = resources
        self._extremum = extremum
        self._checks: dict[int, Verification] = {}  # by the solver's index
        self._tasks: list[asyncio.Task[None]] = []
        self._run.fallback = lambda: group.with_unreadable(self._select())

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` as a task, until the verdict. If it fails, the other tasks go on."""
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    async def decide(self) -> Verdict:
        try:
            return self._group.with_unreadable(await self._decide())
        finally:
            for task in self._tasks:
                task.cancel()

    async def _decide(self) -> Verdict:
        group, run, resources = self._group, self._run, self._resources
        pacer, resolve_at = group.pacer, group.after(_SOLVING)
        resolving: asyncio.Task[None] | None = None
        while True:
            self._check_new_answers()
            evidence, late = self._evidence(), run.now() >= resolve_at
            if early := evidence.break_out(run.settings, resources, len(group.solvers)):
                return replace(early, tally=run.vote(evidence.voters).led_by(early.answer).tally)
            too_soon = evidence.too_soon(resources, len(group.solvers))
            if not too_soon and (reason := pacer.reason_to_stop()):
                return replace(self._select(), reason=reason)
            idle = not group.solvers and not any(each.pending for each in self._checks.values())
            ready = idle or late or not (group.solvers or pacer.is_ahead())
            if resolving:
                verdict = self._select()
                resolved = verdict.answer in evidence.resolved
                if resolving.done() and (idle or resolved):
                    return replace(verdict, reason="resolved" if resolved else "unresolved")
            elif resources.resolvers and evidence.checks and ready and pacer.has_time():
                tally, count = self._select().tally, resources.resolvers
                resolving = self.spawn(run_resolvers(group, evidence, tally, count, self._extremum))
            elif idle and not self._start_again():
                return replace(self._select(), reason="all ended")
            await self._next_event(run.deadline if late else resolve_at)

    def _start_again(self) -> bool:
        """Start more solvers if none has given an answer, as far as the policy would."""
        run = self._run
        if self._checks or run.now() >= run.wrap_up_at:
            return False
        count = min(run.decide(self._group.solved, []).launch, self._resources.solvers)
        for _ in range(count):
            run.start()
        return count > 0

    def _evidence(self) -> Evidence:
        # On an extremum a weaker bound may be the commoner answer, so the full quorum applies.
        quorum = self._run.settings.early_stop if self._extremum else self._resources.quorum
        return Evidence(self._run.finished, self._checks, self._extremum, quorum)

    def _select(self) -> Verdict:
        evidence = self._evidence()
        return evidence.select(self._run.vote(evidence.voters))

    def _check_new_answers(self) -> None:
        for attempt in self._group.solved:
            if attempt.answer is not None and attempt.index not in self._checks:
                bonus = code_bonus(attempt.answer, attempt.messages)
                words = last_words(self._run.attempts[attempt.index])
                self._checks[attempt.index] = Verification(bonus, words, pending=True)
                self.spawn(self._check(attempt))

    async def _check(self, attempt: AttemptResult) -> None:
        check = self._checks[attempt.index]
        try:
            await verify(self._group, attempt, check, self._resources.verifier_turns)
        finally:
            check.pending = False

    async def _next_event(self, until: float) -> None:
        """Wait for an attempt or a task to end. A task that has failed costs only its own work."""
        run, ended = self._run, len(self._run.finished)

        async def attempt_ends() -> None:
            if len(run.finished) == ended:
                await run.wait(until)

        waiting = asyncio.create_task(attempt_ends())
        try:
            await asyncio.wait([waiting, *self._tasks], return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.cancel()
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            if error := task.exception():
                run.note(f"A helper failed, and the work goes on without it: {error!r}")
