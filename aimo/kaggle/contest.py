"""The worker's solver: it takes the contest's problems one by one, and reports on each."""

import logging
import reprlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields

from aimo.config.loader import resolve
from aimo.config.settings import Settings
from aimo.config.sources import Defaults
from aimo.errors import AimoError
from aimo.kaggle.attached import fitted
from aimo.kaggle.client import install_missing
from aimo.kaggle.engine import installers
from aimo.kaggle.inputs import Inputs, on_kaggle
from aimo.kaggle.messages import Due, Leader, SelfCheck, StartUp, Validate, WorkerReport
from aimo.kaggle.parts import GRADER, HUB, not_carried
from aimo.kaggle.patches import Patch
from aimo.kaggle.self_check import self_check
from aimo.kaggle.wheelhouse import Wheelhouse
from aimo.paths import trace_folder
from aimo.records import FAULTS, Answer, End, Problem
from aimo.runtime.answer_choice import choose_answers
from aimo.runtime.progress import ProblemLog
from aimo.solver import AsyncSolver
from aimo.trace import Ended, Event, Rescheduled, Started
from aimo.voting.vote import Voter

log = logging.getLogger(__name__)


class ContestSolver:
    def __init__(
        self,
        job: StartUp,
        settings: Settings,
        inputs: Inputs,
        house: Wheelhouse,
        report: Callable[[WorkerReport], None],
    ) -> None:
        self._report, self._log, self._began = report, ProblemLog(), job.started
        report(Defaults(**{each.name: getattr(settings, each.name) for each in fields(Defaults)}))
        contest: dict[str, object] = {"mode": "contest", "repeats": 1, "answers": "integer"}
        if not (job.rehearsal and settings.validation_file):
            settings = settings.model_copy(update=contest | {"validation_file": None})
        self._settings = settings = fitted(settings, inputs, house, job.rehearsal)
        self._validation: list[Problem] = []
        if settings.validation_file:
            from aimo.kaggle.validation import read_validation

            self._validation = read_validation(settings.validation_file, inputs)
        grades = choose_answers(settings, self._validation).answers == "math"
        if grades and not GRADER.carried:
            raise not_carried(f"{GRADER.title}, which the validation_file needs")
        if offline := inputs.root.is_dir() or house.folder:
            downloads = not (settings.base_url or inputs.model(settings.model_path))
            for part in [GRADER] * grades + [HUB] * downloads:
                install_missing(house, inputs, part.packages, "part")

        self._started = job.started
        if job.answered:  # what is left of the contest is one of its own
            self._started = now = time.monotonic()
            contest["notebook_limit"] = max(1, job.started + settings.notebook_limit - now)
            contest["problem_count"] = max(1, settings.problem_count - job.answered)
        self._folder = trace_folder("contest")
        self.solver = AsyncSolver(
            settings.model_copy(update=contest),
            log_folder=self._folder,
            hidden=[inputs.root],
            installers=installers(settings, inputs, house) if offline else (),
        )

    async def start(self) -> None:
        solver, contest = self.solver, self.solver.settings
        solver.settings = contest.model_copy(update={"answers": self._settings.answers})
        await solver.start(self._validation)  # which refuses a problem that can't be run
        solver.settings = contest
        try:
            self._solve = await solver.open_contest(self._started, self._folder, self._listen)
        except OSError as error:
            log.warning("Going on without a trace: %s", error)
            self._solve = await solver.open_contest(self._started, None, self._listen)
        log.info("Ready, %.0f s after the start.", time.monotonic() - self._began)

    async def handle(self, request: Problem | SelfCheck | Validate) -> int | None:
        if isinstance(request, Problem):
            return await self._answer(request)
        contest = self.solver.settings
        try:
            if isinstance(request, SelfCheck):
                await self_check(self.solver)
            elif self._validation:
                from aimo.kaggle.validation import validate

                self.solver.settings = self._settings
                await validate(self.solver, self._validation)
        finally:
            self.solver.settings = contest
        return None

    async def _answer(self, problem: Problem) -> int | None:
        result = await self._solve(problem)
        ends = {attempt.end for attempt in result.attempts} - {End.CANCELLED}
        if ends and ends <= set(FAULTS):
            self._report(Leader(_integer(result.answer)))
            raise AimoError("Every attempt ended in an error.")
        return _integer(result.answer)

    def _listen(self, event: Event) -> None:
        match event:
            case Started() | Rescheduled():
                self._report(Due(time.monotonic() + event.deadline - event.time))
            case Ended(attempt=attempt) if attempt.end != End.CANCELLED:
                self._report_leader()
        self._log(event)

    def _report_leader(self) -> None:
        """Tell the notebook which answer the method's vote gives for the attempts so far."""
        [run] = self.solver.runners[0].open
        if callable(run.settings.vote):  # the plain vote stands if that function ends the process
            plain = Voter(run.settings).decide(run.problem, run.finished, call=None)
            self._report(Leader(_integer(plain.answer)))
        try:
            self._report(Leader(_integer(run.fallback().answer)))
        except Exception as error:  # noqa: BLE001 (the final vote reports it, if it recurs)
            log.debug("The vote so far failed: %s", error)


def settings_of(cfg: Mapping[str, object], patches: Sequence[Patch]) -> Settings:
    """Resolve CFG, log what it sets, and warn of what will go unused."""
    # Kaggle's machine is thrown away after the run, and holds nothing of the user's.
    settings = resolve(({"allow_unconfined": True} if on_kaggle() else {}) | dict(cfg))
    values = settings.model_dump(include=set(settings.chosen))
    log.info("Settings: %s.", ", ".join(f"{k}={reprlib.repr(v)}" for k, v in values.items()))
    if not settings.validation_file and cfg.keys() & {"mode", "repeats"}:
        log.warning("mode and repeats are not used, since there is no validation_file.")
    for patch in (patch for patch in patches if patch.module.startswith("aimo.config.")):
        for name, field in Settings.model_fields.items():
            is_default = isinstance(patch.value, str | tuple) and field.default == patch.value
            if is_default and getattr(settings, name) != patch.value:
                log.warning("%s is not used: CFG, the preset or the profile sets %s.", patch, name)
    return settings


def _integer(answer: Answer | None) -> int | None:
    return answer if isinstance(answer, int) else None
