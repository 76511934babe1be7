"""Replays recorded attempts under other rules. The dataclasses are `aimo replay --json`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from aimo.analysis import stats
from aimo.analysis.compare import Flip, flips_among, pair_up
from aimo.analysis.contrast import contrast, run_variant
from aimo.analysis.grading import Pools, graded, joined_pools
from aimo.analysis.rules import POLICY_FIELDS, STAND_INS, Rule, changed_fields
from aimo.analysis.runs import by_problem, key_of, samples_only, solvers, total_right
from aimo.analysis.stop_replay import Ending, Missing, replay_stopping
from aimo.analysis.sweep import Point, Sweep, legend
from aimo.errors import UsageError
from aimo.records import Answer, Result
from aimo.trace import Header
from aimo.trace_reader import Trace
from aimo.voting.vote import Voter


@dataclass(frozen=True)
class Shortfall:
    id: str
    repeat: int
    lacks: Missing


@dataclass(frozen=True)
class Replayed:
    rule: str
    right: float | None
    tokens: int
    difference: stats.Difference | None  # in accuracy: the rule less the run
    flips: list[Flip]
    shortfalls: list[Shortfall]
    left_out: tuple[str, ...]
    answers: dict[str, list[Answer | None]]  # by id, one for each repeat


@dataclass(frozen=True)
class Replay:
    problems: int
    scored: int  # those with a truth
    right: float | None  # in the run itself
    tokens: int
    caveats: list[str]
    rules: list[Replayed]


def replay(trace: Trace, rules: Sequence[Rule]) -> Replay:
    groups = by_problem(trace.results)
    pools = joined_pools({id: group for id, group in groups.items() if not group[0].scored})
    return Replay(
        problems=len(groups),
        scored=sum(group[0].scored for group in groups.values()),
        right=total_right(groups.values()),
        tokens=sum(result.tokens for result in trace.results),
        caveats=list(_caveats(trace.header, rules)),
        rules=[_against_run(trace, rule, pools) for rule in rules],
    )


def replay_sweep(trace: Trace, rules: Sequence[Rule], points: Sequence[Point]) -> Sweep:
    """Sets each point's rule against the first one."""
    variants = []
    for rule, point in zip(rules, points, strict=True):
        results, shortfalls = _replayed(trace, rule)
        variant = run_variant(point.name, results, point.values)
        costs = {"tokens": variant.costs["tokens"], "lacking": len(shortfalls)}
        variants.append(replace(variant, costs=costs))
    notes = [*legend(points), *_caveats(trace.header, rules)]
    if any(variant.costs["lacking"] for variant in variants):
        notes.append("lacking: problems where the rule needs attempts that the run did not finish.")
    if left_out := sorted({name for rule in rules for name in rule.left_out}):
        notes.append(f"Not replayed, since they need a new run: {', '.join(left_out)}.")
    return Sweep(contrast(variants), notes)


def _caveats(header: Header, rules: Sequence[Rule]) -> Iterator[str]:
    if not samples_only(header):
        yield f"The run's method was {header.settings['method']}; the rules see only its solvers."
    if any("vote" in rule.stand_ins for rule in rules):
        yield f"The run's vote function needs --config; without it, {STAND_INS['vote']} votes."
    if any("stop" in rule.stand_ins and not _stops_as_run(header, rule) for rule in rules):
        yield "The run's stop function needs --config; without it, nothing stops early."


def _stops_as_run(header: Header, rule: Rule) -> bool:
    return (changed_fields(header, rule.settings) - rule.stand_ins).isdisjoint(POLICY_FIELDS)


def _replayed(trace: Trace, rule: Rule) -> tuple[list[Result], list[Shortfall]]:
    """The run's results under a rule, and the problems where the record falls short of it."""
    if not trace.results:
        raise UsageError("The run has finished no problem yet.")
    # Under the run's own stop rule, the attempts that it waited for are known exactly.
    endings = (
        {} if _stops_as_run(trace.header, rule) else dict(replay_stopping(trace, rule.settings))
    )
    voters: dict[int, Voter] = defaultdict(lambda: Voter(rule.settings))
    results, shortfalls = [], []
    for result in trace.results:
        problem = result.problem
        attempts, lack = endings.get(key_of(result)) or Ending(solvers([result]), None)
        if lack:
            shortfalls.append(Shortfall(problem.id, result.repeat, lack))
        verdict = voters[result.repeat].decide(problem.text, attempts)
        voters[result.repeat].learn(problem.text, attempts)
        results.append(replace(result, verdict=verdict, attempts=tuple(attempts)))
    # A user's vote may give a form that no attempt wrote, and so was never graded.
    new = [r for r, was in zip(results, trace.results, strict=True) if not r.forms <= was.forms]
    regraded = {key_of(result): result for result in graded(new)}
    return [regraded.get(key_of(result), result) for result in results], shortfalls


def _against_run(trace: Trace, rule: Rule, pools: Pools) -> Replayed:
    results, shortfalls = _replayed(trace, rule)
    before, after = by_problem(trace.results), by_problem(results)
    pairs = [pair_up(group, after[id]) for id, group in before.items()]
    gains = [pair.gain for pair in pairs if pair.gain is not None]
    return Replayed(
        rule=rule.name,
        right=total_right(after.values()),
        tokens=sum(result.tokens for result in results),
        difference=stats.difference(gains) if gains else None,
        flips=flips_among(pairs, pools),
        shortfalls=shortfalls,
        left_out=rule.left_out,
        answers={pair.id: pair.second for pair in pairs},
    )
