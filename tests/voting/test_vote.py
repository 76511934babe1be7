"""Entropy, the vote rules, and what sets each attempt apart."""

import math
from itertools import groupby
from statistics import fmean, stdev

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimo.analysis.recorded import unreplayed, why_unreplayable
from aimo.config.presets import PRESETS
from aimo.config.settings import Settings
from aimo.records import AttemptResult, End
from aimo.voting.aevs import bounds, unlike
from aimo.voting.ballot import ballots_of
from aimo.voting.confidence import Entropy, summarise, token_entropy
from aimo.voting.vote import Voter

RULES = ["bounded", "entropy", "majority", "vote-share", "aevs"]
entropies = st.none() | st.floats(0, 2.4)


def said(answer, entropy=0.7, end=End.ANSWERED, **fields):
    return AttemptResult(0, end, answer, entropy=entropy, **fields)


def vote(attempts, rule="bounded", text="", **settings):
    return Voter(Settings(vote=rule, **settings)).decide(text, attempts)


@pytest.mark.parametrize(
    ("chances", "bits"),
    [([1.0], 0), ([0.5, 0.5], 1), ([0.25] * 4, 2), ([0.5], 0.5), ([0.5, 0.25], 1), ([], 0)],
)
def test_token_entropy_is_in_bits_and_not_renormalised(chances, bits):
    assert token_entropy(map(math.log, chances)) == pytest.approx(bits)


def test_impossible_tokens_add_no_entropy():
    assert token_entropy([0.0, -9999.0, -math.inf, math.nan]) == 0


def test_the_three_summaries():
    assert summarise([]) == Entropy(None, None, None)
    long = summarise([2.0] * 256 + [1.0] * 256)
    assert (long.mean, long.tail) == (1.5, 1.0)
    # Two windows of 8, with means 0 and 9, and one of each larger size, with mean 1.
    assert summarise([0.0] * 8 + [9.0]).pooled == pytest.approx(12 / 5)


def worked_case(third):
    return [said(520, 0.996)] * 4 + [said(519, 0.928)] * 2 + [said(706, third)]


@pytest.mark.parametrize(
    ("rule", "scores"),
    [("entropy", [4.016, 2.155, 1.437]), ("vote-share", [1.944, 0.895, 0.717])],
)
def test_the_published_worked_case(rule, scores):
    tally = vote(worked_case(0.696), rule).tally
    assert [(c.answer, c.votes) for c in tally] == [(520, 4), (519, 2), (706, 1)]
    assert [c.score for c in tally] == pytest.approx(scores, abs=0.001)


@pytest.mark.parametrize(
    ("rule", "answer"), [("entropy", 706), ("vote-share", 706), ("bounded", 520), ("majority", 520)]
)
def test_the_worked_case_with_an_overconfident_attempt(rule, answer):
    assert vote(worked_case(0.05), rule).answer == answer


@given(entropies, entropies, entropies)
def test_no_one_attempt_beats_two_in_the_bounded_vote(one, two, three):
    forced = [said(1, 0.0, End.DEADLINE)] * 5
    assert vote([said(2, two), said(2, three), said(1, one), *forced]).answer == 2


@given(st.lists(st.sampled_from([0, 0.3, 1, 1.5, 2, 2.2]), min_size=2), st.sampled_from([1, 400]))
def test_shaped_entropy_follows_the_published_formula(pattern, stretch):
    bits = [each for each in pattern[:12] for _ in range(stretch)]
    recent = fmean(bits[::-1], [0.995**age for age in range(len(bits))])
    runs = [len([*run]) for sure, run in groupby(bits, lambda each: each < 1) if sure]
    expected = 0.3 * fmean(bits) + 0.4 * recent + 0.2 * stdev(bits)
    expected += 0.9 * fmean(each > 2 for each in bits) - 0.1 * max(runs, default=0) / len(bits)
    assert summarise(bits).shaped == pytest.approx(expected, abs=1e-6)


def test_a_shaped_entropy_below_zero_counts_as_the_floor():
    sure = summarise([0.1]).shaped
    assert sure == pytest.approx(-0.03)
    attempts = [said(1, shaped_entropy=sure), said(2, shaped_entropy=0.2)]
    tally = vote(attempts, "entropy", confidence="shaped", entropy_floor=0.1).tally
    assert [(each.answer, each.score) for each in tally] == [(1, 10), (2, 5)]


@pytest.mark.parametrize(("measure", "answer"), [("mean", 1), ("tail", 2), ("pooled", 3)])
def test_the_chosen_entropy_settles_a_tie(measure, answer):
    attempts = [said(1, 0.5), said(2, tail_entropy=0.1), said(3, pooled_entropy=0.1)]
    assert vote(attempts, confidence=measure).answer == answer


@pytest.mark.parametrize("rule", RULES)
@given(entropies, st.lists(entropies, max_size=9))
def test_forced_votes_never_outweigh_a_finished_one(rule, finished, forced):
    attempts = [said(1, finished), *[said(2, entropy, End.CONTEXT) for entropy in forced]]
    assert vote(attempts, rule).answer == 1


@pytest.mark.parametrize("rule", RULES)
def test_forced_votes_settle_a_tie_and_stand_when_there_are_no_others(rule):
    assert vote([said(1), said(2), said(1, end=End.TURNS)], rule).answer == 1
    alone = vote([said(answer, end=End.DEADLINE) for answer in (3, 3, 4)], rule)
    assert (alone.answer, alone.unsure) == (3, True)


@pytest.mark.parametrize("rule", RULES)
def test_weights_count_and_zero_is_an_answer(rule):
    attempts = [said(1), said(1), said(0, weight=3), said(5, weight=0), said(None)]
    verdict = vote(attempts, rule)
    assert [candidate.answer for candidate in verdict.tally] == [0, 1]
    assert vote(attempts[3:], rule).answer is None


@pytest.mark.parametrize(
    ("answers", "unsure"),
    [
        ([1, 1], False),
        ([1, 1, 1, 2], False),
        ([1], True),
        ([1, 1, 2, 2], True),
        ([1, 1, 2, 3, 4, 5, 6], True),
    ],
)
def test_weak_support_is_marked(answers, unsure):
    assert vote(list(map(said, answers))).unsure == unsure


@pytest.mark.parametrize(
    ("value", "answer"),
    [(2, 2), (np.int64(2), 2), (None, None), *[(bad, 1) for bad in (-1, 10**5, 2.5, "2", True)]],
)
def test_a_vote_function_can_give_only_an_integer_in_range(value, answer):
    verdict = vote([said(1), said(1), said(2)], lambda attempts: value)
    assert verdict.answer == answer
    assert verdict.tally[0].answer == (answer or 1)


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        ("Find the remainder when $N$ is divided by $1000$.", (1000,)),
        ("What is the remainder when $abc$ is divided by $10^{5}$?", (100_000,)),
        ("Compute $x \\pmod{97}$.", (97,)),
        ("Find N modulo 1,000.", (1000,)),
        ("Find the last three digits of $7^{99}$.", (1000,)),
        ("Find N modulo $10^9+7$.", ()),
        ("Find the remainder when N is divided by $7!$.", ()),
        ("Let a be 3 modulo 7. Find the least such a above 100.", ()),
    ],
)
def test_bounds_are_read_from_the_question(text, limits):
    assert bounds(text) == limits


def test_aevs_takes_a_consensus_only_if_it_passes_the_checks():
    attempts = [said(1234, tokens=900)] * 6 + [said(234, tokens=900)] * 2
    assert vote(attempts, "aevs").answer == 1234
    assert vote(attempts, "aevs", "Find N modulo 1000.").answer == 234


def test_aevs_drops_only_what_resembles_every_kept_attempt():
    def kept(answers):
        return [b.answer for b in unlike(ballots_of(map(said, answers), "pooled"))]

    assert kept([1, 1, 1, 1, 2, 1]) == [1, 1, 1, 2, 1]


def test_aevs_trusts_confidence_less_after_it_has_picked_losers():
    voter = Voter(Settings(vote="aevs"))
    close = [said(1, 1.0), said(1, 1.0), said(2, 0.18)]
    assert voter.decide("", close).answer == 2
    for _ in range(10):
        voter.learn("", [said(1, 1.0)] * 3 + [said(2, 0.25)])
    assert voter.decide("", close).answer == 1


def test_presets_say_what_a_recording_cannot_judge():
    presets = {name: Settings(**preset.settings) for name, preset in PRESETS.items()}
    refused = {name for name, settings in presets.items() if why_unreplayable(settings)}
    assert refused == {"prefix-consistency", "second-look", "judge", "debate", "amo", "verify"}
    assert (unreplayed(presets["default"]), unreplayed(presets["baseline"])) == ([], ["prompts"])
    assert {"prompts", "temperatures"} <= set(unreplayed(presets["arya"]))
