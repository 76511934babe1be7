"""What the prompts say of an answer."""

import pytest

from aimo.answers.integer import IntegerFormat
from aimo.config.presets import PRESETS
from aimo.config.settings import Settings
from aimo.runtime.answer_choice import filled_in, with_answers_described

DIGIT = IntegerFormat(0, 9)


@pytest.mark.parametrize(
    "latex",
    [
        r"\boxed{answer}",
        r"\boxed {answer}",
        r"\boxed{{answer}}",
        r"\boxed{\text{answer}}",
        r"\framebox[1in]{answer}",
        r"\frac{1}{answer}",
        r"x_{answer}",
        r"\emph{instruction}",
        "\boxed{answer}",  # in a string that is not raw
    ],
)
def test_an_argument_in_latex_is_no_placeholder(latex):
    filled = filled_in(f"Give ({{answer}}) as {latex}.", DIGIT)
    assert filled == f"Give (an integer from 0 to 9) as {latex}."


@pytest.mark.parametrize("preset", PRESETS)
def test_every_presets_placeholders_are_filled_in(preset):
    prompts = with_answers_described(Settings(**PRESETS[preset].settings), DIGIT).system_prompt
    for prompt in [prompts] if isinstance(prompts, str) else prompts:
        assert "from 0 to 9" in prompt and "{answer}" not in prompt


@pytest.mark.parametrize("before", ["_", "[rules]", r"Box it.\n", '"', r"\boxed{} "])
def test_a_placeholder_may_follow_other_marks(before):
    assert filled_in(before + "{answer}", DIGIT) == before + DIGIT.description
