"""The machine that is measured from a run, and the allowances for what a pool leaves out."""

import json
from dataclasses import replace
from itertools import repeat
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimo import Solver
from aimo.analysis.decode_speed import speeds_by_width
from aimo.analysis.simulate.contest import Allowances, Contest, Entry
from aimo.analysis.simulate.gpu import Gpu
from aimo.analysis.simulate.machine import H100, Machine
from aimo.analysis.simulate.pool import read_pool
from aimo.analysis.simulate.study import Trial, study
from aimo.analysis.simulate.synthetic import synthetic_pool
from aimo.config.loader import resolve
from aimo.config.presets import PRESETS
from aimo.config.settings import Settings
from aimo.errors import UsageError
from aimo.records import AttemptResult, End, Problem
from aimo.trace import Decided, Ended, Limits, Started
from aimo.trace_reader import read_trace
from tests.scripted import Scripted, final
from tests.traces import Recording, run

PLAIN = Machine(context_seconds=0, call_tokens=0, kv_tokens=None)
CPU = replace(PLAIN, widths=(1, 64), step_ms=(25, 340))


def recorded_on(machine, mode="batch"):
    random = Random(0)

    def attempts():
        while True:
            yield AttemptResult(0, End.ANSWERED, 7, round(random.lognormvariate(6, 0.5)))

    settings = Settings(**PRESETS["record"].settings | {"mode": mode, "batch_size": 32})
    entries = [Entry(Problem(str(n), "", 7), attempts()) for n in range(12)]
    return Contest(settings, Gpu(machine)).play(entries)


@pytest.mark.parametrize(("mode", "widest"), [("contest", 8), ("batch", 32)])
@pytest.mark.parametrize("machine", [PLAIN, CPU], ids=["GPU", "CPU"])
def test_the_speed_at_each_width_is_recovered_from_the_attempts(machine, mode, widest):
    paces = speeds_by_width(a for result in recorded_on(machine, mode) for a in result.attempts)
    assert (paces[0].width, paces[-1].width) == (1, widest)
    for pace in paces:
        expected = pace.width / machine.step_seconds(pace.width)
        assert pace.tokens_a_second == pytest.approx(expected, rel=0.05)


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 999), st.integers(0, 10**5))))
def test_any_attempts_give_a_finite_speed_or_none(spans):
    attempts = [
        AttemptResult(0, End.ANSWERED, 7, tokens, started=start, ended=start + seconds / 10)
        for start, seconds, tokens in spans
    ]
    paces = speeds_by_width(attempts)
    assert bool(paces) == any(seconds and tokens for _, seconds, tokens in spans)
    assert all(0 < pace.tokens_a_second < float("inf") for pace in paces)


def test_the_command_plays_a_run_on_its_own_machine(tmp_path):
    recording = Recording(tmp_path, stop="never")
    recording.write(Limits(time=0, batch_size=32, kv_tokens=90_000, context_tokens=8192))
    results = recorded_on(replace(CPU, startup=200))
    for result in results:
        where = {"id": result.problem.id, "repeat": 0}
        recording.write(
            Started(problem=result.problem, repeat=0, time=result.started, deadline=1e9),
            *(Ended(**where, attempt=attempt) for attempt in result.attempts),
            Decided(**where, time=result.ended, verdict=result.verdict),
        )
    widest = json.loads(run("report", tmp_path, "--json"))["pace"][-1]
    assert (widest["width"], round(widest["tokens_a_second"])) == (32, 178)
    assert "178 at 32" in run("report", tmp_path)
    arguments = ["simulate", tmp_path, "--preset=record", "--set=problem_count=12", "--runs=12"]
    found = json.loads(run(*arguments, "--json"))
    assert found["seconds"] == pytest.approx(results[-1].ended, rel=0.05)
    assert (found["machine"]["kv_tokens"], found["machine"]["startup"]) == (90_000, 200)
    assert found["idea"] is None
    assert json.loads(run(*arguments, "--h100", "--json"))["seconds"] < found["seconds"] / 5
    assert "KV room: 90,000 tokens.\nStart-up takes 5 s" in run(*arguments, "--startup=5")


def test_a_live_run_gives_its_start_up_and_limits_but_the_user_has_the_last_word(tmp_path):
    with Scripted(lambda _: final(7), context=8192) as server:
        cfg = {"base_url": server.url, "python": False, "profile": "cpu"}
        with Solver(cfg) as solver:
            solver.solve_all([Problem("p", "What?", 7)], tmp_path)
    machine = read_pool([tmp_path]).machine
    assert machine.startup == read_trace(tmp_path).header.startup > 0
    limited = machine.limited(resolve(None, {"profile": "h100", "batch_size": 5}))
    assert (limited.context_tokens, limited.max_attempts, limited.batch_size) == (8192, 8, 5)
    assert limited.attempts == solver.settings.attempts


def test_start_up_is_paid_from_the_clock():
    pool, late = synthetic_pool(), Trial(2, machine=replace(H100, startup=3000))
    found = study(pool, Settings(notebook_limit=4000), late)
    assert 3900 < found.seconds <= 4000
    assert found.score < 20
    with pytest.raises(UsageError, match="leaves nothing of the clock"):
        study(pool, Settings(notebook_limit=3000), late)


def alone(record, allowances, seed=0, **settings):
    contest = Contest(Settings(max_attempts=1, **settings), Gpu(), allowances, seed)
    [result] = contest.play([Entry(Problem("p", ""), repeat(record))])
    return result.attempts[0]


@pytest.mark.parametrize(("grace", "tokens"), [(None, 1500), (0, 1000), (200, 1200)])
def test_only_attempts_that_stop_at_their_first_box_skip_the_final_message(grace, tokens):
    record = AttemptResult(0, End.ANSWERED, 7, 1000)
    assert alone(record, Allowances(final_tokens=500), box_grace_tokens=grace).tokens == tokens


@pytest.mark.parametrize(("cap", "chance"), [(250, 0.14), (750, 0.75)])
def test_forced_answers_are_credited_by_how_far_the_attempt_got(cap, chance):
    record = AttemptResult(0, End.ANSWERED, 7, 1000)
    cut = [alone(record, Allowances(forced=True), seed, attempt_tokens=cap) for seed in range(300)]
    assert all(attempt.forced for attempt in cut)
    assert sum(attempt.answer == 7 for attempt in cut) / 300 == pytest.approx(chance, abs=0.06)


def test_a_recorded_forced_answer_stands_under_the_same_limit():
    attempt = alone(AttemptResult(0, End.CONTEXT, 7, 325), Allowances(), attempt_tokens=320)
    assert (attempt.answer, attempt.forced) == (7, True)
