"""Launching and supervising an engine: real processes, with a stand-in for vLLM."""

import os
import shutil
import signal
import subprocess
import threading

import psutil
import pytest

from aimo import Solver
from aimo.errors import AimoError, UsageError
from aimo.records import End, Problem
from aimo.serving.install import Installation
from aimo.trace import Started
from aimo.trace_reader import read_trace
from tests.fake_engine import FakeEngine
from tests.support import command, eventually


def test_two_engines_share_a_machine_and_leave_nothing(tmp_path):
    engine = FakeEngine(tmp_path, "ok")
    with (
        Solver(engine.cfg, log_folder=tmp_path) as first,
        Solver(engine.cfg, log_folder=tmp_path) as second,
    ):
        assert (first.solve("x").answer, second.solve("x").answer) == (42, 42)
    assert (len(engine.launches), engine.survivors) == (2, [])
    assert "--max-model-len 65536" in (tmp_path / "vllm.log").read_text()


@pytest.mark.parametrize(("act", "cause"), [("die", "exited"), ("hang", "stopped generating")])
def test_a_failed_engine_is_restarted_and_attempts_keep_their_tokens(tmp_path, act, cause):
    engine = FakeEngine(tmp_path, act, "ok")
    cfg = {**engine.cfg, "stall_timeout": 1, "preset": "baseline", "early_stop": 8}
    with Solver(cfg, log_folder=tmp_path) as solver:
        [result] = solver.solve_all([Problem("p", "x")], tmp_path / "run")
        assert engine.survivors == engine.launches[1]["pids"]
    assert [(a.answer, a.end) for a in result.attempts] == [(42, End.ANSWERED)] * 8
    assert (tmp_path / "run/trace.jsonl").read_text().count("Half of a thought") == 8
    assert cause in read_trace(tmp_path / "run").notes[0].text


def test_a_problem_that_begins_during_a_restart_says_so(tmp_path):
    def slow_installer():
        began.wait(60)
        return Installation(str(engine.python))

    engine, began = FakeEngine(tmp_path, "ok", "exit", "exit", "ok"), threading.Event()
    installers = [lambda: Installation(str(engine.python)), slow_installer]
    with Solver(engine.cfg, log_folder=tmp_path, installers=installers) as solver:
        servers = solver.start().servers
        os.kill(engine.launches[0]["pids"][0], signal.SIGKILL)
        assert eventually(lambda: servers.restarting)
        solver.solve_all(
            ["x"], tmp_path / "run", listener=lambda e: isinstance(e, Started) and began.set()
        )
    [own] = [note.text for note in read_trace(tmp_path / "run").notes if note.id]
    assert own == "It began while vLLM was restarting."


def test_safer_flags_and_other_packages_are_tried_in_turn(tmp_path, caplog):
    engine = FakeEngine(tmp_path, "exit", "exit", "exit", "exit", "ok")
    installers = [lambda name=name: Installation(str(engine.python), {"OF": name}) for name in "ab"]
    with Solver(engine.cfg, log_folder=tmp_path, installers=installers) as solver:
        assert solver.solve("x").answer == 42
        assert limits(solver) == (16, 207_000, 65_536)
    assert [launch["env"]["OF"] for launch in engine.launches] == list("aabaa")
    assert shares(engine) == ["0.99", "0.96", "0.96", "0.96", "0.95"]
    assert "No available memory" in caplog.text
    assert "wrapt" not in caplog.text


def limits(solver):
    model = solver.start().servers
    return model.batch_size, model.kv_tokens, model.context_tokens


def shares(engine):
    lines = [launch["arguments"] for launch in engine.launches]
    return [line[line.index("--gpu-memory-utilization") + 1] for line in lines]


def test_the_limits_follow_a_restart_with_other_flags(tmp_path):
    engine = FakeEngine(tmp_path, "oom", "exit", "ok")
    extra = {"engine_args": "--max_num_seqs=24 --max-model-len 32768"}
    with Solver(engine.cfg | extra, log_folder=tmp_path) as solver:
        assert limits(solver) == (24, 414_000, 32_768)
        assert solver.solve("x").answer == 42
        # The public notebook's flags publish no metrics, so the room comes from the log.
        assert limits(solver) == (256, 400_424, 65_536)
    assert shares(engine) == ["0.99", "0.96", "0.96"]


@pytest.mark.parametrize(
    ("cfg", "room", "said"),
    [
        ({"engine_args": "--speculative_config.method eagle3"}, 203_816, ["ignores min_p"]),
        (
            {"engine_args": "--spec.method=eagle3 --async-scheduling", "kv_cache_tokens": 300_000},
            300_000,
            ["ignores min_p", "misaligns logprobs"],
        ),
        ({"engine_args": "--spec.method ngram", "min_p": 0}, 400_424, ["makes no drafts"]),
    ],
)
def test_speculation_on_0_11_is_explained_and_has_its_true_room(tmp_path, cfg, room, said):
    engine = FakeEngine(tmp_path, "ok", version="0.11.2")
    with Solver(engine.cfg | cfg, log_folder=tmp_path) as solver:
        [result] = solver.solve_all([Problem("p", "x")], tmp_path / "run")
        assert (result.answer, limits(solver)[1]) == (42, room)
    notes = read_trace(tmp_path / "run").notes
    assert all(words in note.text for words, note in zip(said, notes, strict=True))


def test_min_p_comes_back_when_the_engine_restarts_without_speculation(tmp_path):
    engine = FakeEngine(tmp_path, "oom", "exit", "ok", version="0.32.0")
    with Solver(engine.cfg | {"engine_args": "-sc.method ngram"}, log_folder=tmp_path) as solver:
        [result] = solver.solve_all([Problem("p", "x")], tmp_path / "run")
        assert solver.start().servers.servers[0].filter.apply({"min_p": 0.02}) == {"min_p": 0.02}
    assert result.answer == 42
    assert sum("refuses min_p" in note.text for note in read_trace(tmp_path / "run").notes) == 1


@pytest.mark.parametrize(
    ("act", "cfg", "cause"),
    [("exit", {}, "No available memory"), ("mute", {"server_timeout": 0.2}, "server_timeout")],
)
def test_an_engine_that_never_starts_is_explained(tmp_path, act, cfg, cause):
    engine = FakeEngine(tmp_path, act)
    with pytest.raises(AimoError, match=cause):
        Solver(engine.cfg | cfg, log_folder=tmp_path).start()
    assert engine.survivors == []


def test_a_problem_that_is_too_long_is_refused_before_the_engine_starts(tmp_path):
    engine = FakeEngine(tmp_path, "ok")
    with pytest.raises(UsageError, match=r"Problem long is too long: it has 70,\d+ tokens"):
        Solver(engine.cfg).solve_all([Problem("fine", "x"), Problem("long", "x " * 70_000)])
    assert engine.launches == []


@pytest.mark.parametrize("act", ["hang", "mute"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_no_process_outlives_the_solver(tmp_path, act, number):
    engine = FakeEngine(tmp_path, act)
    options = [f"--set={name}={value}" for name, value in engine.cfg.items()]
    solver = subprocess.Popen(command("solve", "--text", "x", "--out", tmp_path / "run", *options))
    assert eventually(
        (tmp_path / "run/trace.jsonl").exists if act == "hang" else lambda: engine.launches
    )
    family = psutil.Process(solver.pid).children(recursive=True)
    solver.send_signal(number)
    assert solver.wait() == (130 if number == signal.SIGINT else -number)
    assert len(family) >= 4
    assert eventually(lambda: not any(map(alive, family)))


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_flags_that_fail_twice_under_load_are_given_up(tmp_path):
    engine = FakeEngine(tmp_path, "die", "die", "ok")
    with Solver(engine.cfg, log_folder=tmp_path) as solver:
        assert solver.solve("x").answer == 42
    lines = [launch["arguments"] for launch in engine.launches]
    assert ["--async-scheduling" in line for line in lines] == [True, True, False]
    assert shares(engine) == ["0.99"] * 3


def test_a_restart_that_fails_is_tried_again(tmp_path):
    engine = FakeEngine(tmp_path, "die", "exit", "exit", "exit", "ok")
    with Solver(engine.cfg | {"profile": "gpu"}, log_folder=tmp_path / "logs") as solver:
        shutil.rmtree(tmp_path / "logs")
        assert solver.solve("x").answer == 42


def test_a_problem_that_falls_into_an_outage_gets_no_verdict(tmp_path):
    engine = FakeEngine(tmp_path, "die", "mute")
    with Solver(engine.cfg | {"notebook_limit": 100}, log_folder=tmp_path) as solver:
        with pytest.raises(AimoError, match="no longer answers"):
            solver.solve_all([Problem("1", "x"), Problem("2", "y")], tmp_path / "run")
    assert read_trace(tmp_path / "run").results == []
