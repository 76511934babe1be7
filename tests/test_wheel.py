"""The package as a user installs it, away from the checkout: `make test-wheel`."""

import os
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from tests.scripted import Scripted, call, final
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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_does_the_main_job(tmp_path, wheel, source):
    uv, aimo = find_uv_bin(), tmp_path / "env/bin/aimo"
    requirement = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(uv, "pip", "install", "--python", "env/bin/python", requirement, cwd=tmp_path)
    (tmp_path / "problems.csv").write_text("id,problem\n007,What is 6 * 7?\n")

    with Scripted(lambda request: final(request.output) if request.turn else call("6*7")) as server:
        run(aimo, "solve", "problems.csv", "--out", "run", "--base-url", server.url, cwd=tmp_path)
    assert (tmp_path / "run/submission.csv").read_text() == "id,answer\n007,42\n"
    run(aimo, "view", "run", "--out", "run.html", cwd=tmp_path)
    assert "What is 6 * 7?" in (tmp_path / "run.html").read_text()
    run(aimo, "notebook", cwd=tmp_path)
    assert "class Solver" in (tmp_path / "notebook.ipynb").read_text()
