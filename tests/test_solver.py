"""Eight attempts on one problem, and the Python API around them."""

import asyncio
import re
from contextlib import closing

import psutil
import pytest

from aimo import AsyncSolver, Solver, read_problems
from aimo.errors import UsageError
from aimo.records import End
from aimo.sandbox.linux import landlock_version
from tests.scripted import Reply, Scripted, call, final, stall
from tests.support import ONE, eventually, solve


def test_four_votes_cancel_the_streams_and_cells_of_the_rest():
    def script(request):
        if request.attempt < 4:
            return Reply(final(7), delay=0.5)
        return stall() if request.attempt < 6 else call("sum(range(10**13))")

    with Scripted(script) as server:
        with Solver({"base_url": server.url, "workers": 2, "jupyter_timeout": 600}) as solver:
            result = solver.solve("What is it?")
            assert eventually(lambda: server.streams == 0)
        assert psutil.Process().children(recursive=True) == []
    assert result.answer == 7
    assert [a.end for a in result.attempts] == [End.ANSWERED] * 4 + [End.CANCELLED] * 4
    assert {a.seed for a in result.attempts} == {(42 + i) ** 2 for i in range(8)}


def test_a_leader_that_cannot_be_caught_ends_the_problem():
    answers = [7, 7, 7, 1, 2, 3, 4]
    outcome = solve(
        lambda r: final(answers[r.attempt]) if r.attempt < 7 else stall(),
        max_attempts=8,
        python=False,
    )
    assert (outcome.answer, outcome.attempts[7].end) == (7, End.CANCELLED)


@pytest.mark.parametrize(("preset", "answer"), [("default", 520), ("baseline", 706)])
def test_only_the_baseline_lets_one_overconfident_attempt_win(preset, answer):
    def script(request):
        return (
            Reply(final(706), top=0.9999) if request.attempt == 0 else Reply(final(520), delay=0.2)
        )

    assert solve(script, preset=preset, attempts=3, max_attempts=3, python=False).answer == answer


def test_forced_votes_neither_stop_a_problem_nor_beat_a_finished_one():
    def script(request):
        if request.attempt == 0:
            return Reply(final(7), delay=0.5, top=0.3)
        return "9}" if request.forced else ""

    outcome = solve(script, max_attempts=8, python=False)
    assert [attempt.answer for attempt in outcome.attempts] == [7] + [9] * 7
    assert outcome.answer == 7


def test_a_vote_function_that_fails_leaves_the_plain_vote():
    outcome = solve(lambda _: final(7), vote=lambda attempts: 1 // 0, python=False)
    assert outcome.answer == 7
    assert "ZeroDivisionError" in outcome.notes[0]


def test_the_api_works_inside_a_running_loop_and_refuses_what_cannot_be_solved():
    async def cell(url):
        class CFG:
            base_url = url
            workers = 1

        with Solver(CFG) as solver:
            for text, cause in [
                (" ", "empty"),
                ("x " * 9000, "too long"),
                ("x" * 10**8, "too long"),
            ]:
                with pytest.raises(UsageError, match=cause):
                    solver.solve(text)
            return [solver.solve(text).answer for text in ("1", "2 \ud800")]

    with Scripted(lambda request: final(request.problem[0]), context=8192) as server:
        assert asyncio.run(cell(server.url)) == [1, 2]


@pytest.mark.skipif(not landlock_version(), reason="no Landlock here")
@pytest.mark.parametrize("started_first", [True, False])
def test_kernels_read_neither_the_problem_file_nor_out(tmp_path, monkeypatch, started_first):
    system = tmp_path / "site-packages"  # a folder that kernels may read
    system.mkdir()
    monkeypatch.syspath_prepend(system)
    (system / "module.py").write_text("readable")
    (system / "problems.csv").write_text("problem,answer\nWhat is it?,98765\n")
    names = ["problems.csv", "run/trace.jsonl", "module.py"]

    def script(request):
        return (
            final(1)
            if request.turn == 3
            else call(f"open('{system}/{names[request.turn]}').read()")
        )

    with Scripted(script) as server:
        with closing(Solver({"base_url": server.url, "workers": 2, **ONE})) as solver:
            if started_first:
                solver.start()
            solver.solve_all(read_problems(str(system / "problems.csv")), str(system / "run"))
    file, trace, module = server.requests[-1].outputs
    assert ("PermissionError" in file, "PermissionError" in trace) == (True, True)
    assert module == "'readable'\n"


def test_the_async_solver_takes_several_calls_at_once():
    async def main(url):
        async with AsyncSolver({"base_url": url, "workers": 1, **ONE}) as solver:
            return await asyncio.gather(*(solver.solve(text) for text in "123"))

    with Scripted(lambda request: Reply(final(request.problem[0]), delay=0.2)) as server:
        results = asyncio.run(main(server.url))
    assert [result.answer for result in results] == [1, 2, 3]
    assert results[0].attempts[0].text == "\\boxed{1}"


def test_without_python_there_is_no_tool_and_no_kernel():
    with Scripted(lambda request: final(7) if request.turn else call("1")) as server:
        with Solver({"base_url": server.url, "python": False, **ONE}) as solver:
            [attempt] = solver.solve("What is it?").attempts
            assert psutil.Process().children() == []
    assert (attempt.answer, attempt.python_calls) == (7, 0)
    assert not re.search("python|numpy", server.requests[0].prompt, re.IGNORECASE)
