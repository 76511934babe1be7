"""A hard stretch or a slow server leaves later problems their time, and is then forgotten."""

from functools import partial
from itertools import cycle

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from aimo.analysis.simulate.contest import Contest, Entry
from aimo.analysis.simulate.gpu import Gpu
from aimo.analysis.simulate.pool import Recorded
from aimo.config.presets import PRESETS
from aimo.config.settings import Settings
from aimo.methods.amo.clock import Deck
from aimo.records import AttemptResult, End, Problem
from aimo.scheduling.scheduler import Scheduler
from benchmarks.stress import disagreeing, hanging, overflowing, scaled

PACED = [name for name, preset in PRESETS.items() if "budget" not in preset.settings]
# Eight of these at once take 140 s.
ORDINARY = Recorded(Problem("p", "", 7), [AttemptResult(0, End.ANSWERED, 7, 14_400)] * 2)


def allowances(preset, used, clock=17_700, start=0):
    """Each problem's working time, when each takes the given part of its time to the deadline."""
    limits = {"notebook_limit": clock, "problem_count": len(used)}
    settings = Settings(**PRESETS[preset].settings | limits)
    schedule = Scheduler(settings, 414_000)
    plan_for = Deck(settings).plan if preset == "amo" else partial(schedule.plan, "")
    now, allowed = start, []
    for done, part in enumerate(used):
        plan = plan_for(now, clock - now, len(used) - done)
        allowed.append(plan.wrap_up_at - now)
        end = now + part * (plan.deadline - now)
        schedule.learn(
            [AttemptResult(0, End.DEADLINE, None, int(100 * (end - now)), started=now, ended=end)]
        )
        now = end
    assert now <= clock
    return allowed


@pytest.mark.parametrize("preset", PACED)
def test_the_last_problem_has_time_after_all_the_others_ran_to_their_deadlines(preset):
    assert min(allowances(preset, [1] * 50)) > 210


@given(
    st.sampled_from(PACED),
    st.lists(st.just(1) | st.floats(0, 1), min_size=1, max_size=120),
    st.floats(1, 5000),
    st.just(0) | st.floats(0, 0.9),
)
@example("default", [1], 1, 0.75)
@example("default", [1, 1], 1, 0.9)
def test_every_problem_gets_half_an_even_share_whatever_came_before(preset, used, share, late):
    clock = share * len(used)
    assert min(allowances(preset, used, clock, late * clock)) >= 0.5 * share * (1 - late)


def play(problems, gpu):
    entries = [Entry(each.problem, cycle(each.attempts)) for each in problems]
    return Contest(Settings(), gpu).play(entries)


@pytest.mark.parametrize(
    "hard",
    [hanging(ORDINARY), overflowing(ORDINARY), scaled(ORDINARY, 4), disagreeing(ORDINARY, 2)],
    ids=["hanging", "overflowing", "slow", "tied"],
)
@pytest.mark.parametrize(("first", "count"), [(0, 20), (0, 25), (0, 45), (15, 20), (24, 25)])
def test_every_problem_outside_a_hard_stretch_is_solved(hard, first, count):
    problems = [hard if first <= place < first + count else ORDINARY for place in range(50)]
    results = play(problems, Gpu())
    assert {result.answer for result in results[:first] + results[first + count :]} == {7}
    assert results[-1].ended <= 17_700


@pytest.mark.parametrize(
    ("stretch", "changes"),
    [([overflowing(ORDINARY)] * 20, []), ([], [(0, 0.02), (6000, 1)])],
    ids=["long attempts", "slow server"],
)
def test_the_estimates_recover_within_two_problems(stretch, changes):
    results = play([*stretch, *[ORDINARY] * 50][:50], Gpu(changes=changes))
    solved = [result for result in results if result.answer == 7]
    assert len(solved) >= 30
    assert {result.verdict.reason for result in solved[2:]} == {"agreed"}


def test_a_lasting_slowdown_narrows_the_search():
    results = play([ORDINARY] * 50, Gpu(changes=[(1000, 0.3)]))
    assert {result.answer for result in results[12:]} == {7}


@pytest.mark.parametrize("tokens", [100, 65_000])
def test_a_stretch_without_answers_leaves_no_trace_on_later_plans(tokens):
    def first_decision(stretch):
        schedule = Scheduler(Settings(), 414_000)
        for _ in range(stretch):
            schedule.learn([AttemptResult(0, End.DEADLINE, None, tokens, ended=300)])
        for _ in range(2):
            schedule.learn([AttemptResult(0, End.ANSWERED, 7, 20_000, ended=100)])
        return schedule.plan("", 0, 4400, 28).decide(0, [], [])

    assert first_decision(20) == first_decision(0)
