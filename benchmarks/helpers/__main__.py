"""Prints the table of docs/methods.md: each method's gain on the default, by its helpers' skill.

python -m benchmarks.helpers DATA [PRESET...] [--runs 100] [--skills slow ...] [--clock 17400]
DATA is the folder that holds pool-120b.jsonl and conversations.jsonl.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from random import Random
from statistics import fmean

from aimo.analysis.simulate.pool import read_pool
from aimo.analysis.simulate.study import ContestResult, paired_gain
from aimo.records import SOLVER, End, Result
from benchmarks.helpers.contest import play
from benchmarks.helpers.model import Skill
from benchmarks.helpers.replies import recorded_words
from benchmarks.markdown import heading, row
from benchmarks.simulation import FULL, settings_of

PRESETS = ("second-look", "judge", "debate", "amo", "verify", "prefix-consistency")
SKILLS = {
    "slow": Skill(),
    "quick": Skill(length=1 / 3),
    "gullible": Skill(length=1 / 3, gullible=0.5),
    "sharp": Skill(length=1 / 3, sharp=0.8),
}


def count_replies(results: list[Result], finished: Counter, unread: Counter) -> None:
    """Count, by role, the replies that a method tried to read, and those that it could not.

    A helper that votes is left out: whether it has a box is up to the record that it drew.
    """
    for result in results:
        for each in result.attempts:
            capped = each.end is End.CONTEXT and each.role != "verifier"
            lost = each.index in result.verdict.unreadable
            if (
                each.role != SOLVER
                and not each.weight
                and (each.end is End.REPLIED or capped or lost)
            ):
                finished[each.role] += 1
                unread[each.role] += lost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("presets", nargs="*", default=PRESETS)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--skills", nargs="+", choices=SKILLS, default=list(SKILLS))
    parser.add_argument("--clock", type=float, default=FULL)
    options = parser.parse_args()
    sys.modules["onnxruntime"] = None  # the virtual clock would not wait for its thread
    pool = read_pool([options.data / "pool-120b.jsonl"]).problems
    words = recorded_words(options.data / "conversations.jsonl")
    finished, unread = Counter(), Counter()

    def contests(preset: str, skill: Skill) -> list[ContestResult]:
        settings, played = settings_of(preset, notebook_limit=options.clock), []
        for seed in range(options.runs):
            results = play(Random(seed).choices(pool, k=50), settings, skill, words, seed)
            count_replies(results, finished, unread)
            helpers = sum(a.role != SOLVER for result in results for a in result.attempts)
            score, seconds = sum(result.right for result in results), results[-1].ended
            played.append(ContestResult(score, seconds, helpers, seconds > options.clock))
        return played

    default = contests("default", Skill())
    print(f"The default scores {fmean(each.score for each in default):.2f}.")
    heading("Preset", *options.skills, "Helpers a contest", "Overruns")
    for preset in options.presets:
        played = [contests(preset, SKILLS[name]) for name in options.skills]
        gains = [paired_gain(each, default) for each in played]
        cells = [f"{gain:+.2f} ± {high - gain:.2f}" for gain, (_, high) in gains]
        helpers = fmean(each.attempts for each in played[0])
        row(preset, *cells, f"{helpers:,.0f}", sum(each.overran for p in played for each in p))
    heading("Role", "Replies", "Read")
    for role, replies in finished.most_common():
        row(role, f"{replies:,}", f"{1 - unread[role] / replies:.1%}")


if __name__ == "__main__":
    main()
