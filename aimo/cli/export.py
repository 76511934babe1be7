"""`aimo export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from aimo.cli.options import ColumnsOption, RunArgument, TruthsOption, scored_trace


def export(
    run: RunArgument,
    out: Annotated[Path, Option(dir_okay=False, help="A .csv, .parquet or .jsonl file.")],
    layout: Annotated[
        str,
        Option("--format", metavar="attempts|sft", help="sft: the right attempts as messages."),
    ] = "attempts",
    truths: TruthsOption = None,
    columns: ColumnsOption = None,
) -> None:
    """Write a row for each attempt, or the right attempts for fine-tuning."""
    from aimo.analysis.export.write import check_target, export
    from aimo.text import printable

    check_target(run, out, layout, truths)
    trace = scored_trace(run, truths, columns)
    written = export(run, trace, out, layout)
    made = sum(len(result.attempts) for result in trace.results)
    print(printable(f"Wrote {written:,} of {made:,} attempts to {out}."))
