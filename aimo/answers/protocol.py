"""The interface of an answer format."""

from collections.abc import Iterable
from typing import Protocol

from aimo.answers.boxes import last_box
from aimo.records import Answer, Grade


class Wording(Protocol):
    """What the prompts say of an answer."""

    @property
    def description(self) -> str:
        """What the prompts ask the model to box, such as "an integer from 0 to 99999"."""
        ...

    @property
    def instruction(self) -> str:
        """The sentence of the system prompt that says what an answer looks like."""
        ...


class AnswerFormat(Wording, Protocol):
    @property
    def box_tokens(self) -> int:
        """How many tokens a forced answer may take."""
        ...

    def read(self, latex: str) -> Answer | None:
        """The answer that the content of a box states, or None if it states no valid one."""
        ...

    async def same(self, one: Answer, other: Answer) -> bool:
        """Whether two answers are equal, however each is written."""
        ...

    async def grade(self, answers: Iterable[Answer], truth: Answer) -> Grade:
        """Compare one problem's answers with its ground truth."""
        ...


def final_answer(text: str, answers: AnswerFormat) -> Answer | None:
    """The answer in the last box of `text`."""
    content = last_box(text)
    return None if content is None else answers.read(content)
