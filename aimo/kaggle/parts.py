"""The parts of the solver that a notebook carries only if its CFG needs them."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from aimo.config.registry import METHODS, STEERING
from aimo.config.settings import Settings
from aimo.config.sources import Defaults
from aimo.errors import UsageError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OptionalPart:
    title: str
    module: str  # a package stands for all that is in it
    instead: Mapping[str, object] = field(default_factory=dict)  # the settings that do without it
    packages: Mapping[str, str] = field(default_factory=dict)  # each with its oldest version
    companions: tuple[str, ...] = ()  # further modules that come and go with it

    @property
    def carried(self) -> bool:
        path = Path(__file__).parents[2].joinpath(*self.module.split("."))
        return path.is_dir() or path.with_suffix(".py").is_file()


_METHODS = {
    name: OptionalPart(
        f'method = "{name}"',
        info.function.partition(":")[0],
        {"method": "sample"},
        companions=("aimo.kaggle.extras",) * info.extras,
    )
    for name, info in METHODS.items()
}
_STEERING = {
    name: OptionalPart(f'steering = "{name}"', hook.partition(":")[0], {"steering": None})
    for name, hook in STEERING.items()
}
SAMPLE = _METHODS["sample"]
HARMONY = OptionalPart("the Harmony back end", "aimo.backends.harmony", {"backend": "chat"})
CHAT = OptionalPart(
    "the chat back end",
    "aimo.backends.chat",
    {"backend": "auto", "model_path": Defaults.model_path},
    companions=("aimo.config.chat_families",),
)
_AEVS = OptionalPart('vote = "aevs"', "aimo.voting.aevs", {"vote": "bounded"})
_BUDGETS = OptionalPart(
    'budget = "geometric" or "keywords"', "aimo.scheduling.preset_budgets", {"budget": "paced"}
)
_VALIDATION = OptionalPart(
    "what a validation_file needs",
    "aimo.kaggle.validation",
    companions=("aimo.datasets", "aimo.scheduling.batch"),
)
API = OptionalPart(
    "aimo.Solver",
    "aimo.blocking",
    companions=("aimo.config.config_file", "aimo.runtime.resume", *_VALIDATION.companions),
)
GRADER = OptionalPart(
    'answers = "math"',
    "aimo.runtime.grader",
    packages={"math-verify": "0.9"},
    companions=("aimo.answers.math", "aimo.answers.equivalence"),
)
HUB = OptionalPart(
    "downloads from Hugging Face", "aimo.serving.download", packages={"huggingface-hub": "0"}
)
PARTS = [*_METHODS.values(), *_STEERING.values(), _AEVS, _BUDGETS]
PARTS += [HARMONY, CHAT, _VALIDATION, GRADER, HUB, API]


def parts_for(settings: Settings, gpt_oss: bool | None) -> Iterator[OptionalPart]:
    """Yield the parts that the settings are sure to need. `gpt_oss` is None if unknown."""
    yield from (part for name, part in _METHODS.items() if name == settings.method)
    yield from (part for name, part in _STEERING.items() if name == settings.steering)
    if settings.vote == "aevs":
        yield _AEVS
    if settings.budget in ("geometric", "keywords"):
        yield _BUDGETS
    if settings.backend != "auto" or gpt_oss is not None:
        harmony = gpt_oss if settings.backend == "auto" else settings.backend == "harmony"
        yield HARMONY if harmony else CHAT
    if settings.validation_file:
        yield _VALIDATION
    if settings.answers == "math":
        yield GRADER


def not_carried(what: str) -> UsageError:
    return UsageError(
        f"This notebook does not carry {what}. To get it, put this CFG in config.py on your own "
        "machine and run `aimo notebook` again, or run `aimo notebook --all` for every part."
    )


def with_what_is_carried(settings: Settings, gpt_oss: bool | None, strict: bool) -> Settings:
    """Return settings that need no missing part, or if `strict`, raise for those that do."""
    for part in [part for part in parts_for(settings, gpt_oss) if not part.carried]:
        if strict:
            raise not_carried(part.title)
        log.warning("%s Going on with %s.", not_carried(part.title), dict(part.instead))
        settings = settings.model_copy(update=part.instead)
    return settings
