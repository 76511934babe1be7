"""The kernel's IPython shell, which prints results and short tracebacks as plain text."""

import mmap
import os
import resource
import subprocess
import sys
import traceback
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ipykernel.displayhook import ZMQShellDisplayHook
from ipykernel.zmqshell import ZMQDisplayPublisher, ZMQInteractiveShell
from IPython.core.compilerop import CachingCompiler
from IPython.core.error import UsageError
from traitlets.config import Config

_CELL = "Cell In["
_FRAMES = 4


def _say(text: str) -> None:
    """Prints even where the cell has taken sys.stdout for itself."""
    print(text, file=sys.__stdout__)


def short_traceback(error: BaseException) -> str:
    """The cells' own lines, outermost and innermost, and the error."""
    stack = traceback.extract_tb(error.__traceback__)
    frames = [
        f"  {frame.filename}, line {frame.lineno}"
        + ("" if frame.name.startswith(("<module", "<cell")) else f" in {frame.name}")
        + f"\n    {frame.line}"
        for frame in stack
        if frame.filename.startswith(_CELL)
    ]
    if len(frames) > _FRAMES:
        frames[1 : 1 - _FRAMES] = [f"  [{len(frames) - _FRAMES} more calls]"]
    heading = ["Traceback (most recent call last):"] if frames else []
    message = "".join(traceback.format_exception_only(error)).rstrip()
    return "\n\n".join([*heading, *frames, message])


def _memory_is_spent() -> bool:
    """Tells endless allocation from one request that was too large, which does no harm."""
    try:
        mmap.mmap(-1, abs(resource.getrlimit(resource.RLIMIT_AS)[0] // 2), prot=0).close()
    except (OSError, MemoryError):
        return True
    return False


class _Compiler(CachingCompiler):
    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return f"{_CELL}{number}]"


class _Results(ZMQShellDisplayHook):
    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        _say(format_dict["text/plain"])

    def _unpublished(self) -> None:
        pass

    start_displayhook = write_output_prompt = finish_displayhook = _unpublished


class _Displays(ZMQDisplayPublisher):
    def publish(self, data: Any, *args: Any, **kwargs: Any) -> None:
        _say(data.get("text/plain", ""))


class Shell(ZMQInteractiveShell):
    def showtraceback(self, exc_tuple: Any = None, *args: Any, **kwargs: Any) -> None:
        error = (exc_tuple or sys.exc_info())[1]
        if isinstance(error, MemoryError) and _memory_is_spent():
            os.write(1, b"MemoryError: the memory limit was reached.\n")
            os._exit(1)
        if isinstance(error, UsageError):
            _say(f"Error: {error}")
        elif error is not None:
            _say(short_traceback(error))

    def showsyntaxerror(self, *args: Any, **kwargs: Any) -> None:
        self.showtraceback()

    def showindentationerror(self) -> None:
        self.showtraceback()

    def ask_exit(self) -> None:
        os._exit(0)  # the stock shell replies first, and dies under the next cell

    def system(self, cmd: str) -> None:
        """Runs `!cmd` without the terminal device that the stock shell opens."""
        cmd = self.var_expand(cmd, depth=1)  # type: ignore[no-untyped-call]
        if status := subprocess.call(cmd, shell=True):
            raise UsageError(f"the command failed with status {status}")

    def init_virtualenv(self) -> None:
        """The import path is already what it should be."""

    def _format_exception_for_storage(self, *args: Any) -> dict[str, Any]:
        return {}  # IPython 9 would spend 0.1 s on a long traceback that nobody reads

    def _tee(self, channel: str) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # IPython 9 would keep a copy of all that is printed


def create(names: dict[str, object], folder: str) -> Any:
    """The one shell. It starts no thread, so kernels can inherit it ready-made."""
    config = Config()
    config.HistoryManager.enabled = False
    shell: Any = Shell.instance(
        config=config,
        ipython_dir=folder,
        compiler_class=_Compiler,
        displayhook_class=_Results,
        display_pub_class=_Displays,
        display_page=True,
    )
    shell.display_formatter.active_types = ["text/plain"]
    shell.push(names)
    return shell
