"""Every setting, with its type, its limits and its default. docs/settings.md explains them."""

import inspect
import re
from collections.abc import Set
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_serializer,
    field_validator,
    model_validator,
)

from aimo.answers.integer import CONTEST_RANGE
from aimo.config import prompts
from aimo.config.digest import describe
from aimo.config.functions import Function
from aimo.config.keys import holds_key, keys_in_text
from aimo.config.registry import METHODS, USER_METHOD, MethodInfo
from aimo.config.sources import Defaults

Temperature = Annotated[float, Field(ge=0, le=2)]
Share = Annotated[float, Field(gt=0, le=1)]
VoteName = Literal["bounded", "entropy", "majority", "vote-share", "aevs"]
StopName = Literal["paced", "quorum", "uncatchable", "converged", "never"]
BudgetName = Literal["paced", "reserve", "reserve-270", "geometric", "keywords", "unlimited"]
Prompts = str | Annotated[tuple[str, ...], Field(min_length=1)]

# A Kaggle image with Python 3.12, which others have run with the H100 and the public bundle.
PINNED_IMAGE = (
    "gcr.io/kaggle-private-byod/python@sha256:"
    "536e3d9752ddf933ae83b0a0c3ea67d38e6236db11a1cd47d84927a0b8d2c440"
)
LATEST_IMAGE = "latest"

PROMPT_FIELDS = ("system_prompt", "tool_prompt", "preference_prompt")
# The settings that only an engine of the solver's own uses, and those that only Kaggle uses.
LAUNCH_FIELDS = (
    *("engine_python", "engine_args", "dtype", "kv_cache_dtype", "gpu_memory_utilization"),
    *("stream_interval", "server_timeout"),
)
KAGGLE_FIELDS = ("competition", "docker_image", "input_root", "wheels_path", "validation_file")

# Flags that the solver must control, or that would put a secret in the trace and the log.
_RESERVED_FLAGS = {
    "--host": "the engine listens on loopback only",
    "--port": "the engine takes a free port",
    "--model": "set model_path",
    "--served-model-name": "set served_model_name",
    "--api-key": "api_key is for servers named in base_url",
    "--hf-token": "set the HF_TOKEN variable",
}


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True
    )

    preset: str = "default"
    profile: Literal["auto", "h100", "gpu", "cpu", "remote"] = "auto"

    # The model, and where it is served
    model_path: str = Defaults.model_path
    served_model_name: str | None = None
    backend: Literal["auto", "harmony", "chat"] = "auto"
    base_url: tuple[str, ...] = ()
    api_key: SecretStr | None = None
    context_tokens: Annotated[int, Field(ge=256)] = 65_536
    batch_size: PositiveInt = 64
    kv_cache_tokens: PositiveInt | None = None
    session_timeout: PositiveFloat = 960
    stall_timeout: PositiveFloat = 60

    # The engine that the solver starts when there is no base_url
    engine_python: str | None = None
    engine_args: tuple[str, ...] = ()
    dtype: str = "auto"
    kv_cache_dtype: str = "auto"
    gpu_memory_utilization: Share | None = None
    stream_interval: PositiveInt = 20
    server_timeout: PositiveFloat = Defaults.server_timeout

    # One attempt. Several prompts or temperatures are used in rotation.
    system_prompt: Prompts = prompts.SYSTEM
    tool_prompt: Prompts = prompts.TOOL
    preference_prompt: Prompts = prompts.PREFERENCE
    temperature: Temperature | Annotated[tuple[Temperature, ...], Field(min_length=1)] = 1.0
    first_temperature: Temperature | None = None
    top_p: Share = 1.0
    min_p: Annotated[float, Field(ge=0, le=1)] = 0.02
    top_k: PositiveInt | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    reasoning_effort: str | None = None
    thinking: bool = True
    extra_body: dict[str, JsonValue] = {}
    top_logprobs: Annotated[int, Field(ge=0, le=20)] = 5
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 42
    seeds: Literal["square", "aevs"] = "square"
    turns: PositiveInt = 128
    max_errors: NonNegativeInt | None = None
    attempt_tokens: PositiveInt | None = None
    buffer_tokens: Annotated[int, Field(ge=64)] = 512
    box_grace_tokens: NonNegativeInt | None = None
    code_first: bool = False
    steering: Literal["flaws"] | None = None

    # What counts as an answer
    answers: Literal["auto", "integer", "math"] = "auto"
    answer_range: tuple[int, int] = CONTEST_RANGE

    # The sandbox
    python: bool = True
    preload: str | tuple[Function, ...] = ""
    readable_paths: tuple[str, ...] = ()
    workers: PositiveInt = 16
    jupyter_timeout: PositiveFloat = 6
    sandbox_timeout: PositiveFloat = 30
    output_chars: Annotated[int, Field(ge=200, le=50_000)] = 8000
    custom_errors: dict[str | tuple[Literal["regex"], str], str] = {}
    mpmath_digits: PositiveInt = 64
    kernel_memory_mb: Annotated[int, Field(ge=512)] = 4096
    kernel_file_mb: PositiveInt = 256
    allow_unconfined: bool = False

    # One problem
    method: Literal["sample", "prefix-consistency", "second-look", "amo", "verify"] | Function = (
        "sample"
    )
    attempts: PositiveInt = 8
    max_attempts: PositiveInt | None = None
    early_stop: PositiveInt = 4
    confidence: Literal["mean", "tail", "pooled", "shaped"] = "mean"
    entropy_floor: PositiveFloat = 1e-9
    vote: VoteName | Function = "bounded"
    stop: StopName | Function = "paced"
    budget: BudgetName = "paced"
    base_problem_timeout: PositiveFloat | None = None
    high_problem_timeout: PositiveFloat | None = None
    function_timeout: PositiveFloat = 10

    # The second look, and the orchestrator
    look: Literal["check", "judge", "debate"] = "check"
    look_when: Literal["divergent", "contested", "always"] = "divergent"
    look_attempts: PositiveInt = 4
    look_weight: PositiveFloat = 2.0
    embedding_path: str | None = None

    # One run
    mode: Literal["contest", "batch"] = "contest"
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    notebook_limit: PositiveFloat = Defaults.notebook_limit
    problem_count: PositiveInt = 50

    # Kaggle
    competition: str = Defaults.competition
    docker_image: str = PINNED_IMAGE
    input_root: str = Defaults.input_root
    wheels_path: str | None = Defaults.wheels_path
    validation_file: str | None = None
    fallback_answer: int = Defaults.fallback_answer

    _chosen: frozenset[str] | None = None

    @property
    def chosen(self) -> Set[str]:
        """The fields that the user set, as opposed to a profile or a preset."""
        return self.model_fields_set if self._chosen is None else self._chosen

    @property
    def method_info(self) -> MethodInfo:
        return USER_METHOD if callable(self.method) else METHODS[self.method]

    @field_validator("base_url")
    @classmethod
    def _plain_addresses(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        # This comes before parsing, since a password with / or # in it parses as a port and a path.
        if any(re.search("[@?#]", url) or keys_in_text(url) for url in urls):
            raise ValueError("must hold no key or password; set api_key (AIMO_API_KEY)")
        if not all(map(_is_address, urls)):
            raise ValueError("must look like http://127.0.0.1:8000/v1")
        return tuple(url.rstrip("/") for url in urls)

    @field_validator("docker_image", mode="before")
    @classmethod
    def _image_name(cls, image: object) -> object:
        if str(image).lower() in ("", "none", "null", LATEST_IMAGE):
            return LATEST_IMAGE
        if not re.fullmatch(r"[\w.-]+(/[\w.-]+)+(@sha256:[0-9a-f]{64}|:[\w.-]+)?", str(image)):
            raise ValueError(f'must be "{LATEST_IMAGE}", or an image such as {PINNED_IMAGE}')
        return image

    @field_validator("api_key")
    @classmethod
    def _one_line(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value().strip() if key else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("may hold only printable ASCII characters")
        return SecretStr(text) if text else None

    @field_validator("engine_args")
    @classmethod
    def _free_flags(cls, args: tuple[str, ...]) -> tuple[str, ...]:
        for arg in args:
            if (flag := re.split(r"[=\s]", arg.strip())[0].replace("_", "-")) in _RESERVED_FLAGS:
                raise ValueError(f"may not hold {flag}: {_RESERVED_FLAGS[flag]}")
        if keys_in_text(" ".join(args)):
            raise ValueError("must hold no key or password, since they are logged and traced")
        return args

    @field_validator("custom_errors")
    @classmethod
    def _patterns(cls, rules: dict[object, str]) -> dict[object, str]:
        for trigger, wording in rules.items():
            try:
                if isinstance(trigger, tuple):
                    re.sub(trigger[1], wording, "")
            except (re.error, IndexError) as error:
                raise ValueError(f"{trigger} is a bad pattern or replacement: {error}") from None
        return rules

    @field_validator("vote", "stop")
    @classmethod
    def _not_async(cls, value: object) -> object:
        if inspect.iscoroutinefunction(value):
            raise ValueError("must be a plain def; only method is an async def")
        return value

    @field_validator("extra_body")
    @classmethod
    def _no_key(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if holds_key(fields):
            raise ValueError("must hold no key or password, since it is traced; set api_key")
        return fields

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.buffer_tokens * 2 > self.context_tokens:
            raise ValueError("buffer_tokens may be at most half of context_tokens")
        least, most = self.answer_range
        if least > most:
            raise ValueError("answer_range must be (lowest, highest)")
        if "fallback_answer" in self.model_fields_set and not least <= self.fallback_answer <= most:
            raise ValueError(f"fallback_answer must be from {least} to {most}")
        if self.code_first and not self.python:
            raise ValueError("code_first needs python")
        if self.preload and not self.python:
            raise ValueError("preload needs python")
        low, high = self.base_problem_timeout, self.high_problem_timeout
        if low and high and low > high:
            raise ValueError("base_problem_timeout may not exceed high_problem_timeout")
        return self

    @field_serializer("vote", "stop", "method", "preload")
    def _by_name(self, value: str | Function | tuple[Function, ...]) -> str | list[str]:
        if isinstance(value, tuple):
            return list(map(describe, value))
        return value if isinstance(value, str) else describe(value)


def _is_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:  # its message quotes the text, which may be part of a password
        return False
