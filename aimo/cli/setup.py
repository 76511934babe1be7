"""`aimo setup`."""

from aimo.cli.options import ConfigOption, ModelOption, SetOption, settings_from


def setup(
    model: ModelOption = None, config: ConfigOption = None, assignments: SetOption = None
) -> None:
    """Install the vLLM and download the model that fit this machine."""
    from aimo.config.profiles import PROFILES
    from aimo.serving.download import missing_bytes
    from aimo.serving.install import build_for
    from aimo.serving.weights import model_folder

    settings = settings_from(config, assignments, model_path=model)
    print(f"Profile {settings.profile}: {PROFILES[settings.profile].summary}.")
    if settings.base_url:
        return
    build = build_for(settings.profile)
    install = not (build.installed or settings.engine_python)
    if install:
        print(f"Installing {build.requirement} (about {build.gigabytes} GB) into {build.home}")
    if size := missing_bytes(settings.model_path):
        print(f"Downloading {settings.model_path} ({size / 1e9:.1f} GB)")
    print(end="", flush=True)
    if install:
        build.install()
    model_folder(settings.model_path)
    print(f"Ready to run {settings.model_path} on {settings.engine_python or build.requirement}.")
