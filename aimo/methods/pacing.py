"""Keeps a method's helpers from using time that later problems would turn into more answers."""

from functools import cached_property
from statistics import median

from aimo.config.settings import Settings
from aimo.records import SOLVER
from aimo.runtime.problem_run import ProblemRun
from aimo.scheduling.policy import Decision, Policy
from aimo.scheduling.scheduler import Scheduler

_LEAST_TIME = 0.5  # of a solver's usual time; with less, a new attempt would only be cut off
_RECENT = 50  # the past problems that the policy's estimates come from


class Pacer:
    """Tells a method what the default policy would do. It must be made as the problem starts."""

    def __init__(self, run: ProblemRun, active: bool) -> None:
        self._run = run
        self._started = run.now()
        self.active = active and run.settings.stop == "paced" and run.settings.mode == "contest"

    def has_time(self) -> bool:
        """Whether a new attempt at the whole problem has a fair chance to finish."""
        return self._run.wrap_up_at - self._run.now() > _LEAST_TIME * self._usual_seconds()

    def is_ahead(self) -> bool:
        """Whether each later problem could have its even share and one more attempt's time."""
        run, settings = self._run, self._run.settings
        later = run.progress.problems_left - 1
        owed = later * (settings.notebook_limit / settings.problem_count + self._usual_seconds())
        return not self.active or run.now() - self._started + owed <= run.progress.time_left

    def reason_to_stop(self) -> str:
        """The policy's reason to end the problem now. A run that is ahead has none."""
        return "" if self.is_ahead() else self.advice().stop

    def advice(self) -> Decision:
        """What the policy would do with these votes, if `max_attempts` did not hold it back."""
        if not self.active:
            return Decision()
        run = self._run
        running = [each.tokens for each in run.running if each.spec.weight]
        return self._policy.decide(run.now(), [a for a in run.finished if a.weight], running)

    def _usual_seconds(self) -> float:
        solved = [a for a in self._run.finished if a.role == SOLVER and a.answer is not None]
        return median([each.ended - each.started for each in solved] or [0])

    @cached_property
    def _policy(self) -> Policy:
        run, usual = self._run, Settings()
        settings, progress, servers = run.settings, run.progress, run.servers
        limits = {
            "max_attempts": None,
            "attempts": min(settings.attempts, usual.attempts),  # a beam's width is no guide
            "early_stop": min(settings.early_stop, usual.early_stop),
        }
        scheduler = Scheduler(settings.model_copy(update=limits), None)
        scheduler.set_limits(servers.batch_size, servers.kv_tokens, servers.context_tokens)
        for past in progress.history[-_RECENT:]:
            scheduler.learn(past.solvers)
        return scheduler.plan(
            run.problem, self._started, progress.time_left, progress.problems_left
        )
