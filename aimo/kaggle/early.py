"""What must be known before the client's packages, and so `Settings`, can be imported."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from aimo.records import MAX_ANSWER

_VALID: dict[str, Callable[[Any], bool]] = {
    "notebook_limit": lambda seconds: 0 < seconds < math.inf,
    "server_timeout": lambda seconds: 0 < seconds < math.inf,
    "fallback_answer": lambda answer: 0 <= answer <= MAX_ANSWER,
}


def is_rerun() -> bool:
    """Whether this is a submission, on the hidden problems."""
    return "KAGGLE_IS_COMPETITION_RERUN" in os.environ


def on_kaggle() -> bool:
    return is_rerun() or "KAGGLE_KERNEL_RUN_TYPE" in os.environ


@dataclass(frozen=True)
class Early:
    """A few fields of `Settings`, with its defaults; an empty string stands for None."""

    competition: str = "ai-mathematical-olympiad-progress-prize-3"
    input_root: str = "/kaggle/input"
    wheels_path: str = ""
    model_path: str = "openai/gpt-oss-120b"
    notebook_limit: float = 17_700.0
    server_timeout: float = 1800.0
    fallback_answer: int = 0

    @classmethod
    def read(cls, cfg: Mapping[str, object]) -> Self:
        """A bad value is passed over here, since the worker will name it."""
        values: dict[str, Any] = {}
        for name, default in asdict(cls()).items():
            given = os.environ.get(f"AIMO_{name.upper()}") or cfg.get(name)
            if str(given).lower() not in ("none", "null"):
                with suppress(TypeError, ValueError, OverflowError):
                    value = type(default)(given)
                    if _VALID.get(name, bool)(value):
                        values[name] = value
        return cls(**values)

    @property
    def root(self) -> Path:
        return Path(self.input_root).expanduser().absolute()
