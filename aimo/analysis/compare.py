"""Pairs runs by problem. The dataclasses are `aimo compare --json`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from pydantic import JsonValue

from aimo.analysis import stats
from aimo.analysis.contrast import Contrast, contrast, run_variant
from aimo.analysis.grading import Pools, joined_pools, with_truths
from aimo.analysis.prompts import prompts_of, word_diff
from aimo.analysis.runs import by_problem, repeat_costs, same_statement, share_right, total_right
from aimo.config.settings import PROMPT_FIELDS
from aimo.errors import UsageError
from aimo.records import Answer, Result
from aimo.trace import Header
from aimo.trace_reader import Trace


@dataclass(frozen=True)
class Flip:
    """A problem whose score differs or, where it is not scored, whose commonest answer does."""

    id: str
    truth: Answer | None
    first: list[Answer | None]  # the answer of each repeat
    second: list[Answer | None]
    gain: float | None


@dataclass(frozen=True)
class RunTotals:
    """One run's totals over the shared problems, for a single repeat."""

    right: float | None
    tokens: float
    seconds: float
    unpaired: int


@dataclass(frozen=True)
class SettingChange:
    name: str
    first: JsonValue
    second: JsonValue


@dataclass(frozen=True)
class Comparison:
    problems: int
    scored: int  # those with a truth that can be graded
    first: RunTotals
    second: RunTotals
    difference: stats.Difference | None  # in accuracy: the second less the first
    flips: list[Flip]
    settings: list[SettingChange]
    prompts: dict[str, str]  # each prompt that differs, with its changes marked


@dataclass(frozen=True)
class Comparisons:
    """Three runs or more."""

    table: Contrast
    pairs: list[Comparison]  # each later run against the first


def compare(first: Trace, second: Trace) -> Comparison:
    shared, (first, second) = _aligned([first, second])
    return _compared(first, second, shared, comparisons=1)


def compare_several(names: Sequence[str], traces: Sequence[Trace]) -> Comparisons:
    """Sets each later run against the first, on the problems that all of them finished."""
    shared, traces = _aligned(traces)
    pairs = [_compared(traces[0], trace, shared, len(traces) - 1) for trace in traces[1:]]
    changes = [{}, *({change.name: change.second for change in pair.settings} for pair in pairs)]
    variants = [
        run_variant(name, trace.results, changed, shared)
        for name, trace, changed in zip(names, traces, changes, strict=True)
    ]
    return Comparisons(contrast(variants), pairs)


def _compared(first: Trace, second: Trace, shared: Sequence[str], comparisons: int) -> Comparison:
    """`comparisons` is how many are made together, which widens the interval."""
    ones, others = by_problem(first.results), by_problem(second.results)
    pairs = [pair_up(ones[id], others[id]) for id in shared]
    gains = [pair.gain for pair in pairs if pair.gain is not None]
    pools = joined_pools({p.id: ones[p.id] + others[p.id] for p in pairs if p.gain is None})
    return Comparison(
        problems=len(shared),
        scored=len(gains),
        first=_totals(first, shared),
        second=_totals(second, shared),
        difference=stats.difference(gains, comparisons) if gains else None,
        flips=flips_among(pairs, pools),
        settings=list(_changes(first.header, second.header)),
        prompts=dict(_prompt_changes(first.header, second.header)),
    )


def pair_up(first: Sequence[Result], second: Sequence[Result]) -> Flip:
    """Pairs two sets of repeats of one problem, which have the same truth."""
    before, after, problem = share_right(first), share_right(second), first[0].problem
    gain = None if before is None or after is None else after - before
    answers = [[result.answer for result in group] for group in (first, second)]
    return Flip(problem.id, problem.truth, answers[0], answers[1], gain)


def flips_among(pairs: Sequence[Flip], pools: Pools) -> list[Flip]:
    """The pairs that differ, gains first. Two forms in one pool are the same answer."""

    def commonest(id: str, answers: Sequence[Answer | None]) -> Answer | None:
        pooled = (None if a is None else pools.get(id, {}).get(a, a) for a in answers)
        return Counter(pooled).most_common(1)[0][0]

    def differs(pair: Flip) -> bool:
        if pair.gain is None:
            return commonest(pair.id, pair.first) != commonest(pair.id, pair.second)
        return pair.gain != 0

    return sorted(filter(differs, pairs), key=lambda pair: -(pair.gain or 0))


def _aligned(traces: Sequence[Trace]) -> tuple[list[str], list[Trace]]:
    """The ids that all the runs finished, and the runs, graded by the truths that any has."""
    first, *others = (
        {id: group[0].problem for id, group in by_problem(trace.results).items()}
        for trace in traces
    )
    # Two files may both number their problems from 1, so the statements must match as well.
    shared = [
        id
        for id, problem in first.items()
        if all(id in other and same_statement(problem.text, other[id].text) for other in others)
    ]
    if not shared:
        raise UsageError("The runs have finished no problem with the same id and statement.")
    truths: dict[str, Answer] = {}
    for id in shared:
        known = {truth: None for run in (first, *others) if (truth := run[id].truth) is not None}
        if len(known) > 1:
            both = " and ".join(map(str, known))
            raise UsageError(f"The runs disagree on the true answer of {id}: {both}.")
        truths.update((id, truth) for truth in known)
    return shared, [replace(t, results=with_truths(t.results, truths)) for t in traces]


def _totals(trace: Trace, shared: Sequence[str]) -> RunTotals:
    groups, costs = by_problem(trace.results), repeat_costs(trace.results, shared)
    right = total_right(groups[id] for id in shared)
    return RunTotals(right, costs["tokens"], costs["seconds"], len(groups) - len(shared))


def _changes(first: Header, second: Header) -> Iterator[SettingChange]:
    before, after = ({**header.settings, "model": header.model} for header in (first, second))
    for name, value in before.items():
        if name in PROMPT_FIELDS and prompts_of(before, name) == prompts_of(after, name):
            continue
        if after.get(name, value) != value:
            yield SettingChange(name, value, after[name])


def _prompt_changes(first: Header, second: Header) -> Iterator[tuple[str, str]]:
    """A single prompt is set against each of a list, and two lists against each other in order."""
    for field in PROMPT_FIELDS:
        olds, news = prompts_of(first.settings, field), prompts_of(second.settings, field)
        single = next((side[0] for side in (olds, news) if len(side) == 1), "")
        for number, (old, new) in enumerate(zip_longest(olds, news, fillvalue=single), 1):
            if old != new:
                yield f"{field} {number}" if olds[1:] or news[1:] else field, word_diff(old, new)
