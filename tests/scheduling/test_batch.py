"""The batch policy's lead, its allowance and its width."""

from itertools import chain, cycle, repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimo.config.settings import Settings
from aimo.scheduling.scheduler import Scheduler
from aimo.scheduling.stopping import standing_of
from tests.scheduling.test_scheduler import ended, plan


def sampled(answers, tokens, **options):
    """The finished attempts and the reason to stop. The run's attempts average 20,000 tokens."""
    made = plan(mode="batch", seen=20, context_tokens=60_000, **options)
    answers, finished, running = iter(answers), [], 0
    while not (decision := made.decide(1, finished, [0] * running)).stop:
        running += decision.launch - 1
        assert 0 <= running < 8
        finished += ended([next(answers)], tokens)
    return finished, decision.stop


@pytest.mark.parametrize(
    ("answers", "tokens", "options", "outcome"),
    [
        (repeat(7), 10_000, {}, (3, "clear lead")),
        (repeat(7), 20_000, {}, (2, "clear lead")),
        (repeat(7), 20_000, {"early_stop": 6}, (3, "clear lead")),
        (chain([1], repeat(7)), 60_000, {}, (4, "clear lead")),
        (cycle([1, 2]), 60_000, {}, (5, "not worth more")),
        (cycle([1, 2]), 20_000, {}, (13, "not worth more")),
        (cycle([1, 2]), 1000, {}, (24, "all ended")),
        (cycle([1, 2]), 1000, {"max_attempts": 6}, (6, "all ended")),
    ],
)
def test_the_lead_that_ends_a_problem(answers, tokens, options, outcome):
    finished, reason = sampled(answers, tokens, **options)
    assert (len(finished), reason) == outcome


@given(st.lists(st.sampled_from([1, 2, 3, None]), min_size=1), st.integers(1, 65_000))
def test_however_long_its_attempts_a_problem_never_ends_on_a_thin_vote(answers, tokens):
    finished, _ = sampled(cycle(answers), tokens)
    standing = standing_of(finished)
    assert standing.first - standing.second >= 2 or len(finished) >= 5
    assert len(finished) <= 24


@pytest.mark.parametrize(
    ("problems_left", "answers", "launched"),
    [(50, [1, 2], 2), (16, [1, 2], 2), (1, [1, 2], 4), (1, [1, 2, 3, 4], 8), (1, [1], 1)],
)
def test_the_last_problems_run_as_wide_as_their_disagreement(problems_left, answers, launched):
    made = plan(mode="batch", problems_left=problems_left)
    assert made.decide(1, ended(answers, 30_000), []).launch == launched


@pytest.mark.parametrize("context_tokens", [16_384, 131_072])
def test_a_terse_model_gets_no_more_attempts_from_a_longer_context(context_tokens):
    scheduler = Scheduler(Settings(mode="batch", context_tokens=context_tokens), None)
    for _ in range(20):
        scheduler.learn(ended([7, 7], 200))
    made = scheduler.plan("", 0, 1e6, 50)
    assert made.decide(1, ended([7, 7], 300), []).stop == "clear lead"
    assert made.decide(1, ended([*[1, 2] * 6, 1], 300), []).stop == "not worth more"
