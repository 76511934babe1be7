"""Fits the settings to the inputs that are attached, and to the parts that the notebook carries."""

from pathlib import Path

from aimo.config.profiles import PROFILES
from aimo.config.settings import Settings
from aimo.errors import AimoError, UsageError
from aimo.kaggle.inputs import Inputs, on_kaggle
from aimo.kaggle.parts import with_what_is_carried
from aimo.kaggle.wheelhouse import Wheelhouse
from aimo.serving.checkpoint import Checkpoint
from aimo.serving.install import build_for


def fitted(settings: Settings, inputs: Inputs, house: Wheelhouse, strict: bool) -> Settings:
    """Return the settings with the folders of the models. `strict` refuses a missing part."""
    folder = None if settings.base_url else inputs.model(settings.model_path)
    gpt_oss = Checkpoint.read(folder, settings).gpt_oss if folder else None
    settings = _with_model(with_what_is_carried(settings, gpt_oss, strict), inputs)
    if settings.method_info.extras and (inputs.root.is_dir() or house.folder):
        from aimo.kaggle.extras import with_extras

        return with_extras(settings, inputs, house)
    return settings


def _with_model(settings: Settings, inputs: Inputs) -> Settings:
    name = settings.model_path
    if settings.base_url or not inputs.root.is_dir():
        return settings
    cpu = settings.profile == "cpu"
    if cpu and on_kaggle() and not (settings.engine_python or build_for("cpu").installed):
        raise AimoError("There is no GPU. In Kaggle's editor choose Settings, Accelerator, H100.")
    if folder := inputs.model(name):
        return settings.model_copy(update={"model_path": str(folder)})
    if cpu and not Path(name).is_absolute():
        return settings  # a trial on one's own machine, which can download it
    if settings.profile == "gpu" and name == PROFILES["gpu"].settings["model_path"]:
        raise UsageError(
            "This GPU is too small for gpt-oss-120b. In Kaggle's editor choose Settings, "
            f"Accelerator, H100; or attach {name}, which fits."
        )
    raise inputs.no_model(name)
