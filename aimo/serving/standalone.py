"""Keeps a vLLM running on one port for other processes to use."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from aimo.config.settings import Settings
from aimo.serving.checkpoint import Checkpoint
from aimo.serving.engine import Engine, Launch, free_port
from aimo.serving.install import Installation
from aimo.serving.server import Server, open_session


async def serve(
    settings: Settings,
    folder: Path,
    installation: Installation,
    log_path: Path,
    port: int,
    notify: Callable[[str], None],
    on_ready: Callable[[str], None],
) -> NoReturn:
    """Starts vLLM, passes its base URL to `on_ready`, and supervises it until it is cancelled."""

    async def describe(launch: Launch) -> None:
        notify(f"Serving {launch.card.id} with a context of {launch.card.max_model_len} tokens.")

    # With its parsers on, the engine serves either back end.
    settings = settings.model_copy(update={"backend": "chat"})
    async with open_session(settings) as session:
        server = Server(session, "", notify)
        installers = [lambda: installation]
        model = Checkpoint.read(folder, settings)
        engine = Engine(
            settings, model, server, installers, log_path, notify, describe, port or free_port()
        )
        async with engine.running():
            on_ready(server.url)
            await _watch(engine, server, settings.stall_timeout)


async def _watch(engine: Engine, server: Server, seconds: float) -> NoReturn:
    """Has the engine probed whenever its counters stand still, as they do in a hang.

    A busy engine is never probed, since the probe would wait in its queue and pass for a hang.
    """
    before = None
    while True:
        await asyncio.sleep(seconds)
        metrics = await server.metrics()
        # None means no reply. No count means flags that turn the statistics off.
        now = metrics.counters.get("generation_tokens", "no count") if metrics else None
        if now == before != "no count":
            engine.suspect()
        before = now
