"""The orchestrator's pure parts: the clock, scouts, the beam, flaws and evidence."""

import asyncio
import json
import sys
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimo.config.settings import Settings
from aimo.errors import UsageError
from aimo.methods.amo import embedding
from aimo.methods.amo.beam import mean_marks, score, survivors
from aimo.methods.amo.clock import Deck, DeckPlan, Resources, Tier
from aimo.methods.amo.evidence import RESOLVER, Evidence, Verification, code_bonus
from aimo.methods.amo.flaws import REGISTRY, flaws_in
from aimo.methods.amo.replies import Rating, Survey
from aimo.methods.amo.scouts import consensus_of
from aimo.records import AttemptResult, End, Message
from aimo.voting.vote import Voter
from benchmarks.conversations import read_conversations
from benchmarks.flaws import REJECTED
from tests.cast import NO_FLAGS

WIDE = Settings(attempts=20, early_stop=5)
ROW = Resources(8, 5, 7, 2, 12, 2)


def solved(values, role="solver"):
    return [AttemptResult(i, End.ANSWERED, value, role=role) for i, value in enumerate(values)]


def result(seconds, values):
    return seconds, solved(values)


@pytest.mark.parametrize(
    ("share", "row"),
    [
        (239, (5, 3, 5, 0, 0, 1, 0)),
        (240, (6, 4, 5, 2, 0, 1, 0)),
        (319, (7, 4, 5, 2, 10, 2, 0)),
        (351, (8, 5, 7, 2, 12, 3, 0)),
        (352, (8, 5, 8, 2, 16, 4, 20)),
    ],
)
@pytest.mark.parametrize("scale", [1, 0.1])
def test_the_published_table_on_any_clock(share, row, scale):
    deck = Deck(Settings(notebook_limit=17_700 * scale))
    plan = deck.plan(0, (50 * share + 120.01) * scale, 50)
    assert astuple(plan.resources(Tier.HARD, WIDE)) == row
    # Below a share of 283 s, nothing is left over the later problems' reserve.
    seconds = 2.6 * share + 60 * row[3] if share > 283 else share + 2.4
    assert plan.deadline == pytest.approx(seconds * scale, rel=1e-4)


@pytest.mark.parametrize(
    ("share", "surplus", "tier"),
    [(300, 1, 1), (361, 1, 2), (300, 1.6, 2), (229, 1, 0), (300, 0.6, 0), (400, 0.6, 0)],
)
def test_the_clock_moves_a_medium_problem(share, surplus, tier):
    assert DeckPlan(0, 0, share, surplus).reclassify(Tier.MEDIUM) == tier


@pytest.mark.parametrize(("start_up", "beam"), [(0, 20), (600, 20), (3000, 0)])
def test_a_hard_first_problem_gets_the_beam(start_up, beam):
    plan = Deck(Settings()).plan(start_up, 17_700 - start_up, 50).opening()
    assert plan.resources(plan.reclassify(Tier.HARD), WIDE).beam == beam


def test_a_problem_leaves_time_for_the_last_ones():
    assert Deck(Settings()).plan(0, 1000, 3).deadline == pytest.approx(1000 - 2 * 0.8 * 354)


def test_the_deck_is_corrected_and_sized_to_the_run():
    deck = Deck(Settings())
    for each in (result(50, [1, 1, 1, 1, 2]), result(801, [1]), result(300, [1, 1, 2])):
        deck.learn(*each)
    assert list(deck.cards(47).values()) == pytest.approx([26, 12, 9])
    assert list(deck.cards(97).values()) == pytest.approx([53, 25, 19])
    assert deck.plan(0, 26 * 50 + 12 * 300 + 9 * 801, 47).surplus == pytest.approx(1)


@given(
    st.floats(-100, 1e5),
    st.integers(1, 60),
    st.lists(st.floats(0, 2000), max_size=60),
    st.sampled_from([{}, {"high_problem_timeout": 90}, {"base_problem_timeout": 1500}]),
    st.integers(1, 30),
    st.integers(1, 9),
)
def test_a_plan_keeps_to_the_clock_and_the_limits(left, problems, past, timeouts, most, stop):
    settings = Settings(attempts=most, early_stop=stop, **timeouts)
    deck = Deck(settings)
    for seconds in past:
        deck.learn(*result(seconds, [1]))
    plan, cap = deck.plan(0, left, problems), 0.85 * max(0, left)
    assert 0 <= plan.wrap_up_at <= plan.deadline <= min(cap, settings.high_problem_timeout or cap)
    assert plan.deadline >= min(cap, settings.base_problem_timeout or 0)
    resources = plan.resources(Tier.HARD, settings)
    assert 1 <= resources.quorum <= min(stop, resources.solvers)
    assert max(resources.solvers, resources.beam) <= most


def surveys(count, **fields):
    return [Survey.read(json.dumps({"domain": "Number theory"} | NO_FLAGS | fields))] * count


def test_a_flag_needs_a_majority_but_any_flag_weighs_on_the_tier():
    split = consensus_of("?", surveys(2, adversarial=True, find_all=True) + surveys(2))
    assert (split.flags, split.tier, split.domain) == ((), Tier.MEDIUM, "number theory")
    most = consensus_of("?", surveys(3, adversarial=True, find_all=True))
    assert (most.flags, most.tier) == (("adversarial", "find_all"), Tier.HARD)
    assert consensus_of("?", surveys(4, extremum="none")).tier is Tier.EASY
    assert consensus_of("?", surveys(2, adversarial=True)) is None


@pytest.mark.parametrize(
    ("text", "itself", "expected"),
    [
        ("What is the least possible number of moves?", True, "min"),
        ("Let m be the least value. Find 3m + 1.", False, None),
        (
            "Let m be the least value. What is the remainder when m is divided by $10^5$?",
            True,
            None,
        ),
        ("Find the least value of $n \\pmod{1000}$.", True, None),
        ("Give the last three digits of the least n.", True, None),
        ("Find the sum of the digits of the least n.", True, None),
        ("The least value is p/q in lowest terms. Find p + q.", True, None),
    ],
)
def test_the_extremum_rule_needs_the_value_itself(text, itself, expected):
    assert (
        consensus_of(text, surveys(4, extremum="min", extremum_is_answer=itself)).extremum
        == expected
    )


def test_the_beams_score():
    marks = mean_marks([Rating("x", [5, 4, 4, 4, 3]), Rating("y", []), None, Rating("", [5])])
    assert marks == pytest.approx([0.8, 0.9, 0.9, 1])
    assert score(0.8, calls=4, errors=1, penalty=0.1) == pytest.approx(0.64 + 0.15 - 0.1)


def test_diversity_settles_close_scores_only():
    vectors = embedding.by_words(["count by induction", "count by induction", "use a circle", ""])
    assert survivors([0.8, 0.79, 0.75, 0], vectors, 2) == [0, 2]
    assert survivors([0.8, 0.79, 0.60, 0], vectors, 2) == [0, 1]


@pytest.mark.extras
def test_a_local_folder_embeds_meaning_and_a_broken_one_gives_way_to_words(tmp_path):
    from huggingface_hub import snapshot_download

    folder = snapshot_download(embedding.MODEL, allow_patterns=embedding.FILES)
    texts = [
        "Enumerate every case with a program",
        "Brute-force computer search",
        "Invert the circle",
    ]
    notes = []
    vectors = asyncio.run(embedding.Embedder(folder).embed(texts, 60, notes.append))
    assert vectors.shape == (3, 384)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.1
    assert not notes
    with pytest.raises(UsageError, match="must hold"):
        embedding.Embedder(str(tmp_path))
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("broken")
    assert len(asyncio.run(embedding.Embedder(str(tmp_path)).embed(texts, 60, notes.append))) == 3
    assert "did not load" in notes[0]


def test_an_embedding_path_is_not_ignored_without_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UsageError, match="embeddings extra"):
        embedding.Embedder(str(tmp_path))


TIMED_OUT = Message("output", "[Timed out after 6 seconds. Variables are kept.]", status="timeout")
LINE = "Consider the residues of the sequence modulo seven, and then their sum.\n"


@pytest.mark.parametrize(
    ("messages", "name"),
    [
        ([Message("code", "for n in range(1, 10**12 + 1): pass")], "huge search"),
        ([Message("code", "for p in permutations(range(18)): pass")], "huge search"),
        ([Message("code", "for n in range(10**12, 10**12 + 9): pass")], None),
        ([TIMED_OUT, TIMED_OUT], "timeouts"),
        ([TIMED_OUT, Message("output", "1"), TIMED_OUT], None),
        ([Message("reasoning", "Hard to say. I'll go with 23.")], "guess"),
        ([Message("reasoning", "Brute force small n, then guess a formula and prove it.")], None),
        ([Message("reasoning", "So the answer is infinite.")], "no integer"),
        ([Message("user", "If the answer is infinite, give 0.")], None),
        ([Message("code", "k = 1  # Placeholder")], "placeholder"),
        ([Message("code", "f(3)"), Message("output", "1")] * 3, "same cell"),
        ([Message("reasoning", LINE * 5)], "same words"),
        ([Message("reasoning", flaw.correction) for flaw in REGISTRY], None),
    ],
)
def test_flaws(messages, name):
    assert [flaw.name for flaw in flaws_in(messages)] == ([name] if name else [])


def test_the_registry_leaves_recorded_good_work_alone(data_dir):
    right = [each for each in read_conversations(data_dir / "conversations.jsonl") if each.right]
    assert sum(bool(flaws_in(each.messages)) for each in right) <= 0.1 * len(right)
    plain = [sum(bool(flaws_in(each.messages, 0, [flaw])) for each in right) for flaw in REJECTED]
    assert plain == [38, 14, 16, 11]


@pytest.mark.parametrize(
    ("code", "output", "bonus"),
    [
        ("f(9)", "42\n", 0.3),
        ("from z3 import *", "[x = 42]", 0.5),
        ("print(42)", "42", 0),
        ("f(9)", "142 0.42 42.5 -42", 0),
    ],
)
def test_the_bonus_for_an_answer_that_code_printed(code, output, bonus):
    assert code_bonus(42, [Message("code", code), Message("output", output)]) == bonus


def evidence(values, checks=None, resolvers=(), extremum=None):
    """`checks` is by answer."""
    attempts = solved(values)
    checked = {each.index: (checks or {}).get(each.answer, Verification()) for each in attempts}
    return Evidence([*attempts, *solved(resolvers, RESOLVER)], checked, extremum, ROW.quorum)


def sure(**confidences):
    return {int(key[1:]): Verification(confidence=value) for key, value in confidences.items()}


@pytest.mark.parametrize(
    ("known", "reason"),
    [
        (evidence([1] * 5), "agreed"),
        (evidence([1] * 4), None),
        (evidence([1] * 3, sure(_1=0.81)), "verified"),
        (evidence([1] * 3, sure(_1=0.8)), None),
        (evidence([1] * 3 + [2] * 4, sure(_1=1)), None),
        (evidence([1] * 5 + [2], sure(_2=0.5)), "agreed"),
        (evidence([1] * 5 + [2], sure(_1=1, _2=0.8)), None),
        (evidence([1] * 5 + [2], {2: Verification(pending=True)}), None),
        (evidence([1] * 6, sure(_1=1), extremum="max"), None),
        (evidence([1] * 7, extremum="max"), "agreed"),
        (evidence([1] * 4 + [2] * 3, sure(_1=1), extremum="max"), None),
    ],
)
def test_the_gate(known, reason):
    verdict = known.break_out(WIDE, ROW, running=1)
    assert (verdict and verdict.reason) == reason
    assert known.break_out(Settings(stop="never"), ROW, running=1) is None


def test_another_stop_rule_takes_the_place_of_the_confidences():
    known = evidence([1] * 3, sure(_1=1))
    assert known.break_out(Settings(stop="quorum"), ROW, running=2) is None
    assert known.break_out(Settings(stop="uncatchable"), ROW, running=2).reason == "uncatchable"


@pytest.mark.parametrize(
    ("known", "answer"),
    [
        (evidence([1, 1, 2], sure(_1=1), resolvers=[2, 2]), 2),
        (evidence([1, 1, 2], sure(_2=0.9), resolvers=[1, 2]), 1),
        (evidence([1, 1, 1, 2], resolvers=[2]), 1),
        (evidence([1, 1, 1, 2], resolvers=[3, 3, 4]), 1),
        (evidence([1, 1, 2], sure(_2=1)), 1),
        (evidence([1, 1, 1, 2, 2], sure(_2=1)), 1),
        (evidence([1, 1, 2], sure(_1=0.6, _2=1)), 1),
        (evidence([1, 1, 2], sure(_1=0.3, _2=0.9)), 2),
        (evidence([1, 2], sure(_1=0.9)), 1),
        (evidence([1] * 5 + [2], sure(_1=0, _2=1)), 1),
        (evidence([1] * 5 + [2], sure(_1=0, _2=1), resolvers=[2]), 2),
        (evidence([1] * 5 + [2], resolvers=[2, 2]), 1),
        (evidence([3, 3, 5], sure(_5=1), extremum="min"), 3),
        (evidence([5] * 5 + [3], sure(_3=1), extremum="min"), 5),
        (evidence([5] * 5 + [3, 3], sure(_3=1), extremum="min"), 3),
        (evidence([1, 1, 2], sure(_2=0.7)), 1),
        (evidence([1, 2], {2: Verification(bonus=0.3)}), 2),
        (evidence([1, 1, 2], {2: Verification(bonus=0.5)}), 1),
        (evidence([5, 5, 3], sure(_5=1, _3=0.79), extremum="min"), 3),
        (evidence([5, 5, 3], sure(_5=1, _3=0.78), extremum="min"), 5),
        (evidence([5, 5, 3], sure(_5=1, _3=0.9), resolvers=[5, 5], extremum="min"), 5),
    ],
)
def test_the_order_of_evidence(known, answer):
    assert known.select(Voter(Settings()).decide("?", known.voters)).answer == answer


@pytest.mark.parametrize(
    ("known", "unsure"),
    [
        (evidence([1], sure(_1=1)), True),
        (evidence([1, 1, 2], sure(_1=0, _2=1)), True),
        (evidence([1, 1, 2], sure(_1=0, _2=1), resolvers=[2]), False),
        (evidence([1] * 7 + [2], sure(_2=0.85)), False),
    ],
)
def test_one_verification_makes_no_answer_sure(known, unsure):
    assert known.select(Voter(Settings()).decide("?", known.voters)).unsure is unsure


@given(st.integers(5, 9), st.none() | st.floats(0, 1), st.sampled_from([None, "max", "min"]))
def test_one_verification_never_overturns_a_quorum(votes, theirs, extremum):
    checks = {1: Verification(confidence=theirs), 2: Verification(0.5, confidence=1)}
    known = evidence([2] + [1] * votes, checks, extremum=extremum)
    assert known.select(Voter(Settings()).decide("?", known.voters)).answer == 1


@given(st.lists(st.integers(0, 3), min_size=1, max_size=9), st.sampled_from([0, 0.5, 0.7, 1]))
def test_verifiers_that_say_the_same_of_everything_leave_the_vote(values, confidence):
    known = evidence(values, dict.fromkeys(values, Verification(confidence=confidence)))
    plain = Voter(Settings()).decide("?", known.solvers)
    assert known.select(plain).answer == plain.answer
