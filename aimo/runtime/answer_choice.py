"""Chooses the answer format that a run's ground truths need, and puts it in the prompts."""

import logging
import re
from collections.abc import Iterable

from aimo.answers.protocol import Wording
from aimo.config.settings import PROMPT_FIELDS, Settings
from aimo.errors import UsageError
from aimo.records import Problem
from aimo.text import printable

log = logging.getLogger(__name__)

_LATEX = r"\\(?:boxed|fbox)\s+|[A-Za-z]{2}(?:\[\w*\])?|\w[_^]|[{}]"  # what an argument follows
_PLACEHOLDER = re.compile(rf"({_LATEX})?\{{(answer|instruction)\}}")


def choose_answers(settings: Settings, problems: Iterable[Problem]) -> Settings:
    """Settle `answers="auto"`: integer, unless some truth is not an integer in `answer_range`."""
    low, high = settings.answer_range
    for problem in problems if settings.answers != "math" else ():
        truth = problem.truth
        if truth is None or (isinstance(truth, int) and low <= truth <= high):
            continue
        cause = printable(
            f"The answer of problem {problem.id}, {str(truth)[:40]}, is not an integer from {low} "
            f"to {high}"
        )
        if settings.answers == "integer":
            raise UsageError(f"{cause}. Correct it, change answer_range, or set answers=math.")
        log.info("%s, so any closed form counts as an answer (answers=math).", cause)
        return settings.model_copy(update={"answers": "math"})
    return settings.model_copy(update={"answers": "integer"} if settings.answers == "auto" else {})


def filled_in(prompt: str, answers: Wording) -> str:
    """The prompt with {answer} and {instruction} filled in, unless they are arguments in LaTeX."""
    words = {"answer": answers.description, "instruction": answers.instruction}
    return _PLACEHOLDER.sub(lambda found: found[0] if found[1] else words[found[2]], prompt)


def with_answers_described(settings: Settings, answers: Wording) -> Settings:
    """The settings with every prompt filled in."""
    prompts = {
        name: filled_in(given, answers)
        if isinstance(given := getattr(settings, name), str)
        else tuple(filled_in(each, answers) for each in given)
        for name in PROMPT_FIELDS
    }
    return settings.model_copy(update=prompts)
