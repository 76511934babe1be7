"""`aimo solve`."""

import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

from aimo.cli.options import (
    BaseUrlOption,
    ColumnsOption,
    ConfigOption,
    ModelOption,
    ModeOption,
    PresetOption,
    RepeatsOption,
    SetOption,
    SweepOption,
    json_text,
    settings_from,
    sweep_from,
)
from aimo.errors import UsageError
from aimo.paths import new_run_folder

if TYPE_CHECKING:
    from aimo.analysis.sweep import Point
    from aimo.config.settings import Settings
    from aimo.records import Problem
    from aimo.runtime.progress import ProblemLog
    from aimo.solver import AsyncSolver

_T = TypeVar("_T")


def solve(
    file: Annotated[
        str | None, Argument(help="CSV, TSV, JSON, Parquet, or hf://datasets/OWNER/NAME.")
    ] = None,
    text: Annotated[
        str | None, Option(help="One problem, in place of FILE; - reads stdin.")
    ] = None,
    out: Annotated[Path | None, Option(help="The run's folder. [default: runs/<time>]")] = None,
    ids: Annotated[list[str] | None, Option(help="Only these, separated by commas.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Only the first so many.")] = None,
    columns: ColumnsOption = None,
    repeats: RepeatsOption = None,
    resume: Annotated[bool, Option("--resume", help="Finish the run in --out.")] = False,
    mode: ModeOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    preset: PresetOption = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    sweeps: SweepOption = None,
    as_json: Annotated[bool, Option("--json", help="Print a sweep's table as JSON.")] = False,
) -> None:
    """Solve problems, and write submission.csv and trace.jsonl."""
    from aimo.datasets.problems import parse_columns, read_problems, select
    from aimo.records import Problem
    from aimo.runtime.answer_choice import choose_answers
    from aimo.text import encodable

    if (file is None) == (text is None):
        raise UsageError("Give either a file of problems or --text.")
    if resume and not out:
        raise UsageError("--resume needs --out, the folder of the run to finish.")
    if as_json and not sweeps:
        raise UsageError("--json goes with --sweep. For one run, use `aimo report RUN --json`.")
    flags = {"mode": mode, "repeats": repeats, "model_path": model, "base_url": base_url}
    points = sweep_from(sweeps, config, assignments, preset=preset, **flags) if sweeps else []
    settings = (
        points[0][1] if points else settings_from(config, assignments, preset=preset, **flags)
    )
    if file is None:
        whole = [Problem("1", encodable(sys.stdin.read().strip() if text == "-" else text or ""))]
    else:
        whole = read_problems(file, parse_columns(columns) if columns else None)
    # The answer format goes by the whole file, whichever part of it is solved.
    kinds = {(each.answers, each.answer_range): each for _, each in points}
    chosen = {
        kind: {"answers": choose_answers(each, whole).answers} for kind, each in kinds.items()
    }
    points = [(p, s.model_copy(update=chosen[s.answers, s.answer_range])) for p, s in points]
    settings = points[0][1] if points else choose_answers(settings, whole)
    wanted = [key.strip() for each in ids or () for key in each.split(",")]
    problems = (select(whole, wanted) if wanted else whole)[:limit]

    named, out = bool(out), out or new_run_folder(time.strftime("%Y%m%d-%H%M%S"))
    hidden = [config] if config else []
    try:
        if points:
            _sweep(points, problems, out, resume, hidden, as_json)
        else:
            _solve(settings, problems, out, resume, hidden, show_solution=file is None)
    finally:
        if not named and not any(out.iterdir()):  # the run never began
            out.rmdir()


def _solve(
    settings: "Settings",
    problems: "list[Problem]",
    out: Path,
    resume: bool,
    hidden: list[Path],
    show_solution: bool,
) -> None:
    from aimo.runtime.closing_table import closing_table
    from aimo.solver import AsyncSolver
    from aimo.text import printable, show

    solver = AsyncSolver(settings, log_folder=out, hidden=hidden, keep_messages=show_solution)

    async def solve_and_show(log: "ProblemLog") -> None:
        results = await solver.solve_problems(problems, out, resume, log)
        if solution := results[0].solution:
            show(f"\n{printable(solution)}")
        show(closing_table(results))

    _watch(solver, out, solve_and_show)
    if settings.stop == "never" and any(problem.truth is not None for problem in problems):
        from aimo.analysis.display.report import benchmark_text
        from aimo.analysis.report import build_report
        from aimo.trace_reader import read_trace

        show(f"\n{benchmark_text(build_report(out, read_trace(out)))}\n")
    show(f"Wrote submission.csv and trace.jsonl in {out}")


def _sweep(
    points: "list[tuple[Point, Settings]]",
    problems: "list[Problem]",
    out: Path,
    resume: bool,
    hidden: list[Path],
    as_json: bool,
) -> None:
    from aimo.analysis.display.formatting import sweep_text
    from aimo.analysis.sweep_solver import SweepSolver
    from aimo.text import show

    solver = SweepSolver(points[0][1], log_folder=out, hidden=hidden, keep_messages=False)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        swept = _watch(solver, out, lambda log: solver.sweep(points, problems, out, resume, log))
        show(f"\nWrote a run for each point in {out}\n")
    show(json_text(swept) if as_json else sweep_text(swept))


def _watch(
    solver: "AsyncSolver", out: Path, work: "Callable[[ProblemLog], Coroutine[Any, Any, _T]]"
) -> _T:
    """Runs `work` while showing its progress, and then closes the solver."""
    import asyncio

    from aimo.cli.live_view import live_view
    from aimo.runtime.progress import ProblemLog
    from aimo.text import show

    log = ProblemLog()

    async def work_and_close() -> _T:
        try:
            return await work(log)
        finally:
            await solver.close()

    try:
        with live_view(solver.runners, lambda: f"Solved {log.decided}"):
            return asyncio.run(work_and_close())
    except KeyboardInterrupt:
        show(f"Stopped. Add `--out {out} --resume` to go on.")
        raise
