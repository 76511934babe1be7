"""Sets several variants against the first, in the one table that sweeps and comparisons share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aimo.analysis import stats
from aimo.analysis.runs import by_problem, repeat_costs, share_right
from aimo.records import Result


@dataclass(frozen=True)
class Variant:
    """One of the things that are compared: a run, a rule, a prompt or a point of a sweep."""

    name: str
    scores: Mapping[Any, float]  # from 0 to 1, for each problem or simulated contest
    costs: dict[str, float]  # by the heading of their column
    settings: dict[str, object] = field(default_factory=dict)  # what sets it apart


@dataclass(frozen=True)
class ContrastRow:
    name: str
    settings: dict[str, object]
    accuracy: stats.Estimate | None
    difference: stats.Difference | None  # from the first row
    costs: dict[str, float]


@dataclass(frozen=True)
class Contrast:
    unit: str  # what is paired, in the plural
    paired: int  # how many of them every variant has a score for; no other counts
    rows: list[ContrastRow]


def contrast(variants: Sequence[Variant], unit: str = "problems") -> Contrast:
    """The intervals of the differences hold all at once with a chance of 95%."""
    first, comparisons = variants[0], len(variants) - 1
    shared = [key for key in first.scores if all(key in each.scores for each in variants)]
    rows = []
    for variant in variants:
        accuracy = difference = None
        if shared:
            accuracy = stats.accuracy([variant.scores[key] for key in shared])
        if shared and variant is not first:
            gains = [round(variant.scores[key] - first.scores[key], 9) for key in shared]
            difference = stats.difference(gains, comparisons)
        rows.append(
            ContrastRow(variant.name, variant.settings, accuracy, difference, variant.costs)
        )
    return Contrast(unit, len(shared), rows)


def run_variant(
    name: str, results: Sequence[Result], settings: Mapping[str, object], ids: Sequence[str] = ()
) -> Variant:
    """A run's voted accuracy on each problem, or each of `ids`, and what one repeat cost."""
    groups = by_problem(results)
    shares = {id: share_right(groups[id]) for id in ids or groups}
    scores = {id: share for id, share in shares.items() if share is not None}
    return Variant(name, scores, repeat_costs(results, shares), {**settings})
