"""Connects to the model's servers, or starts one, and chooses the back end that suits them."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from aimo.backends.protocol import Backend
from aimo.config.families import GPT_OSS, Family
from aimo.config.settings import Settings
from aimo.errors import UsageError
from aimo.serving.checkpoint import Checkpoint
from aimo.serving.connect import connect, launch
from aimo.serving.install import Installer, find_installation
from aimo.serving.server import Refusal, Server, ServerFault
from aimo.serving.server_pool import ServerPool
from aimo.serving.weights import model_folder

# The fields of a request that hold the conversation, or say how the reply travels.
_OWN_FIELDS = {"model", "messages", "prompt", "tools", "stream", "n"}
_OWN_FIELDS |= {"max_tokens", "max_completion_tokens", "return_token_ids"}


@asynccontextmanager
async def open_model(
    settings: Settings,
    notify: Callable[[str], None],
    installers: Sequence[Installer] = (),
    log_folder: Path | None = None,
    before_launch: Callable[[Backend], None] | None = None,
) -> AsyncIterator[tuple[ServerPool, Backend]]:
    """Without `base_url` it starts vLLM, trying `installers` in turn, and logs to `log_folder`."""
    if settings.base_url:
        async with connect(settings, notify) as servers:
            harmony = await _suits_harmony(servers)
            backend = await asyncio.to_thread(_backend, settings, servers.family, harmony)
            await backend.adapt(servers, notify)
            yield servers, backend
        return
    backend = await asyncio.to_thread(backend_for_launch, settings)
    if before_launch:
        before_launch(backend)
    if not installers:
        installation = find_installation(settings)
        installers = [lambda: installation]
    weights = await asyncio.to_thread(model_folder, settings.model_path)
    log_path = (log_folder or Path(tempfile.mkdtemp(prefix="aimo-log-"))) / "vllm.log"
    async with launch(settings, weights, installers, log_path, notify) as servers:
        await backend.adapt(servers, notify)
        yield servers, backend


def backend_for_launch(settings: Settings) -> Backend:
    """The back end for the vLLM that the solver would start."""
    model = Checkpoint.named_in(settings)
    if settings.backend == "harmony" and not model.gpt_oss:
        raise UsageError(f"backend=harmony is for gpt-oss, and {settings.model_path} is not.")
    return _backend(settings, model.family, model.gpt_oss and settings.backend != "chat")


def _backend(settings: Settings, family: Family | None, harmony: bool) -> Backend:
    if own := sorted(_OWN_FIELDS & settings.extra_body.keys()):
        raise UsageError(f"extra_body may not hold {', '.join(own)}, which the solver sets.")
    family = GPT_OSS if harmony else family
    if family and family.efforts and settings.reasoning_effort not in (None, *family.efforts):
        efforts = ", ".join(family.efforts)
        raise UsageError(f"reasoning_effort for {family.name} is one of: {efforts}.")
    if not harmony:
        from aimo.backends.chat.backend import ChatBackend

        return ChatBackend(settings)
    from aimo.backends.harmony.session import HarmonyBackend

    return HarmonyBackend(settings)


async def _suits_harmony(servers: ServerPool) -> bool:
    """Whether the model is gpt-oss and the servers take token ids, unless the user has chosen."""
    server, chosen = servers.take(), servers.settings.backend
    servers.release(server)
    if chosen == "chat":
        return False
    if not servers.gpt_oss and server.kind == "vLLM":  # a fine-tune may have any name
        request = {"model": servers.model, "prompt": "<|channel|>", "add_special_tokens": False}
        if (await server.ask("tokenize", request)).get("tokens") == [200_005]:
            servers.family = GPT_OSS
    if chosen == "auto":
        return servers.gpt_oss and await _takes_token_ids(server, servers.model)
    if servers.family not in (None, GPT_OSS):
        raise UsageError(f"backend=harmony is for gpt-oss, and {servers.model} is not.")
    if not await _takes_token_ids(server, servers.model):
        raise UsageError(f"backend=harmony needs token ids, which {server.url} does not give.")
    return True


async def _takes_token_ids(server: Server, model: str) -> bool:
    """Asks for one token. If the server is too busy to tell, its kind decides."""
    if server.kind in ("llama-server", "Ollama"):
        return False
    request = {"model": model, "prompt": [0], "max_tokens": 1, "return_token_ids": True}
    try:
        async with asyncio.timeout(3), aclosing(server.lines("completions", request)) as reads:
            async for lines in reads:
                if frames := [line for line in lines if b'"choices"' in line]:
                    return b'"token_ids"' in frames[0]
    except (ServerFault, TimeoutError) as fault:
        if isinstance(fault, Refusal) and fault.status in (404, 405):
            return False
    return server.kind == "vLLM"
