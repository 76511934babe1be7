"""Makes a `ServerPool`: of a vLLM that it starts, or of the servers in `base_url`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from urllib.parse import quote

from aimo.config.families import GPT_OSS, family_of, first_family
from aimo.config.settings import Settings
from aimo.errors import AimoError, UsageError
from aimo.serving.checkpoint import Checkpoint
from aimo.serving.engine import Engine
from aimo.serving.install import Installer
from aimo.serving.server import ModelCard, Refusal, Server, ServerFault, ServerKind, open_session
from aimo.serving.server_pool import ServerPool, shortest_context

_OWNERS: dict[str | None, ServerKind] = {
    "vllm": "vLLM",
    "llamacpp": "llama-server",
    "sglang": "SGLang",
}


@asynccontextmanager
async def launch(
    settings: Settings,
    folder: Path,
    installers: Sequence[Installer],
    log_path: Path,
    notify: Callable[[str], None],
) -> AsyncIterator[ServerPool]:
    """Starts vLLM on the weights in `folder`, and ends it afterwards."""
    async with open_session(settings) as session:
        server = Server(session, "", cache(notify))  # the cache lets each note through once
        model = Checkpoint.read(folder, settings)
        limits = settings.context_tokens, settings.batch_size
        pool = ServerPool(settings, "", model.family, [server], *limits)
        pool.engine = Engine(settings, model, server, installers, log_path, notify, pool.adopt)
        async with pool.engine.running():
            yield pool


@asynccontextmanager
async def connect(settings: Settings, notify: Callable[[str], None]) -> AsyncIterator[ServerPool]:
    """Connects to the servers in `base_url`. One must be up; the others may join in later."""
    key = settings.api_key.get_secret_value() if settings.api_key else None
    async with open_session(settings) as session:
        notify_once = cache(notify)
        servers = [Server(session, url, notify_once, key) for url in settings.base_url]
        replies = await asyncio.gather(*(_card(server, settings) for server in servers))
        cards = [reply for reply in replies if isinstance(reply, ModelCard)]
        if not cards:
            raise AimoError(f"No server answered. {' '.join(map(str, replies))}")
        if len(names := {card.id for card in cards}) > 1:
            raise AimoError(f"The servers have different models: {', '.join(sorted(names))}.")
        name = cards[0].id
        stated = settings.model_path if "model_path" in settings.model_fields_set else ""
        family = first_family(stated, cards[0].root, name)
        if family_of(name) is GPT_OSS:
            family = GPT_OSS
        slots = sum(_slots(server, settings) for server in servers)
        limits = shortest_context(settings, cards, family), slots
        pool = ServerPool(settings, name, family, servers, *limits)
        await pool.read_counters()
        for server, reply in zip(servers, replies, strict=True):
            if isinstance(reply, ServerFault):
                notify(f"Going on without {reply}")
                pool.report_failure(server)
        yield pool


def _slots(server: Server, settings: Settings) -> int:
    if server.kind == "Ollama" and "batch_size" not in settings.chosen:
        return 1  # its default. It does not tell its OLLAMA_NUM_PARALLEL
    return min(settings.batch_size, server.slots or settings.batch_size)


async def _card(server: Server, settings: Settings) -> ModelCard | ServerFault:
    """Finds the model on a server, and finds out which program the server is."""
    wanted = settings.served_model_name
    if not wanted and "model_path" in settings.model_fields_set:
        # A local folder only says what kind of model it is; a name says which model is meant.
        wanted = None if Path(settings.model_path).is_dir() else settings.model_path
    try:
        cards = await server.models()
    except Refusal as refusal:
        if not server.url.endswith("/v1"):
            raise AimoError(f"{refusal} A base_url ends in /v1.") from None
        if refusal.status not in (404, 405):
            raise AimoError(str(refusal)) from None
        if not wanted:
            raise AimoError(f"{refusal} If it lists no models, name one with --model.") from None
        cards = [ModelCard(wanted)]
    except ServerFault as fault:
        return fault
    card = _choose(server, cards, wanted)
    server.kind = _OWNERS.get(card.owned_by) or await _unnamed_kind(server, card)
    if server.kind == "llama-server":
        props = await server.ask(f"props?model={quote(card.id)}")
        match props:
            case {"total_slots": int(slots)} if slots > 0:
                server.slots = slots
        match props:
            case {"default_generation_settings": {"n_ctx": int(size)}} if size > 0:
                card.max_model_len = size
    return card


def _choose(server: Server, cards: Sequence[ModelCard], wanted: str | None) -> ModelCard:
    served = ", ".join(card.id for card in cards[:20]) + (", …" if cards[20:] else "") or "nothing"
    if not wanted and len({card.root or card.id for card in cards}) > 1:
        raise UsageError(f"{server.url} serves several models. Choose one with --model: {served}.")
    for card in cards:
        if not wanted or wanted in (card.id, card.root, card.id.removesuffix(":latest")):
            return card
    raise AimoError(f"{server.url} does not serve {wanted or 'a model'}. It serves: {served}.")


async def _unnamed_kind(server: Server, card: ModelCard) -> ServerKind:
    if card.max_model_len:
        return "vLLM"
    if isinstance(card.meta, dict) and "n_ctx" in card.meta:
        return "llama-server"
    return "Ollama" if "models" in await server.ask("api/ps") else "API"
