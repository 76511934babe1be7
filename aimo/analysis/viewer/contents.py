"""What the page shows of a run. The trace is read in one pass, since it may still be growing."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydantic_core import to_json

from aimo.analysis.report import Report, build_report
from aimo.analysis.runs import Key, key_of, with_unfinished
from aimo.records import AttemptResult, Grade, Problem, Verdict
from aimo.trace import Decided, Event, Header, Note, Rescheduled, Started, Transcript
from aimo.trace_reader import read_events, trace_of

Packed = dict[int, bytes]  # a problem's compressed conversations, by the attempt's index


@dataclass
class RunNote:
    """Something that happened to the whole run."""

    time: float
    text: str
    on_clock: bool = True  # false once a resume has set the clock back to before it


@dataclass(frozen=True)
class ProblemEntry:
    """One problem, solved once or still under way."""

    problem: Problem
    repeat: int
    started: float
    ended: float
    deadline: float
    verdict: Verdict | None
    grade: Grade | None
    attempts: tuple[AttemptResult, ...]
    notes: list[Note]
    run_notes: tuple[int, int | None]  # the slice of the run's notes written while it was open
    voided: int  # its earlier tries


@dataclass(frozen=True)
class Contents:
    name: str
    header: Header
    report: Report
    entries: list[ProblemEntry]
    notes: list[RunNote]
    resumed: bool


@dataclass
class _Try:
    """What a `Trace` does not keep of a problem's latest try."""

    deadline: float
    voided: int
    first_note: int
    end_note: int | None = None
    transcripts: Packed = field(default_factory=dict)


class _Tries:
    """Matches the run's notes to problems by their order, since times repeat after a resume."""

    def __init__(self) -> None:
        self.latest: dict[Key, _Try] = {}
        self.notes: list[RunNote] = []
        self.resumed = False
        self._decided = 0.0  # the time of the last verdict, at which a resumed clock starts

    def follow(self, events: Iterator[Event]) -> Iterator[Event]:
        """Passes on all but the conversations, which it keeps compressed."""
        for number, event in enumerate(events):
            match event:
                case Header() if number:
                    self._resume()
                case Started():
                    self._start((event.problem.id, event.repeat), event.deadline)
                case Note(id=None):
                    self.notes.append(RunNote(event.time, event.text))
                case Rescheduled() | Transcript() | Decided():
                    self._update(event)
            if not isinstance(event, Transcript):
                yield event

    def _start(self, key: Key, deadline: float) -> None:
        before = self.latest.get(key)
        # Without a resume in between, it begins again because of the restart that spoilt it.
        first = before.first_note if before and before.end_note is None else len(self.notes)
        self.latest[key] = _Try(deadline, before.voided + 1 if before else 0, first)

    def _update(self, event: Rescheduled | Transcript | Decided) -> None:
        if not (current := self.latest.get((event.id, event.repeat))):
            return  # a full disk took the line that started it
        if isinstance(event, Rescheduled):
            current.deadline = event.deadline
        elif isinstance(event, Transcript):
            text = to_json(event, inf_nan_mode="null")
            current.transcripts[event.index] = zlib.compress(text, level=5)
        else:
            current.end_note = len(self.notes)
            self._decided = max(self._decided, event.time)

    def _resume(self) -> None:
        self.resumed = True
        for each in self.latest.values():
            each.end_note = len(self.notes) if each.end_note is None else each.end_note
        for note in self.notes:
            note.on_clock &= note.time <= self._decided
        self.notes.append(RunNote(self._decided, "The run was resumed from this time."))


def read_contents(run: Path) -> tuple[Contents, list[Packed]]:
    """Returns the page's data, and the conversations of each of its entries."""
    tries = _Tries()
    trace = trace_of(run, tries.follow(read_events(run, transcripts=True)))
    notes = defaultdict(list)
    for note in trace.notes:
        notes[note.id, note.repeat].append(note)
    entries, transcripts = [], []
    for result in sorted(with_unfinished(trace), key=lambda result: result.started):
        key = key_of(result)
        latest, decided = tries.latest[key], key not in trace.unfinished
        entry = ProblemEntry(
            problem=result.problem,
            repeat=result.repeat,
            started=result.started,
            ended=result.ended,
            deadline=latest.deadline,
            verdict=result.verdict if decided else None,
            grade=result.grade if decided else None,
            attempts=result.attempts,
            notes=notes[key],
            run_notes=(latest.first_note, latest.end_note),
            voided=latest.voided,
        )
        entries.append(entry)
        transcripts.append(latest.transcripts)
    name = (run if run.is_dir() else run.parent).resolve().name
    report = build_report(run, trace)
    return Contents(name, trace.header, report, entries, tries.notes, tries.resumed), transcripts
