"""avg@k, pass@k and maj@k as model cards give them, and the conditions that they depend on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from aimo.analysis import stats
from aimo.analysis.runs import samples_only, solvers, uncancelled
from aimo.analysis.score import RIGHT, ScoredProblem
from aimo.records import FAULTS, Answer, End
from aimo.trace_reader import Trace

_LIMITS = {End.DEADLINE, End.CONTEXT, End.TURNS, End.LOOPING, End.BAD_CALLS, End.CUT}
_SAMPLING = ("top_p", "min_p", "top_k", "presence_penalty")
_THINKING = ("thinking", "reasoning_effort")


@dataclass(frozen=True)
class ScoresAtK:
    average: stats.Estimate
    passed: stats.Estimate
    majority: stats.Estimate


@dataclass(frozen=True)
class Benchmark:
    """The scores of a run that made exactly `k` attempts at each problem."""

    k: int
    forced: int  # how many attempts had their answer forced
    with_forced: ScoresAtK
    without_forced: ScoresAtK  # a forced answer counts as no answer


@dataclass(frozen=True)
class Conditions:
    """What usually explains a gap between a score and a model's card."""

    cut_off_rate: float | None  # of solvers that were not cancelled
    cut_off: dict[str, int]  # by the limit
    failed: int  # solvers that a server's fault or an error ended
    context_tokens: JsonValue
    attempt_tokens: JsonValue
    sampling: dict[str, JsonValue]  # None leaves a value to the server
    thinking: dict[str, JsonValue]
    python: bool
    answers: str  # "integer" is graded by equality, and "math" by the grader


def why_not_comparable(trace: Trace, unfinished: int) -> str:
    """The reason why the attempts are not a fixed number of independent ones, or nothing."""
    settings = trace.header.settings
    if not samples_only(trace.header):
        return "the method makes attempts of its own"
    if unfinished:
        return "the run is not over"
    cap = settings.get("max_attempts")
    if cap is None and settings.get("stop") == "paced":
        return "the number of attempts depended on their answers"
    planned = cap or settings.get("attempts")
    short = {r.problem.id for r in trace.results if len(uncancelled([r])) != planned}
    if short or len(solvers(trace.results)) != len(uncancelled(trace.results)):
        return f"{len(short)} of the problems stopped before {planned} attempts had ended"
    if len(set(Counter(result.problem.id for result in trace.results).values())) > 1:
        return "some problems have more repeats than others"
    return ""


def benchmark_of(problems: Sequence[ScoredProblem]) -> Benchmark:
    """Every problem must have the same number of attempts."""
    forced = sum(attempt.forced for problem in problems for attempt in problem.attempts)
    unforced = [
        [None if a.forced else answer for a, answer in zip(p.attempts, p.answers, strict=True)]
        for p in problems
    ]
    figures = _figures([problem.answers for problem in problems])
    return Benchmark(len(unforced[0]), forced, figures, _figures(unforced) if forced else figures)


def _figures(problems: Sequence[Sequence[Answer | None]]) -> ScoresAtK:
    k = len(problems[0])
    return ScoresAtK(
        average=stats.accuracy([answers.count(RIGHT) / k for answers in problems]),
        passed=stats.accuracy([stats.pass_at(k, answers, RIGHT) for answers in problems]),
        majority=stats.accuracy([stats.majority_at(k, answers, RIGHT) for answers in problems]),
    )


def conditions_of(trace: Trace) -> Conditions:
    settings, sent = trace.header.settings, trace.header.sampling
    attempts = uncancelled(trace.results)
    cut_off = Counter(attempt.end.value for attempt in attempts if attempt.end in _LIMITS)
    if sent is None:  # such a run sent its settings as they are
        sent = {name: settings.get(name) for name in (*_SAMPLING, *_THINKING)}
        sent["reasoning_effort"] = "high" if trace.header.dialect == "harmony" else None
    used: list[JsonValue] = [*sorted({attempt.temperature for attempt in attempts})]
    sampling = {"temperature": used[0] if len(used) == 1 else used}
    sampling |= {name: value for name, value in sent.items() if name not in _THINKING}
    contexts = [limits.context_tokens for limits in trace.limits.values()]
    return Conditions(
        cut_off_rate=cut_off.total() / len(attempts) if attempts else None,
        cut_off=dict(cut_off.most_common()),
        failed=sum(attempt.end in FAULTS for attempt in attempts),
        context_tokens=min(contexts) if contexts else settings.get("context_tokens"),
        attempt_tokens=settings.get("attempt_tokens"),
        sampling=sampling,
        thinking={name: sent.get(name) for name in _THINKING},
        python=bool(settings.get("python", True)),
        answers="math" if settings.get("answers") == "math" else "integer",
    )
