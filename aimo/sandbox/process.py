"""The solver's handles on the warm parent and on the kernel processes that it forks."""

import asyncio
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import zmq.asyncio
from jupyter_client.asynchronous.client import AsyncKernelClient

from aimo.errors import AimoError
from aimo.sandbox import output, view
from aimo.sandbox.parent import kill_group
from aimo.sandbox.wire import SHELL_PORT, Blueprint, Event, Folder, encode, removal

# The package's folder may be a checkout, so it is on the path only for that one import.
_BOOT = (
    "import sys; sys.path.insert(0, sys.argv.pop()); import aimo; del sys.path[0]; "
    "from aimo.sandbox.parent import main; main()"
)


class Process:
    """One kernel process that is up. `ended` says how it ended, once it has."""

    def __init__(self, ready: Event, folder: Folder, context: zmq.asyncio.Context) -> None:
        self.pid = ready.pid
        self.confinement = ready.detail
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._output = folder.output.open("r+b", buffering=0)
        self._client = AsyncKernelClient(
            context=context, transport="ipc", ip=folder.sockets, shell_port=SHELL_PORT
        )
        self._client.session.key = b""
        self._channel = self._client.shell_channel

    async def execute(self, code: str) -> bool:
        """Whether the code ran without an error. If the process dies, this never returns."""
        self._output.truncate(0)
        request = self._client.execute(code, allow_stdin=False, stop_on_error=False)
        while True:
            reply = await self._channel.get_msg()
            if reply["parent_header"].get("msg_id") == request:
                return bool(reply["content"]["status"] == "ok")

    def printed(self, chars: int) -> str:
        return output.read(self._output.fileno(), chars)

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


class WarmParent:
    """Started as a new program, so that nothing of the solver's is in a kernel's memory."""

    def __init__(self, blueprint: Blueprint, context: zmq.asyncio.Context) -> None:
        self._root = Path(blueprint.root)
        self._context = context
        self._starting: dict[str, asyncio.Future[Process]] = {}
        self._running: dict[str, Process] = {}
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, str(view.PACKAGE_HOME)],
                env=view.environment([Path(entry) for entry in blueprint.import_path]),
                cwd="/",
                stdin=theirs.fileno(),
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,
            )
        self._requests: asyncio.Queue[bytes] = asyncio.Queue()
        self._requests.put_nowait(encode(blueprint))
        self.alive = True
        self.done = asyncio.create_task(self._converse())

    def fork(self) -> asyncio.Future[Process]:
        name = secrets.token_hex(6)
        self._starting[name] = asyncio.get_running_loop().create_future()
        self._requests.put_nowait(f"{name}\n".encode())
        return self._starting[name]

    def stop(self) -> None:
        """The parent ends its kernels and exits; `done` follows."""
        self.alive = False
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    async def _converse(self) -> None:
        reader, writer = await asyncio.open_connection(sock=self._socket)
        sender = asyncio.create_task(self._send(writer))
        try:
            with suppress(ConnectionError):
                async for line in reader:
                    self._handle(Event(**json.loads(line)))
        finally:
            self.alive = False
            sender.cancel()
            writer.close()
            for process in self._running.values():
                process.send_signal(signal.SIGKILL)
                process.note_end("its parent process ended")
            await asyncio.to_thread(self._bury)
            for name in list(self._starting):
                self._fail(name, f"their parent process ended with status {self._popen.returncode}")
            self._log.close()

    async def _send(self, writer: asyncio.StreamWriter) -> None:
        while True:
            writer.write(await self._requests.get())

    def _handle(self, event: Event) -> None:
        if event.kind == "ended":
            if process := self._running.pop(event.name, None):
                process.note_end(event.detail)
            elif event.name in self._starting:
                self._fail(event.name, event.detail)
        elif self._starting[event.name].cancelled():
            kill_group(event.pid)
        else:
            try:
                process = Process(event, Folder(self._root / event.name), self._context)
            except (OSError, zmq.ZMQError) as error:
                kill_group(event.pid)
                self._fail(event.name, str(error))
            else:
                self._running[event.name] = process
                self._starting.pop(event.name).set_result(process)

    def _fail(self, name: str, cause: str) -> None:
        if not (future := self._starting.pop(name)).cancelled():
            log = output.clip(output.read(self._log.fileno(), 2000), 2000)
            future.set_exception(AimoError(f"Python kernels do not start: {cause}\n{log}".strip()))

    def _bury(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(2)
        self._popen.kill()
        self._popen.wait()
        if os.path.lexists(self._root):
            subprocess.run(removal(self._root), check=False)
