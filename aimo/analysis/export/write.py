"""Checks where an export may go, and streams the trace into it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from aimo.analysis.export.sft import conversations
from aimo.analysis.export.table import attempt_rows, write_lines, write_table
from aimo.analysis.runs import key_of
from aimo.errors import UsageError
from aimo.records import Result
from aimo.trace import FILE_NAME
from aimo.trace_reader import Trace, stream_results

_SUFFIXES = {"attempts": (".csv", ".parquet", ".jsonl", ".ndjson"), "sft": (".jsonl", ".ndjson")}
_RUN_FILES = (FILE_NAME, "submission.csv")


def check_target(run: Path, out: Path, layout: str, truths: str | None) -> None:
    """Refuses an unknown format, and a file that a run wrote or that the export reads."""
    if layout not in _SUFFIXES:
        raise UsageError(f"--format is one of: {', '.join(_SUFFIXES)}.")
    if out.suffix.lower() not in _SUFFIXES[layout]:
        raise UsageError(f"For {layout}, --out must end in one of: {', '.join(_SUFFIXES[layout])}.")
    target, folder = out.resolve(), run if run.is_dir() else run.parent
    inputs = [run, *(folder / name for name in _RUN_FILES), *([Path(truths)] if truths else [])]
    of_a_run = target.name in _RUN_FILES and target.with_name(FILE_NAME).exists()
    if of_a_run or target in [path.expanduser().resolve() for path in inputs]:
        raise UsageError(f"{out} belongs to a run or holds its truths. Choose another name.")


def export(run: Path, trace: Trace, out: Path, layout: str) -> int:
    """Writes the results of `trace` with their messages, and returns the number of rows."""
    if not trace.results:
        raise UsageError("The run has finished no problem yet.")
    if layout == "sft" and not any(result.scored for result in trace.results):
        raise UsageError("The run has no truths to tell the right attempts by. Give --truths FILE.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch:
        draft, results = Path(scratch, f"draft{out.suffix.lower()}"), _with_messages(run, trace)
        if layout == "attempts":
            count = write_table(attempt_rows(results), draft)
        elif not (count := write_lines(conversations(trace.header, results), draft)):
            raise UsageError("No attempt came to the right answer unforced, so nothing is written.")
        draft.replace(out)
    return count


def _with_messages(run: Path, trace: Trace) -> Iterator[Result]:
    graded = {key_of(result): result for result in trace.results}
    for result in stream_results(run):
        if known := graded.get(key_of(result)):  # the run may have gone on since it was read
            yield replace(known, attempts=result.attempts)
