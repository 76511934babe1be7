"""Opens the servers and the kernels side by side, and closes both whatever happens."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aimo.answers.integer import IntegerFormat
from aimo.answers.protocol import AnswerFormat
from aimo.backends.choice import open_model
from aimo.backends.protocol import Backend
from aimo.config.profiles import PROFILES
from aimo.config.settings import Settings
from aimo.sandbox.pool import KernelPool
from aimo.sandbox.user_preload import UserPreload
from aimo.serving.install import Installer
from aimo.serving.server_pool import ServerPool

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runtime:
    """What all attempts share."""

    settings: Settings
    servers: ServerPool
    backend: Backend
    kernels: KernelPool | None  # there are none without `python`
    answers: AnswerFormat
    startup: float = 0.0  # the seconds that opening them took

    @property
    def preload(self) -> UserPreload | None:
        return self.kernels.preload if self.kernels else None

    @property
    def preloaded(self) -> str:
        """What the model is told of the user's preload."""
        return self.preload.description if self.preload else ""

    @property
    def confinement(self) -> str:
        return self.kernels.confinement if self.kernels else "none, since Python is off"


@asynccontextmanager
async def open_runtime(
    settings: Settings,
    hidden: Sequence[Path],
    installers: Sequence[Installer],
    log_folder: Path | None,
    notify: Callable[[str], None],
    before_launch: Callable[[Backend], None],
) -> AsyncIterator[Runtime]:
    """`before_launch` may refuse the run before vLLM takes its minutes to start."""
    log.info("Profile %s: %s.", settings.profile, PROFILES[settings.profile].summary)
    began = time.monotonic()
    opening = open_model(settings, notify, installers, log_folder, before_launch)
    kernels = KernelPool(settings, hidden) if settings.python else None
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.TaskGroup() as group:
                if kernels:
                    group.create_task(stack.enter_async_context(kernels))
                model = group.create_task(stack.enter_async_context(opening))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        servers, backend = model.result()
        await servers.read_counters()  # in order to count from here
        context = f"{servers.context_tokens:,}"
        log.info(
            "Model: %s (%s back end, %s tokens of context).", servers.model, backend.name, context
        )
        answers = IntegerFormat(*settings.answer_range)
        runtime = Runtime(settings, servers, backend, kernels, answers, time.monotonic() - began)
        log.info("Sandbox: %s", runtime.confinement)
        yield runtime
