"""Writes a run's trace and submission.csv, never over another run's."""

import csv
import fcntl
import hashlib
import logging
import os
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from aimo.config.settings import Settings
from aimo.errors import UsageError
from aimo.records import Answer, Problem, Result
from aimo.runtime.requested import sampling_sent, tool_descriptions
from aimo.runtime.resources import Runtime
from aimo.trace import FILE_NAME, Decided, Event, Header, TraceWriter

log = logging.getLogger(__name__)

SUBMISSION = "submission.csv"
COLUMNS = ["id", "answer"]
_ROWS_PER_SECOND = 2000  # a long file is rewritten less often, or the work would be quadratic


class RunFolder:
    """Writes one run's files. It checks and locks the folder before any engine starts.

    `done` holds what a resumed run has solved already, with the attempts' `messages` if asked.
    """

    def __init__(
        self,
        path: Path,
        settings: Settings,
        problems: Sequence[Problem] = (),
        resume: bool = False,
        messages: bool = False,
    ) -> None:
        self.done: list[Result] = []
        self.path = path
        self._settings = traced_settings(settings)
        self._digests = {problem.id: _digest(problem) for problem in problems}
        self._answers: dict[str, object] = dict.fromkeys(self._digests)
        self._model: str | None = None
        self._writer: TraceWriter | None = None
        self._next_write = 0.0
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise UsageError(f"{path} can't be the run's folder: {error.strerror}.") from None
        try:
            self._claim(settings, resume, messages)
        except UsageError:
            os.close(self._lock)
            raise

    def _claim(self, settings: Settings, resume: bool, messages: bool) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another run is writing to {self.path}.") from None
        if not any((self.path / name).exists() for name in (FILE_NAME, SUBMISSION)):
            return
        from aimo.runtime.resume import earlier_run, submitted

        if trace := earlier_run(self.path, settings, self._digests, resume, messages):
            self.done, self._model = trace.results, trace.header.model
            # A full disk may have kept some answers from the trace.
            self._answers |= submitted(self.path / SUBMISSION, self._digests)
            for result in self.done:
                self._keep(result.problem.id, result.repeat, result.answer)

    def _keep(self, name: str, repeat: int, answer: Answer | None) -> None:
        """Notes an answer of the first repeat for submission.csv. A blank never replaces one."""
        if repeat == 0 and (answer is not None or name not in self._answers):
            # Between dollars, a spreadsheet can't take a model's text for a formula.
            self._answers[name] = f"${answer}$" if isinstance(answer, str) else answer

    def begin(self, runtime: Runtime, clock: float) -> None:
        model = runtime.servers.model
        if self._model not in (None, model):
            raise UsageError(
                f"{self.path} can't be resumed: the model was {self._model} and is {model}."
            )
        self._writer = TraceWriter(self.path / FILE_NAME)
        header = Header(
            date=datetime.now(UTC).isoformat(timespec="seconds"),
            settings=self._settings,
            model=model,
            dialect=runtime.backend.name,
            confinement=runtime.confinement,
            clock=clock,
            problems=self._digests,
            sampling=sampling_sent(runtime),
            tools=tool_descriptions(runtime),
            startup=runtime.startup,
        )
        self._writer.write(header)

    def __call__(self, event: Event) -> None:
        assert self._writer
        self._writer.write(event)
        if isinstance(event, Decided) and event.repeat == 0:
            self._keep(event.id, event.repeat, event.verdict.answer)
            if len(self._answers) <= 500 or time.monotonic() >= self._next_write:
                self._write_submission()

    def close(self) -> bool:
        """Returns whether submission.csv is up to date."""
        complete = not (self._writer or self.done) or self._write_submission()
        if self._writer:
            self._writer.close()
        os.close(self._lock)
        return complete

    def _write_submission(self) -> bool:
        self._next_write = time.monotonic() + len(self._answers) / _ROWS_PER_SECOND
        draft = self.path / f".{SUBMISSION}"
        try:
            with draft.open("w", encoding="utf-8", newline="") as file:
                rows = csv.writer(file, lineterminator="\n")
                rows.writerows([COLUMNS, *self._answers.items()])
            draft.replace(self.path / SUBMISSION)
        except OSError as error:
            log.warning("%s was not written: %s", SUBMISSION, error)
            return False
        return True


def traced_settings(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude={"api_key"})


def _digest(problem: Problem) -> str:
    return hashlib.sha256(f"{problem.truth} {problem.text}".encode()).hexdigest()[:16]
