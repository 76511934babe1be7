"""Writes a row for each attempt, as CSV, Parquet or JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from shutil import copyfileobj

from aimo.analysis.runs import own_form
from aimo.records import AttemptResult, Result

Row = dict[str, object]

# An answer is always text, so that the runs of all benchmarks have one schema.
COLUMNS: dict[str, type] = {
    "id": str,
    "repeat": int,
    "attempt": int,
    "role": str,
    "answer": str,
    "pooled_answer": str,
    "voted_answer": str,
    "truth": str,
    "right": bool,
    "end": str,
    "forced": bool,
    "weight": float,
    "tokens": int,
    "entropy": float,
    "tail_entropy": float,
    "pooled_entropy": float,
    "shaped_entropy": float,
    "python_calls": int,
    "python_errors": int,
    "python_timeouts": int,
    "started": float,
    "ended": float,
    "seed": int,
    "temperature": float,
    "fault": str,
    "problem": str,
    "text": str,
}

_NAMES: Row = {name: name for name in COLUMNS}
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


def attempt_rows(results: Iterable[Result]) -> Iterator[Row]:
    for result in results:
        for attempt in sorted(result.attempts, key=lambda attempt: attempt.index):
            yield _row(result, attempt)


def _row(result: Result, attempt: AttemptResult) -> Row:
    judged = result.scored and attempt.end != "cancelled" and attempt.weight > 0
    derived = {
        "id": result.problem.id,
        "repeat": result.repeat,
        "attempt": attempt.index,
        "answer": own_form(attempt),
        "pooled_answer": attempt.answer,
        "voted_answer": result.answer,
        "truth": result.problem.truth,
        "right": result.is_right(own_form(attempt)) if judged else None,
        "problem": result.problem.text,
    }
    values = (derived[name] if name in derived else getattr(attempt, name) for name in COLUMNS)
    return {
        name: None if value in (None, "") else kind(value)
        for (name, kind), value in zip(COLUMNS.items(), values, strict=True)
    }


def write_table(rows: Iterable[Row], path: Path) -> int:
    """Writes the format that the suffix names, and returns the number of rows.

    It keeps the rows in a scratch file beside `path`, so `path` must be in a scratch folder.
    """
    scratch = path.with_name("rows")
    if path.suffix == ".parquet":
        return _write_parquet(rows, scratch, path)
    # Readers guess a column's type from the first rows, so the first of each kind goes on top.
    kinds: set[tuple[str, int]] = set()
    top: list[Row] = []

    def others() -> Iterator[Row]:
        for row in rows:
            if new := {(name, _kind(v)) for name, v in row.items() if v is not None} - kinds:
                kinds.update(new)
                top.append(row)
            else:
                yield row

    line, header = (_csv_line, [_NAMES]) if path.suffix == ".csv" else (_json_line, [])
    count = write_lines(others(), scratch, line)
    write_lines([*header, *top], path, line)
    with scratch.open("rb") as rest, path.open("ab") as file:
        copyfileobj(rest, file)
    return len(top) + count


def _kind(value: object) -> int:
    """Tells apart text that a reader would take for an integer, a decimal or neither."""
    number = isinstance(value, str) and len(value) < 19 and _NUMBER.fullmatch(value)
    return 0 if not number else 2 if number[1] else 1


def _json_line(row: Row) -> str:
    return json.dumps(row) + "\n"


def _csv_line(row: Row) -> str:
    csv.writer(line := io.StringIO()).writerow(map(_cell, row.values()))
    return line.getvalue()


def write_lines(rows: Iterable[Row], path: Path, line: Callable[[Row], str] = _json_line) -> int:
    """Writes a line for each row, by default as JSON, and returns the number of rows."""
    with path.open("w", encoding="utf-8", newline="") as file:
        return sum(file.write(line(row)) > 0 for row in rows)


def _cell(value: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def _write_parquet(rows: Iterable[Row], scratch: Path, path: Path) -> int:
    import polars as pl

    schema = pl.Schema(COLUMNS)
    if count := write_lines(rows, scratch):
        with scratch.open("rb") as lines:
            pl.scan_ndjson(lines, schema=schema).sink_parquet(path, row_group_size=8192)
    else:
        pl.DataFrame(schema=schema).write_parquet(path)
    return count
