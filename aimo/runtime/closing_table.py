"""The table of answers, with the score, that ends the run of a file."""

from collections.abc import Sequence

from aimo.records import Result
from aimo.runtime.progress import name_of
from aimo.text import clipped, table

_MARKS = {True: "right", False: "wrong", None: "ungraded"}


def closing_table(results: Sequence[Result]) -> str:
    rows: list[Sequence[object]] = [("id", "answer", "votes", "truth", "seconds", "tokens", "")]
    for result in results:
        verdict, truth = result.verdict, result.problem.truth
        votes = sum(each.votes for each in verdict.tally if each.answer == verdict.answer)
        rows.append(
            (
                name_of(result),
                clipped(result.answer),
                f"{votes}/{sum(each.votes for each in verdict.tally)}",
                clipped(truth),
                f"{result.ended - result.started:.1f}",
                f"{result.tokens:,}",
                "" if truth is None else _MARKS[result.right],
            )
        )
    known = [result for result in results if result.scored]
    right = sum(bool(result.right) for result in known)
    answered = sum(result.answer is not None for result in results)
    seconds = max(r.ended for r in results) - min(r.started for r in results)
    ungraded = sum(not result.grade.gradable for result in results)
    score = f"Score: {right}/{len(known)}. " if known else ""
    score += f"Ungraded, since their truths are prose: {ungraded}. " if ungraded else ""
    tokens = sum(result.tokens for result in results)
    total = f"Answered {answered} of {len(results)} in {seconds:,.0f} s, with {tokens:,} tokens."
    return f"\n{table(rows, (0, 6))}\n\n{score}{total}"
