"""Keeps the contest's clock, and gets each problem an answer in time whatever the solver does."""

import atexit
import logging
import threading
import time
from functools import partial
from math import inf

from aimo.config.sources import Defaults, loaded, read_early, read_fields
from aimo.errors import AimoError, UsageError
from aimo.kaggle.inputs import is_rerun
from aimo.kaggle.messages import Done, Failed, SelfCheck, StartUp, Validate, WorkerReply
from aimo.kaggle.parcel import pack, user_functions
from aimo.kaggle.process import RequestState, WorkerProcess
from aimo.records import Problem
from aimo.text import printable

log = logging.getLogger(__name__)

_TRIES = 2  # workers that one problem may use up
_GRACE_SECONDS = 30  # past a problem's deadline, before the worker counts as hung
_INSTALL_SECONDS = 900  # of silence, on top of server_timeout, before start-up counts as hung
_LONGEST_PAUSE = 60


class Supervisor:
    """Supervises the worker process that runs the solver.

    `cfg` is anything that `Solver` takes. The clock began at `started`, on `time.monotonic`.
    """

    def __init__(self, cfg: object, started: float | None = None) -> None:
        self._cfg = loaded(cfg)
        self._started = time.monotonic() if started is None else started
        self._resolved: Defaults | None = None  # by an earlier worker
        self._worker: WorkerProcess | None = None
        self._losses = 0  # the workers that died or hung during a problem
        self._left_out: list[str] = []  # CFG's functions, once they are suspected of that
        self._rehearsal = False
        self.verdicts = 0  # the problems that the solver saw through
        self._answers: dict[Problem, int] = {}
        self._one_at_a_time = threading.Lock()

    @property
    def early(self) -> Defaults:
        """The settings that need no package: from a worker, which knows the preset, or from CFG."""
        return (self._worker and self._worker.resolved) or self._resolved or read_early(self._cfg)

    def begin(self) -> WorkerProcess:
        """Return the worker, starting one if there is none."""
        worker = self._worker
        if not worker or not worker.alive or worker.closed:
            self._resolved = (worker and worker.resolved) or self._resolved
            fields = {k: v for k, v in read_fields(self._cfg).items() if k not in self._left_out}
            home = getattr(self._cfg, "__module__", "")
            self._worker = worker = WorkerProcess(partial(pack, fields, home))
        if not worker.begun:
            atexit.unregister(self.close)
            atexit.register(self.close)
            early = read_early(self._cfg)
            worker.begin(StartUp(early, self._started, len(self._answers), self._rehearsal))
        return worker

    def close(self) -> None:
        """Stop the worker. A problem that another thread is waiting for is abandoned."""
        if self._worker and not self._worker.closed:
            self._worker.close()

    def answer(self, problem: Problem) -> int:
        with self._one_at_a_time:
            if problem not in self._answers:
                answer = self._solve(problem)
                self._answers[problem] = self.fallback(problem.id) if answer is None else answer
            return self._answers[problem]

    def fallback(self, name: object) -> int:
        answer = self.early.fallback_answer
        log.warning("Problem %s gets the fallback answer, %d.", printable(str(name)), answer)
        return answer

    def await_start(self) -> WorkerProcess | None:
        """Return a worker that is ready. In a rerun, a failed start is retried while time lasts."""
        pause = 1.0
        while self._left > 0:
            try:
                worker = self.begin()
                reply = self._await(worker, worker.start_up, timed=True)
            except OSError as error:
                reply = Failed(str(error))
            if isinstance(reply, Done):
                return worker
            if self._left <= 0:
                break
            log.warning("The solver did not start. %s", reply.reason)
            if self._worker:
                self._worker.kill()
            if reply.usage and self._leave_out_functions():
                continue
            if reply.usage or not is_rerun():
                break
            time.sleep(max(0, min(pause, self._left)))
            pause = min(2 * pause, _LONGEST_PAUSE)
        return None

    def self_check(self) -> None:
        """Raise unless the model loads, runs Python and votes. This is not part of the contest."""
        self._rehearsal = True
        self._insist(SelfCheck())

    def validate(self) -> None:
        """Solve CFG's validation file, if it names one, and print the score."""
        if self.early.validation_file:
            self._insist(Validate(), silence=inf)

    @property
    def _end(self) -> float:
        return self._started + self.early.notebook_limit

    @property
    def _left(self) -> float:
        return self._end - time.monotonic()

    def _solve(self, problem: Problem) -> int | None:
        for _ in range(_TRIES):
            if not (worker := self.await_start()):
                break
            try:
                state = worker.ask(problem)
                reply = self._verdict(worker, state)
            except KeyboardInterrupt:
                worker.ask(None)
                raise
            if isinstance(reply, Done):
                self.verdicts += 1
                return reply.answer
            log.warning("%s", reply.reason if reply else "The solver's verdict is overdue.")
            lost, leader = not (reply and worker.alive), state.leader
            self._losses += lost
            mended = lost and (leader is None or self._losses > 1) and self._leave_out_functions()
            if not reply or (leader is None and not reply.usage):
                worker.kill()
            if leader is not None:
                log.warning("The votes so far decide.")
                return leader
            if not mended and (not reply or reply.usage):
                break
        if self._left <= 0:
            log.warning("The clock has run out.")
        return None

    def _leave_out_functions(self) -> bool:
        """Start later workers without CFG's functions. Return whether that changes anything."""
        if self._left_out or not (names := user_functions(read_fields(self._cfg))):
            return False
        self._left_out = names
        log.warning("Going on without CFG's %s, which may be the cause.", ", ".join(names))
        return True

    def _verdict(self, worker: WorkerProcess, state: RequestState) -> WorkerReply | None:
        """Wait for a problem's reply, and return None if it is overdue."""

        def limit() -> float:
            return min(state.due + _GRACE_SECONDS, self._end)

        while not (reply := _reply(worker, state, limit())) and time.monotonic() < limit():
            pass
        return reply

    def _await(
        self, worker: WorkerProcess, state: RequestState, *, timed: bool = False, silence: float = 0
    ) -> WorkerReply:
        """Wait for a reply until the worker falls silent or, if `timed`, the clock runs out."""
        while True:
            patience = silence or self.early.server_timeout + _INSTALL_SECONDS
            until = min(worker.heard_at + patience, self._end if timed else inf)
            if reply := _reply(worker, state, until):
                return reply
            if timed and self._left <= 0:
                return Failed("The clock ran out first.")
            if time.monotonic() >= worker.heard_at + patience:
                return Failed(f"The solver has been silent for {patience:.0f} s.")

    def _insist(self, request: SelfCheck | Validate, silence: float = 0) -> None:
        """Start the solver and run the request, and raise if either fails."""
        worker = self.begin()
        if isinstance(reply := self._await(worker, worker.start_up), Done):
            try:
                reply = self._await(worker, worker.ask(request), silence=silence)
            except KeyboardInterrupt:
                worker.ask(None)
                raise
        if isinstance(reply, Failed):
            worker.close()
            raise (UsageError if reply.usage else AimoError)(reply.reason)


def _reply(worker: WorkerProcess, state: RequestState, until: float) -> WorkerReply | None:
    """Wait for a reply, but raise if the worker was closed, so that none replaces it."""
    reply = worker.reply(state, until)
    if worker.closed:
        raise AimoError("The solver was closed before it replied.")
    return reply
