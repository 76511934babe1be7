"""The solver's connection to one kernel process: its requests, output and signals."""

import asyncio
import os
import signal
from contextlib import suppress
from typing import BinaryIO

import zmq.asyncio
from jupyter_client.asynchronous.client import AsyncKernelClient

from aimo.sandbox import output, procfs
from aimo.sandbox.messages import (
    SHELL_PORT,
    KernelFolder,
    ServerEvent,
)
from aimo.sandbox.server_loop import kill_group


def _signal_each(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class KernelProcess:
    """A running kernel process. The future `ended` resolves to the cause of its end."""

    def __init__(
        self, ready: ServerEvent, folder: KernelFolder, file: BinaryIO, context: zmq.asyncio.Context
    ) -> None:
        self.pid = ready.pid
        self.confinement = ready.detail
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._output = file
        self._before_cell: list[str] = []
        self._client = AsyncKernelClient(
            context=context, transport="ipc", ip=folder.sockets, shell_port=SHELL_PORT
        )
        self._client.session.key = b""
        self._channel = self._client.shell_channel

    async def execute(self, code: str, silent: bool = False) -> bool:
        """Runs code and returns whether it succeeded.

        If the process dies, this never returns. Silent code does not count as a cell.
        """
        if not silent:
            self._output.truncate(0)
            self._before_cell = procfs.entries()
        request = self._client.execute(code, silent, allow_stdin=False, stop_on_error=False)
        while True:
            reply = await self._channel.get_msg()
            if reply["parent_header"].get("msg_id") == request:
                return bool(reply["content"]["status"] == "ok")

    async def wait(self, reply: asyncio.Task[bool], seconds: float) -> bool:
        """Waits for a reply or for the process's end, and says whether either came in time."""
        either: list[asyncio.Future[bool] | asyncio.Future[str]] = [reply, self.ended]
        done, _ = await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return bool(done)

    def printed(self, chars: int) -> str:
        return output.read(self._output.fileno(), chars)

    def interrupt(self) -> None:
        """Interrupts the cell and its processes, but not those of earlier cells."""
        if not procfs.AVAILABLE:
            self.send_signal(signal.SIGINT)
        elif not self.ended.done():
            _signal_each([self.pid, *self._cell_processes()], signal.SIGINT)

    def kill_cell_processes(self) -> bool:
        """Kills the processes that the last cell started, and says whether there were any."""
        _signal_each(pids := self._cell_processes(), signal.SIGKILL)
        return bool(pids)

    def _cell_processes(self) -> list[int]:
        """The live processes that are new since the cell began and descend from no older child."""
        group = procfs.stats(procfs.groups({self.pid}).get(self.pid, []))
        group.pop(self.pid, None)
        older = set(self._before_cell)

        def is_new(pid: int) -> bool:
            while pid in group and str(pid) not in older:
                pid = group[pid].parent
            return pid not in group

        return [pid for pid, stat in group.items() if stat.state != "Z" and is_new(pid)]

    def send_signal(self, number: signal.Signals) -> None:
        if not self.ended.done():
            kill_group(self.pid, number)

    def close(self) -> None:
        self.send_signal(signal.SIGKILL)
        self.note_end("closed")
        self._channel.close()
        self._output.close()

    def note_end(self, how: str) -> None:
        if not self.ended.done():
            self.ended.set_result(how)
