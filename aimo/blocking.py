"""`Solver`, the Python API as blocking calls, and the thread on which it runs an `AsyncSolver`."""

import asyncio
import threading
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

from aimo.config.settings import Settings
from aimo.records import Problem, Result
from aimo.runtime.resources import Runtime
from aimo.runtime.runner import Listener
from aimo.serving.install import Installer
from aimo.solver import AsyncSolver

T = TypeVar("T")


class Solver:
    """An `AsyncSolver` on a thread of its own, so that its calls block. It works inside Jupyter."""

    def __init__(
        self,
        cfg: object = None,
        *,
        log_folder: Path | None = None,
        hidden: Sequence[Path] = (),
        installers: Sequence[Installer] = (),
    ) -> None:
        self.core = AsyncSolver(cfg, log_folder=log_folder, hidden=hidden, installers=installers)
        self.loop = LoopThread()

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def settings(self) -> Settings:
        return self.core.settings

    def start(self, problems: Sequence[Problem] = ()) -> Runtime:
        return self.loop.call(self.core.start(problems))

    def close(self) -> None:
        self.loop.close(self.core.close())

    def solve(self, text: str) -> Result:
        return self.loop.call(self.core.solve(text))

    def solve_all(
        self,
        problems: Iterable[str | Mapping[str, object] | Problem],
        out: Path | str | None = None,
        *,
        resume: bool = False,
        listener: Listener | None = None,
    ) -> list[Result]:
        return self.loop.call(self.core.solve_all(problems, out, resume=resume, listener=listener))


class LoopThread:
    """An event loop on a thread that starts with the first call, and again after `close`."""

    def __init__(self) -> None:
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
        self._calls: set[asyncio.Task[Any]] = set()

    def call(self, work: Awaitable[T]) -> T:
        """Block until `work` is done. Ctrl-C cancels it."""
        future = asyncio.run_coroutine_threadsafe(self._tracked(work), self._loop())
        try:
            return future.result()
        except KeyboardInterrupt:
            self._cancel()
            raise

    def close(self, last_work: Awaitable[None]) -> None:
        """Cancel the calls under way, do `last_work`, and end the thread."""
        self._cancel()
        self.call(last_work)
        assert self._running
        (loop, thread), self._running = self._running, None
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

    def _loop(self) -> asyncio.AbstractEventLoop:
        if not self._running:
            loop = asyncio.new_event_loop()
            self._running = (
                loop,
                threading.Thread(target=loop.run_forever, name="aimo", daemon=True),
            )
            self._running[1].start()
        return self._running[0]

    async def _tracked(self, work: Awaitable[T]) -> T:
        task = asyncio.current_task()
        assert task
        self._calls.add(task)
        try:
            return await work
        finally:
            self._calls.remove(task)

    def _cancel(self) -> None:
        """Cancel the calls under way, and wait until they have cleaned up."""

        async def cancel() -> None:
            for task in self._calls:
                task.cancel()
            await asyncio.gather(*self._calls, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(cancel(), self._loop()).result()
