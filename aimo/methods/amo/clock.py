"""The orchestrator's time budget and resources for each problem, from its expected difficulty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from math import ceil, inf
from statistics import fmean

from aimo.config.settings import Settings
from aimo.records import AttemptResult
from aimo.scheduling.budget import spendable
from aimo.scheduling.stopping import standing_of

# Every time below is for this many seconds a problem, and is scaled to the run's own.
_CONTEST_SHARE = 17_700 / 50
_END_MARGIN = 120
_LATE_START = 320  # the fair share that a start-up of about half an hour leaves
_LEAST_BUDGET, _MOST_BUDGET = 120, 1200
_RESOLVER_BONUS = 60
_HARD_SECONDS = 800
_WRAP_UP = 20

BEAM = 20


class Tier(IntEnum):
    EASY = 0
    MEDIUM = 1
    HARD = 2


_TIER_SHARES = {Tier.EASY: 27 / 50, Tier.MEDIUM: 13 / 50, Tier.HARD: 10 / 50}
_PRIOR_SECONDS = {Tier.EASY: 200, Tier.MEDIUM: 400, Tier.HARD: 700}  # seconds a problem


@dataclass(frozen=True)
class Resources:
    solvers: int
    quorum: int
    verifier_turns: int
    resolvers: int
    planners: int
    extremum_force: int  # the solvers beyond the quorum that must end on an extremum problem
    beam: int = 0  # how many start, where that is more than `solvers`


_TABLE = {  # for a fair share below so many seconds
    240: Resources(5, 3, 5, 0, 0, 1),
    280: Resources(6, 4, 5, 2, 0, 1),
    320: Resources(7, 4, 5, 2, 10, 2),
    352: Resources(8, 5, 7, 2, 12, 3),
    inf: Resources(8, 5, 8, 2, 16, 4, BEAM),
}


@dataclass(frozen=True)
class DeckPlan:
    wrap_up_at: float
    deadline: float
    share: float  # the fair share, in the table's seconds
    surplus: float  # the time left, over what the remaining problems are likely to need

    def opening(self) -> "DeckPlan":
        """The plan for a run's first problem, which keeps the last row unless start-up was long.

        The end margin alone puts its share just below that row's, and no problem has yet had the
        chance to save time.
        """
        on_time = self.share >= _LATE_START
        return replace(self, share=max(self.share, _CONTEST_SHARE)) if on_time else self

    def reclassify(self, tier: Tier) -> Tier:
        """Move the tier down when time is short, or else up when there is plenty."""
        if self.surplus < 0.7 or self.share < 230:
            return Tier(max(tier - 1, Tier.EASY))
        if self.surplus > 1.5 or self.share > 360:
            return Tier(min(tier + 1, Tier.HARD))
        return tier

    def resources(self, tier: Tier, settings: Settings) -> Resources:
        """The resources for this fair share, reduced for the tier and the user's limits."""
        row = _row(self.share)
        most = min(settings.attempts, settings.max_attempts or settings.attempts)
        solvers, beam = min(row.solvers, most), min(row.beam, most)
        return replace(
            row,
            solvers=solvers,
            quorum=min(solvers, ceil(row.quorum * settings.early_stop / _row(inf).quorum)),
            planners=0 if tier is Tier.EASY else row.planners * solvers // row.solvers,
            beam=beam if tier is Tier.HARD and beam > solvers else 0,
        )


def _row(share: float) -> Resources:
    return next((row for limit, row in _TABLE.items() if share < limit), _TABLE[inf])


class Deck:
    """Tracks how many easy, medium and hard problems remain, and how long each kind takes.

    It learns only from results, so a resumed run reaches the same state as an unbroken one.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._scale = settings.notebook_limit / settings.problem_count / _CONTEST_SHARE
        self._seconds: dict[Tier, list[float]] = {tier: [] for tier in Tier}

    def plan(self, now: float, time_left: float, problems_left: int) -> DeckPlan:
        settings, scale = self._settings, self._scale
        time_left = max(0.0, time_left)
        reserve = _END_MARGIN * scale * self._size(problems_left) / 50
        share = max(0.0, time_left - reserve) / problems_left / scale
        wanted = max(2.6 * share + _RESOLVER_BONUS * _row(share).resolvers, _LEAST_BUDGET)
        wanted = min(wanted * scale, spendable(settings, time_left, problems_left))
        low, high = settings.base_problem_timeout, settings.high_problem_timeout
        most = high or max(low or 0, _MOST_BUDGET * scale)
        budget = min(max(wanted, low or 0), most, 0.85 * time_left)
        need = sum(cards * self._mean(tier) for tier, cards in self.cards(problems_left).items())
        deadline = now + budget
        return DeckPlan(deadline - min(_WRAP_UP, budget / 4), deadline, share, time_left / need)

    def cards(self, problems_left: int) -> dict[Tier, float]:
        """How many of the remaining problems each tier is expected to have."""
        size = self._size(problems_left)
        left = {
            tier: max(0.0, _TIER_SHARES[tier] * size - len(self._seconds[tier])) for tier in Tier
        }
        return {tier: cards * problems_left / sum(left.values()) for tier, cards in left.items()}

    def learn(self, seconds: float, solvers: Sequence[AttemptResult]) -> None:
        votes = standing_of(solvers)
        if seconds > _HARD_SECONDS * self._scale:
            tier = Tier.HARD
        elif votes.first and votes.first >= 0.8 * len(votes.answers):
            tier = Tier.EASY
        else:
            tier = Tier.MEDIUM
        self._seconds[tier].append(max(seconds, 1e-3))

    def _size(self, problems_left: int) -> int:
        return problems_left + sum(map(len, self._seconds.values()))

    def _mean(self, tier: Tier) -> float:
        return fmean(self._seconds[tier][-10:] or [_PRIOR_SECONDS[tier] * self._scale])


def batch_plan(wrap_up_at: float, deadline: float) -> DeckPlan:
    """A plan with full resources, for batch mode, where problems have no share of a clock."""
    return DeckPlan(wrap_up_at, deadline, _CONTEST_SHARE, 1.0)
