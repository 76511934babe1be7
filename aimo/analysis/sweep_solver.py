"""Solves the same problems at each point of a sweep, on one engine."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from aimo.analysis.contrast import contrast, run_variant
from aimo.analysis.sweep import Point, Sweep, differing, legend
from aimo.backends.chat.backend import ChatBackend
from aimo.backends.choice import backend_for_launch
from aimo.config.settings import Settings
from aimo.errors import UsageError
from aimo.paths import files_read
from aimo.records import Problem
from aimo.runtime.resources import Runtime
from aimo.runtime.run_folder import RunFolder
from aimo.runtime.runner import Listener
from aimo.sandbox.pool import KernelPool
from aimo.solver import AsyncSolver
from aimo.text import printable, show
from aimo.trace import FILE_NAME

_KAGGLE_FIELDS = ("competition", "docker_image", "input_root", "wheels_path", "validation_file")
_LAUNCH_FIELDS = (
    *("engine_python", "engine_args", "dtype", "kv_cache_dtype", "gpu_memory_utilization"),
    *("stream_interval", "server_timeout"),
)
# A connection to servers that already run is made anew for each point. An engine of ours is not.
_CONNECTION_FIELDS = (
    *("profile", "model_path", "served_model_name", "backend", "base_url", "context_tokens"),
    *("batch_size", "kv_cache_tokens", "session_timeout", "stall_timeout"),
)


class SweepSolver(AsyncSolver):
    """Keeps its engine from one point to the next, and makes the back end and kernels anew."""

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
        variants = []
        for number, (point, self.settings) in enumerate(points):
            show(printable(f"\nPoint {number + 1} of {len(points)}: {point.name}"))
            results = await self.solve_problems(problems, folders[number], resume, listener)
            variants.append(run_variant(point.name, results, point.values))
            if self.settings.base_url:
                await self.close()
        notes = legend([point for point, _ in points])
        return Sweep(contrast(variants), notes, [str(folder) for folder in folders])

    async def _start(self, settings: Settings, problems: Sequence[Problem]) -> Runtime:
        running = self._runtime is not None
        runtime = await super()._start(settings, problems)
        if not running:
            return runtime
        backend = await asyncio.to_thread(backend_for_launch, runtime.settings)
        if isinstance(backend, ChatBackend):
            await backend.adapt(runtime.servers, self._note)
        await self._kernels.aclose()
        kernels = None
        if settings.python:
            pool = KernelPool(runtime.settings, [*self._hidden, *files_read])
            kernels = await self._kernels.enter_async_context(pool)
            await kernels.use_preload(runtime.settings)
        return replace(runtime, backend=backend, kernels=kernels)


def _check_settings(points: Sequence[Settings]) -> None:
    """Refuses a sweep over fields that would not take effect."""
    fields = [dict(settings) for settings in points]
    if names := differing(fields, (*_KAGGLE_FIELDS, "fallback_answer")):
        raise UsageError(f"Only Kaggle uses {', '.join(names)}, so a sweep would change nothing.")
    if all(settings.base_url for settings in points):
        if names := differing(fields, _LAUNCH_FIELDS):
            raise UsageError(f"The servers run already, so {', '.join(names)} can't be swept.")
    elif names := differing(fields, (*_LAUNCH_FIELDS, *_CONNECTION_FIELDS)):
        raise UsageError(
            f"A sweep runs on one engine, so {', '.join(names)} can't be swept. "
            "Make a run for each value, and use `aimo compare`."
        )
    else:
        for settings in points:
            backend_for_launch(settings)
