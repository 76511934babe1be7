"""The notebook, alone in an empty folder, on Python 3.12 and 3.13 with the network off."""

import os
import shutil
import subprocess
import sys
import tarfile
import warnings

import nbformat
import pytest
from uv import find_uv_bin

from aimo.kaggle.build.download import ENGINE_DATE, download, pin
from aimo.kaggle.build.notebook import write
from aimo.kaggle.client import REQUIREMENTS
from aimo.kaggle.engine import write_vocabulary
from aimo.trace_reader import read_trace
from tests.fake_engine import FakeEngine
from tests.kaggle_mock import ANSWERS, FOUR_FUNCTIONS, Mock, engine_wheel, submitted, wheel
from tests.support import ROOT, aimo

pytestmark = [pytest.mark.notebook, pytest.mark.timeout(900)]

ENGINE = "vllm==0.11.2"
# Of Kaggle's age, or older. The kernel has imported some before the first cell runs.
IMAGE = ["pip==24.1.2", "ipykernel==6.17.1", "ipython==7.34.0", "jupyter-client==7.4.9"]
IMAGE += ["numpy==2.0.2", "polars==1.25.2", "pydantic==2.8.2", "typing-extensions==4.12.2"]
NOT_IN_BUNDLE = {"ipykernel", "jupyter-client", "polars"}
BUNDLE = ["openai==2.14.0", "openai-harmony==0.0.8", "huggingface-hub==0.36.0"]
BUNDLE += sorted(REQUIREMENTS.keys() - NOT_IN_BUNDLE)


def uv(*arguments):
    return subprocess.check_output([find_uv_bin(), *arguments], text=True).strip()


def environment(folder, packages, version="3.12"):
    # uv finds or downloads a Python, but gives up at pyenv's shim for an inactive one.
    pyenv = subprocess.run(f"pyenv prefix {version}", shell=True, capture_output=True, text=True)
    python = version if pyenv.returncode else pyenv.stdout.strip()
    uv("venv", "--quiet", "--no-project", "--python", python, folder)
    uv("pip", "install", "--quiet", "--python", folder, *packages)
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return environment(tmp_path_factory.mktemp("image"), IMAGE)


@pytest.fixture(scope="module")
def latest_image(tmp_path_factory):
    packages = ["ipykernel", "numpy", "sympy", "typing-extensions==4.12.2"]
    return environment(tmp_path_factory.mktemp("latest"), packages, "3.13")


@pytest.fixture(scope="module")
def our_wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    done = aimo("wheels", "--python", "3.13", "--no-engine", "--out", folder)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def public_wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    (folder / "tiktoken_encodings").mkdir()
    write_vocabulary(folder / "tiktoken_encodings")
    (folder / "wheels").mkdir()
    download(folder / "wheels", BUNDLE, "pins.txt", options=[ENGINE_DATE])
    return folder


def attach_bundle(mock, *folders):
    with tarfile.open(mock.bundle() / "wheels.tar.gz", "w:gz", compresslevel=1) as archive:
        for part in (part for folder in folders for part in folder.iterdir()):
            archive.add(part, part.name)


def execute(
    tmp_path, python, *, config=ROOT / "config.py", scripted=True, times=1, status=0, **env
):
    """Return what the cells printed, followed by any error."""
    working = tmp_path / "working"
    working.mkdir()
    shutil.move(write(tmp_path, config, None, ()), working)
    notebook = nbformat.read(working / "notebook.ipynb", 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("import typing_extensions", id="early"))
    notebook.cells = [
        nbformat.from_dict(cell | {"id": f"{n}"}) for n, cell in enumerate(notebook.cells * times)
    ]
    nbformat.write(notebook, working / "notebook.ipynb")

    isolate = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolate, "true"]).returncode:
        warnings.warn("This machine allows no network namespace: the network is on.", stacklevel=1)
        isolate = []
    env = os.environ | env | {"OWN_NETWORK": "1" * bool(isolate), "PATH": "/usr/bin:/bin"}
    env |= {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    env |= {"AIMO_INPUT_ROOT": str(tmp_path / "input"), "AIMO_WORKERS": "2"}
    runner = [sys.executable, "-m", "tests.notebook_runner", python, *["scripted"] * scripted]
    before = uv("pip", "freeze", "--quiet", "--python", python)
    done = subprocess.run([*isolate, *runner], cwd=working, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    assert uv("pip", "freeze", "--quiet", "--python", python) == before
    return done.stdout + done.stderr


def added(tmp_path):
    return {path.stem for path in tmp_path.glob("cache/aimo/kaggle/client-*/*.dist-info")}


def test_the_engine_has_wheels_for_python_3_13():
    assert {ENGINE, "torch==2.9.0"} <= set(pin([ENGINE], "3.13", options=[ENGINE_DATE]).split())


def test_a_newer_engine_has_wheels():
    assert "vllm==0.23.0" in pin(["vllm==0.23.0"], "3.12").split()


def test_all_four_functions_on_an_image_without_cloudpickle(tmp_path, image, public_wheels):
    mock = Mock(tmp_path / "input")
    (mock.data() / "test.csv").write_text("id,problem\nz,Now compute triple(5).\n")
    attach_bundle(mock, public_wheels)
    (config := tmp_path / "config.py").write_text(FOUR_FUNCTIONS)
    assert "The self-check passed" in execute(tmp_path, image, config=config)
    assert submitted(tmp_path / "working") == {"z": 1016}
    assert any(name.startswith("cloudpickle") for name in added(tmp_path))


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_each_example_runs_as_the_notebooks_cfg(tmp_path, latest_image, our_wheels, example):
    mock = Mock(tmp_path / "input")
    mock.data()
    shutil.copytree(our_wheels, mock.dataset("aimo-solver-wheels"), dirs_exist_ok=True)
    assert "The self-check passed" in execute(tmp_path, latest_image, config=example)
    assert submitted(tmp_path / "working") == ANSWERS


def test_python_3_13_refuses_the_bundle_before_unpacking_it(tmp_path, latest_image, public_wheels):
    mock = Mock(tmp_path / "input")
    mock.data()
    attach_bundle(mock, public_wheels)
    output = execute(tmp_path, latest_image, status=1)
    assert "This is Python 3.13, but the wheels" in output
    assert "aimo wheels --python 3.13" in output
    assert not (tmp_path / "cache" / "aimo").exists()


def test_with_our_wheels_on_python_3_13(tmp_path, latest_image, our_wheels, public_wheels):
    mock = Mock(tmp_path / "input", "new")
    mock.data()
    shutil.copytree(our_wheels, mock.dataset("aimo-solver-wheels"), dirs_exist_ok=True)
    attach_bundle(mock, public_wheels)  # it is attached by default, and must not get in the way
    assert "The self-check passed" in execute(tmp_path, latest_image)
    assert submitted(tmp_path / "working") == ANSWERS
    assert any(name.startswith("oss_harmony") for name in added(tmp_path))


def test_with_the_public_bundle_and_every_cell_run_twice(tmp_path, image, public_wheels):
    mock = Mock(tmp_path / "input", "old")
    mock.data()
    attach_bundle(mock, public_wheels)
    output = execute(tmp_path, image, times=2)
    assert submitted(tmp_path / "working") == ANSWERS
    assert {"openai_harmony-0.0.8", "pydantic-2.12.5"} <= added(tmp_path)
    assert not any(name.startswith("numpy") for name in added(tmp_path))
    assert output.count("Set up client") == 1
    for name in ("contest", "contest-2"):
        assert len(read_trace(tmp_path / "working" / "runs" / name).results) == len(ANSWERS)


def test_a_rerun_falls_back_to_the_public_packages(tmp_path, image, public_wheels):
    fake, mock = FakeEngine(tmp_path / "engine", "exit", "exit", "ok"), Mock(tmp_path / "input")
    mock.data()
    model = mock.model()
    more = tmp_path / "more" / "wheels"
    engine_wheel(more, fake)
    wheel(more, "matplotlib")
    wheel(more, "trl", requires=["matplotlib"])
    attach_bundle(mock, public_wheels, more.parent)
    rerun = {"KAGGLE_IS_COMPETITION_RERUN": "1", "AIMO_PROFILE": "h100"}
    output = execute(tmp_path, image, scripted=False, **rerun)

    assert submitted(tmp_path / "working") == dict.fromkeys(ANSWERS, 42)
    assert output.index("The gateway is served") < output.index("Set up client")
    first, _, last = fake.launches
    assert (first["env"]["SEEN"], last["env"]["SEEN"]) == ("", "trl")
    assert first["env"]["PREFIX"] != last["env"]["PREFIX"]
    assert {str(model), "--disable-log-stats"} <= set(last["arguments"])
    assert last["env"]["TIKTOKEN_ENCODINGS_BASE"].endswith("tiktoken_encodings")
    assert last["env"]["TRITON_PTXAS_PATH"] == "/usr/local/cuda/bin/ptxas"
    assert not fake.survivors


def test_amo_gets_the_extras_that_install_and_skips_the_rest(tmp_path, latest_image, our_wheels):
    mock = Mock(tmp_path / "input")
    data, wheels = mock.data(), mock.dataset("aimo-solver-wheels")
    (data / "test.csv").write_text("id,problem\nz,Now compute __import__('z3').answer.\n")
    shutil.copytree(our_wheels, wheels, dirs_exist_ok=True)
    wheel(wheels, "z3_solver", files={"z3/__init__.py": "answer = 33"})
    wheel(wheels, "ortools", requires=["absent"])
    (config := tmp_path / "config.py").write_text("CFG = {'preset': 'amo'}")
    assert "Going on without ortools" in execute(tmp_path, latest_image, config=config)
    assert submitted(tmp_path / "working") == {"z": 33}
