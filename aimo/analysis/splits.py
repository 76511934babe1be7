"""Splits the accuracy of a run's attempts by their prompt and by their temperature."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean, median

from aimo.analysis.contrast import Contrast, Variant, contrast
from aimo.analysis.prompts import prompts_of
from aimo.analysis.runs import samples_only
from aimo.analysis.score import RIGHT, ScoredProblem
from aimo.config.settings import PROMPT_FIELDS
from aimo.records import AttemptResult
from aimo.trace import Header

_MOST_VALUES = 16  # a method may give every attempt a temperature of its own


def splits_of(header: Header, problems: Sequence[ScoredProblem]) -> dict[str, Contrast]:
    """A table for each setting that took several values, over the solvers that came to an end."""
    splits = {}
    for field, value_of in _rotating(header):
        marks: dict[str | float, dict[str, list[bool]]] = {}
        tokens: dict[str | float, list[int]] = {}
        for problem in problems:
            id = problem.results[0].problem.id
            for attempt, answer in zip(problem.attempts, problem.answers, strict=True):
                value = value_of(attempt)
                marks.setdefault(value, {}).setdefault(id, []).append(answer == RIGHT)
                tokens.setdefault(value, []).append(attempt.tokens)
        if not 1 < len(marks) <= _MOST_VALUES:
            continue
        if field in PROMPT_FIELDS:
            prompts = prompts_of(header.settings, field)
            names: Mapping[str | float, str] = {
                p: f"{prompts.index(p) + 1}: {p}" for p in prompts if p in marks
            }
        else:
            names = {value: str(value) for value in sorted(marks)}
        variants = [
            Variant(
                name,
                {id: fmean(right) for id, right in marks[value].items()},
                {"attempts": len(tokens[value]), "median tokens": median(tokens[value])},
                {field: value},
            )
            for value, name in names.items()
        ]
        splits[field] = contrast(variants)
    return splits


def _rotating(header: Header) -> Iterator[tuple[str, Callable[[AttemptResult], str | float]]]:
    """Each setting that may differ between attempts, with the function that gives its value."""

    def in_rotation(prompts: Sequence[str]) -> Callable[[AttemptResult], str]:
        return lambda attempt: prompts[attempt.index % len(prompts)]

    for field in PROMPT_FIELDS if samples_only(header) else ():
        if len(prompts := prompts_of(header.settings, field)) > 1:
            yield field, in_rotation(prompts)
    yield "temperature", lambda attempt: attempt.temperature
