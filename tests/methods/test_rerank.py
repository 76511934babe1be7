import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimo.methods.candidates import leaders, shown_to
from aimo.methods.rerank import diverges_early, needs_rerank
from aimo.records import AttemptResult, Candidate, End, Problem
from tests.cast import Cast, answers, filler, in_role, shown, stage
from tests.scripted import Reply, call, final, say, stall, think

REAL_CASE = [6825, 24433, 88272, 96985, 8687, 36162, None, None]
LOOK = {"preset": "second-look", "max_attempts": 8, "stop": "quorum", "budget": "reserve"}


def attempts(values, entropy=0.7, tokens=1000, end=End.ANSWERED):
    return [AttemptResult(i, end, value, tokens, entropy) for i, value in enumerate(values)]


def sure(answer, tokens=0, **options):
    text = think(filler(tokens)) + (final(answer) if answer else say("I give up."))
    return Reply(text, top=0.95, **options)


DIVERGENT = answers(*map(sure, REAL_CASE))


@pytest.mark.parametrize(
    ("when", "ended", "expected"),
    [
        ("divergent", attempts(REAL_CASE), True),
        ("divergent", attempts([1, 1, 2, 3, 4, 5, 6, 7]), True),
        ("divergent", attempts([1, 1, 2, 2, 3, 3, 4, 5]), False),
        ("divergent", attempts([1, 1, 2, 3, 4]), False),
        ("divergent", attempts([1, 2, 3, None]), False),
        ("divergent", attempts(REAL_CASE, entropy=1.3), False),
        ("divergent", attempts(REAL_CASE, end=End.DEADLINE), False),
        ("contested", attempts([1, 1, 1, 1, 2, 2]), True),
        ("contested", attempts([1, 1, 1, 1, 2]), False),
        ("contested", attempts([1]), False),
        ("always", attempts([1]), True),
        ("always", attempts([None]), False),
    ],
)
def test_triggers(when, ended, expected):
    assert needs_rerank(when, ended) is expected


def test_the_early_sign_is_long_attempts_with_no_two_alike():
    assert diverges_early(attempts([1, 2, 3, 4], tokens=21_000))
    assert not diverges_early(attempts([1, 2, 3, 4], tokens=19_000))
    assert not diverges_early(attempts([1, 2, 3, 4, 4], tokens=21_000))


@given(st.lists(st.integers(1, 4), min_size=1, max_size=12))
def test_four_attempts_see_every_leader_and_each_sees_at_most_three(votes):
    tally = [Candidate(i, n, n) for i, n in enumerate(sorted(votes, reverse=True))]
    candidates = leaders(tally, 4)
    views = [shown_to(number, candidates) for number in range(4)]
    assert all(len(set(view)) == len(view) == min(3, len(tally)) for view in views)
    assert set().union(*views) == {each.answer for each in candidates}
    if len(set(votes)) == 1:
        assert len(candidates) == len(tally)
    if len(tally) > 1 and tally[0].votes > tally[1].votes:
        assert all(0 in view for view in views)


@pytest.fixture(scope="module")
def looking():
    with stage(**LOOK, high_problem_timeout=300) as shared:
        yield shared


def test_checkers_with_a_tool_find_the_lone_right_answer(looking):
    def check(request, _):
        if 8687 not in shown(request):
            return final(request.attempt)
        return final(request.output) if request.turn else call("8686 + 1")

    cast = Cast(solver=DIVERGENT, looker=check)
    outcome = looking.play(cast)
    assert (outcome.answer, outcome.result.verdict.reason) == (8687, "second look")
    assert [each.weight for each in in_role(outcome, "checker")] == [2, 2, 2, 2]
    assert all(each.problem.count("Account ") == 3 for each in cast.requests["looker"])
    # An account is a side question on the solver's own tokens.
    assert all(
        "\\boxed{" in each.prompt.split("What is")[1] for each in cast.requests["summariser"]
    )


def test_agreement_costs_nothing_more(looking):
    outcome = looking.play(Cast(solver=answers(5)))
    assert outcome.answer == 5
    assert {each.role for each in outcome.attempts} == {"solver"}


@pytest.mark.parametrize(
    ("account", "reply"),
    [(stall("First, I"), say("Pass.")), (Reply("refused", status=400),) * 2],
)
def test_a_failed_look_leaves_the_plain_vote(looking, account, reply):
    solver = answers(*map(sure, [1, 1, 2, 3, 4, 5, 6, 7]))
    cast = Cast(solver=solver, looker=answers(reply), summariser=answers(account))
    outcome = looking.play(cast)
    assert outcome.answer == 1
    assert "Candidate 1:\n\\boxed{1}" in cast.requests["looker"][0].problem


def test_a_lone_ruling_counts_as_one_vote(looking):
    solver = answers(*map(sure, [1, 1, 2, 3, 4, 5, 6, 7]))
    outcome = looking.play(Cast(solver=solver, looker=answers(9, *[say("Pass.")] * 3)))
    scores = {each.answer: each.score for each in outcome.result.verdict.tally}
    assert scores[9] < 0.6 * scores[1]


def test_stragglers_leave_the_look_time_and_a_late_look_has_no_say(looking):
    def late(request, _):
        return "99}<|return|>" if request.forced else stall()

    solver = answers(*map(sure, [1, 2, 3, 4]), *[stall()] * 4)
    outcome = looking.play(Cast(solver=solver, looker=late))
    assert len(in_role(outcome, "checker")) == 4
    assert outcome.answer in (1, 2, 3, 4)
    assert 99 not in [each.answer for each in outcome.result.verdict.tally]


def test_without_time_it_stops_and_is_unsure(looking):
    def slow(request, number):
        looking.skip(0 if number else 250)
        return DIVERGENT(request, number)

    outcome = looking.play(Cast(solver=slow))
    assert any("no time" in note for note in outcome.notes)
    assert outcome.result.verdict.unsure
    assert {each.role for each in outcome.attempts} == {"solver"}


def test_limits_hold_in_batch_mode_and_after_resuming(tmp_path):
    def script(request):
        return Cast(solver=answers(Reply(final(1), delay=0.02)), looker=answers(2))(request)

    problems = [Problem("a", "First?"), Problem("b", "Second?")]
    limits = {"attempts": 2, "batch_size": 2, "attempt_tokens": 90, "look_weight": 3}
    with stage(preset="judge", mode="batch", **limits) as batch:
        batch.server.script = script
        batch.solver.solve_all(problems, tmp_path)
        trace = tmp_path / "trace.jsonl"
        lines = trace.read_text().splitlines(keepends=True)
        last = max(i for i, line in enumerate(lines) if line.startswith('{"type":"verdict"'))
        trace.write_text("".join(lines[:last]))
        results = batch.solver.solve_all(problems, tmp_path, resume=True)
    assert [result.answer for result in results] == [2, 2]
    assert {each.weight for each in results[1].attempts if each.role == "judge"} == {3}
    assert batch.server.most_streams <= 2
    assert max(request.body["max_tokens"] for request in batch.server.requests) == 90
