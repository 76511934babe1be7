"""`aimo setup`."""

from typing import TYPE_CHECKING

from aimo.cli.options import ConfigOption, ModelOption, SetOption, settings_from

if TYPE_CHECKING:
    from aimo.serving.install import Build


def setup(
    model: ModelOption = None, config: ConfigOption = None, assignments: SetOption = None
) -> None:
    """Install the vLLM and download the model that fit this machine."""
    from concurrent.futures import ThreadPoolExecutor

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
    with ThreadPoolExecutor(1) as background:  # the download stays here, where Ctrl-C reaches it
        installing = background.submit(_install, build) if install else None
        model_folder(settings.model_path)
        if installing:
            installing.result()
    print(f"Ready to run {settings.model_path} on {settings.engine_python or build.requirement}.")


def _install(build: "Build") -> None:
    """Installs vLLM, and imports it once to compile the modules that its processes will load."""
    import subprocess

    build.install()
    # -I ignores PYTHONDONTWRITEBYTECODE. If the import fails, the engine's start will say why.
    importing = [str(build.python), "-I", "-c", "from vllm import LLM"]
    subprocess.run(importing, capture_output=True, check=False)
