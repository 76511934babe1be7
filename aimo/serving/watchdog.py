"""Runs a command, and ends its whole process group when it exits or when standard input closes.

The solver holds the other end of that pipe, so even SIGKILL of the solver leaves no engine.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 5


def main() -> int:
    if sys.platform == "linux":  # adopt the command's orphans, in order to wait for them
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, start_new_session=True)

    def signal_group(number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, number)

    def stop(*_: object) -> None:
        signal_group(signal.SIGTERM)
        signal.alarm(_GRACE_SECONDS)

    def await_solver() -> None:
        os.read(0, 1)
        stop()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGALRM, lambda *_: signal_group(signal.SIGKILL))
    threading.Thread(target=await_solver, daemon=True).start()
    status = child.wait()
    signal_group(signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-child.pid, 0)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
