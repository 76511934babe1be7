"""The orchestrator's optional packages and embedding model, on Kaggle."""

import logging
from importlib.util import find_spec

from aimo.config.settings import Settings
from aimo.errors import AimoError
from aimo.kaggle.inputs import Inputs
from aimo.kaggle.wheelhouse import Wheelhouse

log = logging.getLogger(__name__)

EMBEDDER = "model.onnx"  # with its tokenizer.json beside it
EXTRAS = {"embeddings": ("onnxruntime", "tokenizers"), "solvers": ("ortools", "pulp", "z3-solver")}


def with_extras(settings: Settings, inputs: Inputs, house: Wheelhouse) -> Settings:
    """Install the orchestrator's optional packages and find its embedding model, if attached."""
    _install(house)
    if name := settings.embedding_path:
        folder = inputs.model(name, "tokenizer.json")
    else:
        folder = next((weights.parent for weights in house.files(EMBEDDER)), None)
    path = str(folder) if folder and all(map(find_spec, EXTRAS["embeddings"])) else None
    if name and not path:
        log.warning("Going on without embedding_path: it, or onnxruntime, is not attached.")
    return settings.model_copy(update={"embedding_path": path})


def _install(house: Wheelhouse) -> None:
    """Install each package that is attached, and skip any that fails."""
    for package in (package for extra in EXTRAS.values() for package in extra):
        try:
            if house.has(package):
                house.supply([package], package)
        except (AimoError, OSError) as error:
            log.warning("Going on without %s. %s", package, error)
