"""Stop rules, budgets, pacing and admission."""

from itertools import chain, cycle, repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimo.config.presets import PRESETS
from aimo.config.settings import Settings
from aimo.records import AttemptResult, End
from aimo.scheduling.scheduler import Scheduler
from aimo.scheduling.stopping import Standing, doubt, settled
from aimo.scheduling.throughput import ThroughputEstimate

STOPS = ["paced", "quorum", "uncatchable", "converged", "never"]
BUDGETS = ["paced", "reserve", "geometric", "keywords", "unlimited"]


def ended(answers, tokens=1000, seconds=0.01, end=End.ANSWERED):
    return [
        AttemptResult(i, end, answer, tokens, ended=seconds) for i, answer in enumerate(answers)
    ]


def schedule(preset="default", kv=414_000, seen=0, **settings):
    """`seen` problems have each shown one attempt of 20,000 tokens, at 5 ms a token."""
    made = Scheduler(Settings(**PRESETS[preset].settings | settings), kv)
    for _ in range(seen):
        made.learn(ended([1], 20_000, 100))
    return made


def plan(text="", time_left=17_400, problems_left=50, **options):
    return schedule(**options).plan(text, 0, time_left, problems_left)


def drive(plan, answers, end=End.ANSWERED):
    """On a very fast server: how many attempts were launched and ended, and why it stopped."""
    answers, finished, running = iter(answers), [], 0
    while not (decision := plan.decide(0.01, finished, [0] * running)).stop:
        running += decision.launch - 1
        assert 0 <= running < 20
        finished += ended([next(answers)], end=end)
    return len(finished) + running, len(finished), decision.stop


@pytest.mark.parametrize(
    ("votes", "chance"), [((3, 0), 0.94), ((4, 0), 0.97), ((4, 1), 0.89), ((4, 3), 0.64)]
)
def test_the_published_chances_that_the_leader_is_the_mode(votes, chance):
    assert 1 - doubt(*votes) == pytest.approx(chance, abs=0.005)


@pytest.mark.parametrize(
    ("settings", "answers", "outcome"),
    [
        ({}, repeat(7), (8, 4, "agreed")),
        ({"early_stop": 2}, repeat(7), (8, 2, "agreed")),
        ({"attempts": 1}, repeat(7), (4, 4, "agreed")),
        ({}, chain([1], repeat(7)), (15, 8, "agreed")),
        ({"max_attempts": 8}, chain([1], repeat(7)), (8, 6, "uncatchable")),
        ({"max_attempts": 3}, [1, 2, 3], (3, 3, "all ended")),
        ({}, cycle([1, 2]), (64, 64, "all ended")),
        ({"stop": "quorum"}, [7, 1, 7, 1, 7, 1, 7], (8, 7, "agreed")),
        ({"stop": "quorum"}, [7, 7, 7, 1, 2, 3, 4, 5], (8, 8, "all ended")),
        ({"preset": "vote-share"}, [7, 7, 7, 1, 2, 3], (8, 6, "uncatchable")),
        ({"preset": "vote-share"}, [7, 7, 7, 1, 1, 2, 3], (8, 7, "uncatchable")),
        ({"stop": "never"}, repeat(7), (8, 8, "all ended")),
        ({"stop": "never", "max_attempts": 20}, repeat(7), (20, 20, "all ended")),
        ({"preset": "convergence"}, cycle([7, 7, 1]), (20, 6, "converged")),
        ({"preset": "convergence"}, [1, 2, 3, *[7] * 7], (20, 10, "agreed")),
    ],
)
def test_launches_and_stops_on_a_roomy_clock(settings, answers, outcome):
    assert drive(plan(**settings), answers) == outcome


@given(st.integers(0, 3), st.integers(0, 3), st.integers(1, 8))
def test_a_leader_is_uncatchable_once_the_runner_up_cannot_pass_it(one, other, to_come):
    second, first = sorted([one, other])
    reason = settled(Settings(stop="uncatchable"), Standing([], first, second), to_come)
    assert reason == ("uncatchable" if second + to_come <= first else "")


@pytest.mark.parametrize("mode", ["contest", "batch"])
@pytest.mark.parametrize(
    ("answer", "end"), [(None, End.NO_ANSWER), (None, End.ERROR), (7, End.TURNS)]
)
def test_without_a_finished_vote_it_gives_up(mode, answer, end):
    launched, _, reason = drive(plan(mode=mode), repeat(answer), end)
    assert reason == "gave up"
    assert launched in (range(16, 24) if mode == "contest" else range(8, 16))


@pytest.mark.parametrize("stop", STOPS)
def test_forced_votes_stop_nothing(stop):
    assert not plan(stop=stop).decide(1, ended([7] * 7, end=End.CONTEXT), [500]).stop


def test_width_follows_the_clock_and_the_cache():
    def width(time_left, **options):
        return plan(time_left=time_left, seen=20, **options).decide(0, [], []).launch

    assert [width(seconds) for seconds in (2000, 5500, 7500, 17_400, 10**6)] == [1, 1, 2, 8, 8]
    assert width(10**6, kv=100_000) == 4


def test_a_lead_that_is_not_worth_waiting_on_in_a_hurry_is_with_time_to_spare():
    def stop(time_left, problems_left=50):
        made = plan("", time_left, problems_left, seen=20, base_problem_timeout=290)
        return made.decide(175, ended([7, 7], 20_000, 175), [15_000] * 4).stop

    assert (stop(7000), stop(70_000)) == ("not worth more", "")
    assert stop(300, problems_left=1) == ""  # no other problem could use the time


def test_a_slowdown_raises_the_price_within_the_first_slow_problem():
    def stop(seconds):
        made = plan(time_left=30_000, seen=20)
        return made.decide(seconds, ended([7, 7], 20_000, seconds), [20_000] * 6).stop

    assert (stop(200), stop(1000)) == ("", "not worth more")


@pytest.mark.parametrize(
    ("quickest", "calls", "width"), [(8000, 0, 8), (8000, 1, 1), (19_000, 0, 1)]
)
def test_without_python_attempts_race_while_the_quickest_answers_in_time(quickest, calls, width):
    made = schedule(notebook_limit=8700)
    for _ in range(20):
        made.learn(
            [
                AttemptResult(n, End.ANSWERED, 7, tokens, python_calls=calls, ended=tokens / 170)
                for n, tokens in enumerate([quickest, 40_000 - quickest])
            ]
        )
    assert made.plan("", 0, 4000, 30).decide(0, [], []).launch == width


def test_a_problem_whose_attempts_fill_the_context_does_not_eat_the_clock():
    def decide(time_left, running):
        full = ended([None] * 6, 65_000, 590, End.CONTEXT)
        return plan(time_left=time_left, seen=20, base_problem_timeout=2000).decide(
            590, full, running
        )

    assert decide(10_000, []).stop == "gave up"
    waiting = decide(10_000, [60_000])
    assert (waiting.stop, waiting.launch) == ("", 0)
    assert decide(10**6, []).launch


def test_nothing_is_launched_that_cannot_finish():
    made = plan(time_left=1000, problems_left=1, seen=20)
    tied = ended([1, 2], 20_000, 126)
    assert made.decide(100, tied, []).launch == 8
    assert made.decide(made.wrap_up_at - 130, tied, []).launch == 2
    assert made.decide(made.wrap_up_at - 90, tied, []).stop


def test_the_pace_allows_for_crowding_and_for_attempts_that_were_cut_short():
    throughput = ThroughputEstimate()
    throughput.learn(ended([None] * 8, 0, 60, End.SERVER_ERROR))
    assert throughput.problems == 0
    throughput.learn(ended([7] * 4, 10_000, 100) + ended([None] * 4, 10_000, 100, End.CANCELLED))
    assert throughput.token_seconds == pytest.approx(0.005)
    assert throughput.recent_tokens(guess=11_250) == pytest.approx(11_250)


@given(st.integers(1, 60_000), st.integers(1, 10**6), st.integers(1, 20))
def test_a_bad_guess_leaves_the_recent_length_within_a_factor_of_two(tokens, guess, problems):
    throughput = ThroughputEstimate()
    for _ in range(problems):
        throughput.learn(ended([7], tokens))
    assert tokens / 2 <= throughput.recent_tokens(guess) <= tokens * 2


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ({}, 900),
        ({"time_left": 15_200}, 500),
        ({"time_left": 9000}, 300),
        ({"time_left": 8700, "notebook_limit": 8700}, 450),
        ({"time_left": 5000, "notebook_limit": 8700}, 150),
        ({"high_problem_timeout": 2000}, 2000),
        ({"time_left": 9000, "base_problem_timeout": 200}, 200),
        ({"preset": "convergence", "text": "Compute 2 + 2."}, 150),
        ({"preset": "convergence", "text": "How many are there?"}, 300),
        ({"preset": "convergence", "text": "Compute the largest n."}, 900),
    ],
)
def test_the_published_budgets(options, seconds):
    assert plan(**{"preset": "baseline"} | options).deadline == seconds


@pytest.mark.parametrize(
    ("done", "time_left", "seconds", "attempts"),
    [(0, 17_000, 652, 16), (10, 11_290, 481, 12), (0, 16_500, 600, 16), (0, 16_000, 360, 4)],
)
def test_the_geometric_budget(done, time_left, seconds, attempts):
    made = plan(preset="geometric", seen=done, time_left=time_left, problems_left=50 - done)
    assert (round(made.deadline), made.decide(0, [], []).launch) == (seconds, attempts)


@pytest.mark.parametrize("budget", BUDGETS)
@given(st.floats(-5, 10**6), st.integers(1, 500), st.floats(1, 10**6), st.integers(0, 3))
def test_every_deadline_is_inside_the_clock(budget, time_left, problems_left, clock, seen):
    options = {"budget": budget, "notebook_limit": clock, "seen": seen}
    made = plan("game", time_left, problems_left, base_problem_timeout=300, **options)
    assert 0 <= made.wrap_up_at <= made.deadline <= max(0, time_left)
    if time_left > 0.001:
        assert made.wrap_up_at < made.deadline < time_left
        assert made.decide(0, [], []).launch
    elif time_left <= 0:
        assert made.decide(0, [], []).stop


@pytest.mark.parametrize("budget", BUDGETS)
def test_the_timeouts_bind_under_every_budget(budget):
    assert plan(budget=budget, high_problem_timeout=20).deadline == 20
    assert plan(budget=budget, high_problem_timeout=20, mode="batch").deadline == 20
    assert plan(budget=budget, base_problem_timeout=5000).deadline >= 5000
    assert plan(budget=budget, mode="batch", time_left=-1).wrap_up_at > 10**8


@pytest.mark.parametrize("stop", STOPS)
def test_running_attempts_are_wrapped_up_before_the_end_even_by_a_late_driver(stop):
    made = plan(stop=stop, seen=5)
    decision = made.decide(made.wrap_up_at, [], [100])
    assert (decision.wrap_up, decision.until) == (True, made.deadline)
    late = plan(stop=stop)
    assert late.decide(late.deadline + 1, [], [100]).wrap_up
    assert late.decide(late.deadline + 1, [], [100]).stop == "deadline"


@pytest.mark.parametrize(
    ("options", "running", "open_problems", "admitted"),
    [
        ({"mode": "contest"}, [], 0, True),
        ({"mode": "contest"}, [], 1, False),
        ({}, [1000] * 20, 10, True),
        ({}, [20_000] * 20, 10, False),
        ({"kv": None}, [20_000] * 20, 10, True),
        ({"batch_size": 21}, [1000] * 20, 10, False),
        ({"kv": 10, "batch_size": 1}, [], 0, True),
        ({"preset": "record", "batch_size": 16}, [0] * 8, 1, True),
        ({"preset": "record", "batch_size": 16}, [0] * 9, 2, False),
    ],
)
def test_admission(options, running, open_problems, admitted):
    assert schedule(**{"mode": "batch"} | options).admits(running, open_problems) == admitted


def test_an_abandoned_problem_leaves_no_trace():
    def launches(made):
        return made.plan("", 0, 17_400, 4).decide(10, ended([1, 2, 3]), []).launch

    retried = schedule(mode="batch")
    for _ in range(7):
        retried.plan("", 0, 17_400, 4)
        retried.abandon()
    assert launches(retried) == launches(schedule(mode="batch")) == 8


@pytest.mark.parametrize(
    ("limits", "width"), [((3, None, 65_536), 3), ((64, 50_000, 65_536), 2), ((64, 9000, 4096), 6)]
)
def test_new_limits_set_the_width_of_later_plans(limits, width):
    made = schedule()
    made.set_limits(*limits)
    assert made.plan("", 0, 17_400, 50).decide(0, [], []).launch == width


@pytest.mark.parametrize("mode", ["contest", "batch"])
def test_a_tied_problem_keeps_to_the_batch_size(mode):
    assert (
        plan(mode=mode, batch_size=3, problems_left=1).decide(10, ended([1, 2]), [500]).launch == 2
    )


def test_new_limits_apply_to_admission():
    made = schedule(mode="batch")
    assert made.admits([1000] * 8, 4)
    made.set_limits(8, 414_000, 65_536)
    assert not made.admits([1000] * 8, 4)
    made.set_limits(64, 20_000, 65_536)
    assert not made.admits([1000] * 8, 4)
