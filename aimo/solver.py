"""`AsyncSolver`: the Python API, and what the commands and the notebook call."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Self

from aimo.answers.integer import IntegerFormat
from aimo.answers.protocol import AnswerFormat
from aimo.backends.protocol import Backend
from aimo.config.loader import resolve
from aimo.config.settings import Settings
from aimo.errors import AimoError, UsageError
from aimo.paths import files_read
from aimo.records import Problem, Result
from aimo.runtime.answer_choice import choose_answers, with_answers_described
from aimo.runtime.attempt_spec import check_fits
from aimo.runtime.resources import Runtime, open_runtime
from aimo.runtime.run_folder import RunFolder
from aimo.runtime.runner import Listener, Runner, clock_for
from aimo.serving.install import Installer
from aimo.text import encodable

if TYPE_CHECKING:
    from aimo.runtime.grader import Grader

log = logging.getLogger(__name__)


class AsyncSolver:
    """Owns the engine and the kernels, from `start` (or `async with`) until `close`.

    `cfg` is a `CFG` class, a mapping, `Settings` or the path of a config.py. vLLM's log goes to
    `log_folder`. Kernels can't read `hidden`. `installers` give the vLLM installations to try.
    Without `keep_messages`, only the trace has the attempts' messages, which saves memory.
    """

    def __init__(
        self,
        cfg: object = None,
        *,
        log_folder: Path | None = None,
        hidden: Sequence[Path] = (),
        installers: Sequence[Installer] = (),
        keep_messages: bool = True,
    ) -> None:
        self.settings = resolve(cfg)
        self.runners: list[Runner] = []  # the runs that are under way
        config = cfg if isinstance(cfg, str | os.PathLike) else None
        self._hidden = {Path(path) for path in (*hidden, log_folder, config) if path}
        self._log_folder = log_folder
        self._installers = installers
        self._keep_messages = keep_messages
        self._runtime: Runtime | None = None
        self._grader: Grader | None = None
        self._resources = AsyncExitStack()
        self._starting = asyncio.Lock()
        self._notes: list[str] = []  # those that no run has taken yet

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as on_failure:  # a refusal may come after the engine's start
            on_failure.push_async_callback(self.close)
            await self.start()
            on_failure.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(self, problems: Sequence[Problem] = ()) -> Runtime:
        """Start the engine, unless it runs. Any of `problems` that can't fit is refused first."""
        return await self._start(choose_answers(self.settings, problems), problems)

    async def _start(self, settings: Settings, problems: Sequence[Problem]) -> Runtime:
        answers = await self._answer_format(settings)
        settings = with_answers_described(settings, answers)

        def check(backend: Backend, context_tokens: int = settings.context_tokens) -> None:
            for problem in problems:
                check_fits(problem, backend, settings, context_tokens)

        if check_settings := settings.method_info.check:
            resolve_name(check_settings)(settings)
        hidden = [*self._hidden, *files_read]
        async with self._starting:
            self._runtime = self._runtime or await self._resources.enter_async_context(
                open_runtime(
                    settings, hidden, self._installers, self._log_folder, self._note, check
                )
            )
            if kernels := self._runtime.kernels:
                await kernels.hide(hidden)
                await kernels.use_preload(settings)
        if settings.method_info.rewinds and not self._runtime.backend.rewinds:
            raise UsageError(
                f"method={settings.method} needs a server that continues a half-written reply, "
                "such as vLLM. This one does not, with this model."
            )
        check(self._runtime.backend, self._runtime.servers.context_tokens)
        return replace(self._runtime, settings=settings, answers=answers)

    async def close(self) -> None:
        self._runtime = self._grader = None
        await self._resources.aclose()

    async def solve(self, text: str) -> Result:
        """Solve one problem, in one problem's share of the clock. See `Result.answer`."""
        if self.settings.repeats > 1:
            raise UsageError("solve gives one result; with repeats, use solve_all.")
        [result] = await self.solve_all([Problem("1", encodable(text))])
        return result

    async def solve_all(
        self,
        problems: Iterable[str | Mapping[str, object] | Problem],
        out: Path | str | None = None,
        *,
        resume: bool = False,
        listener: Listener | None = None,
    ) -> list[Result]:
        """Solve each statement, row or `Problem`. `out` gets the trace and submission.csv."""
        from aimo.datasets.problems import as_problems

        return await self.solve_problems(as_problems(problems), out, resume, listener)

    async def solve_problems(
        self,
        problems: Sequence[Problem],
        out: Path | str | None = None,
        resume: bool = False,
        listener: Listener | None = None,
    ) -> list[Result]:
        """Do as `solve_all` does, for problems that need no reading or checking."""
        settings = choose_answers(self.settings, problems)
        places = {problem.id: place for place, problem in enumerate(problems)}
        keep = self._keep_messages
        folder = RunFolder(Path(out), settings, problems, resume, keep) if out else None
        results = folder.done if folder else []
        try:
            if len(results) < len(problems) * self.settings.repeats:
                elapsed = max((result.ended for result in results), default=0)
                self._hidden.update([Path(out)] if out else [])
                runtime = await self._start(settings, problems)
                async with self._run(runtime, len(problems), elapsed, folder, listener) as runner:
                    results = await runner.solve_all(problems, results, keep)
        finally:
            written = not folder or folder.close()
        if not written:
            raise AimoError(f"submission.csv could not be written to {out}; --resume tries again.")
        attempts = [attempt for result in results for attempt in result.attempts]
        if attempts and not any(attempt.tokens for attempt in attempts):
            raise AimoError("No attempt got a token from the model.")
        return sorted(results, key=lambda result: (result.repeat, places[result.problem.id]))

    async def open_contest(
        self, started: float, out: Path | None = None, listener: Listener | None = None
    ) -> Callable[[Problem], Awaitable[Result]]:
        """Begin a run of `problem_count` problems that arrive one by one, until `close`.

        Its clock began at `started`, on `time.monotonic`. Returns the function that solves one.
        """
        self._hidden.update([out] if out else [])
        settings = choose_answers(self.settings, ())
        runtime = await self._start(settings, ())
        folder = RunFolder(out, settings) if out else None
        if folder:
            self._resources.callback(folder.close)
        elapsed = time.monotonic() - started
        run = self._run(runtime, settings.problem_count, elapsed, folder, listener)
        runner = await self._resources.enter_async_context(run)

        async def solve_next(problem: Problem) -> Result:
            check_fits(problem, runtime.backend, settings, runtime.servers.context_tokens)
            return await runner.solve_next(problem)

        return solve_next

    @asynccontextmanager
    async def _run(
        self,
        runtime: Runtime,
        count: int,
        elapsed: float,
        folder: RunFolder | None,
        listener: Listener | None,
    ) -> AsyncIterator[Runner]:
        if folder:
            folder.begin(runtime, clock_for(self.settings, count * self.settings.repeats))
        listeners: list[Listener] = [each for each in (folder, listener) if each]
        async with Runner(runtime, count, listeners, elapsed) as runner:
            while self._notes:
                runner.note(self._notes.pop(0))
            self.runners.append(runner)
            try:
                yield runner
            finally:
                self.runners.remove(runner)

    async def _answer_format(self, settings: Settings) -> AnswerFormat:
        if settings.answers != "math":
            return IntegerFormat(*settings.answer_range)
        from aimo.answers.math import MathFormat
        from aimo.runtime.grader import Grader

        async with self._starting:
            grader = Grader(settings, [*self._hidden, *files_read])
            self._grader = self._grader or await self._resources.enter_async_context(grader)
            await self._grader.start()  # so that a broken one costs no GPU time
        return MathFormat(self._grader)

    def _note(self, text: str) -> None:
        log.warning("%s", text)
        for runner in self.runners:
            runner.note(text)
        if not self.runners:
            self._notes.append(text)
