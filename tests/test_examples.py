"""Each idea in examples/ runs from its file, and does what its docstring says."""

import re
from importlib.util import find_spec

import pytest

from aimo import Solver
from aimo.config.loader import resolve
from aimo.trace_reader import read_trace
from tests.scripted import Reply, Scripted, call, final, say, stall
from tests.support import ONE, ROOT, aimo


def solve(name, script, folder, setting="workers=1"):
    path = ROOT / "examples" / name
    assert len(path.read_text().splitlines()) < 30
    with Scripted(script) as server:
        options = ["--config", path, "--base-url", server.url, "--set", setting]
        done = aimo("solve", "--text", "Find it.", "--out", folder / "run", *options, cwd=folder)
    assert done.returncode == 0, done.stderr
    [result] = read_trace(folder / "run").results
    assert result.verdict.fault == ""
    return result, server.requests


def solve_dropped(name, script, **overrides):
    """Solve with an idea that AIMO3 teams dropped. Its file imports nothing of ours."""
    path = ROOT / "examples" / name
    source = path.read_text()
    assert "AIMO 3 authors" in source and not re.search("(from|import) aimo", source)
    with Scripted(script) as server:
        with Solver(resolve(path, {"base_url": server.url, "workers": 1, **overrides})) as solver:
            result = solver.solve("Find it.")
    assert result.verdict.fault == ""
    return result, server.requests


@pytest.mark.parametrize(("uses_code", "votes"), [(True, 3), (False, 6)])
def test_checked_votes_end_a_problem_sooner(tmp_path, uses_code, votes):
    def script(request):
        if request.attempt >= votes:
            return stall()
        return call("6 * 7") if uses_code and not request.turn else final(42)

    result, _ = solve("stop_on_clean_lead.py", script, tmp_path)
    assert (result.answer, result.verdict.reason) == (42, "stop function")
    assert result.verdict.tally[0].votes == votes


def test_a_split_vote_is_cross_examined(tmp_path):
    def script(request):
        return final(2 if "Another solver" in request.prompt or request.attempt == 3 else 1)

    result, requests = solve("cross_examine.py", script, tmp_path, "python=false")
    assert (result.answer, len(result.attempts)) == (2, 8)
    told = [request.prompt for request in requests if "Another solver got 2" in request.prompt]
    assert ["\\boxed{1}" in prompt for prompt in told] == [True] * 3


def test_the_model_is_told_of_the_helper_and_can_call_it(tmp_path):
    def script(request):
        code = "extend_sequence([0, 1, 1, 2, 3, 5, 8, 13], 100, 1000)"
        return final(request.output) if request.turn else call(code)

    result, requests = solve("extend_sequence.py", script, tmp_path)
    assert result.answer == 354_224_848_179_261_915_075 % 1000
    assert "extend_sequence(terms, n, modulus)\n    Term n" in requests[0].prompt


def test_a_note_reaches_the_attempts_that_are_running_once_each():
    def script(request):
        if request.attempt == 0:
            return final(41) if request.turn else call("post(f'n is {6 * 7}')")
        if "- n is 42" not in request.prompt:
            return Reply(call("1"), delay=0.1)
        return call("'again'") if "again" not in request.prompt else final(42)

    result, requests = solve_dropped("shared_notes.py", script)
    assert result.answer == 42
    assert max(each.prompt.count("- n is 42") for each in requests) == 1
    assert not any("Others report" in each.prompt for each in requests if each.attempt == 0)


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("How many divisors has 1000?", 30),
        pytest.param("circle inscribed within three edges", 4, marks=pytest.mark.extras),
    ],
)
def test_a_kernel_finds_a_similar_solved_problem(query, answer):
    def script(request):
        return final(1) if request.turn else call(f"similar_problems({query!r}, 1)")

    assert answer == 30 or find_spec("onnxruntime")
    _, requests = solve_dropped("retrieval.py", script, **ONE)
    assert requests[-1].output.strip().endswith(f" = {answer}.")


@pytest.mark.parametrize(("named", "advised"), [(" **Number Theory**.", True), (" hard.", False)])
def test_the_named_domain_chooses_the_prompt(named, advised):
    def script(request):
        return final(1) if request.attempt else f"{named}<|return|>"

    result, requests = solve_dropped("domain_routing.py", script, python=False)
    assert result.answer == 1
    assert {"prime by prime" in each.prompt for each in requests[1:]} == {advised}
    assert "from 0 to 99999" in requests[1].prompt


@pytest.mark.parametrize(
    ("ruling", "answer"),
    [(say("I was about to accept it. **Reject**"), 2), (say("Hm."), 1)],
)
def test_a_judge_may_reject_the_leader(ruling, answer):
    def script(request):
        if "A solver answered" in request.problem:
            return ruling if "answered 1" in request.problem else say("ACCEPT")
        return Reply(final(1), delay=0.3) if request.attempt else final(2)

    result, _ = solve_dropped("judge_after_vote.py", script, python=False)
    assert result.answer == answer
