"""Confines a newly forked kernel, as far as this machine allows, and says how far that is."""

import os
import resource
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from aimo.sandbox import linux
from aimo.sandbox.wire import Blueprint, Folder


def confine(blueprint: Blueprint, folder: Folder) -> str:
    """To be called while the process has one thread, as the rules bind only it and its heirs."""
    _yield_to_the_solver()
    _limit(resource.RLIMIT_FSIZE, blueprint.file_mb)
    _limit(resource.RLIMIT_CORE, 0)
    memory = _took(lambda: _limit(resource.RLIMIT_AS, blueprint.memory_mb))
    mounts = _took(lambda: linux.private_mounts(folder.path, blueprint.file_mb))
    _move_in(folder.work)
    _took(lambda: linux.prctl(linux.SET_NO_NEW_PRIVS, 1))
    _took(linux.drop_capabilities)
    _took(lambda: linux.prctl(linux.SET_PDEATHSIG, signal.SIGKILL))
    filtered = _took(linux.filter_system_calls)
    if version := linux.landlock_version():
        writable = [str(folder.path), "/dev/null", "/dev/zero", *(["/dev/shm"] if mounts else [])]
        linux.landlock(version, [*blueprint.readable, "/proc/self"], writable)

    guards = {
        f"memory ({blueprint.memory_mb} MB)": memory,
        f"file size ({blueprint.file_mb} MB)": True,
        "file access": version > 0,
        "file modes": mounts,
        "GPU devices": version > 0,
        "TCP": filtered or version >= linux.TCP_SINCE,
        "UDP": filtered,
        "Unix sockets": version >= linux.UNIX_SOCKETS_SINCE,
        "signals": version >= linux.SIGNALS_SINCE,
        "detached processes": filtered,
    }
    held = ", ".join(name for name, holds in guards.items() if holds)
    loose = ", ".join(name for name, holds in guards.items() if not holds)
    means = f"Landlock {version}" if version else "No Landlock"
    return f"{means}; confined: environment, {held}" + (f"; NOT confined: {loose}" if loose else "")


def _took(step: Callable[[], object]) -> bool:
    try:
        step()
    except (OSError, ValueError):
        return False
    return True


def _limit(kind: int, megabytes: int) -> None:
    hard = resource.getrlimit(kind)[1]
    size = megabytes << 20 if hard == resource.RLIM_INFINITY else min(megabytes << 20, hard)
    resource.setrlimit(kind, (size, size))


def _yield_to_the_solver() -> None:
    """Last in line for a core, and first to go when the machine runs out of memory."""
    os.nice(10)
    if sys.platform == "linux":
        _took(lambda: os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0)))
        _took(lambda: Path("/proc/self/oom_score_adj").write_text("1000"))


def _move_in(work: Path) -> None:
    os.chdir(work)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(work)
