"""The flaw registry: patterns of work going wrong, each with a penalty and a correction.

The patterns are narrow on purpose, since a false alarm interrupts good work. benchmarks/flaws.py
counts how often each fires on recorded attempts.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from aimo.records import Message, MessageKind
from aimo.runtime.attempt import Attempt, Hook

Test = Callable[[Sequence[Message]], bool]  # is the flaw in the last of these messages?
_CHECK_TOKENS = 512
_OVERLAP = 4000  # the characters of old reasoning that are read again with the new


@dataclass(frozen=True)
class Flaw:
    name: str
    penalty: float  # taken off the beam's score, which is at most 1
    found: Test
    correction: str  # in the model's own voice


def says(kind: MessageKind, pattern: str) -> Test:
    """A test for a pattern in the last message, in lower case: IGNORECASE is far slower."""
    search = re.compile(pattern).search
    return lambda messages: messages[-1].kind == kind and bool(search(messages[-1].text.lower()))


def _latest(messages: Sequence[Message], kind: MessageKind, count: int) -> list[str]:
    """The last `count` texts of this kind, if there are so many and the last message is one."""
    if messages[-1].kind != kind:
        return []
    texts = [message.text.strip() for message in messages if message.kind == kind][-count:]
    return texts if len(texts) == count else []


def _keeps_timing_out(messages: Sequence[Message]) -> bool:
    outputs = [message.status for message in messages if message.kind == "output"]
    return messages[-1].kind == "output" and outputs[-2:] == ["timeout"] * 2


def _repeats_cell(messages: Sequence[Message]) -> bool:
    return len(set(_latest(messages, "code", 3))) == 1


def _repeats_line(messages: Sequence[Message]) -> bool:
    lines = "".join(_latest(messages, "reasoning", 1)).splitlines()
    return max(Counter(line for line in lines if len(line) >= 60).values(), default=0) >= 5


_INFINITY = Flaw(
    "no integer",
    0.20,
    says(
        "reasoning",
        r"the answer (?:is|must be) (?:infinit|∞|\$?\\infty|undefined)"
        r"|\\boxed\{ ?(?:\\infty|∞)",
    ),
    "The problem promises an integer, so I have misread a condition. I should go through the "
    "statement again, clause by clause.",
)

REGISTRY = (
    Flaw(
        "huge search",
        0.10,
        says(
            "code",
            r"\bin range\((?:\d+, ?)?(?:10 ?\*\* ?(?:9|[1-9]\d+)|\d{10,})(?: ?\+ ?1)?\)"
            r"|permutations\(range\((?:1, ?)?(?:1[4-9]|[2-9]\d+|1\d\d+)\)\)",
        ),
        "A search of that size will never finish. I should solve small cases, find their "
        "structure, and reach the full size with a formula or a recurrence.",
    ),
    Flaw(
        "timeouts",
        0.10,
        _keeps_timing_out,
        "Two cells in a row have run out of time. I need a smaller case or a better algorithm, "
        "not another try at the same search.",
    ),
    Flaw(
        "guess",
        0.20,
        says(
            "reasoning",
            r"guess (?:that )?the (?:final )?answer|(?:just|simply|wild|educated) guess\b"
            r"|(?:i'll|i will|we'll) go with \$?\d"
            r"|given (?:the )?time(?: constraints)?, (?:i'll|perhaps)",
        ),
        "I have not shown this, so I can't rely on it. I should derive it, or test it on cases "
        "that I can compute.",
    ),
    _INFINITY,
    Flaw(
        "placeholder",
        0.10,
        says("code", "# ?placeholder"),
        "That code holds a stand-in value, so its output proves nothing until I compute the real "
        "one.",
    ),
    Flaw(
        "same cell",
        0.15,
        _repeats_cell,
        "I keep running the same code, which will tell me nothing new. I need another approach.",
    ),
    Flaw(
        "same words",
        0.15,
        _repeats_line,
        "I am going round in circles. I should list what is established, and try another route.",
    ),
)


def flaws_in(
    messages: Sequence[Message], start: int = 0, flaws: Sequence[Flaw] = REGISTRY
) -> list[Flaw]:
    """The flaws that show in the messages from `start` on."""
    histories = [messages[: index + 1] for index in range(start, len(messages))]
    return [flaw for flaw in flaws if any(map(flaw.found, histories))]


class FlawSteering(Hook):
    """Appends each flaw's correction to one solver's reasoning, at most once."""

    def __init__(self) -> None:
        self._unseen = list(REGISTRY)
        self._checked = 0
        self._start = 0  # the message that was last, and may have grown since
        self._read = 0  # how many of its characters there were

    def on_start(self, attempt: Attempt) -> None:
        if attempt.answers.read(r"\infty") is not None:  # then it may be the right answer
            self._unseen.remove(_INFINITY)

    def on_tokens(self, attempt: Attempt) -> None:
        if attempt.session.writing and attempt.tokens - self._checked >= _CHECK_TOKENS:
            self._checked = attempt.tokens
            self._check(attempt)

    async def on_output(self, attempt: Attempt, worked: bool) -> None:
        self._check(attempt)

    def _check(self, attempt: Attempt) -> None:
        messages = attempt.session.messages
        start, self._start = self._start, len(messages) - 1
        skip, self._read = max(0, self._read - _OVERLAP), len(messages[-1].text)
        if messages[start].kind == "reasoning":  # reading it all each time would be quadratic
            messages[start] = replace(messages[start], text=messages[start].text[skip:])
        for flaw in flaws_in(messages, start, self._unseen):
            self._unseen.remove(flaw)
            attempt.think(f"Wait. {flaw.correction}")
