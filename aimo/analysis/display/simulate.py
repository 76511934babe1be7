"""Writes the results of a simulation as plain text."""

from collections.abc import Iterator

from aimo.analysis.simulate.study import Idea, Study, Summary
from aimo.text import printable, table

_HEADER = ("", "score", "95% interval", "sd", "GPU seconds", "attempts a problem", "overruns")


def study_text(study: Study) -> str:
    clock = f"a clock of {study.clock:,.0f} s"
    batch = study.mode == "batch"
    name, rows, headline = study.preset, [], []
    if idea := study.idea:
        name, rows = "your idea", [_row(f"{study.preset}, without it", idea.without)]
        headline = [printable(_headline(study, idea)), ""]
    return "\n".join(
        [
            *headline,
            f"Simulated on {printable(study.machine.name)}: {study.runs:,} contests of "
            f"{study.problem_count} problems, "
            f"{'in batch mode; the baseline has ' if batch else 'with '}{clock}.",
            f"The pool has {study.pool_attempts:,} attempts at {study.pool_problems} problems.",
            *_conditions(study),
            "",
            table([_HEADER, _row(name, study), *rows, _row("baseline", study.baseline)], left=(0,)),
            "",
            f"Against the baseline: {_gain(study)}. "
            "The intervals cover the luck of the draw, not the choice of pool.",
            *map(printable, study.notes),
        ]
    )


def _conditions(study: Study) -> Iterator[str]:
    machine, allowances = study.machine, study.allowances
    if machine.limits:
        steps = zip(machine.widths, machine.step_ms, strict=True)
        speeds = ", ".join(f"{1000 * width / ms:,.0f} at {width}" for width, ms in steps)
        room = f"{machine.kv_tokens:,} tokens" if machine.kv_tokens else "unknown, so unlimited"
        yield f"Measured tokens a second, by attempts at once: {speeds}. KV room: {room}."
    yield (
        f"Start-up takes {machine.startup:,.0f} s, a final message adds "
        f"{allowances.final_tokens:,} tokens, and forced answers earn "
        f"{'credit' if allowances.forced else 'nothing'}."
    )


def _headline(study: Study, idea: Idea) -> str:
    word = "noise" if idea.noise else "a real gain" if idea.gain > 0 else "a real loss"
    seconds = study.seconds / idea.without.seconds - 1 if idea.without.seconds else 0
    return (
        f"Your idea ({', '.join(idea.changes)}) against {study.preset} without it: {_gain(idea)}, "
        f"which is {word}. GPU seconds: {seconds:+.0%}."
    )


def _gain(found: Study | Idea) -> str:
    low, high = found.gain_interval
    return f"{found.gain:+.2f} ({low:+.2f} to {high:+.2f})"


def _row(name: str, summary: Summary) -> tuple[object, ...]:
    low, high = summary.score_interval
    return (
        name,
        f"{summary.score:.2f}",
        f"{low:.2f} to {high:.2f}",
        f"{summary.score_sd:.2f}",
        f"{summary.seconds:,.0f}",
        f"{summary.attempts:.1f}",
        summary.overruns,
    )
