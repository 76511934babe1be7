"""The batch policy: sample until one answer has a clear lead, with few attempts at a time."""

from collections.abc import Sequence
from math import ceil
from typing import Protocol

from aimo.config.settings import Settings
from aimo.records import AttemptResult
from aimo.scheduling.budget import BATCH_WIDTH, Budget, guessed_tokens
from aimo.scheduling.fixed import FixedPolicy
from aimo.scheduling.policy import Decision
from aimo.scheduling.stopping import Standing
from aimo.scheduling.throughput import ThroughputEstimate, usual_tokens

# Both are multiples of `attempts`. The allowance counts attempts of the run's average length.
_ALLOWANCE, _ROUNDS = 1.5, 3


class BatchState(Protocol):
    """What one problem needs to know of the others, which start and end while it is open."""

    def idle_share(self) -> int: ...

    def fitting(self, tokens: float) -> int: ...


class BatchPolicy(FixedPolicy):
    """Asks for a lead of two votes: one more where attempts are short, one less once it is dear."""

    def __init__(
        self,
        settings: Settings,
        now: float,
        budget: Budget,
        throughput: ThroughputEstimate,
        run: BatchState,
    ) -> None:
        super().__init__(settings, now, budget, throughput)
        self._max_attempts = settings.max_attempts or _ROUNDS * settings.attempts
        self._throughput = throughput
        self._run = run

    def _sample(
        self,
        now: float,
        finished: Sequence[AttemptResult],
        running: Sequence[int],
        standing: Standing,
        unstarted: int,
    ) -> Decision:
        if not finished:
            return super()._sample(now, finished, running, standing, unstarted)
        if not standing.first and len(finished) >= max(BATCH_WIDTH, self._settings.attempts):
            return Decision(until=self.wrap_up_at) if running else Decision(stop="gave up")
        tokens = usual_tokens(finished, running)
        lead = standing.first - standing.second
        length = self._throughput.relative_length(tokens, guessed_tokens(self._settings))
        lacking = self._lead_needed(len(finished), length) - lead
        if lacking <= 0:
            return Decision(stop="clear lead" if lead > 1 else "not worth more")
        # Where the GPU has room, run as many attempts as it should take to get those votes.
        likely = ceil(lacking * len(finished) / max(1, standing.first))
        width = min(max(lacking, min(likely, self._run.idle_share())), self._run.fitting(tokens))
        return Decision(max(0, min(unstarted, width - len(running))), self.wrap_up_at)

    def _lead_needed(self, finished: int, length: float) -> int:
        """`length` is that of this problem's attempts, where the run's average is 1."""
        settings = self._settings
        spent = finished * length >= _ALLOWANCE * settings.attempts
        dear = spent and finished > settings.early_stop
        return max(BATCH_WIDTH, settings.early_stop // 2) + (length < 1) - dear
