"""The packages that kernels can import."""

import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path

SOLVERS = ("z3", "ortools", "pulp")


def import_path() -> list[Path]:
    """The solver's own import path, less the folders that hold a user's files.

    What stays is the standard library, and folders that packages were installed into. That
    leaves out the working folder, a checkout, and a competition's data.
    """
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    sites = {Path(sysconfig.get_path(name)).resolve() for name in ("purelib", "platlib")}
    personal = {Path.cwd(), Path.home().resolve()}

    def holds_packages(folder: Path) -> bool:
        if folder.is_relative_to(standard) or any(map(folder.is_relative_to, sites)):
            return True
        if folder.name in ("site-packages", "dist-packages"):
            return True
        return folder not in personal and any(folder.glob("*.dist-info"))

    return list(filter(holds_packages, dict.fromkeys(Path(entry).resolve() for entry in sys.path)))


def installed_solvers() -> tuple[str, ...]:
    """Which of the optional solvers are there, found without importing them."""
    path = [str(folder) for folder in import_path()]
    return tuple(name for name in SOLVERS if PathFinder.find_spec(name, path))
