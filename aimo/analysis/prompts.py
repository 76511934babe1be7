"""A recorded run's prompts as the model saw them, and where two prompts differ."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher

from aimo.answers.integer import CONTEST_RANGE, IntegerFormat
from aimo.answers.math import MathFormat
from aimo.answers.protocol import Wording
from aimo.runtime.answer_choice import filled_in

_CONTEXT_WORDS = 5


def prompts_of(settings: Mapping[str, object], field: str) -> list[str]:
    """The field's prompts in their order of rotation, with the placeholders filled in."""
    answers: Wording = IntegerFormat(*CONTEST_RANGE)
    if settings.get("answers") == "math":
        answers = MathFormat
    elif isinstance(limits := settings.get("answer_range"), list | tuple):
        answers = IntegerFormat(*limits)
    given = settings.get(field) or ""
    rotation = given if isinstance(given, list | tuple) else [given]
    return [filled_in(str(prompt), answers) for prompt in rotation]


def word_diff(first: str, second: str) -> str:
    """The changes as [-removed-] and {+added+}, with a few words around each."""
    old, new = (re.findall(r"\S+|\s+", text) for text in (first, second))
    matcher = SequenceMatcher(None, old, new, autojunk=len(new) > 4000)
    parts: list[str] = []
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        words, reach = old[start:end], 2 * _CONTEXT_WORDS
        if tag == "equal":
            head, tail = words[:reach] if start else [], words[-reach:] if end < len(old) else []
            parts += words if len(words) <= len(head) + len(tail) else [*head, " ... ", *tail]
        else:
            removed, added = "".join(words), "".join(new[new_start:new_end])
            parts += [removed and f"[-{removed}-]", added and f"{{+{added}+}}"]
    return "".join(parts).replace("\n", "\\n").replace("  ... ", " ... ").replace("...  ", "... ")
