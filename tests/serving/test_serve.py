"""`aimo serve`: real processes, with a stand-in for vLLM."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from aimo import Solver
from aimo.serving.engine import free_port
from tests.fake_engine import FakeEngine
from tests.support import aimo, command, eventually


def options(engine, **cfg):
    return [f"--set={name}={value}" for name, value in (engine.cfg | cfg).items()]


@contextmanager
def serving(engine, *arguments, **cfg):
    line = command("serve", *options(engine, **cfg), *arguments)
    env = os.environ | {"TMPDIR": str(engine.folder)}
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield process
        finally:
            process.terminate()
    assert engine.survivors == []


def solve(url):
    with Solver({"base_url": url, "python": False}) as solver:
        return solver.solve("x").answer


def ports(engine):
    lines = [launch["arguments"] for launch in engine.launches]
    return [int(line[line.index("--port") + 1]) for line in lines]


def test_runs_share_one_start_and_the_port_survives_fallbacks_and_restarts(tmp_path):
    engine = FakeEngine(tmp_path, "exit", "ok")
    with serving(engine, base_url="http://127.0.0.1:1/v1") as process:
        url = process.stdout.readline().strip()
        assert (solve(url), solve(url), len(engine.launches)) == (42, 42, 2)
        os.kill(engine.launches[1]["pids"][0], signal.SIGKILL)
        assert eventually(lambda: len(engine.launches) == 3 and listening(ports(engine)[0]))
        assert solve(url) == 42
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0)
    assert [f"http://127.0.0.1:{port}/v1" for port in ports(engine)] == [url] * 3
    assert "--enable-auto-tool-choice" in engine.launches[1]["arguments"]


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_a_hung_engine_is_restarted_on_the_port_that_was_asked_for(tmp_path):
    engine, port = FakeEngine(tmp_path, "hang", "ok"), free_port()
    with serving(engine, "--port", port, stall_timeout=0.3):
        assert eventually(lambda: len(engine.launches) >= 2)
    assert set(ports(engine)) == {port}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_start_leaves_no_process(tmp_path, number):
    engine = FakeEngine(tmp_path, "mute")
    with serving(engine) as process:
        assert eventually(lambda: engine.launches)
        process.send_signal(number)
        assert (process.stdout.read(), process.wait()) == ("", 0)


def test_a_port_that_is_taken_is_refused_at_once(tmp_path):
    engine = FakeEngine(tmp_path, "ok")
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        done = aimo("serve", "--port", port, *options(engine), TMPDIR=str(tmp_path))
    assert done.returncode and f"can't listen on port {port}" in done.stderr
    assert (done.stdout, engine.launches) == ("", [])


@pytest.mark.parametrize("version", ["0.11.2", "0.19.0+cu129"])
def test_a_vllm_that_is_too_old_for_the_model_is_refused_before_a_launch(tmp_path, version):
    engine = FakeEngine(tmp_path, "ok", version=version)
    (engine.model / "config.json").write_text('{"model_type": "gemma4"}')
    done = aimo("serve", *options(engine), TMPDIR=str(tmp_path))
    assert done.stderr.startswith("aimo: Models of the family Gemma 4 need vLLM 0.19.1 or later")
    assert engine.launches == []
