"""Turns a fork of the warm parent into a running Jupyter kernel."""

import asyncio
import io
import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ipykernel.iostream import IOPubThread
from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp

from aimo.sandbox import preload, shell
from aimo.sandbox.confine import confine
from aimo.sandbox.output import CappedFile
from aimo.sandbox.wire import SHELL_PORT, Blueprint, Event, Folder, encode

# ipykernel imports these only as it starts, which would be once in every kernel.
_LATE_IMPORTS = ("faulthandler", "ipykernel.debugger", "tornado.platform.asyncio", "tornado.queues")


class _Kernel(IPythonKernel):
    shell_class = shell.Shell

    async def do_execute(self, *args: Any, **options: Any) -> dict[str, Any]:
        pid = os.getpid()
        reply = await super().do_execute(*args, **options)  # type: ignore[no-untyped-call]
        if os.getpid() != pid:
            os._exit(0)  # the cell forked, and its child must not answer as the kernel
        # The details are in the output, and may be huge.
        return {"status": reply["status"], "ename": "", "evalue": "", "traceback": []}

    @contextmanager
    def _cancel_on_sigint(self, future: asyncio.Future[Any]) -> Iterator[None]:
        """For a cell that awaits. The stock handler does not wake a loop that is asleep."""
        loop = asyncio.get_running_loop()
        before = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(future.cancel))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    def _unpublished(self, *args: Any, **kwargs: Any) -> None:
        """The solver waits for the reply alone."""

    _publish_status = _publish_execute_input = _unpublished


class _App(IPKernelApp):
    outstream_class = None  # type: ignore[assignment]

    def _skipped(self, *args: Any, **kwargs: Any) -> None:
        """Steps that serve a person at a notebook, or a client that has to find the kernel."""

    init_connection_file = write_connection_file = init_heartbeat = init_pdb = _skipped
    init_profile_dir = init_config_files = load_config_file = parse_command_line = _skipped
    init_gui_pylab = init_extensions = init_code = init_path = init_crash_handler = _skipped


class Template:
    """All of a kernel that can be made before the fork, and so is made once."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        for module in _LATE_IMPORTS:
            import_module(module)
        # It would listen on TCP for the prints of child processes, which the output file has.
        IOPubThread._setup_pipe_in = lambda self: None  # type: ignore[method-assign]
        self._shell = shell.create(preload.namespace(blueprint.mpmath_digits), blueprint.root)
        self._shell.run_cell("pass")
        # With a parent_handle of 1 it neither watches its parent nor prints a banner.
        self._app: Any = _App.instance(
            kernel_class=_Kernel, transport="ipc", shell_port=SHELL_PORT, parent_handle=1
        )
        self._app.session.key = b""  # only the owner of the folder can reach the sockets
        self._app.profile_dir = self._shell.profile_dir
        self._app.session.check_pid = False
        self._app.log.disabled = True  # or it would write into the output of a cell
        warnings.filterwarnings("ignore", "To exit: use|This process .* is multi-threaded")
        multiprocessing.set_start_method("fork")  # no other can run a function from a cell
        sys.path[:] = ["", *blueprint.import_path]

    def run(self, folder: Folder, solver: int) -> None:
        """In the fork: serves cells until it is killed."""
        folder.work.mkdir(parents=True)
        output = os.open(folder.output, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        confinement = confine(self._blueprint, folder)
        preload.reseed()
        self._app.ip = folder.sockets
        self._app.initialize([])
        self._shell.kernel = self._app.kernel
        self._app.kernel._execute_sleep = 0
        self._print_to(output)
        os.write(solver, encode(Event("ready", folder.path.name, os.getpid(), confinement)))
        os.close(solver)
        self._app.start()

    def _print_to(self, output: int) -> None:
        for fd, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(output, fd)
            file = CappedFile(fd, self._blueprint.output_chars)
            stream = io.TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True)
            setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)
        os.close(output)
