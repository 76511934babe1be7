"""Prints the tables of docs/scheduling.md and draws its plot.

python -m benchmarks.simulation DATA [PART...] [--runs 1000] [--plot docs/scheduling.svg]
DATA is the folder that holds pool-120b.jsonl, pool-20b.jsonl, and more of them in pools/.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean, geometric_mean

from aimo.analysis.recorded import why_unreplayable
from aimo.analysis.simulate.contest import Allowances
from aimo.analysis.simulate.machine import H100
from aimo.analysis.simulate.pool import read_pool
from aimo.analysis.simulate.study import Trial, paired_gain, play, summarise
from aimo.config.presets import PRESETS
from aimo.config.settings import Settings
from benchmarks.markdown import heading, row
from benchmarks.stress import stress_cases

FULL, HALF = 17_400, 8700
CLOCKS = (2900, 4350, 6500, HALF, 11_600, 14_500, FULL, 26_100)
STARTUP, FINAL_TOKENS = 600, 1000
TWO = ("pool-120b", "pool-20b")


def settings_of(preset="default", **changes):
    return Settings(**PRESETS[preset].settings | changes)


def live(trial, name):
    """The trial with what a live run pays. Only pool-120b's attempts lack their final message."""
    allowances = Allowances(FINAL_TOKENS if name == "pool-120b" else 0, forced=True)
    return replace(trial, machine=replace(H100, startup=STARTUP), allowances=allowances)


def both(pool, clock, trial):
    """The default's contests and the baseline's."""
    return [
        play(pool, settings_of(name, notebook_limit=clock), trial)
        for name in ("default", "baseline")
    ]


def score(played):
    return fmean(contest.score for contest in played)


def seconds(played):
    return fmean(contest.seconds for contest in played)


def headline(pools, trial, trial_for=live):
    """The baseline's score and the default's gain, on both clocks and in batch mode."""
    heading("Pool", "17,400 s", "Gain", "8,700 s", "Gain", "Batch gain", "GPU seconds", "Fewer by")
    gains, reaches, savings, overruns = [], [], [], 0
    for name, pool in pools.items():
        own = trial_for(trial, name)
        full, half = both(pool, FULL, own), both(pool, HALF, own)
        batch = play(pool, settings_of(mode="batch"), own)
        found = [paired_gain(*pair) for pair in (full, half, (batch, full[1]))]
        gains += [gain for gain, _ in found[:2]]
        reaches += [high - gain for gain, (_, high) in found]
        savings.append(seconds(full[1]) / seconds(batch))
        overruns += sum(contest.overran for contest in full[0] + half[0])
        at_full, at_half, in_batch = (f"{gain:+.2f}" for gain, _ in found)
        scores = f"{score(full[1]):.2f}", at_full, f"{score(half[1]):.2f}", at_half, in_batch
        spent = f"{seconds(full[1]):,.0f} → {seconds(batch):,.0f}"
        row(name, *scores, spent, f"{savings[-1]:.2f}")
    print(
        f"\nMean gain in contests: {fmean(gains):+.2f}. Geometric mean of the savings: "
        f"{geometric_mean(savings):.2f}. Widest ±: {max(reaches):.2f}. Overruns: {overruns}."
    )


def plain(pools, trial):
    """The headline table, with each pool played as it is."""
    headline(pools, trial, lambda trial, _: trial)


def stress(pools, trial):
    """The gain over the baseline under hard conditions, with each pool played as it is."""
    columns = list(product(TWO, (FULL, HALF)))
    heading("Case", *(f"{name}, {clock:,} s" for name, clock in columns), "Widest ±", "Overruns")
    for case, changes in stress_cases():
        pairs = [both(pools[name], clock, replace(trial, **changes)) for name, clock in columns]
        found = [paired_gain(*pair) for pair in pairs]
        reach = max(high - gain for gain, (_, high) in found)
        overruns = sum(contest.overran for ours, _ in pairs for contest in ours)
        row(case, *(f"{gain:+.1f}" for gain, _ in found), f"{reach:.1f}", overruns)


def presets(pools, trial):
    """Each on its own clock, but the default on the baseline's."""
    heading("Preset", "pool-120b", "GPU s")
    for name in PRESETS:
        settings = settings_of(name, **({"notebook_limit": FULL} if name == "default" else {}))
        if not why_unreplayable(settings):
            played = play(pools["pool-120b"], settings, live(trial, "pool-120b"))
            found = summarise(played, settings)
            row(name, f"{found.score:.1f}", f"{found.seconds:,.0f}")


def plot(pools, trial, path):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    for axes, name in zip(panels, TWO, strict=True):
        pairs = [both(pools[name], clock, live(trial, name)) for clock in CLOCKS]
        hours = [clock / 3600 for clock in CLOCKS]
        axes.plot(hours, [score(ours) for ours, _ in pairs], "o-", color="#0b62a4", label="default")
        axes.plot(hours, [score(base) for _, base in pairs], "s--", color="#777", label="baseline")
        axes.axvline(FULL / 3600, color="#ccc", zorder=0)
        axes.set(title=name, xlabel="clock for 50 problems (hours)")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#eee")
    panels[0].set_ylabel("simulated score")
    panels[1].legend(frameon=False, loc="lower right")
    figure.savefig(path, metadata={"Date": None})


def main():
    tables = {table.__name__: table for table in (headline, plain, stress, presets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(tables)}; by default, all")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--plot", type=Path, help="draw the plot to this file")
    arguments = parser.parse_intermixed_args()
    paths = [arguments.data / f"{name}.jsonl" for name in TWO]
    paths += sorted(arguments.data.glob("pools/*.jsonl"))
    pools = {path.stem: read_pool([path]) for path in paths}
    trial = Trial(arguments.runs)
    for part in arguments.parts or ([] if arguments.plot else tables):
        tables[part](pools, trial)
    if arguments.plot:
        plot(pools, trial, arguments.plot)


if __name__ == "__main__":
    main()
