"""The format whose answers are any closed form, such as a fraction, a set or an expression."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from aimo.answers.boxes import MAX_LENGTH
from aimo.answers.notation import normalize
from aimo.records import Answer, Grade

# "n = 5" names an integer. "x = 5" may be a line, which is another answer than "y = 5".
_INTEGER = re.compile(r"(?:[a-wA-Z] ?= ?)?([-+]?) ?([0-9]+)(?:\.0+)?")
# What a model boxes when it only repeats the instruction.
_PLACEHOLDER = re.compile(
    r"(?:\\text|\\dots|\\square|\\phantom|[\s{}<>\[\]?_.\\]|your|the|final|answer|result|here)*+",
    re.IGNORECASE,
)
# These are an integer, or are none, however the rest is rewritten. That saves most of the time.
_EVIDENT = re.compile(r"\A-?[0-9]+\Z|\\(?:[dt]?frac|sqrt|pi)")


class Comparer(Protocol):
    """Compares closed forms by value. That runs a model's text, so the runtime's is confined."""

    async def same(self, one: Answer, other: Answer) -> bool: ...

    async def matches(self, answer: Answer, truth: Answer) -> bool: ...

    async def gradable(self, truth: Answer) -> bool: ...


@dataclass(frozen=True)
class MathFormat:
    comparer: Comparer
    box_tokens = 256
    description = "an exact value or expression in its simplest form"
    instruction = f"Give the answer as {description}, and several answers as one list."

    def read(self, latex: str) -> Answer | None:
        return read_math(latex)

    async def same(self, one: Answer, other: Answer) -> bool:
        return await self.comparer.same(one, other)

    async def grade(self, answers: Iterable[Answer], truth: Answer) -> Grade:
        if not await self.comparer.gradable(truth):
            return Grade(gradable=False)
        others = sorted({*answers} - {truth}, key=repr)
        return Grade(tuple([each for each in others if await self.comparer.matches(each, truth)]))


def read_math(latex: str) -> Answer | None:
    """The integer that `latex` plainly states, or else the LaTeX itself on one line."""
    if len(latex) > MAX_LENGTH:
        return None
    if _PLACEHOLDER.fullmatch(plain := latex if _EVIDENT.search(latex) else normalize(latex)):
        return None
    if integer := _INTEGER.fullmatch(plain):
        return int(integer[1] + integer[2])
    line = " ".join(latex.split())
    return formula[1].strip() if (formula := re.fullmatch(r"\$([^$]+)\$\.?", line)) else line
