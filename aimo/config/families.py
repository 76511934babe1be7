"""Describes a family of models, and finds the one that a model belongs to."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Family:
    """Holds how to recognise models that share a format, how to sample them and how to serve them.

    `name_pattern` is searched for in a lower-case name, and `template_pattern` in the chat template
    of a folder whose config.json has one of `model_types`.
    """

    name: str
    name_pattern: str
    model_types: tuple[str, ...]
    sampling: Mapping[str, float]  # the model card's values, by the names of the settings
    context_tokens: int  # room for long reasoning on one H100, within the model's own limit
    tool_parser: str | None
    reasoning_parser: str | None
    template_pattern: str = ""
    efforts: tuple[str, ...] = ()  # the values of reasoning_effort that it takes
    vllm_options: Mapping[str, str | bool] = field(default_factory=dict)
    oldest_vllm: tuple[int, ...] = (0, 11, 0)


GPT_OSS = Family(
    "gpt-oss",
    name_pattern=r"gpt-oss",
    model_types=("gpt_oss",),
    sampling={"temperature": 1.0, "top_p": 1.0},
    context_tokens=65_536,
    tool_parser="openai",
    reasoning_parser="openai_gptoss",
    efforts=("low", "medium", "high"),
)


@cache
def known_families() -> tuple[Family, ...]:
    try:
        from aimo.config.chat_families import CHAT_FAMILIES
    except ModuleNotFoundError:  # a notebook carries them only with the chat back end
        return (GPT_OSS,)
    return GPT_OSS, *CHAT_FAMILIES


def family_of(model: str) -> Family | None:
    """Returns the family of a folder, a name on Hugging Face or a server's name for a model.

    A folder is known by its config.json and its chat template, whatever it is called. Without
    those, the last part of the name or path that names a family decides. Nothing is downloaded.
    """
    folder = Path(os.path.expanduser(model))  # noqa: PTH111 (pathlib's raises for "~owner/name")
    model_type = read_config(folder).get("model_type")
    if str(model_type).startswith("gpt_oss"):  # also a variant, such as gpt_oss_puzzle
        return GPT_OSS
    families = [
        each for each in known_families() if not model_type or model_type in each.model_types
    ]
    if model_type and (template := _chat_template(folder)):
        fitting = (each for each in families if re.search(each.template_pattern, template, re.S))
        return next(fitting, None)
    parts = reversed(re.split(r"[/\\]", re.sub(r"[_ ]", "-", model.lower())))
    named = [each for part in parts for each in families if re.search(each.name_pattern, part)]
    by_type = [each for each in families if model_type and not each.template_pattern]
    return next(iter(named + by_type), None)


def first_family(*names: str | None) -> Family | None:
    """Returns the family of the first of these names that has one."""
    return next((family for name in names if name and (family := family_of(name))), None)


def read_config(folder: Path, name: str = "config.json") -> dict[str, Any]:
    """Returns a JSON file of a model's folder, or nothing if it is missing or damaged."""
    try:
        config = json.loads((folder / name).read_bytes())
    except (OSError, ValueError):
        return {}
    return config if isinstance(config, dict) else {}


def _chat_template(folder: Path) -> str:
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text(encoding="utf-8", errors="replace")
    configs = (
        read_config(folder, f"{name}.json") for name in ("tokenizer_config", "chat_template")
    )
    return "".join(str(config.get("chat_template") or "") for config in configs)
