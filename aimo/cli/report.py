"""`aimo report`."""

from aimo.cli.options import (
    ColumnsOption,
    JsonOption,
    RunArgument,
    TruthsOption,
    json_text,
    scored_trace,
)


def report(
    run: RunArgument,
    truths: TruthsOption = None,
    columns: ColumnsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a run, and say why each miss was one."""
    from aimo.analysis.display.report import report_text
    from aimo.analysis.report import build_report

    found = build_report(run, scored_trace(run, truths, columns))
    print(json_text(found) if as_json else report_text(found))
