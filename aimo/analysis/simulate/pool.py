"""Recorded attempts, read from pool files and from runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from aimo.analysis.grading import recorded_pools
from aimo.analysis.runs import solvers
from aimo.analysis.simulate.machine import Machine
from aimo.answers.integer import IntegerFormat
from aimo.errors import UsageError
from aimo.records import FAULTS, Answer, AttemptResult, End, Problem, Result
from aimo.trace_reader import read_trace

_CUT_SHORT = (End.CANCELLED, End.DEADLINE)
_Count = Annotated[int, Field(ge=0, le=10**9)]


@dataclass(frozen=True, slots=True)
class Recorded:
    """A problem with its recorded attempts."""

    problem: Problem
    attempts: Sequence[AttemptResult]


@dataclass
class Pool:
    problems: list[Recorded]
    notes: list[str] = field(default_factory=list)  # caveats to print with its figures
    machine: Machine | None = None  # measured from the first run among its sources
    closed_forms: bool = False  # whether its answers were read as more than the contest's integers


class _Line(BaseModel, allow_inf_nan=False, coerce_numbers_to_str=True):
    problem: str
    truth: int
    answer: int | None
    tokens: _Count
    entropy: Annotated[float, Field(ge=0)] | None = None
    python_calls: _Count | None = None


def read_pool(paths: Sequence[Path]) -> Pool:
    """Read pool files and runs, and group their attempts by problem."""
    found: dict[Problem, list[AttemptResult]] = {}
    results: dict[Problem, list[Result]] = {}
    pool = Pool([])
    for path in paths:
        if not path.exists():
            raise UsageError(f"There is no pool file or run at {path}.")
        pairs = list(_from_run(path, pool, results) if _is_run(path) else _from_file(path))
        if not pairs:
            raise UsageError(f"{path} holds no finished attempt at a problem with a known answer.")
        for problem, attempt in pairs:
            found.setdefault(problem, []).append(attempt)
    for problem, attempts in found.items():
        if problem in results:
            attempts = _with_one_form_each(attempts, results[problem])
        pool.problems.append(Recorded(problem, attempts))
    return pool


def _with_one_form_each(
    attempts: list[AttemptResult], results: Sequence[Result]
) -> list[AttemptResult]:
    """Writes equal answers alike across repeats and runs, and the right ones as the truth."""
    truth = results[0].problem.truth
    assert truth is not None
    right = {truth, *(form for r in results for form in r.forms if r.is_right(form))}
    pools = recorded_pools(results, right)
    names: dict[Answer | None, Answer] = {
        form: truth if name == pools[truth] else name for form, name in pools.items()
    }
    return [replace(a, answer=names.get(a.answer, a.answer)) for a in attempts]


def _is_run(path: Path) -> bool:
    if path.is_dir():
        return True
    _, first = next(_lines(path), (0, ""))
    return first.replace(" ", "").startswith('{"type":"run"')


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig") as lines:
            yield from ((n, line) for n, line in enumerate(lines, 1) if not line.isspace())
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. A pool has one JSON object a line.") from None


def _from_file(path: Path) -> Iterator[tuple[Problem, AttemptResult]]:
    problems: dict[str, Problem] = {}
    for number, text in _lines(path):
        try:
            line = _Line.model_validate_json(text)
        except ValidationError as error:
            fault = error.errors()[0]
            reason = ": ".join([*map(str, fault["loc"]), fault["msg"]])
            raise UsageError(f"{path}, line {number} is not an attempt. {reason}.") from None
        problem = problems.setdefault(line.problem, Problem(line.problem, "", line.truth))
        if problem.truth != line.truth:
            raise UsageError(
                f"{path}, line {number}: the truth of {problem.id} was {problem.truth} before."
            )
        # The solver would not have accepted a value out of range.
        answer = IntegerFormat().read(str(line.answer))
        end = End.NO_ANSWER if answer is None else End.ANSWERED
        calls = line.python_calls or 0
        yield problem, AttemptResult(0, end, answer, line.tokens, line.entropy, python_calls=calls)


def _from_run(
    path: Path, pool: Pool, results: dict[Problem, list[Result]]
) -> Iterator[tuple[Problem, AttemptResult]]:
    trace, notes = read_trace(path), pool.notes
    known = [result for result in trace.results if result.scored]
    pool.machine = pool.machine or (Machine.measured(trace) if known else None)
    for result in known:
        results.setdefault(result.problem, []).append(result)
        pool.closed_forms |= any(IntegerFormat().read(str(form)) != form for form in result.forms)
    pairs = [
        (result.problem, attempt)
        for result in known
        for attempt in solvers([result])
        if attempt.end not in FAULTS
    ]
    if unknown := len(trace.results) - len(known):
        notes.append(f"{path}: {unknown} results are left out, as they have no known answer.")
    cut = sum(attempt.end in _CUT_SHORT for _, attempt in pairs)
    if cut or trace.header.settings.get("stop") != "never":
        notes.append(
            f"{path} is biased by its early stop: {cut} of its {len(pairs)} attempts were cut "
            "short, and agreement ended the sampling, so quick and agreeing attempts are "
            "over-counted. `aimo solve --preset record` makes an unbiased pool."
        )
    return (pair for pair in pairs if pair[1].end not in _CUT_SHORT)
