"""Gives each kind of machine its default settings, and detects which kind this one is."""

import shutil
import subprocess
from dataclasses import dataclass, field

from aimo.config.families import Family

_LARGE_GPU_MIB = 75_000


@dataclass(frozen=True)
class Profile:
    """Holds a machine's defaults. Some depend on whether the model is of a known family."""

    summary: str
    settings: dict[str, object] = field(default_factory=dict)
    for_known_model: dict[str, object] = field(default_factory=dict)
    for_unknown_model: dict[str, object] = field(default_factory=dict)

    def defaults(self, family: Family | None) -> dict[str, object]:
        if not family:
            return self.settings | self.for_unknown_model
        values = self.settings | self.for_known_model
        most = values.get("context_tokens")
        if not isinstance(most, int) or most > family.context_tokens:
            values["context_tokens"] = family.context_tokens
        return values


PROFILES = {
    "h100": Profile("a GPU with 80 GB or more", {"kv_cache_dtype": "fp8_e4m3"}),
    "gpu": Profile(
        "a GPU with less than 80 GB",
        {
            "model_path": "openai/gpt-oss-20b",
            "context_tokens": 32_768,
            "gpu_memory_utilization": 0.9,
            "batch_size": 32,
        },
    ),
    "cpu": Profile(
        "no GPU. A small model shows the pipeline at work, not a contest score",
        {
            "model_path": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
            "dtype": "bfloat16",
            "batch_size": 32,
            "stream_interval": 4,
            "stall_timeout": 180,
            "max_attempts": 5,  # so three that agree can't be caught, and end the problem
            "workers": 8,
        },
        # A reasoning model needs thousands of tokens, and a CPU writes only a few each second.
        for_known_model={
            "context_tokens": 16_384,
            "attempts": 2,
            "max_attempts": 8,
            "early_stop": 2,
        },
        # A small model that does not reason does best with one short program.
        for_unknown_model={
            "context_tokens": 4096,
            "system_prompt": "You solve maths problems with short Python programs.",
            "tool_prompt": "Print the result.",
            "preference_prompt": "",
            "temperature": 0.7,
            "min_p": 0.02,
            "code_first": True,
            "turns": 2,
            "attempt_tokens": 200,
        },
    ),
    "remote": Profile("servers that already run"),
}


def detect_profile() -> str:
    """Name this machine's profile by the memory of its largest GPU."""
    if not shutil.which("nvidia-smi"):
        return "cpu"
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    output = subprocess.run(query, capture_output=True, text=True, check=False)
    if output.returncode or not output.stdout.strip():
        return "cpu"
    sizes = [int(word) for word in output.stdout.split() if word.isdecimal()]
    return "h100" if max(sizes, default=0) >= _LARGE_GPU_MIB else "gpu"
