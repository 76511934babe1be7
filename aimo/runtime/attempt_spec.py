"""What an attempt is asked to do, and the opening messages and sampling that follow from it."""

from dataclasses import dataclass
from random import Random
from typing import TypeVar

from aimo.backends.protocol import Backend, Effort, Opening, Sampling
from aimo.config import prompts
from aimo.config.settings import Settings
from aimo.errors import UsageError
from aimo.records import SOLVER, Problem

_T = TypeVar("_T", str, float)
_MOST_CHARS_PER_TOKEN = 20  # longer text is refused without being tokenised


@dataclass(frozen=True)
class AttemptSpec:
    """The defaults make an ordinary solver. What is None comes from the problem and settings."""

    role: str = SOLVER
    prompt: str | None = None  # the whole user message
    system: str | None = None
    temperature: float | None = None
    weight: float = 1.0  # how many votes its answer counts for
    boxed: bool = True  # False: it ends with its final message, whatever that holds
    tools: bool = True
    effort: Effort | None = None
    turns: int | None = None
    tokens: int | None = None  # sampled before it is made to reply
    prefill: str | None = None  # skips the reasoning: the final message begins with this


def statement(text: str, settings: Settings, index: int = 0) -> str:
    """The problem as a solver sees it."""
    return f"{text}\n\n{_in_rotation(settings.preference_prompt, index)}".strip()


def opening_for(
    spec: AttemptSpec, text: str, settings: Settings, index: int, preloaded: str = ""
) -> Opening:
    limits = prompts.CELL_LIMITS.format(seconds=settings.jupyter_timeout)
    tool = f"{_in_rotation(settings.tool_prompt, index)} {limits}\n{preloaded}".rstrip("\n")
    return Opening(
        system=spec.system or _in_rotation(settings.system_prompt, index),
        user=statement(text, settings, index) if spec.prompt is None else spec.prompt,
        tool=tool if spec.tools else None,
        effort=spec.effort,
    )


def sampling_for(spec: AttemptSpec, settings: Settings, index: int, repeat: int) -> Sampling:
    """Repeat 0 has the published seeds, and every other repeat has unrelated ones."""
    if repeat:
        seed = Random(f"{settings.seed} {repeat} {index}").getrandbits(63)
    elif settings.seeds == "aevs":
        seed = settings.seed + index**2 + 7 * index + 5
    else:
        seed = (settings.seed + index) ** 2
    first = None if index else settings.first_temperature
    choices = (spec.temperature, first, _in_rotation(settings.temperature, index))
    default = choices[:2] == (None, None) and "temperature" not in settings.model_fields_set
    return Sampling(seed, next(each for each in choices if each is not None), default)


def check_fits(problem: Problem, backend: Backend, settings: Settings, context_tokens: int) -> None:
    """Refuse a problem that leaves the model no room to work."""
    if not problem.text.strip():
        raise UsageError(f"Problem {problem.id} is empty.")
    limit = context_tokens - min(2 * settings.buffer_tokens, context_tokens * 3 // 4)
    if len(problem.text) > limit * _MOST_CHARS_PER_TOKEN:
        size = f"{len(problem.text):,} characters"
    else:
        systems = settings.system_prompt
        longest = AttemptSpec(system=systems if isinstance(systems, str) else max(systems, key=len))
        tokens = backend.count_tokens(opening_for(longest, problem.text, settings, 0))
        if tokens <= limit:
            return
        size = f"{tokens:,} tokens with its prompt"
    raise UsageError(
        f"Problem {problem.id} is too long: it has {size}, and a context of {context_tokens:,} "
        f"tokens takes at most {limit:,}."
    )


def _in_rotation(choices: _T | tuple[_T, ...], index: int) -> _T:
    return choices[index % len(choices)] if isinstance(choices, tuple) else choices
