"""The live loop against the simulator, and batch mode against a real HTTP server."""

import asyncio
from random import Random

import pytest

from aimo import Solver
from aimo.analysis.simulate.contest import Contest, Entry
from aimo.analysis.simulate.gpu import Gpu
from aimo.config.loader import resolve
from aimo.records import AttemptResult, End, Problem
from aimo.trace import Ended
from tests.scripted import Reply, Scripted, final, say

# What each attempt answers, in order of launch; the last answer goes on for ever.
CONTEST = {
    "unanimous": [7],
    "one dissenter": [1, 7],
    "an early favourite that loses": [1, 1, 2, 1, 2, 2, 1, 2],
    "silent at first": [None] * 6 + [3],
    "hopeless": [None],
    "scattered": list(range(99)),
}


class InOrder(Scripted):
    """Lets each attempt reply only when those before it in `order` have ended at the client."""

    def __init__(self, script, order):
        super().__init__(script)
        self._order, self._ended = order, dict.fromkeys(order, 0)

    def listen(self, event):
        if isinstance(event, Ended):
            self._ended[event.id] += 1

    async def _stream(self, http, request, reply):
        id = name_of(request)
        while self._order[id][self._ended[id] :][:1] != [request.attempt]:
            await asyncio.sleep(0.002)
        return await super()._stream(http, request, reply)


def name_of(request):
    return request.problem.splitlines()[0]


def answer_of(id, index):
    return CONTEST[id][min(index, len(CONTEST[id]) - 1)]


def course(result):
    """Each attempt with how many had ended at its launch, and then the verdict."""
    attempts = result.attempts
    steps = [
        (a.index, sum(other.ended <= a.started for other in attempts), a.end, a.answer)
        for a in attempts
    ]
    return result.problem.id, steps, result.answer, result.verdict.reason


@pytest.mark.parametrize(
    "cfg", [{"max_attempts": 24}, {"preset": "baseline"}, {"preset": "geometric"}], ids=str
)
def test_a_contest_goes_the_same_way_live_and_simulated(cfg):
    def recorded(id):
        for index in range(99):
            answer = answer_of(id, index)
            end = End.NO_ANSWER if answer is None else End.ANSWERED
            yield AttemptResult(index, end, answer, tokens=Random(index).randrange(2000, 9000))

    def script(request):
        answer = answer_of(name_of(request), request.attempt)
        return say("I cannot tell.") if answer is None else final(answer)

    problems = [Problem(id, id) for id in CONTEST]
    settings = resolve(cfg, {"profile": "h100"})
    clock = {"problem_count": 6, "notebook_limit": settings.notebook_limit * 6 / 50}
    entries = [Entry(problem, recorded(problem.id)) for problem in problems]
    simulated = Contest(settings.model_copy(update=clock), Gpu(speed=10_000)).play(entries)

    order = {
        result.problem.id: [a.index for a in result.attempts if a.end is not End.CANCELLED]
        for result in simulated
    }
    with InOrder(script, order) as server:
        live_only = {"base_url": server.url, "python": False, "high_problem_timeout": 20}
        with Solver(cfg | live_only) as solver:
            live = solver.solve_all(problems, listener=server.listen)
    assert list(map(course, live)) == list(map(course, simulated))
    assert len({result.verdict.reason for result in live}) > 1


def solve_batch(servers, count, **cfg):
    base_url = [server.url for server in servers]
    with Solver({"base_url": base_url, "python": False, "mode": "batch", **cfg}) as solver:
        return solver.solve_all([Problem(str(n), str(n)) for n in range(count)])


def most_at_once(spans):
    return max(sum(other.started <= one.started < other.ended for other in spans) for one in spans)


def echo(request):
    return Reply(final(name_of(request)), delay=0.02)


def test_problems_share_the_servers_and_each_gets_only_the_attempts_that_it_needs():
    def script(request):
        return final(99) if (name_of(request), request.attempt) == ("0", 0) else echo(request)

    with Scripted(script) as one, Scripted(script) as two:
        results = solve_batch([one, two], 12, batch_size=8, notebook_limit=0.001)
    assert [result.answer for result in results] == list(range(12))
    assert len(results[0].attempts) > 4
    assert min(len(result.attempts) for result in results[1:]) == 3
    assert most_at_once(results) == 8  # two attempts each, and room for eight on each server
    assert one.requests and two.requests


@pytest.mark.parametrize(("kv_tokens", "problems"), [(44_000, 4), (414_000, 5)])
def test_admission_follows_the_cache_that_the_server_reports(kv_tokens, problems):
    with Scripted(lambda _: Reply(final(7), delay=0.2)) as server:
        server.kv_tokens = kv_tokens
        results = solve_batch([server], 5, python=True)  # the tool's text takes room
    # An attempt that ends frees its part of the cache, before its problem has a verdict.
    first = min(attempt.ended for result in results for attempt in result.attempts)
    assert sum(result.started < first for result in results) == problems


def test_recorded_repeats_are_whole_and_share_no_seed():
    with Scripted(echo) as server:
        results = solve_batch([server], 2, preset="record", repeats=3)
    attempts = [a for result in results if result.problem.id == "0" for a in result.attempts]
    assert [attempt.end for attempt in attempts] == [End.ANSWERED] * 24
    assert len({attempt.seed for attempt in attempts}) == 24
