"""A folder of wheels, and offline installs from it that leave the system's packages alone."""

import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from aimo.errors import AimoError, UsageError
from aimo.paths import cache_folder, make_once

log = logging.getLogger(__name__)

PYTHON = "3.12"  # that of the pinned image and the public bundle
VLLM = "0.11.2"  # the public bundle's
OWN_WHEELS = (
    "On your own machine run `aimo wheels%s` and `kaggle datasets create -p wheels`, and attach "
    "that dataset."
)
VOCABULARY = "o200k_base.tiktoken"


@dataclass(frozen=True)
class Wheelhouse:
    """The wheels in `folder` and in its direct subfolders. Without a folder there are none."""

    folder: Path | None = None

    @classmethod
    def open(cls, source: Path) -> Self:
        """Open a folder of wheels, or unpack an archive of them into the cache."""
        if source.is_dir():
            return cls(source)

        def unpack(folder: Path) -> None:
            with _opened(source) as archive:
                archive.extractall(folder, filter="data")

        status = source.stat()
        return cls(made_once(source.name, (source, status.st_size, status.st_mtime), unpack))

    def files(self, pattern: str) -> list[Path]:
        if not self.folder:
            return []
        return sorted([*self.folder.glob(pattern), *self.folder.glob(f"*/{pattern}")])

    def has(self, package: str) -> bool:
        prefix = f"{package.replace('-', '_')}-"
        return any(wheel.name.lower().startswith(prefix) for wheel in self.files("*.whl"))

    def vllm(self) -> str:
        """Return the version of its newest vLLM, or "" if it has none."""
        versions = [wheel.name.split("-")[1] for wheel in self.files("vllm-*.whl")]
        return max(versions, key=numbers, default="")

    def links(self) -> list[str]:
        folders = sorted({wheel.parent for wheel in self.files("*.whl")})
        return ["--no-index", *(f"--find-links={folder}" for folder in folders)]

    def uv(self) -> str | None:
        """Return the wheelhouse's uv, or else the machine's. It installs much faster than pip."""
        for wheel in self.files("uv-*.whl")[-1:]:

            def extract(folder: Path, wheel: Path = wheel) -> None:
                with zipfile.ZipFile(wheel) as archive:
                    [program] = [name for name in archive.namelist() if name.endswith("scripts/uv")]
                    (folder / "uv").write_bytes(archive.read(program))
                (folder / "uv").chmod(0o755)

            return str(made_once("uv", wheel.name, extract) / "uv")
        return shutil.which("uv")

    def supply(self, requirements: Sequence[str], name: str) -> Path | None:
        """Install packages and their missing dependencies in a folder put first on `sys.path`."""
        with tempfile.NamedTemporaryFile() as report:  # in a notebook, pip prints it in colour
            plan = [*pip(), "install", "--dry-run", f"--report={report.name}", *self.links()]
            offline([*plan, *requirements], list(filter(is_supplied, sys.path)))
            wheels = [item["download_info"]["url"] for item in json.load(report)["install"]]
        if not wheels:
            return None

        def install(folder: Path) -> None:
            offline([*pip(), "install", "--no-index", "--no-deps", f"--target={folder}", *wheels])

        folder = made_once(name, sorted(wheels), install)
        sys.path.insert(0, str(folder))
        return folder


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version))


def pythons_of(source: Path) -> set[str]:
    """Return the Python versions that the compiled wheels in a folder or an archive are for.

    Nothing is unpacked, and an archive is read only as far as its first compiled wheel.
    """

    def version(name: str) -> set[str]:
        return {f"3.{minor}" for minor in re.findall(r"-cp3(\d+)-cp3\1-[^/]*\.whl$", name)}

    if source.is_dir():
        return set().union(*(version(wheel.name) for wheel in Wheelhouse(source).files("*.whl")))
    with _opened(source) as archive:
        return next(filter(None, (version(member.name) for member in archive)), set())


def fitting(sources: Sequence[Path]) -> list[Path]:
    """Return the sources whose wheels suit this Python, and raise if all are for another."""
    ours = sysconfig.get_python_version()
    pythons = {source: pythons_of(source) or {ours} for source in sources}
    found = [source for source in sources if ours in pythons[source]]
    if sources and not found:
        theirs = max(pythons[sources[0]])
        image = "remove docker_image from CFG" if theirs == PYTHON else "set docker_image in CFG"
        raise UsageError(
            f"This is Python {ours}, but the wheels in {sources[0]} are for Python {theirs}. "
            f"Either run on an image with Python {theirs}: {image}, run `aimo notebook` and push "
            f"again with `kaggle kernels push`. Or build wheels with `aimo wheels --python {ours}` "
            "and attach them as a dataset."
        )
    return found


def made_once(name: str, key: object, make: Callable[[Path], None]) -> Path:
    """Return a cache folder for this name and key, calling `make` to fill it the first time."""
    digest = hashlib.sha256(repr((sys.executable, sys.version, key)).encode()).hexdigest()

    def timed(folder: Path) -> None:
        began = time.monotonic()
        make(folder)
        log.info("Set up %s in %.0f s.", name, time.monotonic() - began)

    return make_once(_cache() / f"{name}-{digest[:10]}", timed)


def pip() -> list[str]:
    """Return pip's command. An environment without pip runs the copy that comes with Python."""
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled").glob("pip-*.whl")
    if not find_spec("pip") and (wheel := next(bundled, None)):
        return [sys.executable, str(wheel / "pip")]
    return [sys.executable, "-m", "pip"]


def offline(command: Sequence[str], import_path: Sequence[str] = ()) -> None:
    """Run an installer, without the machine's settings for it, which may name other sources."""
    env = {name: text for name, text in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    env |= {
        "NO_COLOR": "1",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_BREAK_SYSTEM_PACKAGES": "1",  # or it refuses even a dry run; none is ever changed
        "PIP_NO_CACHE_DIR": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, [*import_path, env.get("PYTHONPATH")])),
        "UV_NO_CONFIG": "1",
        "UV_NO_CACHE": "1",
        "UV_OFFLINE": "1",
    }
    done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip()[-1500:]
        raise AimoError(f"Installing from the wheelhouse failed:\n{cause}")


def is_supplied(folder: str) -> bool:
    return Path(folder).parent == _cache()


@contextmanager
def _opened(source: Path) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(source) as archive:
            yield archive
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise UsageError(f"{source} is not a whole archive of wheels: {error}") from None


def _cache() -> Path:
    return cache_folder() / "kaggle"
