"""`--sweep`: its grid, and its table on `solve`, `replay` and `simulate`."""

import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimo.analysis.sweep import grid
from aimo.analysis.sweep_solver import KERNEL_FIELDS
from aimo.config.settings import Settings
from aimo.errors import UsageError
from aimo.trace_reader import read_trace
from tests.fake_engine import FakeEngine
from tests.scripted import Scripted, call, final
from tests.scripted_chat import ScriptedChat
from tests.support import ROOT, aimo
from tests.traces import Recording, run, run_json

ONE = ("--set", "attempts=1", "--preset", "record")


def test_options_multiply_and_a_list_in_a_list_is_one_value():
    points = grid(["temperature=[[0.6, 1], 0.8]", "top-k=none, 20"], fixed=())
    assert [point.values for point in points] == [
        {"temperature": t, "top_k": k} for t in ([0.6, 1], 0.8) for k in (None, "20")
    ]
    assert points[3].folder == "temperature=0.8,top_k=20"


@given(st.lists(st.text(), min_size=2, max_size=5, unique=True))
def test_any_prompts_get_through_whole_with_plain_folders_of_their_own(prompts):
    points = grid([f"system_prompt={json.dumps(prompts)}"], fixed=())
    assert [point.values["system_prompt"] for point in points] == prompts
    assert len({point.folder for point in points}) == len(prompts)
    assert all(p.folder.isascii() and "/" not in p.folder and p.name.isprintable() for p in points)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["system_prompt=Think, then answer,Answer"], "JSON list"),
        (["temperature=[0.6,1],0.8"], "JSON list"),
        (["attempts=4"], "from 2 to"),
        (["attempts=4,4"], "twice"),
        (["attempts=1,2", "attempts=3,4"], "no other option"),
        (["seed=1,2"], "no other option"),
        (["api_key=a,b"], "can't be swept"),
        (["attempts"], "FIELD=A,B,C"),
    ],
)
def test_bad_grids(options, message):
    with pytest.raises(UsageError, match=message):
        grid(options, fixed={"seed"})


def test_replay_says_which_points_differ_from_the_first(tmp_path):
    recording = Recording(tmp_path, stop="never", attempts=5, vote="majority")
    for number in range(10):
        recording.add(str(number), 1, [9, 9, 1, 1, 1])
    options = ("--set", "stop=quorum", "--sweep", "early_stop=4,3,2")
    first, same, worse = run_json("replay", tmp_path, *options)["table"]["rows"]
    assert (first["difference"], same["difference"]["noise"]) == (None, True)
    assert (worse["difference"]["value"], worse["difference"]["noise"]) == (-1, False)
    assert worse["costs"]["tokens"] == 10 * (1000 + 4 * 2000)
    assert "worse" in run("replay", tmp_path, *options)


@pytest.fixture
def problems(tmp_path):
    (tmp_path / "p.csv").write_text("id,problem,answer\na,One,1\nb,Two,1\n")
    return "solve", tmp_path / "p.csv", "--out", tmp_path / "out", *ONE


def test_solve_applies_each_point_and_resumes_a_grown_grid(problems):
    with Scripted(lambda request: final(1 + ("Reasoning: low" in request.prompt))) as server:
        solve = (*problems, "--base-url", server.url, "--set", "python=false", "--json", "--sweep")
        done = aimo(*solve, "reasoning_effort=high,low")
        rows = json.loads(done.stdout)["table"]["rows"]
        assert [row["accuracy"]["value"] for row in rows] == [1, 0]
        with pytest.raises(UsageError, match="earlier run"):
            run(*solve, "reasoning_effort=medium,low")
        server.requests.clear()
        found = json.loads(run(*solve, "reasoning_effort=high,low,medium", "--resume"))
    assert [row["accuracy"]["value"] for row in found["table"]["rows"]] == [1, 0, 1]
    asked = [request.prompt for request in server.requests if request.problem]
    assert ["Reasoning: medium" in prompt for prompt in asked] == [True, True]
    assert (
        run_json("report", found["runs"][1])["conditions"]["thinking"]["reasoning_effort"] == "low"
    )


def test_the_report_shows_the_sampling_that_a_chat_server_got(problems):
    with ScriptedChat([r"\boxed{1}"] * 4) as server:
        options = ("--base-url", server.url, "--set", "python=false", "--set", "top_k=20")
        runs = run_json(*problems, *options, "--sweep", "thinking=true,false")["runs"]
    on, off = (run_json("report", folder)["conditions"] for folder in runs)
    assert (on["thinking"]["thinking"], off["thinking"]["thinking"]) == (True, False)
    assert off["sampling"] == {name: server.requests[-1].body.get(name) for name in off["sampling"]}
    assert (off["sampling"]["top_k"], off["sampling"]["min_p"]) == (20, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sweep", "batch_size=8,16"], "one engine, so batch_size"),
        (["--sweep", "competition=a,b"], "Only Kaggle uses competition"),
        (["--sweep", "dtype=auto,float16", "--base-url", "http://127.0.0.1:1/v1"], "dtype can't"),
    ],
)
def test_solve_refuses_what_would_have_no_effect(problems, options, message):
    with pytest.raises(UsageError, match=message):
        run(*problems, *options)


def test_points_share_one_engine_and_get_kernels_of_their_own(problems, tmp_path):
    engine = FakeEngine(tmp_path, "ok")
    options = [f"--set={name}={value}" for name, value in engine.cfg.items()]
    sweeps = ("--sweep", "python=false,true", "--sweep", "reasoning_effort=high,low")
    runs = run_json(*problems, *options, "--limit", 1, *sweeps)["runs"]
    assert (len(engine.launches), engine.survivors) == (1, [])
    attempts = [read_trace(Path(each), messages=True).results[0].attempts[0] for each in runs]
    assert [attempt.python_calls for attempt in attempts] == [0, 0, 1, 1]
    assert ["Reasoning: low" in a.messages[0].text for a in attempts] == [False, True] * 2


def test_points_share_a_pool_of_kernels_only_while_its_settings_stay(problems):
    def script(request):
        if request.turn:
            return final(request.output)
        return call("import mpmath, os; print(os.getppid() * 1000 + mpmath.mp.dps)")

    with Scripted(script) as server:
        options = ("--base-url", server.url, "--limit", 1, "--set", "answer_range=0,9999999999")
        sweeps = ("--sweep", "mpmath_digits=30,40", "--sweep", "temperature=0.5,1")
        runs = run_json(*problems, *options, *sweeps)["runs"]
    answers = [read_trace(Path(each)).results[0].answer for each in runs]
    fork_servers, digits = zip(*(divmod(answer, 1000) for answer in answers), strict=True)
    assert digits == (30, 30, 40, 40)
    assert fork_servers[0] == fork_servers[1] != fork_servers[2] == fork_servers[3]
    assert [request.body["temperature"] for request in server.requests if request.turn] == [
        0.5,
        1,
    ] * 2


def test_a_sweep_knows_every_setting_that_kernels_depend_on():
    source = "".join(path.read_text() for path in (ROOT / "aimo/sandbox").glob("*.py"))
    used = set(re.findall(r"settings\.(\w+)", source)) & set(Settings.model_fields)
    assert used - {"api_key"} == set(KERNEL_FIELDS) - {"python"}


def test_a_simulated_sweep_uses_a_users_vote_and_shows_its_failure(tmp_path):
    config = tmp_path / "config.py"
    options = ("simulate", "--runs", 2, "--config", config, "--sweep", "early_stop=4,3")
    config.write_text("class CFG:\n    vote = lambda attempts: None")
    assert [row["accuracy"]["value"] for row in run_json(*options)["table"]["rows"]] == [0, 0]
    fails_in_a_worker = f"lambda attempts: None if os.getpid() == {os.getpid()} else 1 / 0"
    config.write_text(f"import os\nclass CFG:\n    vote = {fails_in_a_worker}")
    with pytest.raises(UsageError, match="vote function raised ZeroDivisionError"):
        run(*options)


def test_simulate_gives_each_point_the_score_that_it_has_alone():
    options = ("simulate", "--runs", 5, "--set", "stop=quorum")
    rows = run_json(*options, "--sweep", "early_stop=4,1")["table"]["rows"]
    alone = [run_json(*options, "--set", f"early_stop={n}")["score"] / 50 for n in (4, 1)]
    assert [row["accuracy"]["value"] for row in rows] == pytest.approx(alone)
    assert rows[1]["difference"]["value"] == pytest.approx(alone[1] - alone[0])


def test_each_point_on_one_engine_gets_its_own_preload(problems, tmp_path):
    options = [f"--set={name}={value}" for name, value in FakeEngine(tmp_path, "ok").cfg.items()]
    sweep = "preload=" + json.dumps(["", "def double(n):\n    return 2 * n"])
    runs = run_json(*problems, *options, "--limit", 1, "--sweep", sweep)["runs"]
    traces = [read_trace(Path(each), messages=True) for each in runs]
    systems = [trace.results[0].attempts[0].messages[0].text for trace in traces]
    assert ["double(n)" in system for system in systems] == [False, True]
    assert traces[1].header.tools[0].endswith(systems[1].partition("access.")[2].split("\n\n#")[0])
