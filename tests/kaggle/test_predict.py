"""`predict` and the entry point, with a real worker process, kernels and HTTP server."""

import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import polars as pl
import psutil
import pytest

from aimo.errors import AimoError, UsageError
from aimo.kaggle import supervisor as supervisors
from aimo.kaggle.entry import predictor, run
from aimo.kaggle.supervisor import Supervisor
from aimo.trace_reader import read_trace
from tests.fake_engine import FakeEngine
from tests.kaggle_mock import ANSWERS, Mock, calculator, submitted
from tests.scripted import Reply, Scripted, final
from tests.support import ONE, ROOT, eventually

SMALL = {**ONE, "workers": 1, "fallback_answer": 77}


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    for name in [name for name in sys.modules if name.startswith("kaggle_evaluation")]:
        del sys.modules[name]


def ask(supervisor, key, expression, *truth):
    text = expression and f"Use Python to compute {expression}."
    columns = (pl.Series([value]) for value in (key, text, *truth))
    frame = predictor(supervisor)(*columns)
    assert frame.columns == ["id", "answer"] and frame["id"].to_list() == [key]
    return frame["answer"].item()


def workers():
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            found += [child] if "aimo.kaggle.worker" in " ".join(child.cmdline()) else []
    return found


def worker():
    [found] = workers()
    return found


def variables(cfg):
    return os.environ | {f"AIMO_{name.upper()}": str(value) for name, value in cfg.items()}


def solved(folder):
    return [result.problem.id for result in read_trace(Path("runs", folder)).results]


def test_a_contest_goes_on_whatever_happens_to_the_solver(monkeypatch, caplog):
    def vote(attempts):
        if attempts[0].answer == 13:
            os.kill(os.getpid(), signal.SIGKILL)
        return attempts[0].answer + 1000

    with Scripted(calculator) as server:
        cfg = {**SMALL, "base_url": server.url, "vote": vote, "mode": "batch", "repeats": 3}
        with closing(Supervisor(cfg)) as supervisor:
            assert ask(supervisor, "a", "6 * 7", 98765) == 1042
            assert not any("98765" in request.prompt for request in server.requests)
            asked = len(server.requests)
            assert ask(supervisor, "a", "6 * 7") == 1042
            assert len(server.requests) == asked
            assert ask(supervisor, 7, "2 + 3") == 1005
            assert ask(supervisor, "blank", None) == 77
            assert "Problem blank gets the fallback answer, 77" in caplog.text
            assert ask(supervisor, "dies", "13") == 13  # the votes so far

            assert ask(supervisor, "b", "1 + 1") == 1002
            monkeypatch.setattr(supervisors, "_GRACE_SECONDS", 0.1)
            hung = worker()
            hung.send_signal(signal.SIGSTOP)
            monkeypatch.setattr(supervisors, "_TRIES", 1)
            assert ask(supervisor, "hangs", "1") == 77
            assert eventually(lambda: not hung.is_running())

    assert (solved("contest"), solved("contest-2")) == (["a", "7"], ["b"])
    first, second = (read_trace(Path("runs", name)).header for name in ("contest", "contest-2"))
    assert (first.settings["mode"], first.settings["repeats"]) == ("contest", 1)
    assert second.settings["problem_count"] == 46
    assert second.clock < first.clock


def test_problems_get_replies_when_the_clock_runs_out_during_loading(tmp_path, caplog):
    engine = FakeEngine(tmp_path / "engine", "mute")
    with closing(Supervisor({**SMALL, **engine.cfg, "notebook_limit": 0.3})) as supervisor:
        assert [ask(supervisor, key, "1") for key in "abc"] == [77] * 3
    assert "The clock has run out" in caplog.text
    assert eventually(lambda: not engine.survivors)


def test_predict_never_raises(caplog):
    with closing(Supervisor({"fallback_answer": 5, "atempts": 3})) as supervisor:
        assert ask(supervisor, "a", "1") == 5
        assert "Did you mean attempts?" in caplog.text
        assert predictor(supervisor)(pl.Series([]), None)["answer"].item() == 5


def test_a_rehearsal_checks_then_uses_any_contests_gateway_then_validates(tmp_path, capsys):
    mock = Mock(tmp_path / "input")
    mock.data(number=12)
    (mock.dataset("mine") / "hard.csv").write_text("id,problem,answer\nv,Now compute 3 * 3.,9\n")
    Path("submission.parquet").write_text("earlier")
    with Scripted(calculator) as server:
        cfg = {**SMALL, "base_url": server.url, "input_root": mock.root}
        supervisor = Supervisor(cfg | {"validation_file": "hard.csv", "repeats": 2})
        run(supervisor, predictor(supervisor))
    assert submitted(tmp_path) == ANSWERS
    assert Path("submission.1.parquet").read_text() == "earlier"
    assert (solved("contest"), solved("validation")) == (["111bbb", "000aaa"], ["v", "v"])
    assert "Score: 2/2" in capsys.readouterr().out


def test_without_a_gateway_there_is_a_dry_run_with_a_score(tmp_path, capsys):
    reference = tmp_path / "reference.csv"
    reference.write_text("id,problem,answer\n007,Now compute 3 * 3.,9\nb,Now compute 2.,98765\n")
    with Scripted(calculator) as server:
        supervisor = Supervisor({**SMALL, "base_url": server.url})
        run(supervisor, predictor(supervisor), reference)
    assert submitted(tmp_path) == {"007": 9, "b": 2}
    assert "Score: 1/2" in capsys.readouterr().out
    assert not any("98765" in request.prompt for request in server.requests)


def test_a_program_that_imports_predict_leaves_no_process():
    program = (
        "import aimo_solver, polars as pl, psutil\n"
        "frame = aimo_solver.predict(pl.Series(['a']), pl.Series(['Now compute 6 * 7.']))\n"
        "print(frame['answer'].item(), *(p.pid for p in psutil.Process().children(True)))"
    )
    with Scripted(calculator) as server:
        env = variables({**SMALL, "base_url": server.url}) | {"PYTHONPATH": str(ROOT)}
        output = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    answer, *processes = map(int, output.splitlines()[-1].split())
    assert answer == 42
    assert processes and not any(map(psutil.pid_exists, processes))


def test_the_self_check_needs_a_tool_call():
    with Scripted(lambda _: final(1)) as server:
        supervisor = Supervisor({**SMALL, "base_url": server.url})
        with pytest.raises(AimoError, match="self-check failed: no attempt ran Python"):
            run(supervisor, predictor(supervisor), ROOT / "reference.csv")
    assert not Path("submission.parquet").exists()


def test_missing_inputs_are_named(tmp_path):
    mock = Mock(tmp_path / "input")
    supervisor = Supervisor({"input_root": mock.root, "profile": "h100"})
    with pytest.raises(UsageError, match=r"competition's data is not attached.*Add Input"):
        run(supervisor, predictor(supervisor))
    mock.data()
    with pytest.raises(UsageError, match="Models, and add danielhanchen/gpt-oss-120b"):
        run(supervisor, predictor(supervisor))


def test_a_rerun_is_served_at_once_tries_again_and_needs_no_room_for_a_trace(tmp_path):
    engine = FakeEngine(tmp_path / "engine", "exit", "exit", "exit", "ok")
    mock = Mock(tmp_path / "input", "old")
    mock.data()
    model = mock.model()
    Path("runs").touch()  # no folder can be made there
    cfg = SMALL | engine.cfg | {"input_root": mock.root, "model_path": "openai/gpt-oss-120b"}
    env = variables(cfg) | {"KAGGLE_IS_COMPETITION_RERUN": "1", "TMPDIR": str(tmp_path)}
    script = [sys.executable, ROOT / "aimo_solver.py"]
    output = subprocess.check_output(script, env=env, text=True)
    assert submitted(tmp_path) == dict.fromkeys(ANSWERS, 42)
    assert output.index("The gateway is served") < output.index("Ready")
    assert str(model) in engine.launches[-1]["arguments"]
    assert not engine.survivors


def test_a_rehearsal_fails_if_the_solver_fails_on_every_problem(tmp_path):
    def script(request):
        return calculator(request) if "Use Python" in request.problem else Reply(status=400)

    (tmp_path / "reference.csv").write_text("id,problem\na,What is 1 + 1?\n")
    with Scripted(script) as server:
        supervisor = Supervisor({"base_url": server.url, "workers": 1, **ONE})
        with pytest.raises(AimoError, match="every problem"):
            run(supervisor, predictor(supervisor), tmp_path / "reference.csv")


def test_a_small_gpu_is_not_reported_as_a_missing_model(tmp_path):
    Mock(tmp_path / "input").model()
    with closing(Supervisor({"input_root": tmp_path / "input", "profile": "gpu"})) as supervisor:
        with pytest.raises(UsageError, match="too small"):
            supervisor.self_check()
