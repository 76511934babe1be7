"""Writes a replay as plain text."""

from collections import Counter
from collections.abc import Iterator

from aimo.analysis.display.compare import finding, flips_table
from aimo.analysis.display.formatting import Row, few, p_text, right_text, sections
from aimo.analysis.replay import Replay, Replayed
from aimo.analysis.stop_replay import Missing
from aimo.text import printable, table

_MEANINGS = {
    Missing.CANCELLED: ("attempts that the run cancelled", "--preset record"),
    Missing.UNMADE: ("more attempts than the run started", "--preset record --set attempts=N"),
}


def replay_text(replay: Replay) -> str:
    rows: list[Row] = [("as run", right_text(replay.right), None, "100%", None, None, "")]
    rows += [_replay_row(rule, replay.tokens) for rule in replay.rules]
    heads = ("rule", f"right of {replay.scored}", "p", "tokens", *Missing, "flips")
    parts = [table([heads, *rows], left=(0, 6))]
    if len(replay.rules) == 1:
        parts += _details(replay.rules[0], replay.scored)
    else:
        parts.append(
            "\n".join(
                f"{lack}: problems where the rule needs {meaning}"
                for lack, (meaning, _) in _MEANINGS.items()
            )
            + "\nflips: + gained, - lost, ~ changed. A p above 0.05 is noise."
            + "\nA preset is judged by its vote and stop rule alone."
        )
    return sections(*parts, printable("\n".join(replay.caveats)))


def _replay_row(rule: Replayed, tokens: int) -> Row:
    lacks = Counter(shortfall.lacks for shortfall in rule.shortfalls)
    signs = [("~" if f.gain is None else "+" if f.gain > 0 else "-") + f.id for f in rule.flips]
    return (
        rule.rule,
        right_text(rule.right),
        p_text(rule.difference) if rule.difference and rule.flips else None,
        f"{rule.tokens / (tokens or 1):.0%}{'+' if lacks else ''}",
        *(lacks[lack] or None for lack in Missing),
        few(signs, 4),
    )


def _details(rule: Replayed, scored: int) -> Iterator[str]:
    yield flips_table(rule.flips, "as run", "replayed")
    subject = "As far as the record goes, the rule" if rule.shortfalls else "The rule"
    yield finding(rule.difference, scored, subject)
    for lack, (meaning, options) in _MEANINGS.items():
        if ids := list(dict.fromkeys(s.id for s in rule.shortfalls if s.lacks is lack)):
            yield printable(
                f"The rule needs {meaning} on {few(ids, 10)}.\n"
                f"There it votes with what finished. `aimo solve {options}` would have them."
            )
    if rule.left_out:
        yield f"Not replayed, since they need a new run: {', '.join(rule.left_out)}."
