"""Loads a config.py, and reports its errors without quoting a line, which may hold a key."""

import linecache
import os
import re
import runpy
import tokenize
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from aimo.config.functions import make_importable
from aimo.config.keys import is_key_name, redact
from aimo.config.source_keys import keys_in_source
from aimo.errors import UsageError


def load_cfg(path: Path) -> object:
    """Run a Python file and return its `CFG`."""
    make_importable(path.parent)
    with loading(path):
        names = runpy.run_path(str(path))
    linecache.cache.pop(str(path), None)
    linecache.getlines(str(path))  # where `read_fields` looks for the class's source
    if "CFG" not in names:
        raise UsageError(f"{path} defines no class named CFG.")
    return names["CFG"]


@contextmanager
def loading(path: Path) -> Iterator[None]:
    """Report an error in a config.py by its line number."""
    with warnings.catch_warnings(action="ignore"):  # a warning would quote its line too
        try:
            yield
        except Exception as error:  # noqa: BLE001 (the user's own code may raise anything)
            raise UsageError(f"{path} could not be loaded: {_explain(error, path)}") from None


def read_source(path: Path) -> str:
    """Return a Python file's text, decoded as Python would decode it."""
    with tokenize.open(path) as file:
        return file.read()


def _explain(error: Exception, path: Path) -> str:
    source = ""
    with suppress(OSError, SyntaxError, ValueError):
        source = read_source(path)
    if isinstance(error, SyntaxError):
        number, reason = error.lineno, error.msg
    else:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).resolve() == path.resolve()]
        number, reason = own[-1].lineno if own else None, str(error)
    line = "".join(source.split("\n")[number - 1 : number]) if number else ""
    if isinstance(error, NameError) and any(map(is_key_name, re.findall(r"\w+", line))):
        reason = "a name is not defined; text needs quotes"
    exported = [text for name, text in os.environ.items() if is_key_name(name) and len(text) > 5]
    reason = redact(reason, *keys_in_source(source), *exported)
    return f"{f'line {number}: ' if number else ''}{type(error).__name__}: {reason}"
