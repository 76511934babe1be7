"""The user's `preload`: the code that puts it in a kernel, and what the model is told of it."""

import ast
import asyncio
import inspect
import logging
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from aimo.config import prompts
from aimo.config.functions import Function, is_users, raised
from aimo.config.keys import redact
from aimo.config.settings import Settings
from aimo.sandbox import libraries
from aimo.sandbox.kernel_process import KernelProcess

_PATIENCE = 3  # times `function_timeout`, since its imports may come from a cold disk
_RETRIES = 2  # in a row, for a preload that has worked before
_TRACEBACK_CHARS = 4000

# These run in the kernel, where `names` is the namespace of the model's cells.
_FRAME = """
import sys, traceback
try:
{}
except BaseException as error:
    traceback.print_exception(type(error), error, error.__traceback__.tb_next, file=sys.__stdout__)
    print(end="\\0", file=sys.__stdout__)  # the shell's own report follows, and is left out
    raise
"""
_RUN_SOURCE = """
import linecache
linecache.cache["<preload>"] = (len(payload), None, payload.splitlines(True), "<preload>")
exec(compile(payload, "<preload>", "exec"), names)
"""
_LOAD_FUNCTIONS = """
import inspect, io, pickle
class Unpickler(pickle.Unpickler):
    def persistent_load(self, _):
        return None
functions = Unpickler(io.BytesIO(payload)).load()
for name, function in functions.items():
    scope = getattr(inspect.unwrap(function), "__globals__", None)
    if scope is not None and "__spec__" not in scope:  # it came by value
        usual = {key: value for key, value in names.items() if not key.startswith("_")}
        scope.update(usual | functions | scope)
        function.__module__, function.__qualname__ = "__main__", name  # for multiprocessing
names.update(functions)
"""

log = logging.getLogger(__name__)


class UserPreload:
    """Runs the preload in new kernels until it fails. From then on `fault` says why."""

    def __init__(self, settings: Settings) -> None:
        self.given = settings.preload
        self.seconds = _PATIENCE * settings.function_timeout
        self.description = self.fault = self._code = ""
        self._retries = 0
        if not self.given:
            return
        try:
            if isinstance(self.given, str):
                source = textwrap.dedent(self.given)
                self._code, listing = _code(_RUN_SOURCE, source), _list_source(source)
            else:
                key = settings.api_key.get_secret_value() if settings.api_key else None
                self._code = _code(_LOAD_FUNCTIONS, _pickled(self.given, key))
                listing = _list_functions(self.given)
        except Exception as error:  # noqa: BLE001 (the user's objects may raise anything)
            self._give_up(str(raised("preload", error)))
        else:
            self.description = "\n".join([prompts.PRELOADED, *listing]) if listing else ""

    async def load(self, process: KernelProcess) -> bool:
        """Run it in a new kernel, and say whether that kernel may be used."""
        if not self._code:
            return True
        reply = asyncio.create_task(process.execute(self._code, silent=True))
        try:
            done = await process.wait(reply, self.seconds)
            if reply.done() and reply.result():
                self._retries = _RETRIES
                return True
            if process.ended.done():
                fault = f"The preload ended its kernel ({process.ended.result()})."
            else:
                if not done:
                    process.interrupt()  # for its traceback
                    await asyncio.wait([reply], timeout=1)
                how = "failed" if done else f"hung for {self.seconds:g} s (see function_timeout)"
                printed = "" if process.ended.done() else process.printed(_TRACEBACK_CHARS)
                fault = f"The preload {how}.\n" + printed.partition("\0")[0]
        finally:
            reply.cancel()
        self._retries -= 1
        if self._retries < 0 and not self.fault:
            self._give_up(redact(fault.rstrip()))
        return False

    def _give_up(self, fault: str) -> None:
        self.fault, self.description, self._code = fault, "", ""
        log.warning("%s\nKernels go without the preload, and the model is not told of it.", fault)


def _code(body: str, payload: str | bytes) -> str:
    """A cell that runs `body` in a namespace of its own, so that it leaves no names behind."""
    frame = _FRAME.format(textwrap.indent(body, "    "))
    return f"exec({frame!r}, dict(names=globals(), payload={payload!r}))"


def _pickled(functions: Sequence[Function], key: str | None) -> bytes:
    """Pickle by value whatever comes from a file that kernels can't read."""
    import cloudpickle

    from aimo.config.pickling import ValuePickler

    class Pickler(ValuePickler):
        def persistent_id(self, value: object) -> str | None:
            """A function that reads a constant of CFG brings all of CFG, but not the API key."""
            return "key" if isinstance(value, str) and value.strip() == key else None

    readable, registered = libraries.import_path(), cloudpickle.list_registry_pickle_by_value()
    own = {
        module
        for name, module in list(sys.modules.items())
        if is_users(module) and module.__name__ == name and name not in registered
        if not any(map(Path(str(module.__file__)).resolve().is_relative_to, readable))
    }
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return Pickler.dumps({function.__name__: function for function in functions})
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def _list_functions(functions: Sequence[Function]) -> list[str]:
    return [
        _entry(function.__name__, _signature(function), inspect.getdoc(function))
        for function in functions
        if not function.__name__.startswith("_")
    ]


def _signature(function: Function) -> str:
    try:
        return str(inspect.signature(function))
    except ValueError:  # some built-in functions have none
        return "(...)"


def _list_source(source: str) -> list[str]:
    entries = {}
    for node in ast.parse(source, "<preload>").body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
            signature = f"({ast.unparse(node.args)}){returns}"
            entries[node.name] = _entry(node.name, signature, ast.get_docstring(node))
    return list(entries.values())


def _entry(name: str, signature: str, docstring: str | None) -> str:
    return f"{name}{signature}\n{textwrap.indent(docstring or '', '    ')}".rstrip()
