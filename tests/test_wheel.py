"""The package as a user installs it, away from the checkout: `make test-wheel`."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from tests.scripted import Scripted, call, final
from tests.servers import real
from tests.support import ROOT

pytestmark = [pytest.mark.wheel, pytest.mark.timeout(900)]


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--wheel", "--out-dir", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_one_package_and_no_module_named_config(wheel):
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"aimo"}


@pytest.fixture(scope="module", params=["wheel", "git"])
def aimo(request, wheel, tmp_path_factory):
    """The command, in an environment that has only the package and what that requires."""
    uv, folder = find_uv_bin(), tmp_path_factory.mktemp(request.param)
    requirement = wheel if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    run(uv, "venv", "--python", sys.executable, "env", cwd=folder)
    run(uv, "pip", "install", "--python", "env/bin/python", requirement, cwd=folder)
    return folder / "env/bin/aimo"


@pytest.fixture(scope="module")
def llama_server(tmp_path_factory):
    with real.llama_server(tmp_path_factory.mktemp("llama")) as served:
        yield served.url


def test_the_installed_package_does_the_main_job(tmp_path, aimo):
    (tmp_path / "problems.csv").write_text("id,problem\n007,What is 6 * 7?\n")

    with Scripted(lambda request: final(request.output) if request.turn else call("6*7")) as server:
        run(aimo, "solve", "problems.csv", "--out", "run", "--base-url", server.url, cwd=tmp_path)
    assert (tmp_path / "run/submission.csv").read_text() == "id,answer\n007,42\n"
    run(aimo, "view", "run", "--out", "run.html", cwd=tmp_path)
    assert "What is 6 * 7?" in (tmp_path / "run.html").read_text()
    run(aimo, "notebook", cwd=tmp_path)
    assert "class AsyncSolver" in (tmp_path / "notebook.ipynb").read_text()


def test_it_solves_and_grades_closed_forms_on_a_real_chat_server(tmp_path, aimo, llama_server):
    """The model prints decimals, so only a comparison of values can match them to the truths."""
    (tmp_path / "problems.csv").write_text(
        "id,problem,answer\n"
        "fraction,Print 0.75.,\\frac{3}{4}\n"
        "root,Print 2.5.,\\frac{\\sqrt{50}}{\\sqrt{8}}\n"
        "other,Print 0.75.,\\frac{\\sqrt{3}}{2}\n"
    )
    cfg = {"profile": "cpu", "temperature": 0, "max_attempts": 1, "attempt_tokens": 80}
    options = ["--base-url", llama_server, *(f"--set={k}={v}" for k, v in cfg.items())]
    shown = run(aimo, "solve", "problems.csv", "--out", "run", *options, cwd=tmp_path)

    assert "Score: 2/3" in shown
    answers = "id,answer\nfraction,$0.75$\nroot,$2.5$\nother,$0.75$\n"
    assert (tmp_path / "run/submission.csv").read_text() == answers
    run(aimo, "export", "run", "--out", "attempts.jsonl", cwd=tmp_path)
    rows = map(json.loads, (tmp_path / "attempts.jsonl").read_text().splitlines())
    graded = {row["id"]: (row["right"], row["python_calls"]) for row in rows}
    assert graded == {"fraction": (True, 1), "root": (True, 1), "other": (False, 1)}
