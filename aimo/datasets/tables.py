"""Splits a CSV or TSV file into rows, and refuses one that bad quoting would make it misread."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aimo.datasets.columns import ROLES, ColumnFinder, Layout, Row
from aimo.datasets.errors import MAX_BYTES, MAX_PROBLEMS, TOO_LARGE, FileError
from aimo.datasets.truths import check_spreadsheet

_HEADER_WITHIN = 50  # lines
_SHAPES = {
    "id": re.compile(r"[\w./-]+"),
    "problem": re.compile(r"(?s)(?![\d.,]*$).+"),
    "answer": re.compile(r"[\d.]*|[-\d\\$]\S*"),
}


class _Record(NamedTuple):
    place: str  # its row as a spreadsheet counts, and its line in an editor where that differs
    cells: list[str]
    lines: list[str]


def table_rows(lines: list[str], delimiters: str, finder: ColumnFinder) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)
    top, delimiter = _find_header(lines[:_HEADER_WITHIN], delimiters, finder)
    header, *rest = _records(lines, top, delimiter)
    records = [record for record in rest if record.cells != header.cells]
    layout = finder.layout(header.cells)
    if not layout.columns[finder.required]:
        raise finder.missing(finder.required, header.cells, header.place)
    for number, line in enumerate(lines[:top], 1):
        if _is_row(line, delimiter, layout):
            raise FileError("a problem stands above the header.", f"row {number}")
    if not (layout.columns["id"] or layout.columns["problem"]):
        for number, line in enumerate("".join(lines[top:]).rstrip().splitlines(), top + 1):
            if not line.strip(f' "{delimiter}'):
                cause = "an empty row may be an unknown answer. Remove it, or write NA in it."
                raise FileError(cause, f"line {number}")
    _check_widths(records, delimiter, layout)
    for record in records:
        record.cells.extend([""] * (len(header.cells) - len(record.cells)))
        _check_quotes(record, delimiter, layout)
    for index in layout.columns["answer"]:
        check_spreadsheet({place: cells[index].strip() for place, cells, _ in records}, delimiter)
        for _, cells, _ in records if delimiter == ";" else ():  # the decimal mark is a comma
            cells[index] = re.sub(r"^(-?\d+),00?\s*$", r"\1", cells[index])
    return ((place, layout, cells) for place, cells, _ in records)


def _find_header(lines: Sequence[str], delimiters: str, finder: ColumnFinder) -> tuple[int, str]:
    """The first line and delimiter that give the most known columns."""
    best, most = (0, ""), (False, -1)
    for index, line in enumerate(lines):
        for delimiter in delimiters if re.search(r"\w", line) else ():
            found = finder.layout(next(csv.reader([line[:10_000]], delimiter=delimiter))).columns
            known = bool(found[finder.required]), sum(bool(found[role]) for role in ROLES)
            if known == (True, len(ROLES)):
                return index, delimiter
            if known > most:
                best, most = (index, delimiter), known
    if not best[1]:
        raise FileError("it holds no problems.")
    return best


def _records(lines: list[str], top: int, delimiter: str) -> Iterator[_Record]:
    """The records from line `top` on, less the empty ones."""
    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True, strict=True)
    place, start, count = f"row {top + 1}", top, 0  # `start` is the next record's first line
    try:
        for next_row, cells in enumerate(reader, top + 2):
            end = top + reader.line_num
            if any(map(str.strip, cells)):
                yield _Record(place, cells, lines[start:end])
                if (count := count + 1) > MAX_PROBLEMS + 1:
                    raise FileError(TOO_LARGE)
            place = f"row {next_row}" + (f" (line {end + 1})" if next_row != end + 1 else "")
            start = end
    except csv.Error:
        cause = 'a quote is left open, or text follows a closing one. Inside quotes, write " as "".'
        raise FileError(cause, place) from None


def _check_widths(records: Sequence[_Record], delimiter: str, layout: Layout) -> None:
    """A delimiter or a line break outside quotes shows as a row of another width.

    That is harmless only if all rows end in spare delimiters, or whole ones omit their last blanks.
    """
    width, widths = len(layout.names), {len(record.cells) for record in records}
    named = max(index for index, name in enumerate(layout.names) if name.strip()) + 1
    padded = len(records) > 1 and len(widths) == 1 and min(widths) >= named
    trimmed = (
        min(widths, default=width) < width
        and layout.columns["id"]
        and all(_fits(record.cells, layout) for record in records)
    )
    for place, cells, lines in records:
        short = len(cells) < width and lines[-1].endswith(("\r", "\n"))  # not cut off
        harmless = len(cells) == width or padded or (trimmed and short)
        if not harmless or "".join(cells[named:]).strip():
            raise FileError(
                f"the header has {named} fields, and this row {len(cells)}. Give each column one "
                f"field, with quotes around text that holds {delimiter!r} or a line break.",
                place,
            )


def _check_quotes(record: _Record, delimiter: str, layout: Layout) -> None:
    """Refuses a row that has the right width only by chance."""
    place, cells, lines = record
    if lines[1:] and all(_is_row(line, delimiter, layout) for line in lines if line.strip()):
        raise FileError("a quote is left open, and takes in the rows below.", place)
    for index in layout.columns["answer"]:
        if '"' in lines[0] or layout.worked or index - 1 not in layout.columns["problem"]:
            continue
        problem, answer = cells[index - 1].rstrip(), cells[index]
        in_formula = answer.count("$") % 2 and problem.count("$") % 2 and "\\$" not in lines[0]
        in_sentence = (
            f"{delimiter} {answer}" in lines[0]
            and not problem.endswith((".", "?"))
            and re.search(r"(?:[^\d\s]\.|.\?)\s*$", answer)
        )
        if in_formula or in_sentence:
            advice = f"Quote text that holds {delimiter!r}."
            raise FileError(f"the problem seems to run on into the answer. {advice}", place)


def _is_row(line: str, delimiter: str, layout: Layout) -> bool:
    """Whether the line would be a row if its problem, delimiters and all, were in quotes."""
    cells, width = line.rstrip("\r\n").replace('"', "").split(delimiter), len(layout.names)
    ids, problems, answers = (layout.columns[role] for role in ("id", "problem", "answer"))
    checkable = ids or (problems and answers and not layout.worked)
    if not checkable or width < 2 or len(cells) < width or cells[1].startswith(" "):
        return False
    if problems:
        problem = slice(problems[0], problems[0] + 1 + len(cells) - width)
        cells[problem] = ["".join(cells[problem])]
    return _fits(cells, layout)


def _fits(cells: Sequence[str], layout: Layout) -> bool:
    """Whether an id, a problem and a truth each stand where they belong, going by their looks."""
    return all(
        shape.fullmatch(cells[index].strip() if index < len(cells) else "")
        for role, shape in _SHAPES.items()
        if not (role == "answer" and layout.worked)
        for index in layout.columns[role]
    )
