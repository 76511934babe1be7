"""The scheduler: it chooses each problem's policy and budget, and admits new problems."""

from collections.abc import Sequence
from math import inf

from aimo.config.settings import Settings
from aimo.records import AttemptResult
from aimo.scheduling.adaptive import AdaptivePolicy, RestOfContest
from aimo.scheduling.budget import BATCH_WIDTH, Budget, Position, budget_for, guessed_tokens
from aimo.scheduling.fixed import FixedPolicy
from aimo.scheduling.policy import Policy
from aimo.scheduling.throughput import ThroughputEstimate

_KV_HEADROOM = 0.2  # the KV cache kept free for each attempt, as a share of the mean length
_SATURATING_ATTEMPTS = 32  # attempts that keep a GPU busy


class Scheduler:
    """Schedules one run. `kv_tokens` and `settings.batch_size` are totals over all servers."""

    def __init__(self, settings: Settings, kv_tokens: int | None) -> None:
        self._settings = settings
        self._kv_tokens = kv_tokens or inf
        self._throughput = ThroughputEstimate()
        self._done = 0
        self._left = 0  # problems that are open or still to come

    def set_limits(self, batch_size: int, kv_tokens: int | None, context_tokens: int) -> None:
        """Use these limits, of all the servers together, for later plans and admissions."""
        limits = {"batch_size": batch_size, "context_tokens": context_tokens}
        self._settings = self._settings.model_copy(update=limits)
        self._kv_tokens = kv_tokens or inf

    def plan(self, text: str, now: float, time_left: float, problems_left: int) -> Policy:
        """Open a problem. `problems_left` includes it, and `time_left` is the whole run's."""
        settings, throughput = self._settings, self._throughput
        self._left = problems_left
        budget = budget_for(
            settings, Position(text, time_left, problems_left, self._done), throughput
        )
        budget = Budget(budget.seconds, self._initial_attempts(budget.attempts))
        if settings.stop != "paced":
            return FixedPolicy(settings, now, budget, throughput)
        if settings.mode == "batch":
            from aimo.scheduling.batch import BatchPolicy

            return BatchPolicy(settings, now, budget, throughput, self)
        later = 0 if settings.budget == "unlimited" else problems_left - 1
        contest = RestOfContest(now + time_left, later, self.fitting)
        return AdaptivePolicy(settings, now, budget, throughput, contest)

    def learn(self, attempts: Sequence[AttemptResult]) -> None:
        """Update the estimates from a problem that ended, in this run or before a resume."""
        self._left -= 1
        self._done += 1
        self._throughput.learn(attempts)

    def abandon(self) -> None:
        """Forget a problem that was planned but will get no verdict. Nothing is learnt from it."""
        self._left -= 1

    def admits(self, running: Sequence[int], open_problems: int) -> bool:
        """Whether another problem may start, given the context length of each running attempt."""
        settings = self._settings
        if not open_problems or settings.mode == "contest":
            return not open_problems
        width = self._initial_attempts(settings.attempts)
        # A problem with only one attempt running may launch more, so keep room for them.
        attempts = max(len(running), open_problems * min(width, BATCH_WIDTH)) + width
        if settings.method_info.own_attempts:  # it may run `attempts` for each problem
            attempts = (open_problems + 1) * settings.attempts
        needed = sum(running) + attempts * _KV_HEADROOM * self._expected_tokens()
        return attempts <= settings.batch_size and needed <= self._kv_tokens

    def _initial_attempts(self, attempts: int) -> int:
        settings = self._settings
        attempts = min(attempts, settings.max_attempts or attempts)
        if settings.stop != "paced":
            return attempts
        if settings.mode == "batch":
            attempts = min(attempts, BATCH_WIDTH, settings.early_stop)
        return min(attempts, self.fitting(self._expected_tokens()))

    def fitting(self, tokens: float) -> int:
        """The most attempts of this length that one problem may run at once."""
        settings = self._settings
        return int(max(1, min(settings.attempts, settings.batch_size, self._kv_tokens / tokens)))

    def idle_share(self) -> int:
        """How many attempts each problem may run when too few are left to fill the GPU."""
        return min(_SATURATING_ATTEMPTS, self._settings.batch_size) // max(1, self._left)

    def _expected_tokens(self) -> float:
        """The mean length of the run's attempts."""
        return self._throughput.expected_tokens(guessed_tokens(self._settings))
