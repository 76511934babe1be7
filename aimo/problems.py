"""Reads files of problems as people save them, and refuses what could be read in two ways."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

from aimo.answers import read_integer
from aimo.errors import UsageError
from aimo.records import MAX_ANSWER, Problem
from aimo.text import printable

MAX_BYTES = 100_000_000
MAX_PROBLEMS = 200_000
_TOO_LARGE = (
    f"it is past the limit of {MAX_BYTES // 10**6} MB or {MAX_PROBLEMS:,} problems. Split it."
)
_HEADER_WITHIN = 50  # lines

_ROLES = {
    "id": re.compile("(problem|question|unique)?id"),
    "problem": re.compile("(problem|question)(text|statement)?"),
    "answer": re.compile("(expected|final|correct)?answer|(ground)?truth"),
}
_NO_TRUTH = {"", "na", "n/a", "#n/a", "nan", "null"}
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\ud800-\udfff]")
# What is left of \frac, \times, \right or \neq when a backslash was taken for an escape.
_EATEN_COMMAND = re.compile(
    r"[\a\x08\f\v][a-z]+"
    r"|\t(?:imes|ext[a-z]*|heta|anh?|riangle|frac|binom|ilde|au|op)(?![a-zA-Z])"
    r"|\r(?:ight[a-z]*|floor|ceil|angle|vert|ho|m)(?![a-zA-Z])"
    r"|\n(?:eq|mid|otin|abla|[lg]eq|ot(?=[\\=]))(?![a-zA-Z])"
    r"|(?P<if_in_formula>\n[eu]|\to)(?![a-zA-Z])"
)


class _FileError(Exception):
    """What is wrong with the file, and where; `read_problems` adds the file's name."""

    def __init__(self, cause: str, place: str = "") -> None:
        super().__init__(f", {place}: {cause}" if place else f": {cause}")


@dataclass(frozen=True, slots=True)
class _Row:
    place: str
    cells: dict[str, object]  # by role; a role that has no column is left out


def read_problems(path: Path) -> list[Problem]:
    """The problems of a Parquet or JSON Lines file, by its suffix, or else of a CSV or TSV file."""
    try:
        return _problems(_rows(path))
    except OSError as error:
        raise UsageError(printable(f"{path}: {error.strerror or error}.")) from None
    except _FileError as error:
        raise UsageError(printable(f"{path}{error}")) from None


def select(problems: Sequence[Problem], ids: Sequence[str]) -> list[Problem]:
    """The problems that have these ids, in the order of `problems`."""
    known, wanted = {problem.id for problem in problems}, dict.fromkeys(ids)
    if unknown := [name for name in wanted if name not in known]:
        present = _listed(problem.id for problem in problems)
        raise UsageError(f"No problem has the id {_listed(unknown)}. The ids are {present}.")
    return [problem for problem in problems if problem.id in wanted]


def _rows(path: Path) -> Iterator[_Row]:
    if path.stat().st_size > MAX_BYTES:
        raise _FileError(_TOO_LARGE)
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)  # a pipe has no size to check
    if len(data) > MAX_BYTES:
        raise _FileError(_TOO_LARGE)
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return _parquet_rows(data)
        case ".jsonl" | ".ndjson" | ".json":
            return _json_rows(_decode(data))
        case ".xlsx" | ".xls" | ".ods" | ".numbers" | ".zip" | ".gz":
            raise _FileError("this format is not read. Use CSV, TSV, JSON Lines or Parquet.")
        case suffix:
            return _table_rows(_decode(data), "\t,;|" if suffix == ".tsv" else ",;\t|")


def _decode(data: bytes) -> str:
    advice = 'the text is not UTF-8. Save the file again as UTF-8 (in Excel, "CSV UTF-8").'
    if b"\0" in data[:4]:  # UTF-16 without a byte-order mark would decode, to nonsense
        raise _FileError(advice, "row 1")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        before = re.sub(rb"\r\n?", b"\n", error.object[: error.start])
        unquoted = re.sub(rb'(?m)(?:^|[,;\t])"(?:[^"]++|"")*+', b"", before)
        lines = before.count(b"\n") + 1
        rows = lines if before.startswith(b"{") else unquoted.count(b"\n") + 1
        raise _FileError(advice, _place(rows, lines)) from None


def _place(row: int, line: int) -> str:
    """A spreadsheet counts rows and an editor lines; they part after a cell of several lines."""
    return f"row {row}" if row == line else f"row {row} (line {line})"


def _listed(names: Iterable[str]) -> str:
    shown = [repr(name[:40]) for name in islice(names, 9)]
    return ", ".join(shown[:8]) + (", …" if shown[8:] else "")


def _role(name: str) -> str | None:
    letters = re.sub(r"[\W_]", "", name.casefold())
    return next((role for role, names in _ROLES.items() if names.fullmatch(letters)), None)


def _columns(names: Sequence[str], place: str = "") -> dict[str, int]:
    """The position of each role's column."""
    found: dict[str, int] = {}
    for index, name in enumerate(names):
        if (role := _role(name)) and found.setdefault(role, index) != index:
            both = f"{names[found[role]]!r} and {name!r}"
            raise _FileError(f"both {both} could be the {role}. Rename one.", place)
    if "problem" not in found:
        raise _FileError(f"no column is named problem or question, only {_listed(names)}.", place)
    return found


def _table_rows(text: str, delimiters: str) -> Iterator[_Row]:
    csv.field_size_limit(MAX_BYTES)
    lines = io.StringIO(text, newline="").readlines()
    top, delimiter = _find_header(lines[:_HEADER_WITHIN], delimiters)
    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number, start = top + 1, top  # of the row that is read next, and of its first line
    try:
        header = next(reader)
        columns = _columns(header, _place(number, start + 1))
        named = max(index for index, name in enumerate(header) if name.strip()) + 1
        for above, line in enumerate(lines[:top], 1):
            if _looks_like_row(line, delimiter, columns, len(header)):
                raise _FileError("a problem stands above the header.", f"row {above}")
        width = 0
        number, start = number + 1, top + reader.line_num
        for cells in reader:
            place, own = _place(number, start + 1), lines[start : top + reader.line_num]
            number, start = number + 1, top + reader.line_num
            if not any(map(str.strip, cells)) or cells == header:
                continue
            width = width or len(cells)
            if len(cells) < named or len(cells) != width or any(map(str.strip, cells[named:])):
                raise _FileError(
                    f"it has {len(cells)} fields where the header has {named}. Give each column a "
                    f"field, and put quotes around text that holds {delimiter!r} or a line break.",
                    place,
                )
            if own[1:] and all(_looks_like_row(line, delimiter, columns, width) for line in own):
                raise _FileError("a quote is left open, and takes in the rows below.", place)
            yield _Row(place, {role: cells[index] for role, index in columns.items()})
    except csv.Error:
        raise _FileError(
            'a quote is left open, or text follows a closing one. Inside quotes, write " as "".',
            _place(number, start + 1),
        ) from None


def _find_header(lines: Sequence[str], delimiters: str) -> tuple[int, str]:
    """The first line and delimiter that give the most known columns."""

    def known(candidate: tuple[int, str]) -> int:
        cells = next(csv.reader([lines[candidate[0]][:10_000]], delimiter=candidate[1]))
        roles = {_role(cell) for cell in cells} - {None}
        return len(roles) + ("problem" in roles) * len(_ROLES)

    filled = [index for index, line in enumerate(lines) if line.strip()]
    if not filled:
        raise _FileError("it holds no problems.")
    return max(((index, delimiter) for index in filled for delimiter in delimiters), key=known)


def _looks_like_row(line: str, delimiter: str, columns: dict[str, int], width: int) -> bool:
    """Whether a line, with its quotes ignored, has an id, words and a truth where they belong."""
    cells = line.rstrip("\r\n").replace('"', "").split(delimiter)
    shapes = {"id": r"[\w.-]*\d[\w.-]*", "problem": r"(?=.*[^\W\d]).*", "answer": r" *[\d.]*"}
    return (
        len(columns) > 1
        and len(cells) == width
        and all(re.fullmatch(shapes[role], cells[index]) for role, index in columns.items())
    )


def _json_rows(text: str) -> Iterator[_Row]:
    # Numbers stay as they were written, and an object stays a tuple of pairs, repeated keys too.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=tuple)
    known: dict[tuple[str, ...], dict[str, int]] = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.isspace():
            continue
        place = f"row {number}"
        try:
            pairs = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            raise _FileError(
                f"it is not JSON ({getattr(error, 'msg', 'nested too deeply')}). Write one object "
                "on each line, and every backslash of LaTeX twice.",
                place,
            ) from None
        if not isinstance(pairs, tuple):
            raise _FileError("it is not a JSON object. Write one object on each line.", place)
        names = tuple(name for name, _ in pairs)
        if names not in known:
            known[names] = _columns(names, place)
        yield _Row(place, {role: pairs[index][1] for role, index in known[names].items()})


def _parquet_rows(data: bytes) -> Iterator[_Row]:
    import polars as pl  # slow to import, and text files do without it

    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        columns = _columns(scan.collect_schema().names())
        frame = scan.select(pl.nth(*columns.values())).head(MAX_PROBLEMS + 1).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _FileError(f"it cannot be read as Parquet ({error}).") from None
    if frame.estimated_size() > MAX_BYTES:
        raise _FileError(_TOO_LARGE)
    for number, values in enumerate(frame.iter_rows(), 1):
        yield _Row(f"row {number}", dict(zip(columns, values, strict=True)))


def _problems(rows: Iterable[_Row]) -> list[Problem]:
    problems: list[Problem] = []
    places: dict[str, str] = {}
    has_ids = False
    for row in rows:
        name, text, truth = (_cell(row, role) for role in _ROLES)
        if not (name or text or truth):
            continue
        has_ids = has_ids if problems else "id" in row.cells
        if has_ids != bool(name):
            cause = "the id is empty." if has_ids else "it has an id, and earlier rows have none."
            raise _FileError(cause, row.place)
        name = name or str(len(problems) + 1)
        if not name.isprintable():
            raise _FileError(f"the id {name[:40]!r} holds an invisible character.", row.place)
        if name in places:
            raise _FileError(f"the id {name!r} is a duplicate of {places[name]}.", row.place)
        if len(problems) == MAX_PROBLEMS:
            raise _FileError(_TOO_LARGE)
        places[name] = row.place
        problems.append(Problem(name, _statement(text, row.place), _truth(truth, row.place)))
    if not problems:
        raise _FileError("it holds no problems.")
    return problems


def _cell(row: _Row, role: str) -> str:
    match value := row.cells.get(role):
        case str():
            return value.strip()
        case _ if value is None or value != value:  # NaN is how pandas writes a blank
            return ""
        case Decimal() if role == "answer":
            return f"{value.normalize():f}"
        case int() | float() | Decimal() if not isinstance(value, bool):
            return str(value)
    raise _FileError(f"the {role} is neither text nor a number.", row.place)


def _statement(text: str, place: str) -> str:
    if not text:
        raise _FileError("the problem is empty.", place)
    if text.isprintable():
        return text
    for eaten in _EATEN_COMMAND.finditer(text):
        if not eaten["if_in_formula"] or text.count("$", 0, eaten.start()) % 2:
            raise _FileError(
                f"the problem holds {eaten[0][:20]!r}, a LaTeX command whose start has become a "
                "control character. In JSON and Python strings, write every backslash twice.",
                place,
            )
    if control := _CONTROL.search(text):
        raise _FileError(f"the problem holds the control character {control[0]!r}.", place)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _truth(text: str, place: str) -> int | None:
    if text.casefold() in _NO_TRUTH:
        return None
    # Where the decimal mark is a comma, 42,0 is 42, and so is 42,000.
    if re.fullmatch(r"[1-9]\d?[.,]000", text):
        raise _FileError(f"the answer {text!r} is ambiguous. Write it in digits alone.", place)
    truth = read_integer(re.sub(r"^(\d+),00?$", r"\1", text))
    if truth is None:
        cause = f"the answer {text[:40]!r} is not an integer from 0 to {MAX_ANSWER}."
        raise _FileError(f"{cause} Correct it, or leave it blank.", place)
    return truth
