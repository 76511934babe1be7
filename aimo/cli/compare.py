"""`aimo compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from aimo.cli.options import JsonOption, json_text
from aimo.errors import UsageError


def compare(
    runs: Annotated[
        list[Path], Argument(metavar="RUN RUN [RUN]...", help="Each is set against the first.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Pair runs by problem, and say whether their differences are noise."""
    from aimo.analysis.compare import compare, compare_several
    from aimo.analysis.display.compare import comparison_text, comparisons_text
    from aimo.trace_reader import read_trace

    if len(runs) < 2:
        raise UsageError("Give two runs or more.")
    traces = [read_trace(run) for run in runs]
    if len(runs) == 2:
        pair = compare(traces[0], traces[1])
        print(json_text(pair) if as_json else comparison_text(pair))
    else:
        several = compare_several([str(run) for run in runs], traces)
        print(json_text(several) if as_json else comparisons_text(several))
