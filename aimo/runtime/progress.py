"""Prints each problem's attempts and its vote, for a log or a notebook."""

from collections.abc import Sequence

from aimo.records import AttemptResult, Result
from aimo.text import clipped, printable, show, table
from aimo.trace import Event, Ledger


class ProblemLog:
    """A listener that prints each problem's attempts and its vote as the problem ends."""

    def __init__(self) -> None:
        self.decided = 0
        self._ledger = Ledger()

    def __call__(self, event: Event) -> None:
        if result := self._ledger.follow(event):
            self.decided += 1
            show(f"\n{_title(result)}\n{_attempts(result.attempts)}\n{_vote(result)}")


def name_of(result: Result) -> str:
    """The problem's id, with the repeat if it is not the first."""
    return result.problem.id + (f" (repeat {result.repeat + 1})" if result.repeat else "")


def _title(result: Result) -> str:
    words = " ".join(f"{name_of(result)}: {result.problem.text[:200]}".split())
    return printable(f"Problem {words[:90]}{'...' if len(words) > 90 else ''}")


def _attempts(attempts: Sequence[AttemptResult]) -> str:
    rows: list[Sequence[object]] = [
        ("#", "role", "tokens", "tool calls", "errors", "entropy", "answer", "end")
    ]
    rows += [
        (
            attempt.index,
            attempt.role,
            f"{attempt.tokens:,}",
            attempt.python_calls,
            attempt.python_errors,
            None if attempt.entropy is None else f"{attempt.entropy:.3f}",
            clipped(attempt.answer),
            f"{attempt.end}{' (forced)' if attempt.forced else ''} {attempt.fault[:120]}",
        )
        for attempt in sorted(attempts, key=lambda attempt: attempt.index)
    ]
    return table(rows, (1, 7))


def _vote(result: Result) -> str:
    verdict, truth = result.verdict, result.problem.truth
    tally = ", ".join(f"{c.answer} x{c.votes} ({c.score:.2f})" for c in verdict.tally) or "none"
    answer = "No answer" if verdict.answer is None else f"Answer {verdict.answer}"
    remarks = [verdict.reason, f"{result.ended - result.started:.1f} s"]
    remarks += ["unsure"] if verdict.unsure and verdict.answer is not None else []
    remarks += [] if truth is None else [f"truth {truth}"]
    return printable(f"Votes: {tally}. {answer} ({', '.join(remarks)}).")
