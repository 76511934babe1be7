"""The policy for a whole run: a plan for each problem, and when the next may start."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from aimo.policy.plan import Decision, Plan
from aimo.records import Attempt
from aimo.settings import Settings


@dataclass
class _Fixed:
    settings: Settings
    wrap_up_at: float
    deadline: float

    def decide(self, now: float, finished: Sequence[Attempt], running: Sequence[int]) -> Decision:
        settings = self.settings
        counts = Counter(a.answer for a in finished if a.answer is not None and not a.forced)
        first, second, *_ = [*sorted(counts.values(), reverse=True), 0, 0]
        unstarted = (settings.max_attempts or settings.attempts) - len(finished) - len(running)
        if settings.stop != "never" and first >= settings.early_stop:
            return Decision(stop="agreed")
        if not running and (unstarted <= 0 or now >= self.wrap_up_at):
            return Decision(stop="all ended")
        if now >= self.deadline:
            return Decision(stop="deadline")
        if now >= self.wrap_up_at:
            return Decision(wrap_up=True, until=self.deadline)
        if settings.stop in ("paced", "uncatchable") and first > second + unstarted + len(running):
            return Decision(stop="uncatchable")
        launch = min(unstarted, settings.attempts - len(running))
        return Decision(launch=launch, until=self.wrap_up_at)


class Schedule:
    def __init__(self, settings: Settings, kv_tokens: int | None) -> None:
        self._settings = settings

    def plan(self, text: str, now: float, time_left: float, problems_left: int) -> Plan:
        seconds = min(0.9 * time_left, 3 * time_left / problems_left)
        if self._settings.mode == "batch":
            seconds = 1e9
        seconds = max(0.0, min(seconds, self._settings.high_problem_timeout or seconds))
        return _Fixed(self._settings, now + seconds - min(20, seconds / 4), now + seconds)

    def learn(self, attempts: Sequence[Attempt]) -> None:
        pass

    def admits(self, running: Sequence[int], open_problems: int) -> bool:
        settings = self._settings
        room = len(running) + settings.attempts <= settings.batch_size
        return not open_problems or (settings.mode == "batch" and room)
