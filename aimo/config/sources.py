"""Reads the user's settings from a `CFG` and from AIMO_* variables, without validating them.

It needs only the standard library, because the notebook reads them before pydantic is installed.
"""

import ast
import inspect
import linecache
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from math import inf
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

from aimo.answers.integer import CONTEST_RANGE
from aimo.config.digest import names_in

_PREFIX = "AIMO_"
USED = "_used"  # among the fields: the names of those that other fields or functions use


@dataclass(frozen=True)
class Defaults:
    """The defaults of the settings that the notebook needs before `Settings` can be imported."""

    competition: str = "ai-mathematical-olympiad-progress-prize-3"
    input_root: str = "/kaggle/input"
    wheels_path: str | None = None
    model_path: str = "openai/gpt-oss-120b"
    notebook_limit: float = 17_700.0
    server_timeout: float = 1800.0
    fallback_answer: int = 0
    validation_file: str | None = None

    @property
    def root(self) -> Path:
        return Path(self.input_root).expanduser().absolute()


def read_early(cfg: object) -> Defaults:
    """Return the user's values for `Defaults`. A bad one is left for `resolve` to report."""
    chosen, early = {**read_fields(cfg), **read_variables()}, Defaults()
    chosen.setdefault("model_path", chosen.get("model"))  # the public notebook's name for it
    for name, default in asdict(early).items():
        if str(given := chosen.get(name)).lower() not in ("", "none", "null"):
            with suppress(TypeError, ValueError, OverflowError):
                value: Any = str(given) if default is None else type(default)(given)
                if isinstance(value, str) or (
                    0 < value < inf if isinstance(value, float) else 0 <= value <= CONTEST_RANGE[1]
                ):
                    early = replace(early, **{name: value})
    return early


def loaded(cfg: object) -> object:
    """Return `cfg` itself or, if it is the path of a config.py, the `CFG` in that file."""
    if not isinstance(cfg, str | os.PathLike):
        return cfg
    from aimo.config.config_file import load_cfg

    return load_cfg(Path(cfg))


def read_fields(cfg: object) -> dict[str, object]:
    """Return the fields of a class, an instance, a mapping, `Settings` or a config.py's path."""
    if isinstance(cfg := loaded(cfg), Mapping):
        return dict(cfg)
    public = [name for name in dir(cfg) if not name.startswith("_")]
    fields = {name: _field(cfg, name) for name in getattr(cfg, "model_fields_set", public)}
    if not fields or hasattr(cfg, "model_fields_set"):
        return fields
    used = _names_used(cfg if isinstance(cfg, type) else type(cfg)) & fields.keys()
    return {**fields, USED: tuple(sorted(used))} if used else fields


def read_variables() -> dict[str, str]:
    """Return the text of each AIMO_* variable that is not empty, under its field's name."""
    return {
        name.removeprefix(_PREFIX).lower(): text
        for name, text in os.environ.items()
        if name.startswith(_PREFIX) and text
    }


def _field(cfg: object, name: str) -> object:
    """Return a field's value. A function in the class gets `self` only if it asks for it."""
    function = inspect.getattr_static(cfg, name, None)
    is_class = isinstance(cfg, type)
    is_own = not is_class and name in getattr(cfg, "__dict__", ())
    if is_own or not isinstance(function, FunctionType):
        return getattr(cfg, name)
    parameters = list(inspect.signature(function).parameters)
    if parameters[:1] == ["self"] or parameters[1:2] in (["attempts"], ["run"]):
        return MethodType(function, cfg() if isinstance(cfg, type) else cfg)
    return function


def _names_used(cfg: type) -> set[str]:
    """Return the names that a class's body and functions read, and those read as `CFG.name`."""
    used: set[str] = set()
    for kind in cfg.__mro__[:-1]:
        for value in vars(kind).values():
            if isinstance(function := getattr(value, "__func__", value), FunctionType):
                used |= names_in(function.__code__)
        source = _source_of(kind)
        used.update(re.findall(rf"\b{re.escape(kind.__name__)}\.(\w+)", source))
        with suppress(SyntaxError):  # a cell may hold IPython's own syntax
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.ClassDef) and node.name == kind.__name__:
                    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
                    used |= {name.id for name in names if isinstance(name.ctx, ast.Load)}
    return used


def _source_of(kind: type) -> str:
    """Return the text of the module, config.py or notebook cell that defines a class."""
    with suppress(OSError, TypeError):
        return "".join(inspect.findsource(kind)[0])
    for entry in reversed(list(linecache.cache.values())):
        text = "".join(entry[2]) if len(entry) == 4 else ""
        if re.search(rf"^class {re.escape(kind.__name__)}\b", text, re.MULTILINE):
            return text
    return ""
