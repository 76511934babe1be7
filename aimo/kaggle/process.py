"""The notebook's handle on a worker. Nothing here waits on it without a limit."""

import codecs
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from queue import Empty, SimpleQueue
from typing import Any

from aimo.kaggle.messages import Call, Done, Failed, Function, Job, Report, Request

_BOOT = (
    "import sys; channel = int(sys.argv[1]); sys.path[:] = sys.argv[2:]; del sys.argv[1:]; "
    "from aimo.kaggle.worker import main; main(channel)"
)
_CLOSING_SECONDS = 20


class Worker:
    def __init__(self, cfg: Mapping[str, Any], started: float, answered: int, rehearsal: bool):
        self.alive = True
        self.heard_at = time.monotonic()
        self._cfg = cfg
        self._reports: SimpleQueue[Report] = SimpleQueue()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-u",
                    "-P",
                    "-c",
                    _BOOT,
                    str(theirs.fileno()),
                    *map(str, sys.path),
                ],
                env=os.environ | {"PYTHONIOENCODING": "utf-8:replace"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            self._channel = Connection(ours.detach())
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        plain = {
            name: Function(name, getattr(value, "__name__", "")) if callable(value) else value
            for name, value in cfg.items()
        }
        self.send(Job(plain, started, answered, rehearsal))

    def send(self, request: Request) -> None:
        """From a thread, since a long message to a hung worker would block."""

        def deliver() -> None:
            try:
                self._channel.send(request)
            except Exception as error:  # noqa: BLE001 (CFG may hold what can't be pickled)
                self._reports.put(Failed(f"The solver could not be reached: {error!r}"))

        self.heard_at = time.monotonic()
        threading.Thread(target=deliver, daemon=True).start()

    def receive(self, until: float) -> Report | None:
        try:
            return self._reports.get(timeout=min(max(0, until - time.monotonic()), 1e6))
        except Empty:
            return None

    def kill(self) -> None:
        """The engine and the kernels notice, and end by themselves."""
        if self.alive:
            self.alive = False
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        """Let it end the engine and the kernels first."""
        self._process.terminate()
        self._listener.join(_CLOSING_SECONDS)
        self.kill()

    def _listen(self) -> None:
        """Pass on what it prints, which a notebook would not show, ahead of what it says next."""
        assert self._process.stdout and self._process.stdin
        output = self._process.stdout.fileno()
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with suppress(EOFError, OSError):
            while True:
                ready = wait([output, self._channel])
                self.heard_at = time.monotonic()
                if output in ready and (data := os.read(output, 1 << 16)):
                    say(decoder.decode(data), end="")
                elif isinstance(message := self._channel.recv(), Call):
                    self._call(message)
                else:
                    self._reports.put(message)
        self.kill()  # an installer may outlive it
        status = self._process.wait()
        for stream in (self._channel, self._process.stdin, self._process.stdout):
            stream.close()
        self._reports.put(Failed(f"The solver's process ended with status {status}."))

    def _call(self, call: Call) -> None:
        try:
            self._channel.send(Done(self._cfg[call.field](call.attempts)))
        except Exception as error:  # noqa: BLE001 (the user's own code)
            self._channel.send(Failed(f"CFG.{call.field} raised {error!r}"))


def say(text: str, end: str = "\n") -> None:
    """A closed pipe, a full disk or a narrow encoding must not cost an answer."""
    with suppress(OSError, ValueError):
        print(text, end=end, flush=True)
