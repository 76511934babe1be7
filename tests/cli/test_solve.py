"""`aimo solve` and its neighbours, as a user runs them."""

import os
import pty
import resource
import subprocess
from contextlib import suppress

import pytest

from aimo.trace_reader import read_trace
from tests.scripted import Reply, Scripted, call, final, say, stall
from tests.support import ROOT, aimo, command, eventually

PROBLEMS = 'id,problem,answer\n007,"6 * 7",42\n1e3,"[red]None",5\nc,"2 ** 10",1000\n'
SUBMISSION = "id,answer\n007,42\n1e3,\nc,1024\n"
NO_KERNELS = "--set=python=false"  # for tests of other things, which then start sooner


def script(request):
    if "None" in request.problem:
        return say("I cannot tell.")
    code = request.problem.partition("\n")[0]
    if "# Tools" not in request.prompt:
        return final({"6 * 7": 42, "2 ** 10": 1024}[code])
    return final(request.output) if request.turn else call(code)


@pytest.fixture
def server():
    with Scripted(script) as server:
        yield server


@pytest.fixture
def line(tmp_path, server):
    (tmp_path / "problems.csv").write_text(PROBLEMS)
    small = ["--set=workers=2", "--set=attempts=2", "--set=max_attempts=2"]
    places = [tmp_path / "problems.csv", "--out", tmp_path / "run", "--base-url", server.url]
    return ["solve", *places, *small]


def test_a_file_goes_in_and_answers_come_out(tmp_path, server, line):
    done = aimo(*line)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "run/submission.csv").read_text() == SUBMISSION
    assert "Score: 1/3" in done.stdout
    assert "tool calls" in done.stdout
    assert "[red]None" in done.stdout
    assert not any("1000" in request.prompt for request in server.requests)
    trace = read_trace(tmp_path / "run")
    assert trace.header.clock == 3 * 354
    assert sum(counters.cache_hits for counters in trace.counters) == 90 * len(server.requests)

    before = (tmp_path / "run/trace.jsonl").read_bytes()
    again = aimo(*line)
    assert (again.returncode, "earlier run" in again.stderr) == (2, True)
    assert (tmp_path / "run/trace.jsonl").read_bytes() == before


def test_ids_repeats_and_batch_mode(tmp_path, server, line):
    assert aimo(*line, "--ids", "c,007", "--repeats", 2, "--mode", "batch").returncode == 0
    assert (tmp_path / "run/submission.csv").read_text() == "id,answer\n007,42\nc,1024\n"
    results = read_trace(tmp_path / "run").results
    seeds = [{a.seed for r in results if r.repeat == n for a in r.attempts} for n in (0, 1)]
    assert (len(results), seeds[0] & seeds[1]) == (4, set())


def test_a_killed_run_resumes_past_half_a_line(tmp_path, server, line):
    line.append(NO_KERNELS)
    server.script = lambda request: stall() if "**" in request.problem else script(request)
    run = subprocess.Popen(command(*line), stdout=subprocess.DEVNULL)
    assert eventually(lambda: any("**" in request.problem for request in server.requests))
    assert "Another run" in aimo(*line, "--resume").stderr
    run.kill()
    run.wait()
    assert (tmp_path / "run/submission.csv").read_text() == SUBMISSION.replace("1024", "")
    with (tmp_path / "run/trace.jsonl").open("a") as trace:
        trace.write('{"type":"attempt","id":"c","rep')

    (tmp_path / "problems.csv").write_text(PROBLEMS.replace("6 * 7", "6 * 8"))
    refused = aimo(*line, "--resume", "--set", "temperature=0.5")
    assert refused.returncode == 2
    assert "temperature was 1.0 and is 0.5; problem 007 changed" in refused.stderr

    (tmp_path / "problems.csv").write_text(PROBLEMS)
    server.script, server.requests = script, []
    assert "Score: 1/3" in aimo(*line, "--resume", "--set", "workers=1").stdout
    assert all("**" in request.problem for request in server.requests)
    assert (tmp_path / "run/submission.csv").read_text() == SUBMISSION
    assert [r.problem.id for r in read_trace(tmp_path / "run").results] == ["007", "1e3", "c"]

    server.__exit__()  # a finished run needs no model
    assert "Score: 1/3" in aimo(*line, "--resume").stdout


def test_a_full_disk_costs_trace_lines_but_no_answer(tmp_path, server, line):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, resource.RLIM_INFINITY))

    done = subprocess.run(command(*line), preexec_fn=limit_files, capture_output=True, text=True)
    assert (tmp_path / "run/submission.csv").read_text() == SUBMISSION
    assert "Score: 1/3" in done.stdout
    assert "trace is incomplete" in done.stderr
    assert len(read_trace(tmp_path / "run").results) < 3

    server.script = lambda _: say("I cannot tell.")
    with Scripted(None) as closed:
        pass
    for url, status in ((closed.url, 1), (server.url, 0)):
        resumed = aimo(*[url if word == server.url else word for word in line], "--resume")
        assert resumed.returncode == status, resumed.stderr
        assert (tmp_path / "run/submission.csv").read_text() == SUBMISSION


def test_a_problem_that_the_server_fails_on_gives_status_1_and_resumes(tmp_path, server, line):
    line.append(NO_KERNELS)
    server.script = lambda r: Reply(status=400) if "6 * 7" in r.problem else script(r)
    failed = aimo(*line)
    assert (failed.returncode, "--resume" in failed.stderr) == (1, True)
    assert (tmp_path / "run/submission.csv").read_text() == SUBMISSION.replace("42", "")
    assert "Score" not in failed.stdout  # it would leave out the problem that failed
    server.script = script
    assert aimo(*line, "--resume").returncode == 0
    assert (tmp_path / "run/submission.csv").read_text() == SUBMISSION


def test_a_terminal_shows_progress_and_text_stays_text(server, line):
    server.script = lambda _: Reply(final(1), delay=0.7)
    ours, theirs = pty.openpty()
    line = ["solve", "--text", "\x1b]0;title\x07[bold]", *line[2:], NO_KERNELS]
    run = subprocess.Popen(command(*line), stdout=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with suppress(OSError):  # a terminal ends with an error, not with an empty read
        while True:
            screen += os.read(ours, 65536)
    os.close(ours)
    assert (run.wait(), b"running  ended" in screen) == (0, True)
    assert rb"\x1b]0;title\x07[bold]" in screen


@pytest.mark.parametrize(
    ("options", "key", "cause"),
    [
        (["{url}"], "wrong-secret", "HTTP 401 (check api_key)"),
        (["{url}", "--model", "llama"], "right-secret", "does not serve llama. It serves: gpt-oss"),
        (["{url}/chat"], "right-secret", "A base_url ends in /v1"),
        (["{closed}"], "right-secret", "No server answered"),
        (["{url}"], "right-secret", "No attempt reached the model"),
    ],
)
def test_a_wrong_server_is_named_and_the_key_is_not(tmp_path, options, key, cause):
    with Scripted(None) as closed:
        pass
    with Scripted(lambda _: Reply(f"bad {key}", status=400), key="right-secret") as server:
        options = [option.format(url=server.url, closed=closed.url) for option in options]
        options += [] if closed.url in options else [NO_KERNELS]
        done = aimo("solve", "--text", "x", "--base-url", *options, cwd=tmp_path, AIMO_API_KEY=key)
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    files = "".join(path.read_text() for path in tmp_path.rglob("*.*"))
    assert "secret" not in done.stdout + done.stderr + files


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["solve"], 2, "either a file"),
        (["solve", "absent.csv"], 2, "absent.csv"),
        (["solve", "--text", "x", "--resume"], 2, "needs --out"),
        (["solve", "--text", "x", "--set", "atempts=3"], 2, "Did you mean attempts?"),
        (["solve", "--text", "x", "--set", "profile=h100"], 1, "aimo setup"),
    ],
)
def test_mistakes_are_explained_and_leave_nothing(tmp_path, arguments, status, cause):
    done = aimo(*arguments, cwd=tmp_path, XDG_CACHE_HOME=str(tmp_path))
    assert (done.returncode, cause in done.stderr) == (status, True), done.stderr
    assert list(tmp_path.glob("runs/*")) == []


def test_config_presets_and_doctor(tmp_path, server):
    shown = aimo("config", "--config", ROOT / "config.py", AIMO_TURNS="3", AIMO_API_KEY="secret")
    assert "turns = 3\n" in shown.stdout
    assert "secret" not in shown.stdout
    assert "The public notebook" in aimo("presets").stdout
    healthy = aimo("doctor", "--base-url", server.url)
    assert (healthy.returncode, "confinement" in healthy.stdout) == (0, True), healthy.stdout
    sick = aimo("doctor", "--model", tmp_path, XDG_CACHE_HOME=str(tmp_path))
    assert (sick.returncode, "Run `aimo setup`" in sick.stdout) == (1, True)


def test_text_prints_in_any_locale():
    done = aimo("config", "--set", "system_prompt=a ≤ b", PYTHONIOENCODING="ascii")
    assert "a \\u2264 b" in done.stdout


def test_more_repeats_top_a_run_up_and_fewer_are_refused(tmp_path, server, line):
    line.append(NO_KERNELS)
    assert aimo(*line, "--limit", 1, "--repeats", 2).returncode == 0
    asked = len(server.requests)
    assert "Score: 3/3" in aimo(*line, "--limit", 1, "--repeats", 3, "--resume").stdout
    assert len(server.requests) == asked * 3 // 2
    assert read_trace(tmp_path / "run").header.settings["repeats"] == 3
    assert "repeats was 3 and is 2" in aimo(*line, "--limit", 1, "--repeats", 2, "--resume").stderr


def test_the_whole_file_chooses_the_format_of_its_first_rows(tmp_path, server, line):
    line.append(NO_KERNELS)
    (tmp_path / "problems.csv").write_text("q,gold\n6 * 7,42\n1 / 2,\\frac12\n")
    done = aimo(*line, "--limit", 1, "--columns", "problem=q,answer=gold")
    assert ("Score: 1/1" in done.stdout, "answers=math" in done.stderr) == (True, True)


def test_one_problem_comes_from_standard_input_and_its_solution_is_shown(server, line):
    server.script = lambda request: say(f"Since {request.problem[:5]}, \\boxed{{7}}.")
    solve = command("solve", "--text", "-", *line[2:], NO_KERNELS)
    done = subprocess.run(solve, input="x = 7\n", capture_output=True, text=True)
    assert "\nSince x = 7, \\boxed{7}.\n" in done.stdout
