"""Reads a run's trace, which may still be growing, in any format that has been released."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from aimo.errors import UsageError
from aimo.records import Result
from aimo.trace import (
    EVENT,
    FILE_NAME,
    FORMAT,
    Counters,
    Event,
    Header,
    Ledger,
    Limits,
    Note,
    Started,
)


def read_events(run: Path, *, transcripts: bool = False) -> Iterator[Event]:
    """The events of a run's folder or trace file, which may still be growing."""
    path = run / FILE_NAME if run.is_dir() else run
    if not path.is_file():
        raise UsageError(f"There is no trace at {path}.")
    with path.open("rb", buffering=1 << 20) as lines:
        for number, line in enumerate(lines, 1):
            if line.isspace() or (not transcripts and line.startswith(b'{"type":"transcript"')):
                continue
            try:
                event = EVENT.validate_json(line.removeprefix(b"\xef\xbb\xbf"))
            except ValidationError as error:
                if not line.endswith(b"\n"):
                    return
                reason = error.errors()[0]["msg"]
                raise UsageError(f"{path}, line {number} is not a trace event: {reason}") from None
            if isinstance(event, Header) and event.format > FORMAT:
                raise UsageError(
                    f"{path} has format {event.format}; update aimo-solver to read it."
                )
            yield event


@dataclass
class Trace(Ledger):
    """The contents of a trace, which may be that of an unfinished run."""

    header: Header  # the latest, since resuming may have added repeats
    results: list[Result] = field(default_factory=list)  # in the order in which they ended
    notes: list[Note] = field(default_factory=list)  # without those of a voided try
    counters: list[Counters] = field(default_factory=list)
    limits: dict[tuple[str, int], Limits] = field(default_factory=dict)  # as each problem began
    now: float = 0.0  # the time of the latest event that has one; a resume sets the clock back
    _latest_limits: Limits | None = None

    def add(self, event: Event) -> None:
        self.now = getattr(event, "time", self.now)
        if isinstance(event, Started) and (event.problem.id, event.repeat) in self.unfinished:
            voided = event.problem.id, event.repeat
            self.notes = [note for note in self.notes if (note.id, note.repeat) != voided]
        if result := self.follow(event):
            self.results.append(result)
        elif isinstance(event, Header):
            self.header = event
        elif isinstance(event, Note):
            self.notes.append(event)
        elif isinstance(event, Counters):
            self.counters.append(event)
        elif isinstance(event, Limits):
            self._latest_limits = event
        elif isinstance(event, Started) and self._latest_limits:
            self.limits[event.problem.id, event.repeat] = self._latest_limits


def read_trace(run: Path, *, messages: bool = False) -> Trace:
    """Reads a whole run. `messages` adds the conversations, and the file's size in memory."""
    return trace_of(run, read_events(run, transcripts=messages))


def trace_of(run: Path, events: Iterator[Event]) -> Trace:
    header = next(events, None)
    if not isinstance(header, Header):
        raise UsageError(f"{run} is not a trace: it does not begin with a run's header.")
    trace = Trace(header)
    for event in events:
        trace.add(event)
    return trace


def stream_results(run: Path) -> Iterator[Result]:
    """Each result with its attempts' messages. Only the open problems are held in memory."""
    return filter(None, map(Ledger().follow, read_events(run, transcripts=True)))
