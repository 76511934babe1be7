"""The plain data that every layer shares. Times are seconds on the run's clock."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal, Self

Answer = int | str  # a closed form that is not an integer is LaTeX
SOLVER = "solver"  # the role of an ordinary attempt

MessageKind = Literal["system", "user", "reasoning", "code", "output", "final"]
CellStatus = Literal["", "error", "timeout"]


@dataclass(frozen=True, slots=True)
class Problem:
    id: str
    text: str
    truth: Answer | None = None


class End(StrEnum):
    """Why an attempt ended."""

    ANSWERED = "answered"  # its final message held a valid box
    BOXED = "boxed"  # its reasoning ended with a box, or one stood for `box_grace_tokens`
    REPLIED = "replied"  # it was asked for text, not for an answer, and gave it
    NO_ANSWER = "no_answer"  # it finished twice without a valid box; an earlier one is forced
    # After these six it is made to answer, and any answer is a forced one.
    DEADLINE = "deadline"
    CONTEXT = "context"  # it filled the context, or `attempt_tokens`
    TURNS = "turns"
    LOOPING = "looping"
    BAD_CALLS = "bad_calls"
    CUT = "cut"  # its replies were empty, or broke off inside a header
    CANCELLED = "cancelled"  # it has no answer
    # After these two, a box that stood in its reasoning is its forced answer.
    SERVER_ERROR = "server_error"
    ERROR = "error"


FAULTS = (End.SERVER_ERROR, End.ERROR)  # the ends that are no fault of the model's


class Reason(StrEnum):
    """The reasons for ending a problem that code acts on. Policies and methods give others too."""

    AGREED = "agreed"
    STOP = "stop function"
    DEADLINE = "deadline"
    NO_SERVER = "no server"
    METHOD = "method ended"
    METHOD_FAILED = "method failed"


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation. `tokens` counts those of it that the model sampled."""

    kind: MessageKind
    text: str
    tokens: int = 0
    status: CellStatus = ""  # of an output: how its cell went wrong

    @property
    def is_prose(self) -> bool:
        """Whether it is the model's own words: not code, a prompt or a thought that we added."""
        return self.kind in ("reasoning", "final") and self.tokens > 0


@dataclass(frozen=True, slots=True)
class AttemptResult:
    """An attempt that has ended, as a vote, a stop rule or a method sees it."""

    index: int
    end: End
    answer: Answer | None = None
    tokens: int = 0  # sampled by the model
    entropy: float | None = None  # the mean over its tokens, in bits
    tail_entropy: float | None = None  # the mean over its last 256 tokens
    pooled_entropy: float | None = None  # the mean of its windows of 8, 16, 32 and 64 tokens
    python_calls: int = 0
    python_errors: int = 0  # timeouts included
    python_timeouts: int = 0
    started: float = 0.0
    ended: float = 0.0
    role: str = SOLVER
    weight: float = 1.0  # how many votes its answer counts for; 0 for a helper
    seed: int = 0
    temperature: float = 1.0
    fault: str = ""  # what went wrong, when it ended in an error
    written: Answer | None = None  # its own form of `answer`, where an equal one stands for it
    shaped_entropy: float | None = None  # stresses late and unsure tokens, and may be below 0
    messages: tuple[Message, ...] = field(default=(), repr=False, compare=False)

    @property
    def text(self) -> str:
        """Its final message, or nothing if that was not its last."""
        return self.messages[-1].text if self.messages and self.messages[-1].kind == "final" else ""

    def pooled(self, pools: Sequence[Sequence[Answer]]) -> Self:
        """With the first form of its answer's pool as its `answer`."""
        form = self.answer if self.written is None else self.written
        name = next((pool[0] for pool in pools if form in pool), form)
        if name == self.answer:
            return self
        return replace(self, answer=name, written=None if name == form else form)

    @property
    def forced(self) -> bool:
        """Whether its answer was demanded of it before it had finished."""
        return self.answer is not None and self.end not in (End.ANSWERED, End.BOXED, End.REPLIED)


@dataclass(frozen=True, slots=True)
class Candidate:
    answer: Answer
    votes: int
    score: float


@dataclass(frozen=True, slots=True)
class Verdict:
    """A method's decision on one problem."""

    answer: Answer | None
    tally: tuple[Candidate, ...] = ()  # best first
    reason: str = ""  # why work stopped, in a word or two
    unsure: bool = False
    pools: tuple[tuple[Answer, ...], ...] = ()  # equal forms; the first of each stands for all
    fault: str = ""  # the traceback of each user's function that raised, hung or returned nonsense
    unreadable: tuple[int, ...] = ()  # the index of each helper whose reply could not be read

    def led_by(self, answer: Answer | None) -> Self:
        """The same tally, with this answer as the winner."""
        tally = sorted(self.tally, key=lambda candidate: candidate.answer != answer)
        unsure = self.unsure or answer != self.answer
        return replace(self, answer=answer, tally=tuple(tally), unsure=unsure)


@dataclass(frozen=True, slots=True)
class Grade:
    """What a grader made of a problem's answers, beyond comparing them with `==`."""

    matches: tuple[Answer, ...] = ()  # the forms that equal the truth, but are written otherwise
    gradable: bool = True  # a truth in prose is not


@dataclass(frozen=True, slots=True)
class Result:
    """One problem, solved once. `attempts` are in the order in which they ended."""

    problem: Problem
    repeat: int
    verdict: Verdict
    attempts: tuple[AttemptResult, ...]
    started: float
    ended: float
    grade: Grade = Grade()

    @property
    def answer(self) -> Answer | None:
        return self.verdict.answer

    @property
    def tokens(self) -> int:
        return sum(attempt.tokens for attempt in self.attempts)

    @property
    def forms(self) -> set[Answer]:
        """Every answer that it or an attempt gave, as it was written."""
        given = {form for attempt in self.attempts for form in (attempt.answer, attempt.written)}
        return {form for form in (*given, self.answer) if form is not None}

    @property
    def scored(self) -> bool:
        """Whether it has a ground truth that answers can be compared with."""
        return self.problem.truth is not None and self.grade.gradable

    @property
    def right(self) -> bool | None:
        """Whether its answer is right, or None if it is not scored."""
        return self.is_right(self.answer) if self.scored else None

    def is_right(self, answer: Answer | None) -> bool:
        return answer is not None and (answer == self.problem.truth or answer in self.grade.matches)

    @property
    def solution(self) -> str:
        """The closing words of an attempt that gave the answer: a finished one, if there is any."""
        winners = [a for a in self.attempts if a.answer == self.answer is not None and a.weight]
        for attempt in sorted(winners, key=lambda attempt: attempt.forced):
            if prose := [message.text for message in attempt.messages if message.is_prose]:
                return prose[-1].strip()
        return ""

    def _repr_html_(self) -> str:
        """How Jupyter shows it."""
        votes = ", ".join(f"{each.answer} \u00d7 {each.votes}" for each in self.verdict.tally)
        mark = {True: " (right)", False: f" (wrong: {self.problem.truth})", None: ""}[self.right]
        answer = "No answer" if self.answer is None else f"Answer: {self.answer}"
        cost = f"{self.tokens:,} tokens in {self.ended - self.started:.1f} s"
        parts = (answer + mark, f"Votes: {votes or 'none'}; {cost}", self.solution)
        page = '<p><b>{}</b><br>{}</p><div style="white-space: pre-wrap">{}</div>'
        return page.format(*map(html.escape, parts))

    def without_messages(self) -> Self:
        return replace(self, attempts=tuple(replace(a, messages=()) for a in self.attempts))
