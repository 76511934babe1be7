"""Prefix consistency: an answer counts in full only if a second ending reaches it again."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from aimo.records import SOLVER, AttemptResult, End, Verdict
from aimo.runtime.attempt import Attempt
from aimo.runtime.attempt_spec import AttemptSpec
from aimo.runtime.problem_run import ProblemRun

KEPT = 0.75  # the share of a solver's tokens that its continuation starts from
DISAGREEMENT = 1 / 8  # what each answer scores when the two differ

# A solver's kernel is seeded, so that its cells draw the same numbers when they are run again.
_SEED = "__import__('random').seed({0}); numpy.random.seed({0}); sympy.core.random.seed({0})"


async def prefix_consistency(run: ProblemRun) -> Verdict:
    """Sample each solver's ending again, and vote. The policy counts the two as one attempt."""
    pairs = _Pairs(run)
    run.fallback = pairs.vote
    while True:
        pairs.start_continuations()
        decision = run.decide(pairs.ended(), pairs.open)
        if decision.stop:
            run.cancel(run.running)
            return replace(pairs.vote(), reason=decision.stop)
        for _ in range(decision.launch):
            solver = run.start()
            solver.setup = [_SEED.format(solver.sampling.seed % 2**32)]
        await run.wait(decision.until)


class _Pairs:
    """A problem's solvers, each with its continuation if it has got one."""

    def __init__(self, run: ProblemRun) -> None:
        self._run = run
        self._continuations: dict[int, Attempt] = {}  # by their solver's index

    @property
    def open(self) -> list[Attempt]:
        """The solvers that still run, or whose continuation does."""
        solvers = (each for each in self._run.attempts if each.spec.role == SOLVER)
        return [each for each in solvers if not self._continuations.get(each.index, each).result]

    def start_continuations(self) -> None:
        """Start a continuation for each solver that has given an unforced answer and has none."""
        run = self._run
        for first, _ in list(self._results()):
            due = _has_own_answer(first) and first.index not in self._continuations
            if due and run.now() < run.wrap_up_at:
                self._continuations[first.index] = self._continue(run.attempts[first.index])

    def ended(self) -> list[AttemptResult]:
        """The solvers that are not open. One whose continuation disagrees loses its answer."""
        waiting = {solver.index for solver in self.open}
        return [
            replace(first, answer=None, end=End.NO_ANSWER)
            if second and second.answer != first.answer
            else first
            for first, second in self._results()
            if first.index not in waiting
        ]

    def vote(self) -> Verdict:
        """The vote, weighted by agreement. A solver without a second answer gets the mean."""
        results = list(self._results())
        scores = {
            first.index: 1.0 if first.answer == second.answer else DISAGREEMENT
            for first, second in results
            if second
        }
        usual = fmean(scores.values()) if scores else 1.0
        votes = []
        for first, second in results:
            votes.append(replace(first, weight=scores.get(first.index, usual)))
            if second and second.answer != first.answer:
                votes.append(replace(second, weight=DISAGREEMENT))
        return self._run.vote(votes)

    def _continue(self, solver: Attempt) -> Attempt:
        """Sample a solver's ending again, within what was left of its limits at the cut."""
        run, settings, kept = self._run, self._run.settings, int(KEPT * solver.tokens)
        cells = [code for tokens, code in solver.cells if tokens <= kept]
        spec = AttemptSpec(
            role="continuation",
            weight=0,
            turns=max(1, settings.turns - len(cells)),
            tokens=settings.attempt_tokens and max(1, settings.attempt_tokens - kept),
        )
        continuation = run.start(spec, fork=solver, keep=kept)
        continuation.setup = [*solver.setup, *cells]
        run.note(
            f"Attempt {continuation.index} continues attempt {solver.index} after {kept:,} of its "
            f"{solver.tokens:,} tokens and {len(cells)} of its {len(solver.cells)} cells."
        )
        return continuation

    def _results(self) -> Iterator[tuple[AttemptResult, AttemptResult | None]]:
        """Each solver that has ended, and its continuation if that came to an answer by itself."""
        evidence = {each.index: each for each in self._run.finished if _has_own_answer(each)}
        for first in self._run.finished:
            if first.role == SOLVER:
                second = self._continuations.get(first.index)
                yield first, evidence.get(second.index) if second else None


def _has_own_answer(attempt: AttemptResult) -> bool:
    return attempt.answer is not None and not attempt.forced
