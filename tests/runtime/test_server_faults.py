"""What servers do to a stream."""

import json
import time
from contextlib import nullcontext

import pytest

from aimo import Solver
from aimo.errors import AimoError, UnfinishedRun
from aimo.records import End, Problem
from aimo.trace_reader import read_trace
from tests.scripted import Reply, Scripted, call, final, stall, think
from tests.support import ONE, aimo, open_contest, solve

HALF = "<|channel|>final<|message|>It is \\boxed{4"


@pytest.fixture(scope="module")
def shared():
    with Scripted(None) as server:
        with Solver({"base_url": server.url, "workers": 1, "stall_timeout": 1, **ONE}) as solver:
            yield server, solver


@pytest.mark.parametrize(
    "broken",
    [
        *(Reply(HALF, fault=fault) for fault in ("drop", "silence", "error", "stall")),
        Reply(HALF, finish="abort"),
    ],
    ids=lambda reply: reply.fault or reply.finish,
)
def test_a_broken_stream_goes_on_from_its_tokens(shared, broken):
    server, solver = shared
    server.script = lambda request: "2}<|return|>" if request.prompt.endswith(HALF) else broken
    [attempt] = solver.solve("What is it?").attempts
    assert (attempt.answer, attempt.end, attempt.fault) == (42, End.ANSWERED, "")


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503])
def test_a_busy_server_is_asked_again(shared, status):
    server, solver = shared
    server.script = lambda request: Reply(status=status) if request.number < 2 else final(7)
    assert solver.solve("What is it?").answer == 7


def test_a_stream_that_breaks_after_its_stop_token_is_complete(shared):
    server, solver = shared
    server.script = lambda r: Reply(final(r.output) if r.turn else call("6 * 7"), fault="drop")
    [attempt] = solver.solve("What is it?").attempts
    assert (attempt.answer, attempt.python_calls) == (42, 1)


def test_a_stream_that_breaks_often_but_makes_progress_is_never_given_up(shared):
    server, solver = shared
    server.script = lambda r: Reply(" so", fault="drop", delay=0.1) if r.number < 9 else final(7)
    assert solver.solve("What is it?").answer == 7


@pytest.mark.parametrize("before", ["", "<|channel|>analysis<|message|>Perhaps \\boxed{5}, but"])
@pytest.mark.parametrize("status", [400, 500, 503])
def test_a_problem_that_the_server_fails_on_gets_no_verdict(shared, tmp_path, status, before):
    def script(request):
        if "bad" not in request.problem:
            return final(7)
        return Reply("no", status=status) if request.number else Reply(before, fault="drop")

    server, solver = shared
    server.script = script
    problems = [Problem("1", "bad"), Problem("2", "good")]
    with pytest.raises(UnfinishedRun, match=f"HTTP {status}") as failure:
        solver.solve_all(problems, tmp_path)
    assert [result.answer for result in failure.value.results] == [7]
    assert (tmp_path / "submission.csv").read_text() == "id,answer\n1,\n2,7\n"
    server.script = lambda _: final(8)
    assert [r.answer for r in solver.solve_all(problems, tmp_path, resume=True)] == [8, 7]


def test_a_failing_server_costs_the_verdict_whatever_role_a_method_names(tmp_path):
    async def method(run):
        await run.attempt(role="draft")

    with Scripted(lambda _: Reply(status=400)) as bad:
        with Solver({"base_url": bad.url, "method": method, "workers": 1}) as solver:
            with pytest.raises(UnfinishedRun, match="no verdict"):
                solver.solve_all([Problem("1", "x")], tmp_path)
    assert not read_trace(tmp_path).results


@pytest.mark.parametrize(("working", "decided"), [(1, False), (3, False), (4, True), (7, True)])
def test_a_few_failed_attempts_cost_no_verdict_but_most_do(tmp_path, working, decided):
    with Scripted(lambda r: final(r.attempt) if r.attempt < working else Reply(status=400)) as bad:
        with Solver({"base_url": bad.url, "preset": "baseline", "workers": 1}) as solver:
            with nullcontext() if decided else pytest.raises(UnfinishedRun):
                solver.solve_all([Problem("1", "x")], tmp_path)
    assert len(read_trace(tmp_path).results) == decided


def test_the_deadline_holds_when_every_stream_stalls():
    outcome = solve(lambda _: stall("<|channel|>analysis<|message|>Hm"), high_problem_timeout=1)
    assert (outcome.answer, {a.end for a in outcome.attempts}) == (None, {End.DEADLINE})


def test_a_spent_clock_still_gives_every_problem_a_reply():
    with Scripted(lambda _: stall()) as server:
        with Solver({"base_url": server.url, "workers": 1}) as solver:
            solve_next = open_contest(solver, started=time.monotonic() - 17_699.5)
            results = [solve_next(Problem(str(number), "x")) for number in range(52)]
    assert [result.answer for result in results] == [None] * 52


def test_attempts_spread_over_servers_and_each_stays_on_one():
    def script(request):
        return final(request.output) if request.turn == 2 else call("7")

    with Scripted(script) as first, Scripted(script) as second:
        with Solver(
            {"base_url": [first.url, second.url], "preset": "baseline", "early_stop": 8}
        ) as solver:
            assert solver.solve("What is it?").answer == 7
    for server in (first, second):
        assert (len({r.attempt for r in server.requests}), len(server.requests)) == (4, 12)


@pytest.mark.parametrize(
    "fault", [Reply(status=500), Reply(status=404), stall(), None], ids=range(4)
)
def test_work_moves_off_a_server_that_fails(fault):
    with Scripted(lambda _: final(7)) as good, Scripted(lambda _: fault) as bad:
        cfg = {"preset": "baseline", "early_stop": 8, "stall_timeout": 1, "workers": 1}
        with Solver({"base_url": [bad.url, good.url], **cfg}) as solver:
            if fault is None:
                bad.__exit__()
            results = solver.solve_all([Problem("1", "first"), Problem("2", "second")])
    assert [attempt.answer for result in results for attempt in result.attempts] == [7] * 16
    assert not any("second" in request.problem for request in bad.requests)


def test_a_server_that_is_down_at_the_start_is_noted():
    with Scripted(None) as down:
        pass
    with Scripted(lambda _: final(7)) as server:
        outcome = solve(None, base_url=[down.url, server.url])
    assert outcome.answer == 7
    assert down.url in outcome.notes[0]


def test_losing_every_server_ends_the_run_and_leaves_the_problem_to_resume(tmp_path):
    def script(request):
        if "second" in request.problem:
            server.probe = Reply(status=503)
            return Reply(status=503)
        return final(7)

    problems = [Problem("1", "first"), Problem("2", "second"), Problem("3", "third")]
    with Scripted(script) as server:
        with Solver({"base_url": server.url, "stall_timeout": 0.5, "workers": 1}) as solver:
            with pytest.raises(AimoError, match="no longer answers"):
                solver.solve_all(problems, tmp_path)
            assert len(read_trace(tmp_path).results) == 1
            server.script = lambda _: final(8)
            results = solver.solve_all(problems, tmp_path, resume=True)
    assert [result.answer for result in results] == [7, 8, 8]


def test_waiting_in_a_busy_servers_queue_is_no_failure():
    def script(request):
        if request.attempt == 0:
            words = " ".join(map(str, range(150)))
            return Reply(think(words) + final(7), chunk=2, pace=0.02)
        return stall() if server.streams else final(7)

    with Scripted(script) as server:
        cfg = {"stall_timeout": 0.4, "attempts": 2, "max_attempts": 2, "stop": "never"}
        with Solver({"base_url": server.url, "workers": 1, **cfg}) as solver:
            assert [attempt.answer for attempt in solver.solve("x").attempts] == [7, 7]


def test_a_contest_whose_problems_arrive_one_by_one_traces_counters_and_limits(tmp_path):
    with Scripted(lambda _: final(7), context=9000) as server:
        with Solver({"base_url": server.url, "workers": 1, **ONE}) as solver:
            open_contest(solver, time.monotonic(), tmp_path)(Problem("a", "x"))
    trace = read_trace(tmp_path)
    assert sum(each.cache_hits for each in trace.counters) == 90
    limits = trace.limits["a", 0]
    assert (limits.batch_size, limits.kv_tokens, limits.context_tokens) == (64, 414_000, 9000)


def test_replay_plans_for_the_machine_that_the_run_had(tmp_path):
    with Scripted(lambda _: final(7)) as server:
        server.kv_tokens = 30_000  # room for one attempt at a time
        with Solver({"base_url": server.url, "workers": 1, "early_stop": 2}) as solver:
            solver.solve_all([Problem("a", "x", 7)], tmp_path)
    replayed = json.loads(aimo("replay", tmp_path, "--set", "early_stop=1", "--json").stdout)
    assert replayed["rules"][0]["shortfalls"] == []
