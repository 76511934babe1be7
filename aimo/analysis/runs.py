"""Selects, groups and totals a recorded run's results, for the commands that study one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from aimo.config.registry import METHODS
from aimo.records import SOLVER, Answer, AttemptResult, End, Result, Verdict
from aimo.trace import Header
from aimo.trace_reader import Trace

Key = tuple[str, int]  # a problem's id, and the repeat


def key_of(result: Result) -> Key:
    return result.problem.id, result.repeat


def with_unfinished(trace: Trace) -> list[Result]:
    """The results, and then each unfinished problem as far as it has come, with no answer.

    A run's tokens, calls and time are totals over these. The problem that began last has lasted
    until the latest event. An earlier one may have been given up, so it ends with its attempts.
    """
    starts = [start.time for start, _ in trace.unfinished.values()]
    last = max([*starts, *(result.started for result in trace.results)], default=0)
    results = trace.results.copy()
    for start, attempts in trace.unfinished.values():
        times = [start.time, *(attempt.ended for attempt in attempts)]
        span = start.time, max(*times, trace.now if start.time == last else 0)
        results.append(Result(start.problem, start.repeat, Verdict(None), (*attempts,), *span))
    return results


def share_right(repeats: Sequence[Result]) -> float | None:
    """The share of one problem's repeats that are right, or None if it is not scored."""
    return fmean(bool(result.right) for result in repeats) if repeats[0].scored else None


def total_right(groups: Iterable[Sequence[Result]]) -> float | None:
    """How many of these problems one repeat gets right, or None if none is scored."""
    shares = [share for share in map(share_right, groups) if share is not None]
    return sum(shares) if shares else None


def own_form(attempt: AttemptResult) -> Answer | None:
    """The answer as the attempt wrote it, which is what it is graded by."""
    return attempt.answer if attempt.written is None else attempt.written


def solvers(results: Iterable[Result]) -> list[AttemptResult]:
    return [attempt for result in results for attempt in result.attempts if attempt.role == SOLVER]


def uncancelled(results: Iterable[Result]) -> list[AttemptResult]:
    """The solvers that came to an end. A cancelled one is neither right nor wrong."""
    return [attempt for attempt in solvers(results) if attempt.end != End.CANCELLED]


def same_statement(one: str, other: str) -> bool:
    """Whether two statements differ in nothing but white space."""
    return one.split() == other.split()


def by_problem(results: Iterable[Result]) -> dict[str, list[Result]]:
    """Each problem's results, in the order of its repeats."""
    groups: dict[str, list[Result]] = {}
    for result in sorted(results, key=lambda result: (result.repeat, result.started)):
        groups.setdefault(result.problem.id, []).append(result)
    return groups


def seconds_used(results: Sequence[Result]) -> dict[Key, float]:
    """The seconds that each result used. Problems that ran together share their time equally."""
    starts, ends = (Counter(r.started for r in results), Counter(r.ended for r in results))
    used_by: dict[float, float] = {}  # what a problem that was always open would have used by then
    used, last, sharing = 0.0, 0.0, 0
    for time in sorted(starts.keys() | ends.keys()):
        used += (time - last) / sharing if sharing else 0
        used_by[time], last = used, time
        sharing += starts[time] - ends[time]
    return {key_of(r): used_by[r.ended] - used_by[r.started] for r in results}


def repeat_costs(results: Sequence[Result], ids: Iterable[str]) -> dict[str, float]:
    """The tokens and seconds that one repeat of these problems took, in a run of `results`."""
    everything, seconds = by_problem(results), seconds_used(results)
    groups = [everything[id] for id in ids]
    return {
        "tokens": sum(fmean(result.tokens for result in group) for group in groups),
        "seconds": sum(fmean(seconds[key_of(result)] for result in group) for group in groups),
    }


def samples_only(header: Header) -> bool:
    """Whether the run's method made only independent solvers, with the prompts in the settings."""
    method = METHODS.get(str(header.settings.get("method", "sample")))
    return method is not None and not method.own_attempts
