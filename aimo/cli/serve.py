"""`aimo serve`."""

import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from aimo.cli.options import ConfigOption, ModelOption, SetOption, settings_from


def serve(
    model: ModelOption = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="On 127.0.0.1. [default: a free one]")
    ] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Start vLLM, print its base URL, and keep it running until Ctrl-C."""
    import asyncio

    from aimo.serving import standalone
    from aimo.serving.install import find_installation
    from aimo.serving.weights import model_folder
    from aimo.text import printable

    # The base_url in a config is for the runs that will use this engine.
    settings = settings_from(config, assignments, model_path=model, base_url=())
    installation = find_installation(settings)
    folder = model_folder(settings.model_path)
    log_path = Path(tempfile.mkdtemp(prefix="aimo-log-"), "vllm.log")

    def notify(text: str) -> None:
        print(printable(text), file=sys.stderr)

    def announce(url: str) -> None:
        print(url, flush=True)

    async def serve_until_stopped() -> None:
        serving = asyncio.create_task(
            standalone.serve(settings, folder, installation, log_path, port or 0, notify, announce)
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving

    asyncio.run(serve_until_stopped())
