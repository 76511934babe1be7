"""The warm parent: imports everything once, forks kernels, and clears up after them.

It has one thread, as forking needs. It outlives a solver that is killed, just long enough to end
every kernel and remove their folders.
"""

import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from aimo.sandbox import linux
from aimo.sandbox.wire import Blueprint, Event, Folder, encode, removal

# ipykernel and IPython load these if they can, which takes time and serves only a person.
_UNWANTED = ("debugpy", "jedi")


def kill_group(leader: int, number: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(leader, number)


class _Parent:
    def __init__(self, solver: socket.socket, root: Path) -> None:
        self._solver = solver
        self._solver_pid = os.getppid()
        self._root = root
        self._kernels: dict[int, Folder] = {}
        self._removers: set[int] = set()  # the processes that are removing kernels' folders
        self._signals, self._wakeup = socket.socketpair()

    def serve(self, run: Callable[[Folder, int], None]) -> None:
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        unread = b""
        # A process that the solver forked may hold the connection open after the solver is gone.
        while os.getppid() == self._solver_pid:
            ready = select.select([self._solver, self._signals], [], [], 1)[0]
            if self._signals in ready:
                self._signals.recv(4096)
                self._reap()
            if self._solver in ready:
                if not (data := self._solver.recv(4096)):
                    return
                *names, unread = (unread + data).split(b"\n")
                for name in names:
                    self._fork(run, Folder(self._root / name.decode()))

    def _fork(self, run: Callable[[Folder, int], None], folder: Folder) -> None:
        if pid := os.fork():
            self._kernels[pid] = folder
            with suppress(ProcessLookupError):
                os.setpgid(pid, pid)  # on both sides, since either may run first
            return
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            self._signals.close()
            self._wakeup.close()
            gc.enable()
            run(folder, self._solver.detach())
        finally:  # whatever happens, a kernel never returns into the parent's code
            if sys.exception():
                traceback.print_exc()
            os._exit(1)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                self._removers.discard(pid)
                if folder := self._kernels.pop(pid, None):
                    kill_group(pid)
                    command = removal(folder.path)
                    self._removers.add(os.posix_spawn(command[0], command, os.environ))
                    self._solver.sendall(
                        encode(Event("ended", folder.path.name, pid, _how(status)))
                    )

    def clear_up(self) -> None:
        with suppress(OSError):  # first, so that the solver hands out no kernel that is doomed
            self._solver.shutdown(socket.SHUT_RDWR)
        for pid in self._kernels:
            kill_group(pid)
        for pid in self._kernels:
            with suppress(ChildProcessError):
                while True:
                    os.waitpid(-pid, 0)
        for pid in self._removers:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
        subprocess.run(removal(self._root), check=False)


def _how(status: int) -> str:
    code = os.waitstatus_to_exitcode(status)
    return f"exit status {code}" if code >= 0 else f"signal {-code}, {signal.strsignal(-code)}"


def main() -> None:
    """Standard input is the connection to the solver."""
    gc.disable()
    solver = socket.socket(fileno=os.dup(0))
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    blueprint = Blueprint(**json.loads(solver.makefile("rb", buffering=0).readline()))
    parent = _Parent(solver, Path(blueprint.root))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    with suppress(OSError):
        linux.prctl(linux.SET_CHILD_SUBREAPER, 1)  # a container's first process may reap nothing
    Path(blueprint.root).mkdir(mode=0o700)
    os.environ["HOME"] = blueprint.root
    try:
        sys.modules.update(dict.fromkeys(_UNWANTED))  # type: ignore[arg-type]
        from aimo.sandbox.app import Template

        template = Template(blueprint)
        gc.freeze()  # or each kernel's first collection would copy every page
        with suppress(ConnectionError):
            parent.serve(template.run)
    finally:
        parent.clear_up()
    os._exit(0)  # unloading the libraries would only keep the solver waiting
