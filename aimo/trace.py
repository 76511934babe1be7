"""The events of a run, and the trace that records them: an append-only file of JSON lines."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from aimo.records import AttemptResult, Grade, Message, Problem, Result, Verdict

FORMAT = 2
FILE_NAME = "trace.jsonl"
CURVE_TOKENS = 64  # the tokens behind each point of a transcript's entropy curve

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Header:
    """Describes the run. It is the first line, and each resume adds another."""

    type: Literal["run"] = "run"
    format: int = FORMAT
    date: str
    settings: dict[str, JsonValue]
    model: str
    dialect: str
    confinement: str
    clock: float  # the seconds that the whole run may take
    problems: dict[str, str]  # id -> digest, in input order; empty when they arrive one by one
    sampling: dict[str, JsonValue] | None = None  # as it was sent; None leaves one to the server
    tools: tuple[str, ...] = ()  # the Python tool's descriptions, in rotation
    startup: float = 0.0  # the seconds that the engine and the kernels took to start


@dataclass(frozen=True, kw_only=True)
class Started:
    """Work on a problem began. A second one for the same id and repeat voids the first."""

    type: Literal["problem"] = "problem"
    problem: Problem
    repeat: int
    time: float
    deadline: float


@dataclass(frozen=True, kw_only=True)
class Rescheduled:
    """The method has moved a problem's deadline."""

    type: Literal["deadline"] = "deadline"
    id: str
    repeat: int
    time: float
    deadline: float


@dataclass(frozen=True, kw_only=True)
class Ended:
    """An attempt has ended. Its messages follow in a `Transcript`."""

    type: Literal["attempt"] = "attempt"
    id: str
    repeat: int
    attempt: AttemptResult


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """An attempt's conversation. These lines are nearly all of a trace's bytes."""

    type: Literal["transcript"] = "transcript"
    id: str
    repeat: int
    index: int
    entropy: tuple[float, ...]
    messages: tuple[Message, ...]


@dataclass(frozen=True, kw_only=True)
class Decided:
    type: Literal["verdict"] = "verdict"
    id: str
    repeat: int
    time: float
    verdict: Verdict
    grade: Grade = field(default_factory=Grade)


@dataclass(frozen=True, kw_only=True)
class Note:
    """Something that happened to a problem or, without an id, to the run."""

    type: Literal["note"] = "note"
    id: str | None = None
    repeat: int = 0
    time: float
    text: str


@dataclass(frozen=True, kw_only=True)
class Counters:
    """What the servers counted since the last such line."""

    type: Literal["counters"] = "counters"
    time: float
    cache_queries: int
    cache_hits: int
    preemptions: int


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What all the servers together can hold, from this time on."""

    type: Literal["limits"] = "limits"
    time: float
    batch_size: int
    kv_tokens: int | None
    context_tokens: int


Event = Header | Started | Rescheduled | Ended | Transcript | Decided | Note | Counters | Limits
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


class TraceWriter:
    """Appends whole lines. A full disk costs the line, never the run or the lines before it."""

    def __init__(self, path: Path) -> None:
        self._warned = False
        self._file = path.open("ab", buffering=0)
        self._size, tail = 0, b""
        with path.open("rb") as lines:
            for line in lines:
                tail = b"" if line.endswith(b"\n") else line
                self._size += len(line) - len(tail)
        self._file.truncate(self._size)  # a killed run may have left half a line
        with suppress(ValidationError):  # or all of it but the newline
            self.write(EVENT.validate_json(tail))

    def write(self, event: Event) -> None:
        line = EVENT.dump_json(event, exclude={"attempt": {"messages"}}) + b"\n"
        try:
            if self._file.write(line) != len(line):
                raise OSError("the disk is full")
            self._size += len(line)
        except OSError as error:
            self._file.truncate(self._size)
            if not self._warned:
                self._warned = True
                log.warning("The trace is incomplete from here on: %s", error)

    def close(self) -> None:
        self._file.close()


@dataclass(kw_only=True)
class Ledger:
    """Collects each problem's events into its `Result`."""

    unfinished: dict[tuple[str, int], tuple[Started, list[AttemptResult]]] = field(
        default_factory=dict
    )

    def follow(self, event: Event) -> Result | None:
        """Returns the result that this event completes."""
        match event:
            case Started():
                self.unfinished[event.problem.id, event.repeat] = (event, [])
            # A full disk may have taken the line that started a problem.
            case Ended() if (event.id, event.repeat) in self.unfinished:
                self.unfinished[event.id, event.repeat][1].append(event.attempt)
            case Transcript() if (event.id, event.repeat) in self.unfinished:
                attempts = self.unfinished[event.id, event.repeat][1]
                if attempts and attempts[-1].index == event.index:
                    attempts[-1] = replace(attempts[-1], messages=event.messages)
            case Decided() if (event.id, event.repeat) in self.unfinished:
                start, attempts = self.unfinished.pop((event.id, event.repeat))
                if pools := event.verdict.pools:
                    attempts = [attempt.pooled(pools) for attempt in attempts]
                outcome = (event.verdict, tuple(attempts), start.time, event.time, event.grade)
                return Result(start.problem, event.repeat, *outcome)
        return None
