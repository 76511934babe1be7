"""What the solver and the warm parent tell each other, as lines of JSON."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

SHELL_PORT = 1


@dataclass(frozen=True)
class Blueprint:
    """How kernels are made. It is the first line sent; each later one names a kernel to fork."""

    root: str
    import_path: list[str]
    readable: list[str]
    output_chars: int
    mpmath_digits: int
    memory_mb: int
    file_mb: int


@dataclass(frozen=True)
class Event:
    """A kernel is ready (`detail` says how it is confined) or has ended (it says how)."""

    kind: Literal["ready", "ended"]
    name: str
    pid: int
    detail: str


@dataclass(frozen=True)
class Folder:
    """All that one kernel has on disk."""

    path: Path

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def output(self) -> Path:
        return self.path / "output"

    @property
    def sockets(self) -> str:
        return str(self.path / "ipc")


def encode(message: Blueprint | Event) -> bytes:
    return json.dumps(asdict(message)).encode() + b"\n"


def removal(folder: Path) -> list[str]:
    """A command that removes a folder, however deep it is and whatever modes its files have."""
    script = 'rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }'
    return ["/bin/sh", "-c", f"({script}) 2>/dev/null", str(folder)]
