"""Fills a wheelhouse for Kaggle's Python and platform, from any machine."""

import json
import logging
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from aimo.errors import AimoError, UsageError
from aimo.kaggle.client import HARMONY, REQUIREMENTS, specifiers
from aimo.kaggle.engine import write_vocabulary
from aimo.kaggle.extras import EMBEDDER, EXTRAS
from aimo.kaggle.inputs import CLIENT_PINS, ENGINE_PINS
from aimo.kaggle.parts import PARTS
from aimo.kaggle.wheelhouse import PYTHON, VLLM, Wheelhouse, numbers, pip, pythons_of

log = logging.getLogger(__name__)

DATASET = "aimo-solver-wheels"
# The bundle's vLLM gets the dependencies of the day when the bundle was made and proven.
ENGINE_DATE = "--exclude-newer=2025-12-30T00:00:00Z"
_GLIBC = 35
_PLATFORMS = ["1", "2010", "2014", *(f"_2_{minor}" for minor in range(5, _GLIBC + 1))]


def fill(
    folder: Path,
    user: str,
    extras: Sequence[str] = (),
    *,
    engine: bool = True,
    python: str = PYTHON,
    vllm: str = VLLM,
) -> None:
    """Download the client's wheels, the extras and the engine for one version of Python."""
    if not re.fullmatch(r"3\.(1[1-9]|[2-9]\d)", python):
        raise UsageError(f"--python takes 3.11 or later, written like 3.13, not {python!r}.")
    if others := folder.is_dir() and pythons_of(folder) - {python}:
        raise UsageError(
            f"{folder} holds wheels for Python {max(others)}. Delete them, or choose another --out."
        )
    if not re.fullmatch(r"\d+\.\d+\.\d+[\w.]*", vllm) or numbers(vllm) < (0, 11):
        raise UsageError(f"--vllm takes 0.11.0 or later, written like 0.23.0, not {vllm!r}.")
    if engine and (other := Wheelhouse(folder).vllm()) not in ("", vllm):
        raise UsageError(
            f"{folder} holds vLLM {other}. Delete its wheels, or choose another --out."
        )
    if unknown := sorted(set(extras) - EXTRAS.keys()):
        raise UsageError(f"There is no extra {unknown[0]!r}. Choose from: {', '.join(EXTRAS)}.")
    folder.mkdir(parents=True, exist_ok=True)
    wanted = [*specifiers(REQUIREMENTS | HARMONY), "uv"]
    wanted += [each for part in PARTS for each in specifiers(part.packages)]
    wanted += [name for extra in extras for name in EXTRAS[extra]]
    # The client's versions are those installed here, which are the ones that have been tested.
    tested = {f"{package.name}=={package.version}" for package in metadata.distributions()}
    if engine:  # first, since it is the one that may not resolve
        options = [ENGINE_DATE] if vllm == VLLM else []
        download(folder, [f"vllm=={vllm}"], ENGINE_PINS, python, options=options)
    download(folder, wanted, CLIENT_PINS, python, preferred=sorted(tested))
    if "embeddings" in extras:
        _fetch_embedder(folder)
    write_vocabulary(folder)
    card = {"title": DATASET, "id": f"{user}/{DATASET}", "licenses": [{"name": "other"}]}
    (folder / "dataset-metadata.json").write_text(json.dumps(card, indent=2) + "\n")


def download(
    folder: Path,
    requirements: Sequence[str],
    pins: str,
    python: str = PYTHON,
    *,
    preferred: Sequence[str] = (),
    options: Sequence[str] = (),
) -> None:
    """Download the requirements and their dependencies, and list their versions in `pins`."""
    text = pin(requirements, python, preferred=preferred, options=options)
    log.info("Downloading the %d packages of %s.", len(text.splitlines()), pins)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, pins).write_text(text)
        fetch = [*pip(), "download", "--no-deps", "-r", pins, "-d", str(folder.resolve())]
        platforms = [f"--platform=manylinux{tag}_x86_64" for tag in _PLATFORMS]
        _run([*fetch, *_target(python), *platforms], scratch)
    (folder / pins).write_text(text)


def pin(
    requirements: Sequence[str],
    python: str,
    *,
    preferred: Sequence[str] = (),
    options: Sequence[str] = (),
) -> str:
    """Resolve the requirements for Kaggle's platform with uv, since pip can't do so from here."""
    from uv import find_uv_bin

    with tempfile.TemporaryDirectory() as scratch:
        asked, resolved = Path(scratch, "asked.txt"), Path(scratch, "resolved.txt")
        asked.write_text("\n".join(requirements))
        resolved.write_text("\n".join(preferred))  # uv keeps what it can of its output file
        resolve = [find_uv_bin(), "pip", "compile", asked.name, "-o", resolved.name, *options]
        platform = f"--python-platform=x86_64-manylinux_2_{_GLIBC}"
        _run([*resolve, *_target(python), platform, "--no-header", "--no-annotate"], scratch)
        return resolved.read_text()


def _target(python: str) -> list[str]:
    return [f"--python-version={python}", "--only-binary=:all:", "--quiet"]


def _fetch_embedder(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    from aimo.methods.amo.embedding import MODEL

    for name in ("tokenizer.json", f"onnx/{EMBEDDER}"):
        shutil.copyfile(hf_hub_download(MODEL, name), folder / Path(name).name)


def _run(command: Sequence[str], folder: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise AimoError(f"The wheelhouse is not complete:\n{done.stderr.strip()[-1500:]}")
