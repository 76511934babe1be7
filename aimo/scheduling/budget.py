"""How long a problem may take, and how many attempts it starts with."""

from dataclasses import dataclass
from math import inf

from aimo.config.settings import Settings
from aimo.scheduling.throughput import CROWDING, ThroughputEstimate, attempts_in_share

NO_LIMIT = 1e9  # seconds; finite, so that it can be subtracted and written as JSON
BATCH_WIDTH = 2  # the fewest attempts that can agree
RESERVE = 0.8  # the part of an even share of the clock that is kept for each later problem
_LEAST_USABLE = 0.7  # the part of the time left that no margin may take


@dataclass(frozen=True, slots=True)
class Position:
    """A problem's statement and its position in the run."""

    text: str
    time_left: float
    problems_left: int  # including this one
    problems_done: int


@dataclass(frozen=True, slots=True)
class Budget:
    seconds: float
    attempts: int


def budget_for(settings: Settings, position: Position, throughput: ThroughputEstimate) -> Budget:
    """One problem's budget, held within the user's timeouts and always within the time left."""
    high = settings.high_problem_timeout or NO_LIMIT
    if settings.mode == "batch":  # problems share the GPU, so none has a share of the clock
        return Budget(high, settings.attempts)
    # Keep up to a second for returning each answer, and a few seconds for the end of the run.
    margin = min(1.0, 0.02 * even_share(settings)) * (position.problems_left + 4)
    usable = max(0.0, position.time_left - margin, _LEAST_USABLE * position.time_left)
    match settings.budget:
        case "paced":
            budget = _paced_budget(settings, position, throughput, usable)
        case "reserve" | "reserve-270":
            budget = _reserve_budget(settings, position)
        case "geometric" | "keywords":
            from aimo.scheduling.preset_budgets import BUDGETS

            budget = BUDGETS[settings.budget](settings, position)
        case "unlimited":
            budget = Budget(usable, settings.attempts)
    seconds = max(budget.seconds, settings.base_problem_timeout or 0)
    return Budget(min(seconds, high, usable), budget.attempts)


def spendable(settings: Settings, time_left: float, problems_left: int) -> float:
    """The most that one problem may take, so that each later one keeps its reserve.

    The reserve is most of an even share of the whole clock. Where too little time is left for
    that, the remaining problems share it evenly.
    """
    reserve = min(RESERVE * even_share(settings), time_left / problems_left)
    return time_left - reserve * (problems_left - 1)


def guessed_tokens(settings: Settings) -> float:
    """The assumed length of an attempt, for use before any has ended."""
    return min(settings.context_tokens / 3, settings.attempt_tokens or inf)


def even_share(settings: Settings) -> float:
    """The seconds that each problem would get, if all got the same."""
    return settings.notebook_limit / settings.problem_count


def _paced_budget(
    settings: Settings, position: Position, throughput: ThroughputEstimate, usable: float
) -> Budget:
    """Allow a few fair shares of the time left, and start as many attempts as fit in one."""
    # The adaptive policy weighs the cost of time itself, so its deadline can be later.
    shares = 3.5 if settings.stop == "paced" else 2
    seconds = usable * shares / (shares + position.problems_left - 1)
    seconds = min(seconds, spendable(settings, usable, position.problems_left))
    if not throughput.problems or _race_pays(settings, position, throughput):
        return Budget(seconds, settings.attempts)
    attempt_seconds = throughput.recent_tokens(guessed_tokens(settings)) * throughput.token_seconds
    slack = attempts_in_share(position.time_left, position.problems_left, attempt_seconds)
    return Budget(seconds, round(max(1, min(slack ** (1 / CROWDING), settings.attempts))))


def _race_pays(settings: Settings, position: Position, throughput: ThroughputEstimate) -> bool:
    """Whether to start all attempts, even though there is time to wait only for the quickest.

    Without Python, an attempt that runs long has often lost its way, so the quickest is a good
    one. With Python, the quickest has often skipped the check.
    """
    if throughput.uses_python:
        return False
    wait = throughput.race_seconds(settings.attempts, guess=even_share(settings) / 2)
    return wait < position.time_left / position.problems_left


def _reserve_budget(settings: Settings, position: Position) -> Budget:
    """The baseline's budget: the time left, less a base time for every later problem."""
    scale = even_share(settings) / 348
    high = settings.high_problem_timeout or 900 * scale
    floor = 270 if settings.budget == "reserve-270" else 300
    low = settings.base_problem_timeout or min(high, floor * scale)
    spare = position.time_left - low * (position.problems_left - 1)
    return Budget(max(low, min(high, spare)), settings.attempts)
