"""Grades a recorded run against new truths, and pools equal answers across repeats and runs.

The grader's kernels start only if a closed form needs a comparison that no trace has recorded.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from aimo.records import Answer, Grade, Result

if TYPE_CHECKING:
    from aimo.answers.math import MathFormat

Pools = Mapping[str, Mapping[Answer, Answer]]  # by id: each form, and the one that stands for it
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def with_truths(results: Sequence[Result], truths: Mapping[str, Answer]) -> list[Result]:
    """The results, graded against these truths by id. The others keep their own."""
    changed = {
        place: replace(result, problem=replace(result.problem, truth=truth), grade=Grade())
        for place, result in enumerate(results)
        if (truth := truths.get(result.problem.id, result.problem.truth)) != result.problem.truth
    }
    changed = dict(zip(changed, graded(list(changed.values())), strict=True))
    return [changed.get(place, result) for place, result in enumerate(results)]


def graded(results: Sequence[Result]) -> list[Result]:
    """The results, each with a new grade of all its answers."""

    async def grade(answers: "MathFormat", result: Result) -> Result:
        if (truth := result.problem.truth) is None:
            return result
        return replace(result, grade=await answers.grade(result.forms, truth))

    if any(isinstance(r.problem.truth, str) or _has_closed_form(r) for r in results):
        return _with_grader(grade, results)
    return list(results)


def joined_pools(groups: Mapping[str, Sequence[Result]]) -> Pools:
    """Pools each problem's equal answers over all its results, which each pooled only their own."""
    mixed = {id: group for id, group in groups.items() if any(map(_has_closed_form, group))}
    pools = {id: recorded_pools(group) for id, group in mixed.items()}
    several = [id for id, group in mixed.items() if len(group) > 1]
    if several:
        joined = _with_grader(lambda answers, id: _join(answers, mixed[id], pools[id]), several)
        pools.update(zip(several, joined, strict=True))
    return pools


def recorded_pools(group: Sequence[Result], *more: Collection[Answer]) -> dict[Answer, Answer]:
    """Maps each form to the shortest equal one, going by the recorded pools and `more`."""
    members = {form: {form} for result in group for form in result.forms}
    for pool in (*more, *(pool for result in group for pool in result.verdict.pools)):
        merged = set[Answer]().union(*(members.get(form, {form}) for form in pool))
        members.update(dict.fromkeys(merged, merged))
    return {form: min(pool, key=_shortest) for form, pool in members.items()}


def _has_closed_form(result: Result) -> bool:
    return any(isinstance(form, str) for form in result.forms)


def _shortest(form: Answer) -> tuple[int, str]:
    return len(str(form)), repr(form)


async def _join(
    answers: "MathFormat", group: Sequence[Result], pools: Mapping[Answer, Answer]
) -> dict[Answer, Answer]:
    """Compares the pools that no single result holds both of, and merges the equal ones."""
    seen_in: dict[Answer, set[int]] = {}
    for place, result in enumerate(group):
        for form in result.forms:
            seen_in.setdefault(pools[form], set()).add(place)
    heads: list[Answer] = []
    joined: dict[Answer, Answer] = {}
    for name in sorted(seen_in, key=_shortest):
        for head in heads:
            if seen_in[head].isdisjoint(seen_in[name]) and await answers.same(head, name):
                joined[name] = head
                break
        else:
            heads.append(name)
    return {form: joined.get(name, name) for form, name in pools.items()}


def _with_grader(
    work: Callable[["MathFormat", _In], Awaitable[_Out]], items: Sequence[_In]
) -> list[_Out]:
    """Runs `work` on every item with one grader, confined by this machine's settings."""
    import asyncio

    from aimo.answers.math import MathFormat
    from aimo.config.loader import resolve
    from aimo.runtime.grader import Grader

    async def run() -> list[_Out]:
        async with Grader(resolve()) as grader:
            return await asyncio.gather(*(work(MathFormat(grader), item) for item in items))

    return asyncio.run(run())
