"""Solves the same problems at each point of a sweep, on one engine."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from aimo.analysis.contrast import contrast, run_variant
from aimo.analysis.sweep import Point, Sweep, differing, legend
from aimo.backends.chat.backend import ChatBackend
from aimo.backends.choice import backend_for_launch, open_model
from aimo.backends.protocol import Backend
from aimo.config.settings import KAGGLE_FIELDS, LAUNCH_FIELDS, Settings
from aimo.errors import UsageError
from aimo.paths import files_read
from aimo.records import Problem
from aimo.runtime.resources import Runtime
from aimo.runtime.run_folder import RunFolder
from aimo.runtime.runner import Listener
from aimo.sandbox.pool import KernelPool
from aimo.serving.server_pool import ServerPool
from aimo.solver import AsyncSolver
from aimo.text import printable, show
from aimo.trace import FILE_NAME

# A connection to servers that already run is made anew for each point. An engine of ours is not.
_CONNECTION_FIELDS = (
    *("profile", "model_path", "served_model_name", "backend", "base_url", "context_tokens"),
    *("batch_size", "kv_cache_tokens", "session_timeout", "stall_timeout"),
)
KERNEL_FIELDS = (
    *("python", "workers", "preload", "function_timeout", "readable_paths", "allow_unconfined"),
    *("jupyter_timeout", "sandbox_timeout", "output_chars", "mpmath_digits"),
    *("kernel_memory_mb", "kernel_file_mb"),
)


class SweepSolver(AsyncSolver):
    """Keeps its engine, its grader and, if their settings stay, its pool of kernels."""

    async def sweep(
        self,
        points: Sequence[tuple[Point, Settings]],
        problems: Sequence[Problem],
        out: Path,
        resume: bool,
        listener: Listener,
    ) -> Sweep:
        """Each point's run gets a folder in `out`. What can be refused is, before the first."""
        await asyncio.to_thread(_check_settings, [settings for _, settings in points])
        if (out / FILE_NAME).exists():
            raise UsageError(f"{out} holds an earlier run. Choose another folder.")
        folders = [out / point.folder for point, _ in points]
        for folder, (_, settings) in zip(folders, points, strict=True):
            if folder.exists():
                RunFolder(folder, settings, problems, resume).close()
        self._kernels = await self._resources.enter_async_context(AsyncExitStack())
        self._connection = await self._resources.enter_async_context(AsyncExitStack())
        variants = []
        for number, (point, self.settings) in enumerate(points):
            show(printable(f"\nPoint {number + 1} of {len(points)}: {point.name}"))
            results = await self.solve_problems(problems, folders[number], resume, listener)
            variants.append(run_variant(point.name, results, point.values))
        notes = legend([point for point, _ in points])
        return Sweep(contrast(variants), notes, [str(folder) for folder in folders])

    async def _start(self, settings: Settings, problems: Sequence[Problem]) -> Runtime:
        if last := self._runtime:
            servers, backend = await self._open_model(settings, last.servers)
            kernels = last.kernels
            if differing([dict(last.settings), dict(settings)], KERNEL_FIELDS):
                await self._kernels.aclose()
                pool = KernelPool(settings, [*self._hidden, *files_read])
                kernels = await self._kernels.enter_async_context(pool) if settings.python else None
            self._runtime = replace(
                last, settings=settings, servers=servers, backend=backend, kernels=kernels
            )
        return await super()._start(settings, problems)

    async def _open_model(
        self, settings: Settings, engine: ServerPool
    ) -> tuple[ServerPool, Backend]:
        """A new back end: on a new connection to servers that already run, or on our engine."""
        if settings.base_url:
            await self._connection.aclose()
            opened = await self._connection.enter_async_context(open_model(settings, self._note))
            await opened[0].read_counters()  # in order to count from here
            return opened
        backend = await asyncio.to_thread(backend_for_launch, settings)
        if isinstance(backend, ChatBackend):
            await backend.adapt(engine, self._note)
        return engine, backend


def _check_settings(points: Sequence[Settings]) -> None:
    """Refuses a sweep over fields that would not take effect."""
    fields = [dict(settings) for settings in points]
    if names := differing(fields, (*KAGGLE_FIELDS, "fallback_answer")):
        raise UsageError(f"Only Kaggle uses {', '.join(names)}, so a sweep would change nothing.")
    if all(settings.base_url for settings in points):
        if names := differing(fields, LAUNCH_FIELDS):
            raise UsageError(f"The servers run already, so {', '.join(names)} can't be swept.")
    elif names := differing(fields, (*LAUNCH_FIELDS, *_CONNECTION_FIELDS)):
        raise UsageError(
            f"A sweep runs on one engine, so {', '.join(names)} can't be swept. "
            "Make a run for each value, and use `aimo compare`."
        )
    else:
        for settings in points:
            backend_for_launch(settings)
