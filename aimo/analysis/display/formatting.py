"""The pieces of text that several commands print."""

from collections.abc import Mapping, Sequence

from aimo.analysis.contrast import Contrast, ContrastRow
from aimo.analysis.stats import Difference, Estimate
from aimo.analysis.sweep import Sweep
from aimo.text import clipped, printable, table

Row = Sequence[object]
_MOST_ROWS = 50


def contrast_text(contrast: Contrast, heading: str) -> str:
    """The table of several variants, and what its intervals mean. `heading` is over their names."""
    costs = list(contrast.rows[0].costs)
    rows = [
        (
            clipped(row.name, 72) if heading.endswith("prompt") else row.name,
            estimate_text(row.accuracy),
            *_difference_cells(row),
            *(f"{row.costs[name]:,.0f}" for name in costs),
        )
        for row in contrast.rows
    ]
    text = table([(heading, "right", "difference", "p", "finding", *costs), *rows], left=(0, 4))
    if not contrast.paired:
        return f"{text}\nNo problem is scored in every row, so there is no score to compare."
    text += (
        f"\nDifferences are from the first row, in points, paired over {contrast.paired:,} "
        f"{contrast.unit}. Intervals are 95%."
    )
    if (comparisons := len(rows) - 1) > 1:
        text += f"\nEach difference's interval and p allow for {comparisons} comparisons."
    return text


def sweep_text(sweep: Sweep) -> str:
    return "\n".join([contrast_text(sweep.table, "point"), *map(printable, sweep.notes)])


def _difference_cells(row: ContrastRow) -> Row:
    if (gain := row.difference) is None:
        return None, None, ""
    finding = "noise" if gain.noise else "better" if gain.value > 0 else "worse"
    points = f"{100 * gain.value:+.1f} ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})"
    return points, p_text(gain), finding


def estimate_text(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    return f"{estimate.value:.1%} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"


def listing(heads: Row, rows: Sequence[Row], left: Sequence[int]) -> str:
    if not rows:
        return ""
    more = f"\nand {len(rows) - _MOST_ROWS} more; --json has all" if len(rows) > _MOST_ROWS else ""
    return table([heads, *rows[:_MOST_ROWS]], left) + more


def few(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def counts_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def p_text(difference: Difference) -> str:
    return "<0.01" if difference.p_value < 0.01 else f"{difference.p_value:.2f}"


def right_text(right: float | None) -> str | None:
    return None if right is None else f"{right:.4g}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def sections(*sections: str) -> str:
    return "\n\n".join(section for section in sections if section)
