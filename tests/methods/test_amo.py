"""The orchestrator from end to end, against a server that plays every role."""

import sys
import time
from collections import Counter

import pytest

from aimo.methods.amo.flaws import REGISTRY
from aimo.records import End, Problem
from aimo.sandbox.libraries import installed_solvers
from aimo.trace import Note
from tests.cast import Cast, answers, filler, form, in_role, scouts, shown, stage, verifiers
from tests.scripted import Reply, call, final, say, stall, think
from tests.support import open_contest
from tests.traces import run, run_json

AMO = {"preset": "amo", "attempts": 20, "early_stop": 5}
HELPERS = ("scout", "planner", "summariser", "verifier", "reviewer", "resolver")
MAXIMUM = scouts(extremum="max", extremum_is_answer=True)
THINKING = "<|channel|>analysis<|message|>"

USUAL = (
    "Enumerate the residues modulo each prime and combine them with the Chinese remainder theorem"
)
UNLIKE = [
    "Place the figure in barycentric coordinates, then intersect two circles",
    "Build a generating function whose coefficients count lattice paths",
    "Describe a pairing strategy for the second player of this game",
]


def later(answer, delay=0.15):
    return Reply(final(answer), delay=delay)


@pytest.fixture(autouse=True)
def without_embeddings(monkeypatch, request):
    if not request.node.get_closest_marker("extras"):
        monkeypatch.setitem(sys.modules, "onnxruntime", None)


@pytest.fixture(scope="module")
def amo():
    """Batch mode has the table's top row: 8 solvers or a beam, and a quorum of 5."""
    with stage(**AMO, mode="batch", high_problem_timeout=300) as shared:
        yield shared


def beam_cast(wordings):
    """Twenty solvers reason past the first checkpoint, and answer once the guide is at work.

    The last three have unlike approaches, and rate themselves a little lower than the rest.
    """

    def solver(request, number):
        if request.number == 0:
            return think(f"I am number {number}. " + filler(3100)) + "<|call|>"
        if "Stop here." in request.prompt:
            return "<|end|><|start|>assistant" + final(7)
        return Reply(THINKING + filler(2000), chunk=1, pace=0.05)

    def rating(request, _):
        number = int(request.prompt.split("I am number ")[1].split(".")[0])
        approach = UNLIKE[number - 17] if number >= 17 else wordings[number % len(wordings)]
        return form(request, approach=approach, ratings=[4, 4, 4, 4, 3.5 if number >= 17 else 4])

    def guide(request, _):
        return form(request, urgency=0.9, correction="Stop here.")

    scout = scouts(adversarial=True, find_all=True)
    return Cast(scout=scout, solver=solver, rating=rating, guide=guide)


def check_beam(outcome, cast):
    """Four of the look-alikes were pruned before the guide came, and none of the unlike ones."""
    audited = {
        each.prompt.split("I am number ")[1].split(".")[0] for each in cast.requests["guide"]
    }
    assert (len(in_role(outcome, "solver")), len(audited)) == (20, 16)
    assert {"17", "18", "19"} <= audited
    assert outcome.answer == 7


def test_a_pruned_beam_keeps_unlike_approaches_and_the_guide_steers(amo):
    cast = beam_cast([USUAL])
    outcome = amo.play(cast)
    check_beam(outcome, cast)
    assert any("compared by their words" in note for note in outcome.notes)
    steered = next(each for each in cast.requests["solver"] if "Stop here." in each.prompt)
    assert steered.prompt.count("<|start|>user") == 1


@pytest.mark.extras
def test_embeddings_see_one_approach_behind_many_wordings(amo):
    cast = beam_cast([USUAL, "Work mod every prime factor and glue the congruences using CRT"])
    outcome = amo.play(cast)
    check_beam(outcome, cast)
    assert not any("compared by their words" in note for note in outcome.notes)


def test_scouts_and_planners_shape_the_solvers_prompts(amo):
    def planner(request, number):
        approach = UNLIKE[number - 13] if number >= 13 else USUAL
        return form(request, approach=approach, ratings=[4, 4, 4, 4, 3.5 if number >= 13 else 4])

    cast = Cast(scout=scouts(find_all=True), planner=planner, solver=answers(later(3)))
    outcome = amo.play(cast)
    assert (outcome.answer, outcome.result.verdict.reason) == (3, "agreed")
    assert [each.body["temperature"] for each in cast.requests["scout"]] == [0.6] * 4
    assert (len(cast.requests["planner"]), len(cast.requests["solver"])) == (16, 8)
    seen = [each.problem for each in cast.requests["solver"]]
    assert all(any(approach in prompt for prompt in seen) for approach in UNLIKE)
    assert all("sporadic" in prompt and "strategy that attains" not in prompt for prompt in seen)
    named = tuple(name for name in ("z3", "ortools", "pulp") if name in seen[0])
    assert named == installed_solvers()


def test_a_correction_is_appended_without_changing_any_earlier_id():
    correction = next(flaw.correction for flaw in REGISTRY if flaw.name == "guess")
    text = THINKING + filler(3000) + " I will just guess. " + filler(5000)

    def solver(request, _):
        if correction in request.prompt:
            return "<|end|><|start|>assistant" + final(4)
        return Reply(text, chunk=600, pace=0.02)

    with stage(steering="flaws", attempts=1, max_attempts=1) as alone:
        outcome = alone.play(Cast(solver=solver))
    first, second = outcome.requests
    sampled = first.codec.encode(text)[:3600]
    assert second.ids == first.ids + sampled + first.codec.encode(f"\n\nWait. {correction}")
    assert outcome.answer == 4


@pytest.mark.parametrize(("resolver", "expected"), [(9, 9), (say("No."), 1)])
def test_a_verified_minority_needs_resolvers_to_beat_a_quorum(amo, resolver, expected):
    verifier = verifiers({1: 0.4, 9: 0.95}, delay=0.2)
    cast = Cast(solver=answers(9, *[later(1)] * 7), verifier=verifier, resolver=answers(resolver))
    assert amo.play(cast).answer == expected


@pytest.mark.parametrize("work", [stall(), THINKING + filler(8100)], ids=["clock", "tokens"])
def test_a_verifier_that_was_cut_off_is_no_evidence(amo, work):
    def verifier(request, _):
        if "A solver answered 9" in request.problem:
            return form(request, confidence=0.85)
        return form(request, confidence=0) if request.prompt.endswith("final<|message|>") else work

    outcome = amo.play(Cast(solver=answers(9, 1, 1, *[say("No.")] * 5), verifier=verifier))
    assert outcome.answer == 1
    assert sum(note.endswith("cut off.") for note in outcome.notes) == 2


@pytest.mark.parametrize("confidence", [0, 1])
def test_a_verifier_that_ends_on_a_bare_figure_is_not_asked_again(amo, confidence):
    verifier = answers(say(f"Finding: tested.\nConfidence: {confidence}"))
    cast = Cast(solver=answers(9, *[say("No.")] * 7), verifier=verifier)
    outcome = amo.play(cast)
    assert len(cast.requests["verifier"]) == 1
    assert any(note.endswith(f"confidence {confidence}.") for note in outcome.notes)


def test_the_report_counts_unreadable_replies(amo, tmp_path):
    def scout(request, number):
        return scouts()(request, number) if number else "I can't say.<|return|>"

    amo.server.script = Cast(scout=scout, solver=answers(1, 2, *[say("No.")] * 6))
    amo.solver.solve_all(["?"], tmp_path)
    lost = {each["name"]: each["unreadable"] for each in run_json("report", tmp_path)["roles"]}
    assert +Counter(lost) == {"scout": 1, "verifier": 4, "reviewer": 1, "resolver": 2}
    assert "scout 1 of 4" in run("report", tmp_path)


def test_three_confident_verifiers_break_out_while_solvers_run(amo):
    def verifier(request, _):
        return form(request, confidence=float(request.output)) if request.turn else call("9 / 10")

    outcome = amo.play(Cast(solver=answers(6, 6, 6, *[stall()] * 5), verifier=verifier))
    assert (outcome.answer, outcome.result.verdict.reason) == (6, "verified")
    assert [each.end for each in in_role(outcome, "solver")].count(End.CANCELLED) == 5


def test_resolvers_start_from_the_review_and_have_the_last_word(amo):
    def reviewer(request, _):
        return form(request, claims=[{"claim": "n is odd", "mark": "reject"}], restart="parity")

    solver = answers(1, 1, 1, 1, 2, 2, 2, 3)
    verifier = verifiers({1: 0.9, 2: 0.9, 3: 0.1}, delay=0.1)
    cast = Cast(solver=solver, verifier=verifier, reviewer=reviewer, resolver=answers(44))
    outcome = amo.play(cast)
    assert (outcome.answer, outcome.result.verdict.reason) == (44, "resolved")
    first, second = cast.requests["resolver"]
    assert sorted(shown(first)) == [1, 2, 3]
    assert shown(first) != shown(second)
    assert all(each in first.problem for each in ("- reject: n is odd", "parity", "Tested."))
    spent = {each.role for each in outcome.attempts if each.tokens}
    assert spent == {"solver", *HELPERS} - {"planner"}


@pytest.mark.parametrize(
    ("question", "expected"),
    [("Find the maximum of k.", 2079), ("Find the maximum of k, modulo 10000.", 1055)],
)
def test_the_tightest_verified_bound_wins_only_where_it_is_the_answer(amo, question, expected):
    solver = answers(1055, 1055, 1055, 1055, later(2079), *[say("No.")] * 3)
    cast = Cast(scout=MAXIMUM, solver=solver, verifier=verifiers({1055: 0.95, 2079: 0.8}))
    assert amo.play(cast, question).answer == expected


@pytest.mark.parametrize(
    "reply",
    [
        say('{"confidence": NaN, "domain": 3, "ratings": [9], "claims": {}} \\boxed{100000}'),
        say("{" * 500),
        "<|return|>",
        call("1 / 0"),
    ],
    ids=["wrong values", "braces", "nothing", "only calls"],
)
def test_useless_helpers_leave_the_solvers_vote(amo, reply):
    parts = dict.fromkeys(HELPERS, answers(reply))
    if "1 / 0" in reply:
        parts |= dict.fromkeys(("verifier", "resolver"), answers(Reply("refused", status=400)))
    outcome = amo.play(Cast(solver=answers(8, 8, 8, 8, 1, 1, 1, 2), **parts))
    assert (outcome.answer, outcome.result.verdict.reason) == (8, "unresolved")
    assert not in_role(outcome, "planner")


def test_resolvers_that_disagree_with_everyone_have_no_say(amo):
    cast = Cast(solver=answers(8, 8, 8, 8, 1, 1, 1, 2), resolver=answers(70, 71))
    assert amo.play(cast).answer == 8


def test_helpers_that_never_reply_leave_the_vote(amo):
    silent = dict.fromkeys(HELPERS, answers(stall()))
    assert amo.play(Cast(solver=answers(8, 8, 8, 8, 1, 1, 1, 2), **silent)).answer == 8


def test_the_evidence_counts_when_the_deadline_cuts_the_resolvers_off(amo):
    solver = answers(1055, 1055, 1055, 1055, 2079, *[stall()] * 3)
    verifier = verifiers({1055: 0.95, 2079: 0.8})
    cast = Cast(scout=MAXIMUM, solver=solver, verifier=verifier, resolver=answers(stall()))
    assert amo.play(cast, "Find the maximum of k.").answer == 2079
    assert len({each.attempt for each in cast.requests["resolver"]}) == 2


def test_the_tiers_follow_the_clock():
    """A contest that is far behind has the smallest row; its last problem, the largest."""
    cast, notes = Cast(scout=scouts(find_all=True), solver=answers(later(1, 0.05))), []
    with stage(**AMO, problem_count=2, notebook_limit=708) as contest:
        contest.server.script = cast
        started = time.monotonic() - 300
        solve = open_contest(contest.solver, started, listener=notes.append)
        results = [solve(Problem(name, f"{name}?")) for name in "ab"]
    counts = [Counter(each.role for each in result.attempts) for result in results]
    assert [(each["solver"], each["planner"]) for each in counts] == [(5, 0), (20, 16)]
    tiers = [
        each.text.split()[1] for each in notes if isinstance(each, Note) and "Tier" in each.text
    ]
    assert tiers == ["easy:", "hard:"]


def test_a_runs_first_problem_can_have_the_beam():
    cast = Cast(scout=scouts(adversarial=True, find_all=True), solver=answers(1))
    with stage(**AMO) as contest:
        assert len(in_role(contest.play(cast), "solver")) == 20


def test_the_users_limits_hold_and_a_run_resumes(tmp_path):
    problems = [Problem(name, f"{name}?") for name in "ab"]
    limits = {"attempts": 3, "max_attempts": 2, "attempt_tokens": 100, "first_temperature": 0}
    with stage(preset="amo", **limits) as small:
        small.server.script = Cast(scout=scouts(adversarial=True), solver=answers(later(5, 0.02)))
        small.solver.solve_all(problems, tmp_path)
        trace = tmp_path / "trace.jsonl"
        trace.write_text(trace.read_text().rpartition('{"type":"verdict"')[0])
        results = small.solver.solve_all(problems, tmp_path, resume=True)
    assert [result.answer for result in results] == [5, 5]
    assert sorted(a.temperature for a in results[1].attempts if a.role == "solver") == [0, 1]
    assert small.server.most_streams <= 3
    assert max(request.body["max_tokens"] for request in small.server.requests) == 100


@pytest.mark.extras
@pytest.mark.parametrize(
    "code",
    [
        "import z3\nx = z3.Int('x'); s = z3.Solver(); s.add(3 * x == 126); s.check(); s.model()[x]",
        "from ortools.sat.python import cp_model\nm = cp_model.CpModel()\n"
        "x = m.new_int_var(0, 99, 'x'); m.add(3 * x <= 127); m.maximize(x)\n"
        "s = cp_model.CpSolver(); s.solve(m); s.value(x)",
        "import pulp\np = pulp.LpProblem('p', pulp.LpMaximize)\n"
        "x = pulp.LpVariable('x', cat='Integer'); p += x; p += 3 * x <= 127\n"
        "p.solve(pulp.PULP_CBC_CMD(msg=False)); int(x.value())",
    ],
    ids=["z3", "ortools", "pulp"],
)
def test_constraint_solvers_work_in_the_kernels(code):
    def solver(request, _):
        return final(request.output.split()[-1]) if request.turn else call(code)

    with stage(preset="amo", attempts=1, jupyter_timeout=60) as alone:
        outcome = alone.play(Cast(solver=solver))
    assert outcome.answer == 42, outcome.transcripts
