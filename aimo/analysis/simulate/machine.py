"""The machine that a simulation runs on: a model of the H100, or one measured from a run."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from aimo.analysis.decode_speed import decode_speeds
from aimo.analysis.rules import own_settings, profile_settings
from aimo.config.loader import widened
from aimo.config.presets import PRESETS
from aimo.config.settings import Settings
from aimo.scheduling.throughput import CROWDING
from aimo.trace_reader import Trace

_H100_STEP_MS = (5.2, 6.6, 8.2, 9.3, 12.9, 15.6, 18, 26)
_PROFILE_LIMITS = ("attempts", "max_attempts", "early_stop")
_PREFILL_TOKENS_A_STEP = 104  # the H100 model's ratio, since a trace does not time prefill


@dataclass(frozen=True)
class Machine:
    """The defaults are one H100 that serves gpt-oss-120b. docs/scheduling.md gives the sources."""

    name: str = "a model of the H100"
    widths: tuple[int, ...] = (1, 2, 4, 8, 16, 24, 32, 64)
    step_ms: tuple[float, ...] = _H100_STEP_MS  # at each of those widths
    context_seconds: float = 7e-9  # what each token of context adds to every step
    call_tokens: int = 40  # a tool call takes as long as this many tokens
    prefill_tokens_a_second: float = 20_000
    kv_tokens: int | None = 414_000  # None where the server did not say
    startup: float = 0.0  # seconds before the first problem can begin
    limits: Mapping[str, object] = field(default_factory=dict)  # settings that it dictates

    @classmethod
    def measured(cls, trace: Trace) -> Self | None:
        """The machine that made a run, if its attempts were timed."""
        if not (speeds := decode_speeds(trace)):
            return None
        header, own = trace.header, own_settings(trace.header)
        held = next(reversed(trace.limits.values()), None)
        # Where problems arrive one by one, the clock has run since the notebook's first cell.
        first = min(result.started for result in trace.results)
        usual = profile_settings(own)
        return cls(
            name=f"the machine that ran {header.model}",
            widths=tuple(speed.width for speed in speeds),
            step_ms=tuple(1000 * speed.width / speed.tokens_a_second for speed in speeds),
            context_seconds=0,  # the measured steps include the context and the calls
            call_tokens=0,
            prefill_tokens_a_second=_PREFILL_TOKENS_A_STEP * speeds[0].tokens_a_second,
            kv_tokens=held.kv_tokens if held else own.kv_cache_tokens,
            startup=header.startup if header.problems else first,
            limits={
                "batch_size": (held or own).batch_size,
                "context_tokens": (held or own).context_tokens,
                "buffer_tokens": own.buffer_tokens,
                "attempt_tokens": own.attempt_tokens,
                **{name: usual[name] for name in _PROFILE_LIMITS if name in usual},
            },
        )

    def limited(self, settings: Settings) -> Settings:
        """The settings with this machine's limits, except where the user or the preset chose."""
        kept = {*settings.chosen, *PRESETS[settings.preset].settings}
        limits = {name: value for name, value in self.limits.items() if name not in kept}
        limited = settings.model_copy(update=limits)
        return widened(Settings(), limited) if "max_attempts" in limits else limited

    def step_seconds(self, width: int) -> float:
        """Linear between the known widths, and along the last rise beyond them."""
        if len(self.widths) == 1:
            return float(self.step_ms[0] * width**CROWDING / 1000)
        end = min(max(1, bisect_left(self.widths, width)), len(self.widths) - 1)
        low, high = self.widths[end - 1 : end + 1]
        low_ms, high_ms = self.step_ms[end - 1 : end + 1]
        slope = (high_ms - low_ms) / (high - low)
        return (high_ms + (width - high) * (max(0, slope) if width > high else slope)) / 1000


H100 = Machine()
