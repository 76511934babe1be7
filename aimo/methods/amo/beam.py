"""Planners, the beam and the live guide: keep the promising, unlike approaches, and steer them."""

from collections.abc import Sequence
from statistics import fmean, median

from aimo.methods.amo import prompts
from aimo.methods.amo.embedding import Embedder, Vectors
from aimo.methods.amo.flaws import flaws_in
from aimo.methods.amo.replies import Rating, read_audit
from aimo.methods.attempt_group import AttemptGroup, helper
from aimo.methods.candidates import last_words, truncated
from aimo.runtime.attempt import Attempt

# When the running solvers' median length passes so many tokens, so many of a beam go on.
CHECKPOINTS = {3000: 16, 6000: 12, 12_000: 8, 24_000: 8}
_POLL_SECONDS, _FASTEST = 0.2, 1000  # no solver is taken to write more tokens a second than this
_URGENT = 0.9
_RATINGS = '{"ratings":'


def mean_marks(ratings: Sequence[Rating | None]) -> list[float]:
    """Each rating's mean, from 0 to 1. Models rate high, so a missing one gets the median."""
    shares = [fmean(each.ratings) / 5 if each and each.ratings else None for each in ratings]
    usual = median([share for share in shares if share is not None] or [0.5])
    return [usual if share is None else share for share in shares]


def score(marks: float, calls: int = 0, errors: int = 0, penalty: float = 0) -> float:
    """An approach's score, from its marks, its flaws and the share of its cells that ran."""
    return 0.8 * marks + 0.2 * (1 - errors / calls if calls else 0.5) - penalty


def _plan(reply: str) -> Rating | None:
    rating = Rating.read(reply)
    return rating if rating and rating.approach else None


def survivors(scores: Sequence[float], vectors: Vectors, count: int) -> list[int]:
    """Pick `count` indices greedily, by score and by cosine distance to those picked before."""
    distances = 1 - vectors @ vectors.T
    picked: list[int] = []

    def merit(index: int) -> float:
        return 0.9 * scores[index] + 0.1 * float(min(distances[index, picked], default=0))

    while len(picked) < min(count, len(scores)):
        picked.append(max((i for i in range(len(scores)) if i not in picked), key=merit))
    return picked


class Beam:
    def __init__(self, group: AttemptGroup, embedder: Embedder) -> None:
        self._group = group
        self._run = group.run
        self._embedder = embedder

    async def plans(self, planners: int, count: int, until: float) -> list[str]:
        """Up to `count` approaches, picked from the planners'."""
        run = self._run
        prefill = _RATINGS if run.settings.code_first else None  # a small model needs leading
        spec = helper("planner", f"{run.problem}\n\n{prompts.PLANNER}", 1200, prefill)
        ratings = list(filter(None, await self._group.ask_new([spec] * planners, until, _plan)))
        plans = [truncated(rating.approach) for rating in ratings]
        kept = await self._pick([score(marks) for marks in mean_marks(ratings)], plans, count)
        if planners:
            run.note(f"{len(plans)} of {planners} planners gave a plan; {len(kept)} are kept.")
        return [plans[index] for index in kept]

    async def prune_and_guide(self) -> None:
        """At each checkpoint, prune a beam and have the guide audit those that go on."""
        group, run = self._group, self._run
        for tokens, width in CHECKPOINTS.items():
            while group.solvers and (gap := tokens - median(a.tokens for a in group.solvers)) > 0:
                await run.wait(run.now() + max(_POLL_SECONDS, gap / _FASTEST))
            if len(group.solvers) > width:
                await self._prune(group.solvers, width)
            await self._guide(group.solvers)

    async def _prune(self, solvers: list[Attempt], width: int) -> None:
        group, run = self._group, self._run
        spec = helper("rating", prompts.RATING, 300, _RATINGS)
        ratings = await group.ask_forks(spec, solvers, group.after(0.05), Rating.read)
        running, scores, approaches = [], [], []
        for solver, rating, marks in zip(solvers, ratings, mean_marks(ratings), strict=True):
            if solver.result is None:
                flaws = flaws_in(solver.session.messages) if run.settings.steering else []
                penalty = sum(flaw.penalty for flaw in flaws)
                running.append(solver)
                scores.append(score(marks, solver.calls, solver.errors, penalty))
                approaches.append((rating and rating.approach) or last_words(solver))
        kept = await self._pick(scores, approaches, width)
        if pruned := [solver for index, solver in enumerate(running) if index not in kept]:
            run.cancel(pruned)
            dropped = ", ".join(str(solver.index) for solver in pruned)
            run.note(f"The beam narrows to {len(kept)}, without attempts {dropped}.")

    async def _pick(self, scores: list[float], approaches: list[str], count: int) -> list[int]:
        if len(scores) <= count:
            return list(range(len(scores)))
        seconds = self._group.after(0.05) - self._run.now()
        vectors = await self._embedder.embed(approaches, seconds, self._run.note)
        return survivors(scores, vectors, count)

    async def _guide(self, solvers: list[Attempt]) -> None:
        spec = helper("guide", prompts.GUIDE, 150, '{"urgency":')
        audits = await self._group.ask_forks(spec, solvers, self._group.after(0.05), read_audit)
        for solver, audit in zip(solvers, audits, strict=True):
            if audit and audit.level >= _URGENT and audit.remark and not solver.result:
                correction = truncated(audit.remark)
                solver.think(prompts.CORRECTION.format(correction=correction))
                self._run.note(f"The guide corrects attempt {solver.index}: {correction}")
