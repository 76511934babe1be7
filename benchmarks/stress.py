"""Hard conditions for a simulated contest: sorted files, hard stretches and slowdowns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from aimo.analysis.simulate.pool import Recorded
from aimo.analysis.simulate.study import Slowdown
from aimo.records import AttemptResult, End

_ENDLESS = 10**9


@dataclass(frozen=True)
class Stretch:
    """The problems between two shares of the contest are replaced by `change` of themselves."""

    start: float
    end: float
    change: Callable[[Recorded], Recorded]

    def __call__(self, problems: list[Recorded]) -> list[Recorded]:
        first, last = round(self.start * len(problems)), round(self.end * len(problems))
        return [*problems[:first], *map(self.change, problems[first:last]), *problems[last:]]


def sorted_by(key: Callable[[Recorded], float]) -> Callable[[list[Recorded]], list[Recorded]]:
    return partial(sorted, key=key)


def mean_tokens(recorded: Recorded) -> float:
    return fmean([attempt.tokens for attempt in recorded.attempts])


def difficulty(recorded: Recorded) -> float:
    """The share of the problem's attempts that miss the ground truth."""
    return fmean([attempt.answer != recorded.problem.truth for attempt in recorded.attempts])


def scaled(recorded: Recorded, factor: float) -> Recorded:
    """The problem with every attempt's length multiplied by `factor`."""
    attempts = [
        replace(a, tokens=round(a.tokens * factor), python_calls=round(a.python_calls * factor))
        for a in recorded.attempts
    ]
    return replace(recorded, attempts=attempts)


def overflowing(recorded: Recorded) -> Recorded:
    """The problem with attempts that reason until the context is full."""
    return replace(recorded, attempts=[AttemptResult(0, End.NO_ANSWER, None, _ENDLESS)])


def hanging(recorded: Recorded) -> Recorded:
    """The problem with attempts that never end, and spend nearly all their time in tool calls."""
    return replace(
        recorded, attempts=[AttemptResult(0, End.NO_ANSWER, None, 4000, python_calls=10**5)]
    )


def disagreeing(recorded: Recorded, answers: int = 1000) -> Recorded:
    """The problem with its attempts spread evenly over this many wrong answers."""
    wrong = [replace(a, answer=f"wrong {n % answers}") for n, a in enumerate(recorded.attempts)]
    return replace(recorded, attempts=wrong)


def once_each(function):
    """Caches a function of a recorded problem, which is itself not hashable."""
    found = {}

    def cached(recorded):
        if id(recorded) not in found:
            found[id(recorded)] = function(recorded)
        return found[id(recorded)]

    return cached


def stress_cases():
    """Each case's name, and the fields of its `Trial`."""
    tokens, misses = once_each(mean_tokens), once_each(difficulty)
    longer = once_each(partial(scaled, factor=3))
    orders = {
        "Longest problems first": lambda recorded: -tokens(recorded),
        "Longest problems last": tokens,
        "Hardest problems first": lambda recorded: -misses(recorded),
        "Hardest problems last": misses,
    }
    stretches = {
        "All problems are twice as long": Stretch(0, 1, once_each(partial(scaled, factor=2))),
        "All problems are 4 times as long": Stretch(0, 1, once_each(partial(scaled, factor=4))),
        "Problems 1 to 20 never finish": Stretch(0, 0.4, hanging),
        "Problems 16 to 35 never finish": Stretch(0.3, 0.7, hanging),
        "Problems 1 to 20 fill the context": Stretch(0, 0.4, overflowing),
        "Problems 1 to 20 are 3 times as long": Stretch(0, 0.4, longer),
        "Problems 31 to 50 are 3 times as long": Stretch(0.6, 1, longer),
        "Problems 1 to 20 tie": Stretch(0, 0.4, once_each(partial(disagreeing, answers=2))),
        "Problems 1 to 20 scatter their answers": Stretch(0, 0.4, once_each(disagreeing)),
    }
    slowdowns = {
        "A tenth of the speed for the first 30% of the clock": Slowdown(0, 0.3, 0.1),
        "A quarter of the speed from 30 to 60%": Slowdown(0.3, 0.6, 0.25),
        "A third of the speed for the second half": Slowdown(0.5, 1, 1 / 3),
        "A fifth of the speed for the second half": Slowdown(0.5, 1, 0.2),
    }
    yield "GPU at half speed", {"speed": 0.5}
    yield "GPU at double speed", {"speed": 2}
    yield from ((name, {"arrange": sorted_by(key)}) for name, key in orders.items())
    yield from ((name, {"arrange": stretch}) for name, stretch in stretches.items())
    yield from ((name, {"slowdown": slowdown}) for name, slowdown in slowdowns.items())
