"""Writes comparisons of runs as plain text."""

from collections.abc import Sequence

from aimo.analysis.compare import Comparison, Comparisons, Flip
from aimo.analysis.display.formatting import (
    contrast_text,
    few,
    listing,
    p_text,
    right_text,
    sections,
)
from aimo.analysis.stats import Difference
from aimo.config.settings import PROMPT_FIELDS
from aimo.records import Answer
from aimo.text import clipped, printable, table


def comparison_text(comparison: Comparison) -> str:
    rows = [
        (name, right_text(side.right), f"{side.tokens:,.0f}", f"{side.seconds:,.0f}", side.unpaired)
        for name, side in (("first", comparison.first), ("second", comparison.second))
    ]
    return sections(
        f"{comparison.problems} problems in both runs, {comparison.scored} with a truth",
        table([("run", "right", "tokens", "seconds", "unpaired"), *rows]),
        _changes(comparison, "second"),
        flips_table(comparison.flips, "first", "second"),
        finding(comparison.difference, comparison.scored, "The second run"),
    )


def comparisons_text(comparisons: Comparisons) -> str:
    names = [row.name for row in comparisons.table.rows[1:]]
    return sections(
        f"{comparisons.pairs[0].problems} problems in all {len(names) + 1} runs",
        *(_changes(pair, name) for pair, name in zip(comparisons.pairs, names, strict=True)),
        contrast_text(comparisons.table, "run"),
    )


def _changes(comparison: Comparison, second: str) -> str:
    rows = [
        (change.name, clipped(str(change.first)), clipped(str(change.second)))
        for change in comparison.settings
        if change.name not in PROMPT_FIELDS
    ]
    prompts = [
        printable(f"{name}, [-first-] {{+{second}+}}:\n  {diff}")
        for name, diff in comparison.prompts.items()
    ]
    return sections(listing(("setting", "first", second), rows, left=(0, 1, 2)), *prompts)


def finding(difference: Difference | None, problems: int, subject: str) -> str:
    if difference is None:
        return "No problem has a truth, so there is no score to compare."
    gain, low, high = (problems * x for x in (difference.value, difference.low, difference.high))
    figures = (
        f"{subject} scores {gain:+.1f} of {problems} "
        f"(95% interval {low:+.1f} to {high:+.1f}; p {p_text(difference)})."
    )
    if difference.noise:
        return f"{figures}\nThat is within noise: luck alone could give it."
    return f"{figures}\nThat is more than noise: it is {'better' if gain > 0 else 'worse'}."


def flips_table(flips: Sequence[Flip], first: str, second: str) -> str:
    def answers(side: Sequence[Answer | None]) -> str:
        return few(["none" if answer is None else str(clipped(answer)) for answer in side], 4)

    rows = [
        (f.id, clipped(f.truth), answers(f.first), answers(f.second), f.gain and f"{f.gain:+.2g}")
        for f in flips
    ]
    return listing(("problem", "truth", first, second, "gain"), rows, left=(0,))
