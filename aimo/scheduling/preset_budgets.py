"""The budgets of the `geometric` and `convergence` presets."""

import re

from aimo.config.settings import Settings
from aimo.scheduling.budget import Budget, Position, even_share

_DECAY = 0.97
_HARD_WORDS = re.compile(
    r"\b(functions?|polynomials?|tournament|game|strategy|colou?r\w*|grid|permutations?|"
    r"\w*circles?|integers?|divisors?|largest|smallest|maximum|minimum)\b",
    re.IGNORECASE,
)
_EASY_WORDS = re.compile(r"\b(compute|calculate|evaluate|simplify|solve)\b", re.IGNORECASE)


def geometric_budget(settings: Settings, position: Position) -> Budget:
    """Each problem gets 3% less than the one before, and less again when the run is behind."""
    scale = even_share(settings) / 340
    seconds = position.time_left * (1 - _DECAY) / (1 - _DECAY**position.problems_left)
    low = settings.base_problem_timeout or 180 * scale
    seconds = min(max(seconds, low), settings.high_problem_timeout or 900 * scale)
    decayed, fewest = _DECAY**position.problems_done, min(4, settings.attempts)
    total = position.problems_done + position.problems_left
    ideal = even_share(settings) * total * (decayed - _DECAY**total) / (1 - _DECAY**total)
    behind = (ideal - position.time_left) / scale
    if behind > 600:
        return Budget(min(seconds, 360 * scale), fewest)
    if behind > 300:
        seconds = min(seconds, 600 * scale)
    return Budget(seconds, max(fewest, round(settings.attempts * decayed)))


def keyword_budget(settings: Settings, position: Position) -> Budget:
    """Choose a long, short or medium budget by keywords in the statement. Hard ones come first."""
    scale = even_share(settings) / 348
    seconds = (
        900
        if _HARD_WORDS.search(position.text)
        else 150
        if _EASY_WORDS.search(position.text)
        else 300
    )
    # Hard problems early on must leave the later ones the least of the three budgets.
    spare = position.time_left - 150 * scale * (position.problems_left - 1)
    fair = position.time_left / position.problems_left
    return Budget(min(seconds * scale, max(spare, fair)), settings.attempts)


BUDGETS = {"geometric": geometric_budget, "keywords": keyword_budget}
