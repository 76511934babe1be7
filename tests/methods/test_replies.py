"""Helpers' replies, as a model writes them after long reasoning and under a token cap."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimo.methods.amo.replies import Rating, Review, Survey, read_audit, read_finding

FLAGS = '"large_numbers": true, "timeout_risk": "No", "adversarial": False, "find_all": "yes"'


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('So:\n```json\n{"confidence": 0.9, "finding": "ok"}\n```\nDone.', (0.9, "ok")),
        ('{"confidence": "0.5", "finding": "\\frac{1}{\\sqrt 2}"}', (0.5, "\\frac{1}{\\sqrt 2}")),
        ('{"confidence": 1, "finding": "a \\"b\\"\nc', (1, 'a "b" c')),
        ('{"confidence": 1, "finding": "It holds. For n = 7 the', (1, "It holds.")),
        (
            '{"finding": "the "odd" case, n \\neq 2", "confidence": .8,}',
            (0.8, 'the "odd" case, n \\neq 2'),
        ),
        ('{"confidence": 0.9} or rather {"confidence": 0.2}', (0.2, "")),
        ('{"confidence": 0.9, "finding": "my confidence: 0.2"}', (0.9, "my confidence: 0.2")),
        ('{"confidence": 0.8, "finding": 7154}', (0.8, "7154")),
        ("{'Confidence': '85%', 'Finding': null}", (0.85, "")),
        ("**Confidence:** 9/10\n\n**Finding:** No counterexample.", (0.9, "No counterexample.")),
        ("Finding: none\nConfidence: 0.1.\n", (0.1, "none")),
        ("Finding: none\nConfidence: 0\n", (0, "none")),
        ("**Confidence:** 1.\n", (1, "")),
        ("Confidence: 1 out of 10\n", (0.1, "")),
        ('{"confidence": 90}', None),
        ('{"confidence": 1e-3}', None),
        ('{"confidence": 0,95}', None),
        ('{"confidence": -0.5}', None),
        ('{"confidence": NaN}', None),
        ('{"finding": "ok", "confidence": 0.', None),
        ("I am confident.", None),
    ],
)
def test_findings(reply, expected):
    finding = read_finding(reply)
    assert (finding and (finding.level, finding.remark)) == expected


@pytest.mark.parametrize("figure", ["0.79", '"0.79"', "1/10", "1 / 10", "1 out of 10", "15%"])
def test_a_figure_that_is_cut_anywhere_is_not_misread(figure):
    for reader, label in ((read_finding, "Confidence"), (read_audit, "Urgency")):
        whole = reader(f"{label}: {figure}\n")
        cuts = [reader(f"{label}: {figure[:length]}".strip()) for length in range(len(figure))]
        assert whole and set(cuts) == {None}


@pytest.mark.parametrize(
    ("reply", "approach", "ratings"),
    [
        ('{"ratings": [4, 3.5, 2, 5, 0], "approach": "Count."}', "Count.", [4, 3.5, 2, 5, 0]),
        (
            '{"approach": "Use f(3), 2", "ratings": {"1. Fit": 4, "Rigor": "3/5"}}',
            "Use f(3), 2",
            [4, 3],
        ),
        ('{"ratings": [{"name": "fit", "score": 4, "why": "2 cases"}, {"score": 1}]}', "", [4, 1]),
        ('{"approach": "Count.", "fit": 4, "rigor": 2, "progress": 5}', "Count.", [4, 2, 5]),
        ("Approach: Count.\nRatings:\n- Fit: 4/5\n- Rigour: **3** (gaps)", "Count.", [4, 3]),
        ('{"ratings": I count paths. Ratings: 4, 4, 5, 3, 2.', "", [4, 4, 5, 3, 2]),
        ('{"ratings": [4, 4, 4, 4, 4], "approach": "Count. Then we', "Count.", [4] * 5),
        ('{"approach": "Count.", "ratings": [8, 4, 9, 7, 7]}', "Count.", []),
    ],
)
def test_ratings(reply, approach, ratings):
    assert Rating.read(reply) == Rating(approach, ratings)


@pytest.mark.parametrize(
    ("said", "direction"),
    [('"maximum"', "max"), ('"Minimise"', "min"), ('"least"', "min"), ("null", None), ("3", None)],
)
def test_a_survey_survives_any_word_for_the_extremum(said, direction):
    rest = f'"extremum": {said}, "extremum_is_answer": true}}'
    survey = Survey.read(f'{{"domain": "Number_Theory", {FLAGS}, {rest}')
    assert (survey.domain, survey.direction) == ("number theory", direction)
    assert [survey.flags[name] for name in ("large_numbers", "timeout_risk")] == [True, False]


def test_a_survey_that_broke_off_does_not_call_the_problem_easy():
    assert Survey.read('{"domain": "algebra", "asked": "a sum", "large_numbers": false') is None
    assert Survey.read(f'{{"domain": "topology", {FLAGS}, "extremum": "ma').flags["find_all"]


def test_a_bad_claim_costs_only_itself():
    claims = [{"claim": "a"}, {"mark": "Reject", "claim": "b"}, {"mark": "?", "claim": "c"}]
    claims += [{"claim": "d", "mark": "TRUSTED"}]
    review = Review.read(json.dumps({"claims": claims, "restart": "at b"}))
    assert review == Review({"b": "reject", "d": "trust"}, "at b")


@given(st.integers(1, 30), st.floats(0, 1), st.sampled_from([None, 2]), st.booleans())
def test_a_review_cut_anywhere_keeps_its_whole_claims(count, share, indent, mark_first):
    marks = ["trust", "Verify", "REJECT"]
    claims = {f"$a_{{{n}}} \\le 2$, so": marks[n % 3] for n in range(count)}
    items = [{"claim": claim, "mark": mark} for claim, mark in claims.items()]
    items = [dict(reversed(item.items())) if mark_first else item for item in items]
    whole = json.dumps({"restart": "here", "claims": items}, indent=indent)
    reply = whole[: int(share * len(whole))]
    kept = list((Review.read(reply) or Review({}, "")).claims.items())
    assert kept == [(claim, mark.lower()) for claim, mark in claims.items()][: len(kept)]
    assert len(kept) >= min(count, reply.count("}") - reply.count("_{"))


PIECES = ['{"', '"confidence":', '"urgency":', '"claim":', '"mark":', "ratings:", '"approach":']
PIECES += ["[", "]", "}", "1", "/0", "%", '"', "\\", "\ud800", "\u0663", "F\u0130T:", "mar\u212a:"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30))
def test_no_reply_can_make_the_reader_fail(pieces):
    reply = "".join(pieces)
    for form in (Survey, Rating, Review):
        assert isinstance(form.read(reply), form | None)
    assert all(0 <= each.level <= 1 for each in (read_audit(reply), read_finding(reply)) if each)
