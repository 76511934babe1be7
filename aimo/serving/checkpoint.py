"""Reads from a model's folder what vLLM's flags depend on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from aimo.config.families import GPT_OSS, Family, family_of, first_family, read_config
from aimo.config.settings import Settings
from aimo.serving.weights import model_folder

_LENGTH_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    family: Family | None
    max_tokens: int | None  # the longest context that its config.json allows
    recurrent: bool  # it has Mamba or linear-attention layers

    @classmethod
    def read(cls, folder: Path, settings: Settings) -> Self:
        """Reads the folder's config.json. If that names no type, the names give the family."""
        config = read_config(folder)
        names = (
            () if config.get("model_type") else (settings.model_path, settings.served_model_name)
        )
        family = first_family(str(folder), *names)
        text = config.get("text_config") or config
        lengths = [text[key] for key in _LENGTH_KEYS if isinstance(text.get(key), int)]
        recurrent = any(key.startswith(("mamba_", "linear_conv_")) for key in text)
        return cls(folder, family, min(lengths, default=None), recurrent)

    @classmethod
    def named_in(cls, settings: Settings) -> Self:
        """Reads the model that the settings name, downloading its config but not its weights."""
        if family_of(name := settings.model_path) is GPT_OSS:  # which is all there is to know
            return cls.read(Path(name).expanduser(), settings)
        return cls.read(model_folder(name, weights=False), settings)

    @property
    def gpt_oss(self) -> bool:
        return self.family is GPT_OSS

    def too_new_for(self, version: tuple[int, ...]) -> str | None:
        """Returns why this version of vLLM can't serve the model, or None if it may."""
        # A build from a clone without tags calls itself 0.1, whatever its age.
        if not (self.family and (0, 2) <= version < self.family.oldest_vllm):
            return None
        needed, found = (".".join(map(str, each)) for each in (self.family.oldest_vllm, version))
        return (
            f"Models of the family {self.family.name} need vLLM {needed} or later, not {found}. "
            "Set engine_python to a Python that has a newer one. For Kaggle, attach a wheelhouse "
            "from `aimo wheels --vllm VERSION`."
        )
