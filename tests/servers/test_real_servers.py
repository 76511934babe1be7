"""The chat back end on real vLLM, llama-server and Ollama: `make test-servers`.

The model is far too small to be right, so these tests check the machinery and not the answers.
"""

import psutil
import pytest

from aimo import Solver
from aimo.records import End, Problem
from aimo.trace_reader import read_trace
from tests.servers import real
from tests.support import aimo

pytestmark = [pytest.mark.servers, pytest.mark.timeout(600)]

BRIEF = {
    "system_prompt": "You solve maths problems with short Python programs.",
    "tool_prompt": "Print the result.",
    "preference_prompt": "",
    "temperature": 0,
    "attempts": 2,
    "max_attempts": 2,
    "stop": "never",
    "workers": 2,
}


@pytest.fixture(scope="module", params=["ollama", "llama_server", "vllm"])
def served(request, tmp_path_factory):
    with getattr(real, request.param)(tmp_path_factory.mktemp(request.param)) as served:
        yield served


def solve(served, out, text, **cfg):
    """Returns a problem's attempts and the run's trace, once the solver has left no process."""
    before = set(psutil.Process().children())
    with Solver({"base_url": served.url, **BRIEF, **cfg}) as solver:
        assert solver.start().backend.name == "chat"
        [result] = solver.solve_all([Problem("p", text)], out)
    assert set(psutil.Process().children()) == before
    assert [attempt.fault for attempt in result.attempts] == ["", ""]
    assert not {attempt.end for attempt in result.attempts} & {End.ERROR, End.SERVER_ERROR}
    return result.attempts, read_trace(out)


def test_doctor_names_the_back_end_and_the_real_context(served):
    done = aimo("doctor", "--base-url", served.url)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "chat" in done.stdout
    assert f"{served.context_tokens:,}" in done.stdout


def test_the_models_code_runs_within_the_servers_real_limits(served, tmp_path):
    cfg = {"code_first": True, "turns": 2, "attempt_tokens": 80}
    attempts, trace = solve(served, tmp_path, "Print 12 * 12.", **cfg)
    for attempt in attempts:
        assert attempt.python_calls > attempt.python_errors
        assert any("144" in each.text for each in attempt.messages if each.kind == "output")
        assert attempt.tokens > 0
        assert 0 < attempt.entropy < 2.33  # the most that five logprobs can give
    limits = trace.limits["p", 0]
    assert limits.context_tokens == served.context_tokens
    assert limits.batch_size == (served.slots or limits.batch_size)


def test_an_attempt_that_runs_out_of_tokens_is_made_to_answer(served, tmp_path):
    question = "Ann has 3 apples and buys 4 more. Explain in steps how many she has."
    attempts, _ = solve(served, tmp_path, question, attempt_tokens=12)
    for attempt in attempts:
        assert (attempt.end, attempt.tokens > 12) == (End.CONTEXT, True)
        assert attempt.text.startswith("The answer is")
        # Without a prefill the model is only asked for a box, and this one is too small to comply.
        assert attempt.forced or not served.prefills
