"""`aimo config`."""

from aimo.cli.options import (
    BaseUrlOption,
    ConfigOption,
    ModelOption,
    ModeOption,
    PresetOption,
    RepeatsOption,
    SetOption,
    settings_from,
)


def config(
    repeats: RepeatsOption = None,
    mode: ModeOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    preset: PresetOption = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Print the resolved settings."""
    flags = {"mode": mode, "repeats": repeats, "model_path": model, "base_url": base_url}
    settings = settings_from(config, assignments, preset=preset, **flags)
    for name, value in settings.model_dump(mode="json").items():
        print(f"{name} = {value!r}")
