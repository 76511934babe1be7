"""The checks behind `aimo doctor`. Each uses the code that a run would."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from aimo.backends.choice import backend_for_launch, open_model
from aimo.backends.protocol import Opening, Sampling
from aimo.config.profiles import PROFILES
from aimo.config.settings import Settings
from aimo.errors import AimoError
from aimo.sandbox.pool import KernelPool
from aimo.serving.download import missing_bytes
from aimo.serving.install import find_installation
from aimo.serving.server import ServerFault

_TRIAL_TOKENS = 16


@dataclass(frozen=True)
class Diagnosis:
    part: str
    ok: bool
    text: str  # what was found or, after a failure, how to mend it


def diagnose(settings: Settings) -> list[Diagnosis]:
    findings = [
        Diagnosis("profile", True, f"{settings.profile}: {PROFILES[settings.profile].summary}")
    ]

    def check(part: str, probe: Callable[[], str]) -> None:
        try:
            findings.append(Diagnosis(part, True, probe()))
        except AimoError as error:
            findings.append(Diagnosis(part, False, str(error)))

    if settings.base_url:
        check("engine", lambda: asyncio.run(check_servers(settings)))
    else:
        check("engine", lambda: _check_engine(settings))
        check("model", lambda: _check_weights(settings))
        check("back end", lambda: _check_backend(settings))
    check(
        "sandbox",
        lambda: asyncio.run(_check_sandbox(settings.model_copy(update={"allow_unconfined": True}))),
    )
    check("confinement", lambda: asyncio.run(_check_confinement(settings)))
    return findings


async def check_servers(settings: Settings) -> str:
    """Says what the servers give, by a short turn of the model on each."""
    notes: list[str] = []
    async with open_model(settings, notes.append) as (servers, backend):
        if any(map(servers.is_failing, servers.servers)):
            raise AimoError(" ".join(notes))
        silent = f"{servers.model} is listed but generates nothing. See the server's log."
        # The chat back end has had a reply already, however slow the server is.
        if backend.name != "chat" and not await servers.responds():
            raise AimoError(silent)
        opening = Opening("Be brief.", "What is 6 * 7?", "Runs Python.")
        sampling = Sampling(settings.seed, 1.0, default=True)
        sessions = [backend.open(opening, sampling, servers, settings) for _ in servers.servers]
        try:
            await asyncio.gather(*(session.generate(_TRIAL_TOKENS) for session in sessions))
        except ServerFault as fault:
            raise AimoError(f"{servers.model} fails on a real request. {fault}") from None
        if not all(session.sampled for session in sessions):
            raise AimoError(silent)
        kinds = " and ".join(sorted({server.kind for server in servers.servers}))
        logprobs = all(session.entropies for session in sessions)
        facts = (
            f"model {servers.model} generates on {kinds.replace('API', 'a chat API')}",
            f"the {backend.name} back end",
            backend.summary,
            f"{servers.context_tokens:,} tokens of context",
            f"{servers.batch_size} at once",
            "logprobs" if logprobs else "no logprobs, so the vote goes by counts",
        )
        return " ".join(["; ".join(facts) + ".", *notes])


def _check_engine(settings: Settings) -> str:
    installation = find_installation(settings)
    if not (version := installation.version()):
        raise AimoError(
            f"{installation.python} has no vLLM. Unset engine_python; run `aimo setup`."
        )
    return f"vLLM {'.'.join(map(str, version))} in {installation.python}"


def _check_weights(settings: Settings) -> str:
    if size := missing_bytes(settings.model_path):
        raise AimoError(f"{settings.model_path} lacks {size / 1e9:.1f} GB. Run `aimo setup`.")
    return settings.model_path


def _check_backend(settings: Settings) -> str:
    name = backend_for_launch(settings).name
    return f"{name}. To try a real call, start `aimo serve` and pass its --base-url"


async def _check_sandbox(settings: Settings) -> str:
    async with KernelPool(settings.model_copy(update={"workers": 1})) as pool:
        kernel = await pool.acquire()
        cell = await kernel.run("print('sympy', sp.__version__, 'and numpy', np.__version__)")
        kernel.close()
    if cell.failed:
        raise AimoError(f"{cell.output} Install the project again.")
    return f"a Jupyter kernel runs, with {cell.output.strip()}"


async def _check_confinement(settings: Settings) -> str:
    async with KernelPool(settings.model_copy(update={"workers": 1})) as pool:
        return pool.confinement
