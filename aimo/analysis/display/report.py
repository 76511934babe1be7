"""Writes a report as plain text."""

from collections.abc import Iterator

from aimo.analysis.benchmark import Conditions
from aimo.analysis.display.formatting import (
    Row,
    contrast_text,
    counts_text,
    estimate_text,
    few,
    listing,
    percent,
    sections,
)
from aimo.analysis.report import Outcome, Report
from aimo.analysis.score import Score
from aimo.text import clipped, printable, table

_GRADERS = {
    "integer": "the last box must hold the same integer",
    "math": "the last box must hold an equal closed form, by Math-Verify",
}


def report_text(report: Report) -> str:
    title = (
        f"{report.model}, preset {report.preset}: {report.finished} finished in "
        f"{report.seconds:,.0f} s" + (f", {report.unfinished} to go" if report.unfinished else "")
    )
    facts = list(_score_facts(report.score)) if report.score else []
    if report.ungraded:
        prose = f"{len(report.ungraded)}, since their truths are prose: {few(report.ungraded, 8)}"
        facts.append(("Ungraded", prose))
    unscored = "no finished problem has a truth" if report.unfinished else "no truth is known"
    facts = facts or [("Right", unscored if report.finished else "no problem has finished")]
    roles = [(r.name, r.attempts, f"{r.tokens:,}", percent(r.share)) for r in report.roles]
    repeated = any(outcome.repeat for outcome in report.outcomes)
    flagged = [outcome for outcome in report.outcomes if outcome.miss or outcome.weak]
    flagged.sort(key=lambda outcome: not outcome.miss)
    return sections(
        printable(title),
        table([*facts, *_cost_facts(report)], left=(0, 1)),
        benchmark_text(report),
        _at_k(report.score) if report.score else "",
        *(contrast_text(split, field) for field, split in report.splits.items()),
        listing(("role", "attempts", "tokens", "share"), roles, left=(0,)),
        listing(
            ("problem", "answer", "truth", "miss", "support", "votes"),
            [_outcome_row(outcome, repeated) for outcome in flagged],
            left=(0, 3, 4, 5),
        ),
    )


def benchmark_text(report: Report) -> str:
    """avg@k, pass@k and maj@k, or why the run has none, and the conditions of the run."""
    conditions = table(list(_conditions(report.conditions)), left=(0, 1))
    if not (benchmark := report.benchmark):
        reason = (
            f"No avg@k, since {report.not_comparable}. "
            "`aimo solve --preset record --set attempts=K` gives one."
        )
        return sections(conditions, reason if report.score else "")
    k, forced = benchmark.k, benchmark.forced
    variants = {"no answer was forced": benchmark.with_forced}
    if forced:
        variants = {
            f"counting {forced:,} forced answers": benchmark.with_forced,
            "without them, as model cards do": benchmark.without_forced,
        }
    rows = [
        (name, *map(estimate_text, (each.average, each.passed, each.majority)))
        for name, each in variants.items()
    ]
    heads = (f"{k} attempts each; 95% intervals", f"avg@{k}", f"pass@{k}", f"maj@{k}")
    return sections(table([heads, *rows]), conditions)


def _conditions(conditions: Conditions) -> Iterator[Row]:
    causes = f" ({counts_text(conditions.cut_off)})" if conditions.cut_off else ""
    limits = f"{conditions.context_tokens} tokens of context"
    limits += f", {conditions.attempt_tokens} an attempt" if conditions.attempt_tokens else ""
    yield "Cut off", f"{percent(conditions.cut_off_rate)} by a limit{causes}; {limits}"
    if conditions.failed:
        yield "Failed", f"{conditions.failed:,} solvers ended in an error, and count as they stood"
    sent = [f"{name} {value}" for name, value in conditions.sampling.items() if value is not None]
    unsent = [name for name, value in conditions.sampling.items() if value is None]
    by_server = f"the server's own {', '.join(unsent)}" if unsent else ""
    yield "Sampling", "; ".join(filter(None, [", ".join(sent), by_server]))
    switch, effort = conditions.thinking["thinking"], conditions.thinking["reasoning_effort"]
    thinking = "the model's default" if switch is None else "on" if switch else "off"
    yield "Thinking", f"{thinking}, reasoning effort {effort}" if effort else thinking
    yield "Tools", "Python" if conditions.python else "none"
    yield "Grader", _GRADERS[conditions.answers]


def _score_facts(score: Score) -> Iterator[Row]:
    accuracy = score.accuracy
    interval = f"95% interval {percent(accuracy.low)} to {percent(accuracy.high)}"
    yield "Right", f"{score.right:.4g} of {score.problems}: {percent(accuracy.value)}, {interval}"
    if two := score.two_runs:
        yield "Two-run score", f"{two.score:g} of {two.problems}; {two.mean:.4g} over all pairs"
    if score.wrong_agreement is not None:
        yield "Wrong answers", f"agree in {percent(score.wrong_agreement)} of pairs"
    aucs = [f"{name} {auc:.2f}" for name, auc in score.entropy_auc.items() if auc is not None]
    if aucs:
        yield "Entropy AUC", f"{', '.join(aucs)} on {score.mixed_problems} problems (chance: 0.5)"


def _cost_facts(report: Report) -> Iterator[Row]:
    if report.misses:
        yield "Misses", counts_text(report.misses)
    if report.ends:
        yield "Solvers", counts_text(report.ends)
    if lost := [f"{r.name} {r.unreadable} of {r.attempts}" for r in report.roles if r.unreadable]:
        yield "Unreadable", f"replies of helpers: {', '.join(lost)}"
    if report.median_tokens is not None:
        yield "No answer", f"{percent(report.no_answer_rate)} of the solvers that finished"
        yield "Tokens", f"{report.tokens:,}; median finished solver {report.median_tokens:,.0f}"
    elif report.tokens:
        yield "Tokens", f"{report.tokens:,}"
    failures = f"{report.python_errors:,} errors, {report.python_timeouts:,} of them timeouts"
    yield "Python", f"{report.python_calls:,} calls; {failures}"
    engine = f"{percent(report.cache_hit_rate)} prefix-cache hits, {report.preemptions} preemptions"
    yield "Engine", "gave no counters" if report.preemptions is None else engine
    if measured := [speed for speed in report.pace if speed.measured]:
        speeds = ", ".join(f"{each.tokens_a_second:,.0f} at {each.width}" for each in measured)
        yield "Speed", f"tokens a second, by attempts at once: {speeds}"


def _at_k(score: Score) -> str:
    rows = [(at.k, percent(at.passed), percent(at.majority), at.short) for at in score.at_k]
    text = listing(("k", "pass@k", "maj@k", "problems with fewer"), rows, left=())
    if score.pass_1_low == score.pass_1_high:
        return text
    return (
        f"{text}\nCancelled solvers are left out. pass@1 is {percent(score.pass_1_low)} if they "
        f"were all wrong, and {percent(score.pass_1_high)} if all right."
    )


def _outcome_row(outcome: Outcome, repeated: bool) -> Row:
    name = f"{outcome.id} (repeat {outcome.repeat + 1})" if repeated else outcome.id
    votes = few(
        [f"{clipped(candidate.answer, 24)} x{candidate.votes}" for candidate in outcome.votes], 4
    )
    return (
        name,
        clipped(outcome.answer),
        clipped(outcome.truth),
        outcome.miss,
        "weak" if outcome.weak else "",
        votes,
    )
