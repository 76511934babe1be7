"""Turns rows into problems, and says what was read."""

from collections.abc import Collection, Iterable, Sequence

from aimo.datasets.cells import cell_text, read_statement
from aimo.datasets.columns import ROLES, ColumnFinder, Layout, Row
from aimo.datasets.errors import MAX_PROBLEMS, TOO_LARGE, FileError
from aimo.datasets.truths import all_integers, as_integer, read_truth
from aimo.records import Answer, Problem
from aimo.text import listed

_NUMBER_THEM = "`--columns id=` numbers the rows instead."
_PART_OF_A_PROBLEM = ("options", "choices", "body", "context")


def collect(rows: Iterable[Row], finder: ColumnFinder) -> tuple[list[Problem], str]:
    """The problems of one source, and the line that describes them."""
    found: dict[str, Problem] = {}
    places: dict[str, str] = {}
    layouts: dict[Layout, None] = {}  # in the order of their first rows
    has_ids, repeats = False, 0
    for row in rows:
        (place, layout, _), problem = row, read_row(row, finder, keep_blank=True)
        if not (problem.id or problem.text) and problem.truth is None and layout.columns["problem"]:
            continue
        layouts[layout] = None
        has_ids = has_ids if found else bool(layout.columns["id"])
        if has_ids != bool(problem.id):
            cause = "the id is empty." if has_ids else "it has an id, and earlier rows have none."
            raise FileError(f"{cause} {_NUMBER_THEM}", place)
        name = problem.id or str(len(found) + 1)
        if name not in found:
            found[name] = problem if has_ids else Problem(name, problem.text, problem.truth)
            places[name] = place
        elif found[name] == problem:
            repeats += 1
        else:
            cause = f"the id {name!r} is a duplicate of {places[name]}."
            raise FileError(f"{cause} {_NUMBER_THEM}", place)
        if len(found) > MAX_PROBLEMS:
            raise FileError(TOO_LARGE)
    if not found:
        raise FileError("it holds no problems.")
    for role in ROLES:
        if (role == finder.required or finder.chosen.get(role)) and not _names(layouts, role):
            raise finder.missing(role, _names(layouts))
    problems = settled(list(found.values()))
    left_out = f" {repeats} rows that repeat an earlier one are left out." if repeats else ""
    return problems, summary(problems, layouts) + left_out


def read_row(row: Row, finder: ColumnFinder, keep_blank: bool) -> Problem:
    """A row's problem, whose id may be empty. With `keep_blank`, a wholly blank row is no fault."""
    place, layout, cells = row
    columns, needs_text = layout.columns, finder.required == "problem"
    if needs_text and not columns["problem"]:
        raise finder.missing("problem", layout.names, place)
    name, text, truth = "", "", None
    try:
        for index in columns["id"]:
            name = _agreed(name, cell_text(cells[index], "id").strip(), layout, "id")
        for index in columns["problem"]:
            text = _agreed(text, read_statement(cells[index]), layout, "problem")
        for index in columns["preamble"]:
            text = f"{read_statement(cells[index])}\n\n{text}".strip()
        for index in columns["answer"]:
            other = read_truth(cells[index], text, layout.worked)
            if truth is None:
                truth = other
            elif other is not None and not layout.worked and not _same(truth, other):
                raise _disagreement(layout, "answer")
    except FileError as error:
        raise FileError(error.cause, place) from None
    if not name.isprintable():
        raise FileError(f"the id {name[:40]!r} holds an invisible character.", place)
    if needs_text and not text and (name or truth is not None or not keep_blank):
        raise FileError("the problem is empty.", place)
    return Problem(name, text, truth)


def settled(problems: list[Problem]) -> list[Problem]:
    """With truths such as `x=3` or `5 cm` made integers, if every truth states an integer."""
    texts = [problem.truth for problem in problems if isinstance(problem.truth, str)]
    if not texts or not all_integers(texts):
        return problems
    return [Problem(problem.id, problem.text, as_integer(problem.truth)) for problem in problems]


def summary(problems: Sequence[Problem], layouts: Collection[Layout]) -> str:
    """One line: the counts, the columns that were used, and those that perhaps should have been."""
    truths = [problem.truth for problem in problems if problem.truth is not None]
    line = f"truths for {len(truths)} of {len(problems)} problems"
    if closed := sum(isinstance(truth, str) for truth in truths):
        line += f" ({closed} not plain integers)"
    used = {role: _names(layouts, role) for role in ROLES}
    used["problem"] = _names(layouts, "preamble") + used["problem"]
    line += ". Columns: " + ", ".join(f"{r}={'+'.join(used[r])}" for r in ROLES if used[r])
    line += "." if used["id"] else "; numbered from 1."
    taken = {name for names in used.values() for name in names}
    unused = [name for name in _names(layouts) if name.strip() and name not in taken]
    if unused and len(truths) < len(problems):
        line += f" Unused columns: {listed(unused, 24)}."
        line += " If one holds the truths, give --columns answer=NAME."
    if hidden := [name for name in unused if name.lower().startswith(_PART_OF_A_PROBLEM)]:
        line += f" The model is not shown {listed(hidden)}."
    return line


def _names(layouts: Iterable[Layout], role: str = "") -> list[str]:
    """The names of the columns that any row had for this role, or of all columns."""
    names = (
        name
        for layout in layouts
        for index, name in enumerate(layout.names)
        if not role or index in layout.columns[role]
    )
    return list(dict.fromkeys(names))


def _agreed(one: str, other: str, layout: Layout, role: str) -> str:
    """The text of twin columns, either of which may be blank."""
    if one and other and one != other:
        raise _disagreement(layout, role)
    return one or other


def _same(one: Answer, other: Answer) -> bool:
    """Whether twin columns state one truth, but for spaces, a unit or a name."""
    if "".join(str(one).split()) == "".join(str(other).split()):
        return True
    return as_integer(one) is not None and as_integer(one) == as_integer(other)


def _disagreement(layout: Layout, role: str) -> FileError:
    both = " and ".join(repr(layout.names[index]) for index in layout.columns[role])
    return FileError(
        f"both {both} could be the {role}, and they differ. Choose with --columns {role}=NAME."
    )
