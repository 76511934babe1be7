"""The folders that the solver makes for itself, and the problem files that it has read."""

import fcntl
import itertools
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

files_read: set[Path] = set()  # they may hold the answers, so the solver hides them from kernels


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "aimo")


def is_made(folder: Path, needed: str = ".") -> bool:
    """Whether `make_once` has filled the folder, and the file `needed` is still in it."""
    return (folder / "complete").exists() and (folder / needed).exists()


def make_once(folder: Path, make: Callable[[Path], None], needed: str = ".") -> Path:
    """Return the folder, after calling `make` to fill it unless some process has done so."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{folder}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_made(folder, needed):
            shutil.rmtree(folder, ignore_errors=True)  # what an interrupted try left
            folder.mkdir()
            try:
                make(folder)
            except Exception:
                shutil.rmtree(folder, ignore_errors=True)  # a fallback may need the room
                raise
            (folder / "complete").touch()
    return folder


def new_run_folder(name: str) -> Path:
    """runs/NAME, or NAME-2 and so on: never the same as another run's."""
    runs = Path("runs")
    runs.mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = runs / (name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def trace_folder(name: str) -> Path | None:
    """Return a new run folder, or None on a full or read-only disk."""
    try:
        folder = new_run_folder(name)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"room")
    except OSError as error:
        log.warning("Going on without a trace: %s", error)
        return None
    return folder
