"""The notebook's handle on a worker process. No call here waits on the worker without a limit.

A KeyboardInterrupt can arrive at any line of the calling thread. So background threads do all the
reading and writing, and they store what they read where the caller can look at it again.
"""

import codecs
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from queue import Empty, SimpleQueue

from aimo.config.sources import Defaults
from aimo.kaggle.messages import (
    Due,
    Failed,
    Installed,
    Leader,
    StartUp,
    WorkerReply,
    WorkerReport,
    WorkerRequest,
)
from aimo.kaggle.parcel import Parcel
from aimo.text import show

_BOOT = (
    "import sys; channel = int(sys.argv[1]); sys.path[:] = sys.argv[2:]; del sys.argv[1:]; "
    "from aimo.kaggle.worker import main; main(channel)"
)
_CLOSING_SECONDS = 20


@dataclass
class RequestState:
    """Holds what the worker has reported about one request."""

    due: float  # on `time.monotonic`; the time of asking, until the worker names one
    leader: int | None = None
    reply: WorkerReply | None = None


class WorkerProcess:
    """Starts a worker, which is idle until `begin`. `pack` is called once it has its packages."""

    def __init__(self, pack: Callable[[], Parcel]) -> None:
        self.alive = True
        self.begun = self.closed = False
        self.heard_at = time.monotonic()
        self.resolved: Defaults | None = None
        self.start_up = RequestState(self.heard_at)
        self._pack = pack
        self._ending: Failed | None = None
        self._numbers = itertools.count(1)
        self._states = {0: self.start_up}
        self._outbox: SimpleQueue[tuple[int, object] | None] = SimpleQueue()
        self._news: SimpleQueue[None] = SimpleQueue()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            arguments = [str(theirs.fileno()), *map(str, sys.path)]
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-c", _BOOT, *arguments],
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

    def begin(self, job: StartUp) -> None:
        self._outbox.put((0, job))
        self.begun = True

    def ask(self, request: WorkerRequest) -> RequestState:
        """Send a request without waiting. The worker abandons any earlier one."""
        self.heard_at = time.monotonic()
        number = next(self._numbers)
        self._states[number] = state = RequestState(self.heard_at)
        self._outbox.put((number, request))
        return state

    def reply(self, state: RequestState, until: float) -> WorkerReply | None:
        """Return the request's reply. Without one, wait for the next report or for `until`."""
        if not (state.reply or self._ending):
            with suppress(Empty):
                self._news.get(timeout=min(max(0, until - time.monotonic()), 1e6))
        ending = self._ending  # read first, since a reply may come just before the end
        return state.reply or ending

    def kill(self) -> None:
        """Kill the worker at once. The engine and the kernels notice, and end by themselves."""
        if self.alive:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self.alive = False

    def close(self) -> None:
        """Stop the worker, after giving it time to end the engine and the kernels."""
        self.closed = True
        try:
            self._process.terminate()
            self._listener.join(_CLOSING_SECONDS)
        finally:
            self.kill()

    def _deliver(self) -> None:
        """Write the messages in order. A long one blocks this thread if the worker hangs."""
        with suppress(OSError):  # the listener reports how the worker ended
            while numbered := self._outbox.get():
                self._channel.send(numbered)

    def _listen(self) -> None:
        """Take the worker's reports, each after its printed output, which a notebook would hide."""
        assert self._process.stdout and self._process.stdin
        threading.Thread(target=self._deliver, daemon=True).start()
        output = self._process.stdout.fileno()
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with suppress(EOFError, OSError):
            while True:
                ready = wait([output, self._channel])
                self.heard_at = time.monotonic()
                if output in ready and (data := os.read(output, 1 << 16)):
                    show(decoder.decode(data), end="")
                else:
                    self._take(*self._channel.recv())
        self.kill()  # an installer may outlive it
        status = self._process.wait()
        self._outbox.put(None)
        for stream in (self._channel, self._process.stdin, self._process.stdout):
            stream.close()
        self._ending = Failed(f"The solver's process ended with status {status}.")
        self._news.put(None)

    def _take(self, number: int, report: WorkerReport) -> None:
        match report:
            case Installed():
                if report.packages:  # last, since this process only needs what it lacks
                    sys.path.append(str(report.packages))
                try:
                    self._outbox.put((number, self._pack()))
                except Exception as error:  # noqa: BLE001 (CFG's objects may raise anything)
                    self.start_up.reply = Failed(
                        f"CFG can't be sent to the solver: {error!r}", True
                    )
            case Defaults():
                self.resolved = report
            case Due():
                self._states[number].due = report.time
            case Leader():
                self._states[number].leader = report.answer
            case _:
                self._states[number].reply = report
        self._news.put(None)
