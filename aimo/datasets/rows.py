"""Splits a file into rows, whether it is CSV, TSV, JSON, JSON Lines or Parquet."""

import io
import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from aimo.datasets.columns import ColumnFinder, Layout, Row
from aimo.datasets.errors import MAX_BYTES, MAX_PROBLEMS, TOO_LARGE, FileError
from aimo.datasets.tables import table_rows

_MAX_DEPTH = 5  # of the nested fields that count as columns
_JSON_START = re.compile(rb'\s*(?:\{\s*"|\[\s*[{"\]])')
_UNREAD = {".xlsx", ".xls", ".ods", ".numbers", ".zip", ".gz", ".zst", ".arrow"}
_NOT_UTF8 = 'the text is not UTF-8. Save the file again as UTF-8 (in Excel, "CSV UTF-8").'


def read_rows(path: Path, finder: ColumnFinder) -> Iterator[Row]:
    """The rows of a file. Parquet and JSON are known by suffix or content; the rest is a table."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise FileError(TOO_LARGE)
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise FileError("this format is not read. Use CSV, TSV, JSON, JSON Lines or Parquet.")
    if suffix in (".parquet", ".pq") or data[:4] == data[-4:] == b"PAR1":
        return _parquet_rows(data, finder)
    if b"\0" in data[:4]:  # UTF-16 without a byte-order mark would decode, to nonsense
        raise FileError(_NOT_UTF8, "line 1")
    data = data.removeprefix(BOM_UTF8)
    if suffix in (".jsonl", ".ndjson", ".json") or _JSON_START.match(data):
        return object_rows(_json_values(_lines(data), data.lstrip().startswith(b"[")), finder)
    return table_rows(_lines(data), "\t,;|" if suffix == ".tsv" else ",;\t|", finder)


def object_rows(objects: Iterable[tuple[str, object]], finder: ColumnFinder) -> Iterator[Row]:
    """A row for each place and object. Each object may have keys of its own."""
    layouts: dict[tuple[str, ...], Layout] = {}
    for place, record in objects:
        if not isinstance(record, dict):
            raise FileError("it is not a JSON object.", place)
        if dict in map(type, record.values()):
            record = dict(_flatten(record))
        if (names := tuple(record)) not in layouts:
            layouts[names] = finder.layout(list(map(str, names)))
        yield place, layouts[names], tuple(record.values())


def _flatten(record: Mapping[str, object], *parents: str) -> Iterator[tuple[str, object]]:
    for key, value in record.items():
        if isinstance(value, dict) and value and len(parents) < _MAX_DEPTH:
            yield from _flatten(value, *parents, str(key))
        else:
            yield ".".join((*parents, str(key))), value


def _lines(data: bytes) -> list[str]:
    """Line by line, since one wide character would make a whole text take four times the memory."""
    lines: list[Any] = data.splitlines(keepends=True)
    for index, line in enumerate(lines):
        try:
            lines[index] = line.decode()
        except UnicodeDecodeError:
            raise FileError(_NOT_UTF8, f"line {index + 1}") from None
    return lines


def _json_values(lines: list[str], is_array: bool) -> Iterator[tuple[str, object]]:
    """The items of an array or the lines of JSON Lines, each with its place."""
    # Numbers stay as they were written, so that the id 1.50 is not 1.5.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_keep_repeats)
    row = 0
    try:
        if is_array:
            for number, item in enumerate(decoder.decode("".join(lines)), 1):
                yield f"item {number}", item
        else:
            for row, line in enumerate(lines, 1):
                if not line.isspace():
                    yield f"row {row}", decoder.decode(line)
    except (ValueError, RecursionError) as error:
        raise FileError(
            f"it is not JSON ({getattr(error, 'msg', 'nested too deeply')}). Write one object "
            "on each line or an array of them, and every backslash of LaTeX twice.",
            f"row {row or getattr(error, 'lineno', 1)}",
        ) from None


def _keep_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """An object in which a repeated key becomes a twin column, and so overwrites nothing."""
    record = dict(pairs)
    if len(record) < len(pairs):
        record |= {f"{key}_": value for key, value in pairs if value != record[key]}
    return record


def _parquet_rows(data: bytes, finder: ColumnFinder) -> Iterator[Row]:
    import polars as pl  # slow to import, and text files do without it

    def fields(name: str, column: pl.Expr, kind: Any) -> Iterator[tuple[str, pl.Expr]]:
        if not isinstance(kind, pl.Struct):
            yield name, column
            return
        for field in kind.fields:
            yield from fields(f"{name}.{field.name}", column.struct.field(field.name), field.dtype)

    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        schema = enumerate(scan.collect_schema().items())
        columns = [leaf for i, (name, kind) in schema for leaf in fields(name, pl.nth(i), kind)]
        layout = finder.layout([name for name, _ in columns])
        used = {index for indexes in layout.columns.values() for index in indexes} or {0}
        selected = scan.select(columns[index][1].alias(str(index)) for index in used)
        frame = selected.head(MAX_PROBLEMS + 1).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise FileError(f"it cannot be read as Parquet ({error}).") from None
    if frame.estimated_size() > MAX_BYTES:
        raise FileError(TOO_LARGE)
    for number, values in enumerate(frame.iter_rows(), 1):
        yield f"row {number}", layout, dict(zip(used, values, strict=True))
