"""How fast a run's servers decoded at each width, which is the number of attempts running at once.

A trace has each attempt's start, end and tokens, but no time for each token. So this finds the
curve of speed against width that best explains every attempt's tokens. Reading prompts and running
cells count as part of the time.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aimo.analysis.runs import with_unfinished
from aimo.records import FAULTS, AttemptResult
from aimo.scheduling.throughput import CROWDING
from aimo.trace_reader import Trace

Array = NDArray[np.float64]

# How far the slope of log time against log width may be from `CROWDING`, and from its neighbour.
_SLOPE_DOUBT, _BEND_DOUBT = 0.5, 0.15
_LEAST_NOISE = 0.01
_MEASURED = 0.02  # the least share of the run for a width to count as measured
_ROUNDS, _SETTLED = 30, 1e-3


@dataclass(frozen=True)
class DecodeSpeed:
    width: int
    tokens_a_second: float  # of all the attempts together
    seconds: float  # that the run spent near this width
    measured: bool  # whether that was long enough; if not, the speed follows from other widths


def decode_speeds(trace: Trace) -> list[DecodeSpeed]:
    return speeds_by_width(a for result in with_unfinished(trace) for a in result.attempts)


def speeds_by_width(attempts: Iterable[AttemptResult]) -> list[DecodeSpeed]:
    """The speed at widths 1, 2, 4 and so on up to the run's widest. Empty if nothing was timed."""
    timed = [a for a in attempts if a.ended > a.started and a.end not in FAULTS]
    tokens = np.array([a.tokens for a in timed], dtype=float)
    if not tokens.any():
        return []
    times, places = np.unique([(a.started, a.ended) for a in timed], return_inverse=True)
    starts, ends = places.reshape(-1, 2).T
    changes = np.bincount(starts, minlength=len(times)) - np.bincount(ends, minlength=len(times))
    widths = changes.cumsum()[:-1]  # between each time and the next
    widest = int(widths.max())
    knots = [*(1 << n for n in range(widest.bit_length()) if 1.25 * (1 << n) < widest), widest]
    knots = sorted({1, *knots})
    # A step's time is linear between the knots, so each span has a share in the two nearest.
    shares = np.array([np.interp(widths, knots, row) for row in np.eye(len(knots))]).T
    spans = np.diff(times) * (widths > 0)

    def decoded(steps: Array) -> Array:
        """Each attempt's tokens if steps took this long, split by the knots' part in that time."""
        parts = shares * steps * (spans / (shares @ steps) ** 2)[:, None]
        totals = np.vstack([np.zeros(len(knots)), parts.cumsum(axis=0)])
        return np.asarray(totals[ends] - totals[starts])

    steps = _fit(decoded, tokens, np.log(knots))
    return [
        DecodeSpeed(
            width, width / float(step), float(seconds), bool(seconds >= _MEASURED * spans.sum())
        )
        for width, step, seconds in zip(knots, steps, spans @ shares, strict=True)
    ]


def _fit(decoded: Callable[[Array], Array], tokens: Array, log_widths: Array) -> Array:
    """The seconds of a step at each knot, by Gauss-Newton on their logarithms.

    The prior is a smooth, rising curve. It decides the widths that the run hardly used.
    """
    slopes = np.diff(np.eye(len(log_widths)), axis=0) / np.diff(log_widths)[:, None]
    prior = np.vstack([slopes / _SLOPE_DOUBT, np.diff(slopes, axis=0) / _BEND_DOUBT])
    usual = CROWDING * log_widths
    logs = usual + np.log(decoded(np.exp(usual)).sum() / tokens.sum())
    for _ in range(_ROUNDS):
        parts = decoded(np.exp(logs))
        expected = parts.sum(axis=1)
        # An attempt's error grows with the root of its length.
        spread = np.sqrt(np.maximum(expected, 1) * expected.mean())
        errors = (expected - tokens) / spread
        noise = max(_LEAST_NOISE, float(np.sqrt(np.mean(errors**2))))
        rows = np.vstack([parts / (noise * spread[:, None]), prior])
        targets = np.concatenate([errors / noise, prior @ (usual - logs)])
        change = np.linalg.lstsq(rows, targets, rcond=None)[0]
        logs = logs + change / max(1, 2 * np.abs(change).max())
        if np.abs(change).max() < _SETTLED:
            break
    return np.asarray(np.exp(logs))
