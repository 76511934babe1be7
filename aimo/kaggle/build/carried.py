"""Finds the source files that a notebook must carry, by following imports from its settings."""

import ast
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from aimo.config.config_file import read_source
from aimo.config.families import GPT_OSS, family_of
from aimo.config.functions import is_users
from aimo.config.registry import USER_METHOD
from aimo.config.settings import Settings
from aimo.errors import UsageError
from aimo.kaggle.parts import API, CHAT, HARMONY, HUB, PARTS, SAMPLE, OptionalPart, parts_for

_HOME = Path(__file__).resolve().parents[3]
_ENTRIES = ["aimo.kaggle.cells", "aimo.kaggle.entry", "aimo.kaggle.worker"]
_ENTRIES += [USER_METHOD.function.partition(":")[0]]  # CFG may get one on Kaggle


def needed_parts(settings: Settings, cfg_source: str) -> list[OptionalPart]:
    """Return the parts for these settings, with both back ends if the model's name leaves doubt."""
    family = None if settings.base_url else family_of(settings.model_path)
    parts = list(parts_for(settings, family is GPT_OSS if family else None))
    parts += [HARMONY, CHAT] if not family and settings.backend == "auto" else []
    parts += [HUB] if settings.profile == "cpu" else []
    parts += [API] if any(name == "aimo.Solver" for name, _ in imports(cfg_source, "")) else []
    return [SAMPLE, *parts]  # a submission falls back on that method


def carried_files(
    parts: Iterable[OptionalPart], cfg_source: str, named: Sequence[str], beside: Path | None
) -> dict[str, Path]:
    """Return each file by its path in the notebook: the solver's, and the user's own.

    The user's are the modules in the folder `beside` that CFG imports or has `named`. An import
    inside a function is followed too, unless it leads into an optional part that is not wanted.
    """
    wanted = [name for part in parts for name in (part.module, *part.companions)]
    optional = [name for part in PARTS for name in (part.module, *part.companions)]
    unwanted = tuple(f"{name}." for name in optional if name not in wanted)
    files: dict[str, Path] = {}
    named = [*named, *(name for name, _ in imports(cfg_source, ""))]
    waiting = [*_ENTRIES, *wanted, *named]
    waiting += [name for module in wanted for name in _submodules(module)]
    seen = set()
    while waiting:
        if (module := waiting.pop()) in seen:
            continue
        seen.add(module)
        ours = module.partition(".")[0] == "aimo"
        home = _HOME if ours else _users_home(module, beside)
        waiting += filter(None, [module.rpartition(".")[0]])
        stem = module.replace(".", "/")
        for name in (f"{stem}.py", f"{stem}/__init__.py"):
            if home and (home / name).is_file():
                files[name] = home / name
                package = Path(name).parent.as_posix().replace("/", ".").strip(".")
                for other, lazy in _imports_of(home / name, package):
                    left_out = lazy and f"{other}.".startswith(unwanted)
                    if not ours or (other.startswith("aimo.") and not left_out):
                        waiting.append(other)
    for module in named:
        if is_users(loaded := sys.modules.get(module)) and loaded:
            path = Path(loaded.__file__ or "").resolve()
            if path not in map(Path.resolve, files.values()):
                raise UsageError(f"The notebook can carry {path} only if it is beside config.py.")
    return files


@cache
def imports(source: str, package: str) -> list[tuple[str, bool]]:
    """Return each name that may be an imported module, and whether a function imports it."""

    def walk(node: ast.AST, lazy: bool) -> Iterator[tuple[str, bool]]:
        match node:
            case ast.Import():
                yield from ((alias.name, lazy) for alias in node.names)
            case ast.ImportFrom():
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((f"{module}.{alias.name}", lazy) for alias in node.names)
            case ast.If(test=ast.Name(id="TYPE_CHECKING")) | ast.expr():
                pass
            case _:
                lazy |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
                for child in ast.iter_child_nodes(node):
                    yield from walk(child, lazy)

    return list(walk(ast.parse(source), False))


def _users_home(module: str, beside: Path | None) -> Path | None:
    """Return `beside`, unless an installed package of this name comes before a file there."""
    top = module.partition(".")[0]
    others = [entry for entry in sys.path if beside and Path(entry).resolve() != beside.resolve()]
    return None if top in sys.stdlib_module_names or PathFinder.find_spec(top, others) else beside


def _imports_of(path: Path, package: str) -> list[tuple[str, bool]]:
    try:
        return imports(read_source(path), package)
    except (SyntaxError, ImportError, ValueError) as error:
        raise UsageError(f"The notebook can't carry {path}: {error}") from None


def _submodules(package: str) -> list[str]:
    return [
        f"{package}.{path.stem}" for path in (_HOME / package.replace(".", "/")).glob("[!_]*.py")
    ]
