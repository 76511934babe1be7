"""Builds notebook.ipynb from the package's sources, and the metadata that pushes it."""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from aimo.config.config_file import read_source
from aimo.config.functions import REFERENCE
from aimo.config.loader import resolve
from aimo.config.settings import LATEST_IMAGE, PINNED_IMAGE
from aimo.config.source_keys import keys_in_source
from aimo.config.sources import Defaults, read_fields
from aimo.errors import UsageError
from aimo.kaggle.build import layout
from aimo.kaggle.build.carried import carried_files, needed_parts
from aimo.kaggle.build.metadata import Metadata, attach_model, no_handle, read_metadata, set_image
from aimo.kaggle.engine import too_old
from aimo.kaggle.inputs import BUNDLE, MODEL
from aimo.kaggle.parts import PARTS
from aimo.kaggle.wheelhouse import VLLM, numbers
from aimo.serving.checkpoint import Checkpoint

log = logging.getLogger(__name__)

MOST_BYTES = 1_000_000  # Kaggle refuses more

_PLAIN_CFG = """\
class CFG:
    preset = "default"
"""

# Kaggle's numbers for the three inputs and for its image, which its editor reads on import.
_IMAGE = 31236
_COMPETITION = {"sourceType": "competition", "sourceId": 118448, "databundleVersionId": 14559231}
_BUNDLE = {"sourceType": "kernelVersion", "sourceId": 289055161}
_MODEL = {
    "sourceType": "modelInstanceVersion",
    "sourceId": 510391,
    "modelInstanceId": 404485,
    "modelId": 422384,
}


def write(
    folder: Path,
    config: Path | None,
    user: str | None,
    datasets: Sequence[str],
    whole: bool = False,
) -> Path:
    """Write notebook.ipynb and kernel-metadata.json, keeping the user's edits to the latter.

    The notebook carries what CFG needs, or with `whole` every optional part.
    """
    path, card = folder / "notebook.ipynb", folder / "kernel-metadata.json"
    earlier = _earlier_choices(path)
    fields = read_fields(config)
    source = read_source(config) if config else _PLAIN_CFG
    _refuse_keys(config, source, fields)
    profile = "h100" if fields.get("profile", "auto") == "auto" else str(fields["profile"])
    with _without_variables():  # this machine's don't reach Kaggle
        settings = resolve(fields, {"profile": profile})  # a mistake shows here, not on Kaggle
    preload = fields.get("preload")
    named = [fields.get(name) for name in ("vote", "stop", "method")]
    named += preload if isinstance(preload, list | tuple) else [preload]
    modules = [str(name).partition(":")[0] for name in named if REFERENCE.fullmatch(str(name))]
    parts = PARTS if whole else needed_parts(settings, source)
    files = carried_files(parts, source, modules, config and config.parent)
    for name in (name for name in files if not name.startswith("aimo/")):
        _refuse_keys(files[name], read_source(files[name]), fields)

    metadata = read_metadata(card, user, datasets)
    metadata["competition_sources"] = [settings.competition]
    model_path = settings.model_path
    model = attach_model(metadata, model_path, earlier)
    if not (model or settings.base_url or profile == "cpu"):  # these need no attached weights
        raise no_handle(model_path)

    image = settings.docker_image
    edited = metadata.get("docker_image") not in (None, "", earlier.get("docker_image"))
    keeps_edit = edited and "docker_image" not in settings.model_fields_set
    set_image(metadata, metadata["docker_image"] if keeps_edit else image)
    if image == LATEST_IMAGE and not metadata["dataset_sources"]:
        log.warning(
            "The public bundle's wheels don't fit Kaggle's latest image. Build your own with "
            "`aimo wheels --python 3.13`, and attach them with --dataset."
        )
    checkpoint = Checkpoint.read(Path(model_path), settings)
    own_engine = bool(checkpoint.too_new_for(numbers(VLLM)))
    if own_engine and not metadata["dataset_sources"]:
        log.warning("%s", too_old(checkpoint, "the public bundle's wheels", VLLM))

    choices = {"model_path": model_path, "model": model or model_path, "docker_image": image}
    wheels = f"the notebook `{BUNDLE}` for its wheels"
    if own_engine or not metadata.get("docker_image"):
        wheels = "your dataset of wheels"
    content = _render(
        list(layout.cells(source, files, choices["model"], wheels)), metadata, choices
    )
    folder.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    card.write_bytes(_dump(metadata))
    return path


@contextmanager
def _without_variables() -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("AIMO_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _earlier_choices(path: Path) -> dict[str, str]:
    """Return the model and the image that the last build chose, as its notebook records them."""
    if not path.exists():
        return {}
    if layout.MARK.encode() not in (content := path.read_bytes()):
        raise UsageError(f"{path} is some other notebook. Move it, or choose another --out.")
    try:
        return dict(json.loads(content)["metadata"]["aimo"])
    except (ValueError, KeyError):  # it has merge conflicts, or 0.1.0 wrote it
        return {"model": MODEL}


def _refuse_keys(config: Path | None, source: str, fields: dict[str, object]) -> None:
    """Raise if config.py spells out a key, since the notebook carries the whole file."""
    lines = set(keys_in_source(source).values())
    key = fields.get("api_key")
    if isinstance(key, str) and len(key) >= 6:  # however it was put together, or looked up
        lines |= {n for n, line in enumerate(source.split("\n"), 1) if key.strip() in line}
    if lines:
        raise UsageError(
            f"{config} holds a key or a password on line {', '.join(map(str, sorted(lines)))}, "
            "which the notebook would publish. Remove it, or read it from os.environ."
        )


def _render(cells: list[layout.NotebookCell], card: Metadata, choices: Mapping[str, str]) -> bytes:
    """Return the notebook's bytes. Its inputs and its image agree with those in `card`."""
    image = card.get("docker_image")
    known = {Defaults.competition: _COMPETITION, BUNDLE: _BUNDLE, MODEL: _MODEL}
    attached = card["competition_sources"] + card["kernel_sources"] + card["model_sources"]
    kaggle = {
        "accelerator": "nvidiaH100",
        "dataSources": [known[source] for source in attached if source in known],
        **({"dockerImageVersionId": _IMAGE} if image == PINNED_IMAGE else {}),
        "isGpuEnabled": True,
        "isInternetEnabled": False,
        "language": "python",
        "sourceType": "notebook",
    }
    metadata = {
        "aimo": choices,
        "kaggle": kaggle,
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
    }
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    if len(content := _dump(notebook)) >= MOST_BYTES:  # a cell's lines may also be one string
        joined = [cell | {"source": "".join(cell["source"])} for cell in cells]
        content = _dump(notebook | {"cells": joined})
    if len(content) >= MOST_BYTES:
        raise UsageError(
            f"The notebook would have {len(content):,} bytes, and Kaggle takes fewer than "
            f"{MOST_BYTES:,}. Shorten config.py, or leave out --all."
        )
    return content


def _dump(data: object) -> bytes:
    return (json.dumps(data, indent=1, ensure_ascii=False) + "\n").encode()
