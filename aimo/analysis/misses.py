"""Says why each wrong answer was wrong."""

import re
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from aimo.analysis.runs import Key, key_of, own_form, solvers, uncancelled
from aimo.records import AttemptResult, End, Message, Reason, Result
from aimo.trace_reader import stream_results

_CLOSING_CHARS = 400
_SEPARATOR = re.compile(r"(?<=\d)(?:,|\{,\}|\\,)(?=\d{3}(?!\d))")
_WHOLE = r"(?<![\d.^-])(\d{1,9})(?![\d^/!]|\.\d)"
_CLAIM = re.compile(rf"(?:answer|boxed)\D{{0,40}}{_WHOLE}", re.IGNORECASE)
_LAST_NUMBER = re.compile(rf"{_WHOLE}\D*$")


class MissCause(StrEnum):
    """Why a problem was missed. The first member that applies is given."""

    OUTVOTED = "outvoted"  # an attempt gave the truth
    NOT_EXTRACTED = "not extracted"  # one ended by stating it, yet has no answer
    OUT_OF_TIME = "out of time"  # the clock cut off at least half of the solvers
    NEVER_FOUND = "never found"


def causes(run: Path, results: Sequence[Result]) -> dict[Key, MissCause]:
    """The cause of each miss. The conversations are read only if some attempt has no answer."""
    missed = {key_of(result): result for result in results if result.right is False}
    stated = {
        key_of(result): {n for each in _unanswered(result) for n in _stated(each.messages)}
        for result in (stream_results(run) if any(map(_unanswered, missed.values())) else ())
        if key_of(result) in missed
    }
    return {key: _cause(result, stated.get(key, set())) for key, result in missed.items()}


def _stated(messages: Sequence[Message]) -> set[int]:
    """The integers that an attempt's closing words seem to give as its answer, boxed or not."""
    finals = [message for message in messages if message.kind == "final"]
    thoughts = [message for message in messages if message.kind == "reasoning" and message.tokens]
    found = set()
    for message in finals + thoughts[-1:]:
        closing = _SEPARATOR.sub("", message.text[-_CLOSING_CHARS:])
        found.update(_CLAIM.findall(closing)[-1:])
        if message.kind == "final":
            found.update(_LAST_NUMBER.findall(closing))
    return set(map(int, found))


def _unanswered(result: Result) -> list[AttemptResult]:
    return [attempt for attempt in uncancelled([result]) if attempt.answer is None]


def _cause(result: Result, stated: set[int]) -> MissCause:
    if any(result.is_right(own_form(attempt)) and attempt.weight for attempt in result.attempts):
        return MissCause.OUTVOTED
    if result.problem.truth in stated:
        return MissCause.NOT_EXTRACTED
    overdue = result.verdict.reason == Reason.DEADLINE
    late = {End.DEADLINE, End.CANCELLED} if overdue else {End.DEADLINE}
    attempts = solvers([result])
    if 2 * sum(attempt.end in late for attempt in attempts) >= len(attempts):
        return MissCause.OUT_OF_TIME
    return MissCause.NEVER_FOUND
