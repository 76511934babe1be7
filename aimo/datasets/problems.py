"""Reads problems as they are published or saved, and refuses what could be read in two ways."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from aimo.datasets.columns import ColumnFinder, parse_columns
from aimo.datasets.errors import FileError
from aimo.datasets.hub import download
from aimo.datasets.reading import collect, read_row, settled, summary
from aimo.datasets.rows import object_rows, read_rows
from aimo.errors import UsageError
from aimo.paths import files_read
from aimo.records import Problem
from aimo.text import listed, printable

__all__ = ["as_problems", "parse_columns", "read_problems", "read_truths", "select"]

log = logging.getLogger(__name__)


def read_problems(
    source: str | os.PathLike[str], columns: Mapping[str, str] | None = None
) -> list[Problem]:
    """The checked problems of a file or of `hf://datasets/OWNER/NAME`.

    `columns` names the column for any of "problem", "answer" and "id"; a dot reaches a nested one.
    """
    return _read(os.fspath(source), ColumnFinder(columns or {}))


def read_truths(
    source: str | os.PathLike[str], columns: Mapping[str, str] | None = None
) -> list[Problem]:
    """Like `read_problems`, for a file that must hold truths but need not hold statements."""
    return _read(os.fspath(source), ColumnFinder(columns or {}, required="answer"))


def as_problems(items: Iterable[str | Mapping[str, object] | Problem]) -> list[Problem]:
    """A problem for each statement or row, and each Problem as it is. Ids default to positions."""
    if isinstance(items, str | Mapping | Problem) or hasattr(items, "columns"):
        raise UsageError("Give a list of statements, mappings or Problems (for a table, its rows).")
    items, finder = list(items), ColumnFinder({})
    with _naming("The problems"):
        rows = list(object_rows(_records(items), finder))
        read = settled([read_row(row, finder, keep_blank=False) for row in rows])
        problems: dict[str, Problem] = {}
        remaining = iter(read)
        for number, item in enumerate(items, 1):
            problem = item if isinstance(item, Problem) else next(remaining)
            if (name := problem.id or str(number)) in problems:
                raise FileError(f"two problems have the same id, {name!r}.", f"item {number}")
            problems[name] = Problem(name, problem.text, problem.truth)
    if any(isinstance(item, Mapping) for item in items):
        log.info("%s", printable(summary(read, dict.fromkeys(layout for _, layout, _ in rows))))
    return list(problems.values())


def select(problems: Sequence[Problem], ids: Sequence[str]) -> list[Problem]:
    """The problems that have these ids, in the order of `problems`."""
    known, wanted = {problem.id for problem in problems}, dict.fromkeys(ids)
    if unknown := [name for name in wanted if name not in known]:
        present = listed(problem.id for problem in problems)
        raise UsageError(f"No problem has the id {listed(unknown)}. The ids are {present}.")
    return [problem for problem in problems if problem.id in wanted]


def _records(items: Iterable[object]) -> Iterator[tuple[str, object]]:
    """Each item that is not yet a Problem, as a row with its place."""
    for number, item in enumerate(items, 1):
        if isinstance(item, str | Mapping):
            yield f"item {number}", {"problem": item} if isinstance(item, str) else dict(item)
        elif not isinstance(item, Problem):
            raise FileError("it is not a statement, a mapping or a Problem.", f"item {number}")


@contextmanager
def _naming(source: str) -> Iterator[None]:
    """Turns a fault in reading into a message that begins with the source's name."""
    try:
        yield
    except OSError as error:
        raise UsageError(printable(f"{source}: {error.strerror or error}.")) from None
    except FileError as error:
        raise UsageError(printable(f"{source}{error}")) from None


def _read(source: str, finder: ColumnFinder) -> list[Problem]:
    with _naming(source):
        on_hub = source.startswith("hf:/")
        paths = download(source) if on_hub else [Path(source).expanduser()]
        files_read.update(path.resolve() for path in paths)
    if on_hub:
        source += f" ({listed((path.name for path in paths), 2)})"
    with _naming(source):
        problems, line = collect((r for path in paths for r in read_rows(path, finder)), finder)
    log.info("%s", printable(f"{source}: {line}"))
    return problems
