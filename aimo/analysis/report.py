"""What a run scored and cost, and why it missed. The dataclasses are `aimo report --json`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from aimo.analysis import stats
from aimo.analysis.benchmark import (
    Benchmark,
    Conditions,
    benchmark_of,
    conditions_of,
    why_not_comparable,
)
from aimo.analysis.contrast import Contrast
from aimo.analysis.decode_speed import DecodeSpeed, decode_speeds
from aimo.analysis.misses import MissCause, causes
from aimo.analysis.runs import by_problem, key_of, solvers, uncancelled, with_unfinished
from aimo.analysis.score import Score, score_of, scored_problems
from aimo.analysis.splits import splits_of
from aimo.records import Answer, Candidate, Result
from aimo.trace_reader import Trace


@dataclass(frozen=True)
class Role:
    name: str
    attempts: int
    tokens: int
    share: float
    unreadable: int  # replies that its method could not read


@dataclass(frozen=True)
class Outcome:
    id: str
    repeat: int
    answer: Answer | None
    truth: Answer | None
    miss: MissCause | None
    weak: bool
    votes: tuple[Candidate, ...]
    right: bool | None  # None without a truth, or with one in prose


@dataclass(frozen=True)
class Report:
    model: str
    preset: str
    finished: int  # problems times repeats
    unfinished: int
    seconds: float
    score: Score | None
    ungraded: list[str]  # the ids of the problems whose truths are prose
    benchmark: Benchmark | None
    not_comparable: str  # why there is no benchmark, if the attempts are the reason
    conditions: Conditions
    splits: dict[str, Contrast]  # by the setting that differs between attempts
    no_answer_rate: float | None  # of solvers that were not cancelled
    ends: dict[str, int]  # of all solvers
    tokens: int
    median_tokens: float | None  # of solvers that were not cancelled
    roles: list[Role]
    python_calls: int
    python_errors: int  # timeouts included
    python_timeouts: int
    cache_hit_rate: float | None
    preemptions: int | None
    pace: list[DecodeSpeed]  # by the number of attempts that ran at once
    misses: dict[str, int]
    outcomes: list[Outcome]


def build_report(run: Path, trace: Trace) -> Report:
    results = trace.results
    groups = by_problem(results)
    scored = scored_problems(groups)
    unfinished = max(len(trace.unfinished), _planned(trace) - len(results))
    not_comparable = why_not_comparable(trace, unfinished)
    work = with_unfinished(trace)
    attempts = [attempt for result in work for attempt in result.attempts]
    finished = uncancelled(work)
    missed = causes(run, results)
    queries = sum(counters.cache_queries for counters in trace.counters)
    return Report(
        model=trace.header.model,
        preset=str(trace.header.settings.get("preset", "default")),
        finished=len(results),
        unfinished=unfinished,
        seconds=max((result.ended for result in work), default=0.0),
        score=score_of(scored) if scored else None,
        ungraded=[id for id, group in groups.items() if not group[0].grade.gradable],
        benchmark=benchmark_of(scored) if scored and not not_comparable else None,
        not_comparable=not_comparable,
        conditions=conditions_of(trace),
        splits=splits_of(trace.header, scored),
        no_answer_rate=stats.mean_of(attempt.answer is None for attempt in finished),
        ends=dict(Counter(attempt.end.value for attempt in solvers(work)).most_common()),
        tokens=sum(attempt.tokens for attempt in attempts),
        median_tokens=median(attempt.tokens for attempt in finished) if finished else None,
        roles=_roles(work),
        python_calls=sum(attempt.python_calls for attempt in attempts),
        python_errors=sum(attempt.python_errors for attempt in attempts),
        python_timeouts=sum(attempt.python_timeouts for attempt in attempts),
        cache_hit_rate=sum(c.cache_hits for c in trace.counters) / queries if queries else None,
        preemptions=sum(c.preemptions for c in trace.counters) if trace.counters else None,
        pace=decode_speeds(trace),
        misses=dict(Counter(cause.value for cause in missed.values()).most_common()),
        outcomes=[_outcome(r, missed.get(key_of(r))) for group in groups.values() for r in group],
    )


def _planned(trace: Trace) -> int:
    repeats = trace.header.settings.get("repeats")
    return len(trace.header.problems) * (repeats if isinstance(repeats, int) else 1)


def _outcome(result: Result, miss: MissCause | None) -> Outcome:
    problem, verdict = result.problem, result.verdict
    weak = verdict.unsure and verdict.answer is not None
    return Outcome(
        problem.id,
        result.repeat,
        verdict.answer,
        problem.truth,
        miss,
        weak,
        verdict.tally,
        result.right,
    )


def _roles(results: Sequence[Result]) -> list[Role]:
    counts, tokens, unreadable = Counter[str](), Counter[str](), Counter[str]()
    for result in results:
        for attempt in result.attempts:
            counts[attempt.role] += 1
            tokens[attempt.role] += attempt.tokens
            unreadable[attempt.role] += attempt.index in result.verdict.unreadable
    total = tokens.total() or 1
    return [
        Role(name, counts[name], spent, spent / total, unreadable[name])
        for name, spent in tokens.most_common()
    ]
