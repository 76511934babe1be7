"""Lays out the notebook's cells: what a competitor edits first, and the plumbing last."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from aimo.config.config_file import read_source
from aimo.kaggle.build.carried import imports

NotebookCell = dict[str, Any]

MARK = "`aimo notebook` generates"

_INDEX = """\
# AIMO solver

Solves integer-answer olympiad problems with {name}, Python and a vote.
Choose the **H100**, turn the internet **off**, and attach the competition, the model `{model}`,
and {wheels}. **Save Version** checks the whole set-up. When it has passed, **Submit** it.

1. [Settings](#Settings): `CFG`, with the prompts and your own `vote`, `stop`, `method` or `preload`
2. [Solving a problem](#Solving-a-problem): the attempt loop, the method and the vote
3. [Plumbing](#Plumbing), collapsed: scheduler, sandbox, model server, Kaggle's gateway
4. [Run](#Run)

Any cell may be edited. One that imports `aimo` goes just above Run, or begins with `%%later`.
"""

_FIRST_CELL = """\
import pathlib, sys, tempfile, time

STARTED = time.monotonic()  # the contest's clock
SOURCES, LATER = tempfile.TemporaryDirectory(prefix="aimo-sources-"), []

def module(name, source):  # %%module NAME saves its cell as one of the solver's files
    path = pathlib.Path(SOURCES.name, name.strip())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source, encoding="utf-8")
    for compiled in path.parent.glob("__pycache__/*"):
        compiled.unlink()

def later(_, source):  # %%later runs its cell once the solver's cells have run
    LATER.append(source)
    while LATER and "aimo" in sys.modules:
        get_ipython().run_cell(LATER.pop(0)).raise_error()

for magic in (module, later):
    get_ipython().register_magic_function(magic, "cell")
sys.path.insert(0, SOURCES.name)
module("aimo/__init__.py", "raise ImportError('The cells down to Run must run before aimo is "
       "imported. Choose Run All, with this cell just above Run or beginning with %%later.')")
if earlier := [name for name in sys.modules if name.partition(".")[0] in {packages}]:
    print("Starting afresh: a change in a cell below counts only if that cell runs again.")
for name in earlier:
    del sys.modules[name]
"""

_LOADING_CELL = """\
from aimo.kaggle.patches import watch

watch(*{packages})  # so that what a cell patches reaches the solver's process
later("", "")
"""

_RUN_CELL = """\
from aimo.kaggle.cells import LateChanges
from aimo.kaggle.entry import predictor, run
from aimo.kaggle.supervisor import Supervisor

LateChanges(get_ipython())
supervisor = Supervisor(CFG, STARTED)
predict = predictor(supervisor)
run(supervisor, predict)
"""

_SOLVING = (
    "## Solving a problem\n\nEach `%%module` cell is a file of the solver: edit it, and run it."
)
_PLUMBING = f"## Plumbing\n\n{MARK} this file from aimo-solver, with the parts that `CFG` needs."
_IN_VIEW = (
    "aimo/runtime/attempt.py",
    "aimo/methods/self_consistency.py",
    "aimo/voting/vote.py",
    "aimo/scheduling/stopping.py",
    "aimo/config/prompts.py",
)
_FRONT = "aimo/__init__.py"  # saved last, since until then it says that cells have yet to run


def cells(cfg: str, files: Mapping[str, Path], model: str, wheels: str) -> Iterator[NotebookCell]:
    """Yield the notebook's cells. `files` are its modules, by their paths in the notebook."""
    packages = sorted({Path(name).parts[0].removesuffix(".py") for name in files})
    waits = any(name.partition(".")[0] in packages for name, _ in imports(cfg, ""))
    index = _INDEX.format(name=model.split("/")[:2][-1], model=model, wheels=wheels)
    yield _cell("markdown", "introduction", index)
    yield _cell("code", "clock", _FIRST_CELL.format(packages=packages), collapsed=True)
    yield _cell("markdown", "settings", "## Settings")
    yield _cell("code", "cfg", "%%later\n" * waits + cfg)
    own = sorted(name for name in files if not name.startswith("aimo/"))
    yield from (_module(name, files) for name in own)
    yield _cell("markdown", "solving", _SOLVING)
    yield from (_module(name, files) for name in _IN_VIEW)
    yield _cell("markdown", "plumbing", _PLUMBING)
    rest = sorted(files.keys() - {*own, *_IN_VIEW, _FRONT}, key=_place)
    for folder, names in groupby([*rest, _FRONT], key=_section):
        summary = read_source(files[f"{folder}/__init__.py"]).partition("\n")[0].strip('"')
        yield _cell("markdown", folder, f"### {folder}\n\n{summary}")
        yield from (_module(name, files, collapsed=True) for name in names)
    yield _cell("code", "loading", _LOADING_CELL.format(packages=packages), collapsed=True)
    yield _cell("markdown", "running", "## Run")
    yield _cell("code", "run", _RUN_CELL)


def _section(name: str) -> str:
    return "/".join(Path(name).parent.parts[:2])


def _place(name: str) -> tuple[object, ...]:
    return _section(name) == "aimo", Path(name).parent.parts, name


def _module(name: str, files: Mapping[str, Path], collapsed: bool = False) -> NotebookCell:
    source = read_source(files[name]).rstrip() or "# empty"  # a cell magic needs a body
    return _cell("code", name, f"%%module {name}\n{source}", collapsed)


def _cell(kind: str, name: str, source: str, collapsed: bool = False) -> NotebookCell:
    run: dict[str, object] = {"execution_count": None, "outputs": []} if kind == "code" else {}
    hidden = {"_kg_hide-input": True, "jupyter": {"source_hidden": True}}
    return {
        "cell_type": kind,
        "id": re.sub(r"\W", "-", name, flags=re.ASCII)[-64:],
        "metadata": hidden if collapsed else {},
        **run,
        "source": re.findall(r"[^\n]*\n|[^\n]+", source.rstrip()),
    }
