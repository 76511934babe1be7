"""What time costs: in a contest, by the clock that is left; in a batch, a fixed price."""

from collections.abc import Callable
from dataclasses import dataclass

from aimo.policy.pace import Pace

BATCH_WIDTH = 2  # the fewest attempts that can agree
_BUSY = 16  # attempts that keep a GPU busy

_CONTEST_PRICE = 0.25  # right answers for a usual attempt's time, when there is room for one
_BATCH_PRICE = 6e-6  # right answers for one token's time


@dataclass(frozen=True, slots=True)
class Machine:
    attempts: int
    kv_tokens: float

    def width(self, tokens: float) -> int:
        return int(max(1, min(self.attempts, self.kv_tokens / tokens)))


@dataclass(frozen=True, slots=True)
class ContestMarket(Machine):
    clock_ends: float
    later_problems: int  # those that could use the time; with none, it is free

    def price(self, now: float, pace: Pace) -> float:
        if not self.later_problems or not pace.problems:
            return 0.0
        return _CONTEST_PRICE / pace.tokens / pace.room(self.clock_ends - now, self.later_problems)

    def neighbours(self) -> int:
        return 0


@dataclass(frozen=True, slots=True)
class BatchMarket(Machine):
    batch_size: int
    open_problems: Callable[[], int]

    def price(self, now: float, pace: Pace) -> float:
        return _BATCH_PRICE

    def neighbours(self) -> int:
        return BATCH_WIDTH * (self.open_problems() - 1)

    def width(self, tokens: float) -> int:
        """Votes are cheapest a few at a time, until too few problems are left to fill the GPU."""
        fair = min(_BUSY, self.batch_size) // self.open_problems()
        return min(Machine.width(self, tokens), max(BATCH_WIDTH, fair))
