"""Plays the same simulated contests at each point of a sweep."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from aimo.analysis.contrast import Variant, contrast
from aimo.analysis.simulate.pool import Pool
from aimo.analysis.simulate.study import Trial, play, study, summarise
from aimo.analysis.sweep import Point, Sweep, legend
from aimo.config.settings import Settings

_inherited: list[Callable[[int], Variant]] = []  # in a worker process


def simulate_sweep(pool: Pool, points: Sequence[tuple[Point, Settings]], trial: Trial) -> Sweep:
    # A study of one contest refuses what can't be simulated, and notes what has no effect.
    notes = [note for _, each in points for note in study(pool, each, replace(trial, runs=1)).notes]

    def variant(place: int) -> Variant:
        point, settings = points[place]
        played = play(pool, trial.machine.limited(settings), trial)
        summary = summarise(played, settings)
        scores = {number: each.score / settings.problem_count for number, each in enumerate(played)}
        costs = {"GPU seconds": summary.seconds, "overruns": summary.overruns}
        return Variant(point.name, scores, costs, point.values)

    variants = _on_every_core(variant, len(points))
    luck = "The intervals cover the luck of the draw, not the choice of pool."
    notes = [*legend([point for point, _ in points]), luck, *dict.fromkeys(notes)]
    return Sweep(contrast(variants, "simulated contests"), notes)


def _on_every_core(work: Callable[[int], Variant], count: int) -> list[Variant]:
    """Calls `work` with each number below `count`, in forks: a user's function may not pickle."""
    fork, workers = multiprocessing.get_context("fork"), min(count, os.cpu_count() or 1)
    with ProcessPoolExecutor(workers, fork, _become_worker, (work,)) as executor:
        return list(executor.map(_work, range(count)))


def _become_worker(work: Callable[[int], Variant]) -> None:
    """Keeps `work`, and has the process end quietly at Ctrl-C or with its parent."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    _inherited.append(work)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=follow_parent, daemon=True).start()


def _work(place: int) -> Variant:
    return _inherited[0](place)
