"""Builds vLLM's command line and environment, for releases from 0.11.2 to 0.36."""

import os
import re
from collections.abc import Sequence
from enum import Enum
from pathlib import Path

from aimo.config.settings import Settings
from aimo.serving.checkpoint import Checkpoint
from aimo.serving.install import Installation

_SPECULATION_FLAGS = ("--speculative-config", "-sc", "--spec-method", "--spec-model")
_DRAFT_TOKENS = re.compile(r"(?:num.speculative.tokens|--spec.tokens)\W+(\d+)")
_FEW_CORES = 4  # with more, vLLM's own binding of threads to cores is worth its extra process


class Flags(Enum):
    """Names each set of flags that vLLM can be started with."""

    TUNED = "tuned flags"
    NO_ASYNC = "tuned flags, without async scheduling"
    LOW_MEMORY = "tuned flags, with more memory to spare"
    LOW_MEMORY_NO_ASYNC = "tuned flags, with more memory to spare and without async scheduling"
    PUBLIC = "the public notebook's flags"
    SAFE = "the safest flags"

    @property
    def tuned(self) -> bool:
        """Whether this set is a variant of the tuned flags. Only those include `engine_args`."""
        return self not in (Flags.PUBLIC, Flags.SAFE)

    @property
    def spares_memory(self) -> bool:
        return self not in (Flags.TUNED, Flags.NO_ASYNC)

    @property
    def synchronous(self) -> bool:
        return self in (Flags.NO_ASYNC, Flags.LOW_MEMORY_NO_ASYNC, Flags.SAFE)


def served_name(settings: Settings) -> str:
    return settings.served_model_name or settings.model_path


def arguments(
    settings: Settings, flags: Flags, version: tuple[int, ...], model: Checkpoint, port: int
) -> list[str]:
    """Returns the arguments that make a Python with this version of vLLM serve the model."""
    if version >= (0, 36):
        entry = ["-m", "vllm.entrypoints.cli.main", "serve", str(model.folder)]
    else:  # the CPU build's `vllm serve` is broken, and this is the form proven on Kaggle
        entry = ["-m", "vllm.entrypoints.openai.api_server", "--model", str(model.folder)]
    options: dict[str, object] = {
        "served-model-name": served_name(settings),
        "host": "127.0.0.1",
        "port": port,
        "seed": settings.seed,
        "dtype": settings.dtype,
        "kv-cache-dtype": _kv_cache_dtype(settings, model),
        "max-model-len": _context(settings, flags, version, model),
        "max-num-seqs": settings.batch_size,
        "stream-interval": settings.stream_interval,
    }
    cpu = settings.profile == "cpu"
    # Recurrent layers cache prefixes only with chunked prefill, which the CPU goes without.
    options["no-enable-prefix-caching" if cpu and model.recurrent else "enable-prefix-caching"] = (
        True
    )
    if cpu:
        # The CPU back end crashes when it splits the prompt of a request that has a seed.
        options |= {"enforce-eager": True, "no-enable-chunked-prefill": True}
        if flags.tuned and not model.recurrent:  # a short prompt fills no block of the usual 128
            options["block-size"] = 32
    else:
        options["gpu-memory-utilization"] = _memory_share(settings, flags, version)
        options |= _gpu_options(settings, flags, model)
    if version >= (0, 32):
        if flags.tuned:
            # The default drops sliding-window blocks, so each turn would prefill the last again.
            options["prefix-cache-retention-interval"] = "None"
        if flags.spares_memory and model.gpt_oss and not cpu:  # vLLM refuses it for most experts
            options["moe-backend"] = "marlin"
    options |= _family_options(settings, version, model)
    line = [
        word
        for name, value in options.items()
        if value is not None
        for word in ([f"--{name}"] if value is True else [f"--{name}", str(value)])
    ]
    if flags.tuned:
        line += settings.engine_args
    if flags.synchronous:  # it comes last in order to overrule engine_args
        line.append("--no-async-scheduling")
    return entry + line


def _family_options(
    settings: Settings, version: tuple[int, ...], model: Checkpoint
) -> dict[str, object]:
    """Returns the parsers and flags of the model's family. Harmony needs no parser in vLLM."""
    family = model.family
    if not family or (model.gpt_oss and settings.backend != "chat"):
        return {}
    options: dict[str, object] = {"reasoning-parser": family.reasoning_parser}
    if family.tool_parser:
        options |= {"enable-auto-tool-choice": True, "tool-call-parser": family.tool_parser}
        if version < (0, 32):  # older parsers lose parts of a call that arrive together
            options["stream-interval"] = 1
    return options | dict(family.vllm_options)


def _kv_cache_dtype(settings: Settings, model: Checkpoint) -> str:
    """Returns the KV cache's type. The profile's FP8 is for gpt-oss: it costs others accuracy."""
    wanted = model.gpt_oss or "kv_cache_dtype" in settings.chosen
    return settings.kv_cache_dtype if wanted else "auto"


def _context(
    settings: Settings, flags: Flags, version: tuple[int, ...], model: Checkpoint
) -> int | str:
    """Returns the user's context length, or else one that suits the model and the memory."""
    if model.gpt_oss or "context_tokens" in settings.chosen:
        return settings.context_tokens
    if flags.spares_memory and settings.profile != "cpu" and version >= (0, 17):
        return "auto"  # the longest that the KV cache holds
    return min(settings.context_tokens, model.max_tokens or settings.context_tokens)


def _memory_share(settings: Settings, flags: Flags, version: tuple[int, ...]) -> float | None:
    """Returns the share of GPU memory, or None to let vLLM measure how much is free."""
    large = settings.profile == "h100"
    share = settings.gpu_memory_utilization or (0.99 if large else 0.9)
    if flags is Flags.SAFE:
        return min(share, 0.95 if large else 0.85)
    if flags.tuned and version >= (0, 36) and not settings.gpu_memory_utilization:
        return None
    return min(share, 0.96 if large else 0.87) if flags.spares_memory else share


def _gpu_options(settings: Settings, flags: Flags, model: Checkpoint) -> dict[str, object]:
    # A recurrent model's cache blocks hold thousands of tokens, and a batch must hold a block.
    block_tokens = 8192 if model.recurrent else 0
    if flags is Flags.SAFE:  # no graphs, no compiler, and the least memory beside the KV cache
        return {
            "kv-cache-dtype": "auto",
            "max-num-seqs": min(settings.batch_size, 16),
            "max-num-batched-tokens": max(1024, block_tokens),
            "enforce-eager": True,
        }
    if flags is Flags.PUBLIC:
        return {
            "tensor-parallel-size": 1,
            "max-num-seqs": 256,
            "stream-interval": 200,
            "async-scheduling": True,
            "disable-log-stats": True,
        }
    # Fewer sequences, smaller batches and fewer CUDA graphs all leave more to the KV cache.
    extra = settings.engine_args
    drafts = _DRAFT_TOKENS.findall(" ".join(extra)) or [0]
    step_tokens = (_number(extra, "--max-num-seqs") or settings.batch_size) * (1 + int(drafts[-1]))
    # With speculation, 0.11.2 refuses async scheduling or misaligns logprobs; newer releases decide
    # for themselves. A --config file may ask for speculation too.
    left_to_vllm = speculation_arguments(extra) or _values(extra, "--config")
    return {
        "max-num-batched-tokens": max(2048, step_tokens, block_tokens),
        "max-cudagraph-capture-size": step_tokens,
        "async-scheduling": None if left_to_vllm or flags.synchronous else True,
    }


def _values(line: Sequence[str], *names: str) -> list[str]:
    """Returns the values given to these flags, in any spelling that vLLM's parser accepts.

    It accepts underscores for dashes, a prefix of the name, `--name=value` and `--name.key value`.
    """
    values = []
    for word, following in zip(line, [*line[1:], ""], strict=False):
        flag, equals, value = word.partition("=")
        flag = flag.partition(".")[0].replace("_", "-")
        shortened = flag.startswith("--") and len(flag) > 2
        if any(name == flag or (shortened and name.startswith(flag)) for name in names):
            values.append(value if equals else following)
    return values


def _number(line: Sequence[str], *names: str) -> int | None:
    values = _values(line, *names)
    return int(values[-1]) if values and values[-1].isdecimal() else None


def speculation_arguments(line: Sequence[str]) -> list[str]:
    """Returns the values of the flags that turn speculative decoding on."""
    return _values(line, *_SPECULATION_FLAGS)


def asks_for_async_scheduling(line: Sequence[str]) -> bool:
    return bool(_values(line, "--async-scheduling")) and not _values(line, "--no-async-scheduling")


def data_parallel_size(line: Sequence[str]) -> int:
    return _number(line, "--data-parallel-size", "-dp") or 1


def max_sequences(line: Sequence[str]) -> int:
    """Returns how many sequences a server with this command line runs at once, over all ranks."""
    limits = (_number(line, "--max-num-seqs"), _number(line, "--max-num-active-seqs"))
    return min(filter(None, limits), default=1) * data_parallel_size(line)


def environment(
    settings: Settings, flags: Flags, version: tuple[int, ...], installation: Installation
) -> dict[str, str]:
    defaults = {
        "TRANSFORMERS_NO_TF": "1",
        "TRANSFORMERS_NO_FLAX": "1",
        "TOKENIZERS_PARALLELISM": "false",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_ENGINE_READY_TIMEOUT_S": str(int(settings.server_timeout)),
    }
    if settings.profile == "cpu":
        defaults |= {
            "VLLM_CPU_KVCACHE_SPACE": "3",
            "VLLM_CPU_NUM_OF_RESERVED_CPU": "0",
            "VLLM_HOST_IP": "127.0.0.1",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
        if flags.tuned and 0 < cores <= _FEW_CORES:
            # The model runs in the scheduler's process, which would otherwise spin on a core.
            defaults |= {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "OMP_NUM_THREADS": str(cores)}
    elif version < (0, 32) and flags.spares_memory and flags is not Flags.PUBLIC:
        defaults["VLLM_MXFP4_USE_MARLIN"] = "1"
    # The client's packages would shadow the engine's, and its key is for other servers.
    withheld = ("PYTHONPATH", "VLLM_API_KEY", "AIMO_API_KEY")
    inherited = {name: value for name, value in os.environ.items() if name not in withheld}
    env = defaults | inherited | dict(installation.env)
    env["PATH"] = os.pathsep.join([str(Path(installation.python).parent), env.get("PATH", "")])
    return env
