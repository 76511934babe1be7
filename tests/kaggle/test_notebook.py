import json
import re
import shutil
import sys

import nbformat
import pytest

from aimo.config.settings import PINNED_IMAGE
from aimo.errors import UsageError
from aimo.kaggle import client, extras
from aimo.kaggle.build.carried import imports
from aimo.kaggle.build.notebook import MOST_BYTES, write
from aimo.kaggle.inputs import MODEL
from aimo.kaggle.parts import PARTS
from tests.support import ROOT, aimo


def code_of(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    return {cell.id: cell.source for cell in notebook.cells if cell.cell_type == "code"}


def carried(folder, config=None, whole=False):
    if config:
        (folder / "config.py").write_text(config)
    cells = code_of(write(folder, config and folder / "config.py", None, (), whole)).values()
    parts = [cell.partition("\n") for cell in cells if cell.startswith("%%module ")]
    return {magic.removeprefix("%%module "): source for magic, _, source in parts}


def test_the_committed_files_are_fresh(tmp_path):
    shutil.copy(ROOT / "kernel-metadata.json", tmp_path)  # it may hold the user's name
    write(tmp_path, ROOT / "config.py", None, ())
    for name in ("notebook.ipynb", "kernel-metadata.json"):
        fresh = (tmp_path / name).read_bytes() == (ROOT / name).read_bytes()
        assert fresh, f"{name} is stale: run `make notebook`"


OPTIONAL = {
    "aimo/blocking.py",
    "aimo/config/chat_families.py",
    "aimo/config/source_keys.py",
    "aimo/kaggle/extras.py",
    "aimo/scheduling/batch.py",
    "aimo/scheduling/preset_budgets.py",
    "aimo/trace_reader.py",
    "aimo/voting/aevs.py",
    "aimo/runtime/grader.py",
    "aimo/backends/chat/session.py",
    "aimo/backends/harmony/session.py",
    "aimo/datasets/problems.py",
    "aimo/methods/amo/flaws.py",
    "aimo/methods/amo/method.py",
    "aimo/methods/rerank.py",
    "aimo/methods/verify.py",
    "aimo/serving/download.py",
}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "harmony/session"),
        ({"preset": "amo"}, "harmony/session amo/method amo/flaws kaggle/extras"),
        ({"method": "second-look"}, "harmony/session methods/rerank"),
        ({"preset": "verify"}, "harmony/session methods/verify"),
        ({"steering": "flaws"}, "harmony/session amo/flaws"),
        ({"validation_file": "a.csv"}, "harmony/session datasets/problems scheduling/batch"),
        ({"preset": "aevs"}, "harmony/session voting/aevs"),
        ({"preset": "convergence"}, "harmony/session scheduling/preset_budgets"),
        ({"answers": "math"}, "harmony/session runtime/grader"),
        ({"model_path": "ada/qwen-3/Transformers/8b/1"}, "chat/session config/chat_families"),
        (
            {"model_path": "/kaggle/input/datasets/ada/tuned"},
            "harmony/session chat/session config/chat_families",
        ),
        (
            {"profile": "cpu", "model_path": "Qwen/Qwen3-8B"},
            "chat/session config/chat_families serving/download",
        ),
    ],
)
def test_it_carries_the_parts_that_cfg_needs(tmp_path, monkeypatch, fields, expected):
    monkeypatch.setenv("AIMO_PRESET", "amo")  # this machine's variables don't reach Kaggle
    names = carried(tmp_path, f"CFG = {fields!r}").keys() & OPTIONAL
    assert {"/".join(name[:-3].split("/")[-2:]) for name in names} == set(expected.split())


def test_it_carries_the_blocking_solver_if_cfg_imports_it(tmp_path):
    names = carried(tmp_path, "from aimo import Solver\nCFG = {}")
    assert {"aimo/blocking.py", "aimo/datasets/problems.py"} <= names.keys()


@pytest.mark.parametrize("whole", [False, True])
def test_it_carries_plain_source_and_installs_exactly_what_that_imports(tmp_path, whole):
    sources = carried(tmp_path, whole=whole)
    assert (sources.keys() >= OPTIONAL) == whole
    tools = ("aimo/analysis/", "aimo/cli/", "aimo/kaggle/build/", "aimo/serving/standalone")
    assert not [name for name in sources if name.startswith(tools)]
    imported = set()
    for name, source in sources.items():
        assert source == (ROOT / name).read_text(encoding="utf-8").rstrip()
        imported |= {module.partition(".")[0] for module, _ in imports(source, "")}
    packages = [*client.REQUIREMENTS, "openai_harmony"]
    if whole:
        packages += [name for part in PARTS for name in part.packages]
        packages += [*extras.EXTRAS["embeddings"], "latex2sympy2_extended"]
    with_those = {"IPython", "pydantic_core", "traitlets", "zmq", "uv"}
    needed = imported - {"aimo", *sys.stdlib_module_names, *with_those}
    assert needed == {name.replace("-", "_") for name in packages}


def test_cfg_and_the_loop_come_first_and_the_plumbing_is_collapsed(tmp_path):
    cells = nbformat.read(write(tmp_path, ROOT / "config.py", None, ()), 4).cells
    shown = [cell for cell in cells if not cell.metadata.get("_kg_hide-input")]
    assert all(cell.metadata.jupyter.source_hidden for cell in cells if cell not in shown)
    code = [cell.id for cell in shown if cell.cell_type == "code"]
    assert code[:2] == ["cfg", "aimo-runtime-attempt-py"]
    assert "aimo-voting-vote-py" in code and len(code) < 10
    top = "\n".join(cell.source for cell in shown[:3])
    assert "class CFG" in top and len(top.splitlines()) <= 100
    assert not re.search(r"`aimo \w|docs/|examples/", top)


def test_the_modules_beside_cfg_are_carried_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "far")])
    (tmp_path / "far").mkdir()
    (tmp_path / "far" / "far_rule.py").write_text("def stop(attempts): return True")
    (tmp_path / "my_rule.py").write_text("import json, my_limit\ndef stop(attempts): return True")
    (tmp_path / "my_limit.py").write_text("LIMIT = 2")
    (tmp_path / "json.py").write_text("raise SystemExit")
    names = carried(tmp_path, "class CFG:\n    stop = 'my_rule:stop'")
    assert [name for name in names if "/" not in name] == ["my_limit.py", "my_rule.py"]
    with pytest.raises(UsageError, match=r"far_rule\.py only if it is beside config\.py"):
        carried(tmp_path, "class CFG:\n    stop = 'far_rule:stop'")
    (tmp_path / "my_limit.py").write_text("API_KEY = 'sk-" + "a1B2" * 8 + "'")
    with pytest.raises(UsageError, match=r"my_limit\.py holds a key"):
        carried(tmp_path, "class CFG:\n    stop = 'my_rule:stop'")


def test_a_model_that_the_bundle_cannot_serve_is_named_with_the_command(tmp_path, caplog):
    carried(tmp_path, "CFG = {'model_path': 'ada/qwen-3-5/Transformers/27b/1'}")
    assert "`aimo wheels --vllm 0.17.0`" in caplog.text


def test_it_builds_where_there_is_no_checkout(tmp_path):
    done = aimo("notebook", "--user", "ada", "--dataset", "ada/wheels", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    metadata = json.loads((tmp_path / "kernel-metadata.json").read_text())
    assert (metadata["id"], metadata["dataset_sources"]) == ("ada/aimo-solver", ["ada/wheels"])
    assert (metadata["machine_shape"], metadata["enable_internet"]) == ("NvidiaH100", False)
    assert metadata["kernel_sources"] == ["andreasbis/aimo-3-utils"]
    assert code_of(tmp_path / "notebook.ipynb")["cfg"].startswith("class CFG:")


def test_a_rebuild_keeps_the_users_metadata_and_follows_cfg(tmp_path):
    write(tmp_path, None, "ada", ["ada/wheels"])
    config = tmp_path / "config.py"
    config.write_bytes("\ufeffclass CFG:\r\n    competition = 'aimo-4'  # é\r\n".encode())
    path = write(tmp_path, config, None, ())
    assert code_of(path)["cfg"] == "class CFG:\n    competition = 'aimo-4'  # é"
    metadata = json.loads((tmp_path / "kernel-metadata.json").read_text())
    assert (metadata["id"], metadata["dataset_sources"]) == ("ada/aimo-solver", ["ada/wheels"])
    assert metadata["competition_sources"] == ["aimo-4"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notebook.ipynb", '{"cells": []}', "some other notebook"),
        ("kernel-metadata.json", "{", "not a JSON object"),
        ("config.py", "class CFG:\n    atempts = 2", "Did you mean attempts"),
        ("config.py", "class CFG: pass  # " + "x" * MOST_BYTES, "Kaggle takes fewer"),
    ],
    ids=["notebook", "metadata", "setting", "size"],
)
def test_a_refusal_changes_nothing(tmp_path, name, content, message):
    path = tmp_path / name
    path.write_text(content)
    with pytest.raises(UsageError, match=message):
        write(tmp_path, path if name == "config.py" else None, None, ())
    assert [file.read_text() for file in tmp_path.iterdir()] == [content]


def build(folder, **fields):
    """Returns kernel-metadata.json, the notebook's own metadata, and its introduction."""
    (folder / "config.py").write_text(f"CFG = {fields!r}")
    notebook = nbformat.read(write(folder, folder / "config.py", None, ()), 4)
    card = json.loads((folder / "kernel-metadata.json").read_text())
    return card, notebook.metadata.kaggle, notebook.cells[0].source


def edit_card(folder, **changes):
    path = folder / "kernel-metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_image_is_pinned_unless_the_latest_is_chosen(tmp_path):
    (tmp_path / "kernel-metadata.json").write_text(json.dumps({"model_sources": [MODEL]}))
    other = "gcr.io/kaggle-private-byod/python@sha256:" + "37" * 32
    for fields, image, pinning in [
        ({}, PINNED_IMAGE, "original"),
        ({"docker_image": "latest"}, None, "latest"),
        ({"docker_image": other}, other, "original"),
        ({}, PINNED_IMAGE, "original"),
    ]:
        card, own, _ = build(tmp_path, **fields)
        assert (card.get("docker_image"), card["docker_image_pinning_type"]) == (image, pinning)
        assert ("dockerImageVersionId" in own) == (image == PINNED_IMAGE)
    edit_card(tmp_path, docker_image=other)
    assert [build(tmp_path)[0]["docker_image"] for _ in range(2)] == [other] * 2
    with pytest.raises(UsageError, match='docker_image: must be "latest"'):
        build(tmp_path, docker_image="3.13")


def test_each_rebuild_attaches_the_model_that_model_path_names(tmp_path):
    build(tmp_path)
    draft = "ada/draft/Transformers/default/1"
    edit_card(tmp_path, model_sources=[draft, MODEL])
    for path, handle in [
        ("ada/qwen/Transformers/8b/2", "ada/qwen/Transformers/8b/2"),
        ("/kaggle/input/qwen/transformers/14b/1", "ada/qwen/transformers/14b/1"),
        ("/kaggle/input/models/bo/phi/pytorch/mini/3/", "bo/phi/pytorch/mini/3"),
        ("/kaggle/input/gpt-oss-120b/transformers/default/1", MODEL),
        ("bo/gpt-oss-120b/Transformers/tuned/1", "bo/gpt-oss-120b/Transformers/tuned/1"),
        ("openai/gpt-oss-120b", MODEL),
    ]:
        card, own, introduction = build(tmp_path, model_path=path)
        assert card["model_sources"] == [handle, draft]
        assert f"`{handle}`" in introduction
        assert ("gpt-oss" in introduction) == ("gpt-oss" in handle)
        assert any("modelId" in source for source in own.dataSources) == (handle == MODEL)
    card, _, _ = build(tmp_path, model_path="/kaggle/input/datasets/ada/weights/best")
    assert (card["model_sources"], card["dataset_sources"]) == ([draft], ["ada/weights"])


@pytest.mark.parametrize(
    "fields",
    [
        {"model_path": "Qwen/Qwen3-8B"},
        {"model_path": "ada/gpt-oss-120b"},
        {"model_path": "/kaggle/input/qwen/transformers/8b/1"},
        {"model_path": "/home/ada/gpt-oss-120b"},
        {"profile": "gpu"},
    ],
)
def test_a_model_without_a_kaggle_handle_is_refused_with_what_to_write(tmp_path, fields):
    with pytest.raises(UsageError, match="OWNER/MODEL/FRAMEWORK/VARIATION/VERSION"):
        build(tmp_path, **fields)
