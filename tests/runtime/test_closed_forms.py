"""Answers that are not integers, from the stream to the vote, the score and the trace."""

import asyncio
from itertools import permutations

import pytest

from aimo import Problem, Solver
from aimo.errors import UsageError
from aimo.runtime.answer_pools import AnswerPools
from aimo.trace_reader import read_trace
from tests.scripted import Scripted, final, say
from tests.support import ONE, solve

ALL = {"attempts": 5, "max_attempts": 5, "stop": "never"}
FORMS = [r"\frac{\sqrt2}{2}", "3", "2^{-1/2}", "3", r"\frac{1}{\sqrt{2}}"]


@pytest.fixture(scope="module")
def shared():
    with Scripted(None) as server, Solver({"base_url": server.url, "workers": 1, **ALL}) as solver:
        yield server, solver


def test_equal_forms_pool_their_votes_and_match_the_truth(shared, tmp_path):
    server, solver = shared
    server.script = lambda request: final(FORMS[request.attempt])
    rows = [{"problem": "a", "answer": r"\sqrt{0.5}"}, {"problem": "b", "answer": "3"}]
    rows.append({"problem": "c", "answer": "all functions that are constant on the primes"})
    results = solver.solve_all(rows, tmp_path)
    assert [(result.answer, result.right) for result in results] == [
        ("2^{-1/2}", True),
        ("2^{-1/2}", False),
        ("2^{-1/2}", None),
    ]
    assert [(c.answer, c.votes) for c in results[0].verdict.tally] == [("2^{-1/2}", 3), (3, 2)]
    assert {a.written for a in results[0].attempts} == {None, FORMS[0], FORMS[4]}
    assert read_trace(tmp_path).results == results
    assert "1,$2^{-1/2}$\n" in (tmp_path / "submission.csv").read_text()
    assert "99999" not in server.requests[-1].prompt


def test_the_same_solver_goes_back_to_integers_for_a_file_of_integers(shared):
    server, solver = shared
    server.script = lambda request: final(FORMS[request.attempt])
    [result] = solver.solve_all([Problem("p", "x", 3)])
    assert (result.answer, result.right, len(result.verdict.tally)) == (3, True, 1)
    assert "an integer from 0 to 99999" in server.requests[-1].prompt


def test_a_tower_of_powers_costs_only_its_own_answer(shared):
    server, solver = shared
    forms = ["9^{9^{9^{9}}}", "0.5", "1/2", "7", "8"]
    server.script = lambda request: final(forms[request.attempt])
    [result] = solver.solve_all([Problem("p", "x", r"\frac12")])
    assert (result.right, result.verdict.tally[0].votes) == (True, 2)


def test_pools_do_not_depend_on_the_order_of_arrival():
    class Near:
        """Equality that is not transitive."""

        async def same(self, one, other):
            return abs(one - other) <= 1

    async def groups(order):
        pools = AnswerPools(Near())
        await asyncio.gather(*map(pools.add, order))
        return pools.groups

    orders = permutations([1, 2, 3, 4, 7])
    assert {asyncio.run(groups(order)) for order in orders} == {((1, 2), (3, 4))}


def test_the_range_is_a_setting_that_the_prompts_follow():
    def script(request):
        return final(-7 if request.number else 1000)

    outcome = solve(script, answer_range="-10,999", **ONE)
    assert outcome.answer == -7
    assert outcome.requests[-1].prompt.count("an integer from -10 to 999") == 2


def test_integer_answers_refuse_a_truth_that_no_attempt_could_give():
    solver = Solver({"base_url": "http://127.0.0.1:1/v1", "answers": "integer"})
    with pytest.raises(UsageError, match="problem p, 100000, is not an integer from 0 to 99999"):
        solver.solve_all([Problem("p", "x", 100_000)])
    solver.close()


def test_a_result_has_its_solution_and_shows_as_text_in_jupyter():
    result = solve(lambda _: say("As <b>shown</b>, \\boxed{7}."), **ONE).result
    assert result.solution == result.attempts[0].text == "As <b>shown</b>, \\boxed{7}."
    assert [message.kind for message in result.attempts[0].messages] == ["system", "user", "final"]
    assert "Answer: 7" in result._repr_html_() and "&lt;b&gt;shown" in result._repr_html_()
