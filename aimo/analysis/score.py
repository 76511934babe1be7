"""The figures of a report that need ground truths. Each is a mean over problems."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median_high

from aimo.analysis import stats
from aimo.analysis.grading import joined_pools
from aimo.analysis.runs import own_form, solvers, uncancelled
from aimo.records import Answer, AttemptResult, Result
from aimo.voting.ballot import ENTROPY_FIELDS

RIGHT = ""  # stands for every right answer in a `ScoredProblem`; no real answer is empty
_KS = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class AtK:
    k: int
    passed: float
    majority: float
    short: int  # problems with fewer than k finished attempts, which count with those they have


@dataclass(frozen=True)
class TwoRuns:
    """Kaggle's score: 1 where both runs are right, 0.5 where one is."""

    problems: int
    score: float  # of the first two repeats
    mean: float  # over every pair of repeats


@dataclass(frozen=True)
class Score:
    problems: int
    right: float
    accuracy: stats.Estimate
    two_runs: TwoRuns | None
    at_k: list[AtK]  # over solvers that were not cancelled
    pass_1_low: float | None  # had every cancelled solver been wrong
    pass_1_high: float | None  # had every one been right
    wrong_agreement: float | None
    entropy_auc: dict[str, float | None]
    mixed_problems: int  # with both right and wrong answers, which is what the AUC needs


@dataclass(frozen=True)
class ScoredProblem:
    """One scored problem, with the solvers of all its repeats that were not cancelled."""

    results: Sequence[Result]
    attempts: list[AttemptResult]
    answers: list[Answer | None]  # of each attempt: RIGHT, or the form that stands for its pool

    @property
    def wrong(self) -> list[Answer]:
        return [answer for answer in self.answers if answer is not None and answer != RIGHT]

    def pass_1(self, cancelled_right: bool) -> float | None:
        launched = len(solvers(self.results))
        right = self.answers.count(RIGHT) + cancelled_right * (launched - len(self.answers))
        return right / launched if launched else None

    def auc(self, field: str) -> float | None:
        """The chance that `field` is lower in a right attempt than in a wrong one."""
        values: dict[bool, list[float]] = {True: [], False: []}
        for attempt, answer in zip(self.attempts, self.answers, strict=True):
            if answer is not None and (value := getattr(attempt, field)) is not None:
                values[answer == RIGHT].append(value)
        return stats.auc(values[True], values[False])


def scored_problems(groups: Mapping[str, Sequence[Result]]) -> list[ScoredProblem]:
    scored = {id: group for id, group in groups.items() if group[0].scored}
    pools, problems = joined_pools(scored), []
    for id, results in scored.items():
        answers: list[Answer | None] = []
        for result in results:
            for form in map(own_form, uncancelled([result])):
                pooled = None if form is None else pools.get(id, {}).get(form, form)
                answers.append(RIGHT if result.is_right(form) else pooled)
        problems.append(ScoredProblem(results, uncancelled(results), answers))
    return problems


def score_of(problems: Sequence[ScoredProblem]) -> Score:
    marks = [[bool(result.right) for result in problem.results] for problem in problems]
    shares = [fmean(repeats) for repeats in marks]
    return Score(
        problems=len(problems),
        right=sum(shares),
        accuracy=stats.accuracy(shares),
        two_runs=_two_runs([repeats for repeats in marks if len(repeats) > 1]),
        at_k=_at_k(problems),
        pass_1_low=stats.mean_of(problem.pass_1(cancelled_right=False) for problem in problems),
        pass_1_high=stats.mean_of(problem.pass_1(cancelled_right=True) for problem in problems),
        wrong_agreement=stats.mean_of(stats.agreement(problem.wrong) for problem in problems),
        entropy_auc={
            name: stats.mean_of(problem.auc(field) for problem in problems)
            for name, field in ENTROPY_FIELDS.items()
        },
        mixed_problems=sum(RIGHT in each.answers and bool(each.wrong) for each in problems),
    )


def _two_runs(marks: Sequence[Sequence[bool]]) -> TwoRuns | None:
    if not marks:
        return None
    return TwoRuns(len(marks), sum(fmean(each[:2]) for each in marks), sum(map(fmean, marks)))


def _at_k(problems: Sequence[ScoredProblem]) -> list[AtK]:
    """Goes up to the largest k that at least half of the problems reached."""
    most = median_high(len(problem.answers) for problem in problems)
    return [
        AtK(
            k,
            passed=fmean(stats.pass_at(k, problem.answers, RIGHT) for problem in problems),
            majority=fmean(stats.majority_at(k, problem.answers, RIGHT) for problem in problems),
            short=sum(len(problem.answers) < k for problem in problems),
        )
        for k in sorted({min(k, most) for k in (*_KS, most)} - {0})
    ]
