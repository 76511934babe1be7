"""Starts vLLM as a child process, restarts it when it fails, and ends it."""

import asyncio
import logging
import shlex
import socket
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path

from aimo.config.settings import Settings
from aimo.errors import AimoError
from aimo.serving import command, watchdog
from aimo.serving.checkpoint import Checkpoint
from aimo.serving.fallbacks import Cause, Fallbacks
from aimo.serving.install import Installation, Installer
from aimo.serving.launch_log import LaunchLog
from aimo.serving.server import ModelCard, Server, ServerFault
from aimo.serving.weights import prefetching

log = logging.getLogger(__name__)

_PROBE_SECONDS = 20
_RELAPSE_SECONDS = 900  # a second failure within this time is put down to the flags


@dataclass(frozen=True)
class Launch:
    """Describes a vLLM that has just started."""

    version: tuple[int, ...]
    arguments: Sequence[str]
    card: ModelCard
    log: LaunchLog


class LaunchError(AimoError):
    def __init__(self, message: str, cause: Cause) -> None:
        super().__init__(message)
        self.cause = cause


class Engine:
    """Keeps one vLLM running.

    Each start takes a free port, unless `port` is given. After it the engine points `server` at
    that port and awaits `on_start`, before `ready` returns.
    """

    def __init__(
        self,
        settings: Settings,
        model: Checkpoint,
        server: Server,
        installers: Sequence[Installer],
        log_path: Path,
        notify: Callable[[str], None],
        on_start: Callable[[Launch], Awaitable[None]],
        port: int = 0,
    ) -> None:
        self._settings = settings
        self._model = model
        self._port = port
        self._server = server
        self._log_path = log_path
        self._notify = notify
        self._installers = installers
        self._installations: dict[int, Installation] = {}
        self._on_start = on_start
        self._fallbacks = Fallbacks(settings.profile, len(installers))
        self._log_start = 0  # where the latest launch's output begins
        self._process: asyncio.subprocess.Process | None = None
        self._settled = asyncio.Event()  # it is up, or the latest restart has failed
        self._suspected = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            await self._start()
            self._settled.set()
            supervisor = asyncio.create_task(self._supervise())
            try:
                yield
            finally:
                supervisor.cancel()
                await asyncio.wait([supervisor])
        finally:
            await self._stop()

    @property
    def restarting(self) -> bool:
        return not self._settled.is_set()

    async def ready(self) -> None:
        """Waits until a restart that is under way has ended."""
        await self._settled.wait()

    def suspect(self) -> None:
        """Has the engine checked for a hang, because a request to it has failed."""
        self._suspected.set()

    async def _supervise(self) -> None:
        failed_at = -inf
        while True:
            event = await self._failure()
            self._settled.clear()
            again, failed_at = time.monotonic() - failed_at < _RELAPSE_SECONDS, time.monotonic()
            out_of_memory = self._read_log().cause is Cause.MEMORY
            if again or out_of_memory:  # flags that start, but do not hold up under load
                self._fallbacks.renew()
                self._fallbacks.advance(Cause.MEMORY if out_of_memory else Cause.UNDER_LOAD)
                failed_at = -inf
            event += ", out of memory" if out_of_memory else ""
            self._notify(f"vLLM {event}; restarting it with {self._describe()}.")
            while not await self._restart():
                await self._suspected.wait()  # the next request that fails brings another try

    async def _restart(self) -> bool:
        self._settled.clear()
        try:
            await self._start()
        except AimoError as failure:
            self._notify(str(failure))
            return False
        finally:
            self._suspected.clear()
            self._settled.set()
        self._notify("vLLM is back.")
        return True

    def _describe(self) -> str:
        installation, flags = self._fallbacks.step
        packages = ", on the fallback installation" if installation else ""
        dropped = self._settings.engine_args and not flags.tuned
        return f"{flags.value}{packages}{', without engine_args' if dropped else ''}"

    async def _failure(self) -> str:
        assert self._process
        causes = [asyncio.create_task(self._process.wait()), asyncio.create_task(self._hang())]
        try:
            await asyncio.wait(causes, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for cause in causes:
                cause.cancel()
        status = self._process.returncode
        return "stopped generating" if status is None else f"exited with status {status}"

    async def _hang(self) -> None:
        """Returns once a suspected engine has failed two probes in a row."""
        name = command.served_name(self._settings)
        seconds = min(self._settings.stall_timeout, _PROBE_SECONDS)
        failures = 0
        while failures < 2:
            if not failures:
                await self._suspected.wait()
                self._suspected.clear()
            failures = 0 if await self._server.responds(name, seconds) else failures + 1
            await asyncio.sleep(0.5)

    async def _start(self) -> None:
        """Tries the current step and then its fallbacks, until vLLM starts or none is left."""
        failures: list[Exception] = []
        self._fallbacks.renew()
        await self._stop()
        free_port(self._port)  # no flags would help with a port that is taken
        with prefetching(self._model.folder) as reading:
            while True:
                try:
                    await self._launch(await self._install(), reading)
                    return
                except (AimoError, OSError) as failure:
                    failures.append(failure)
                    cause = failure.cause if isinstance(failure, LaunchError) else Cause.UNKNOWN
                    if not self._fallbacks.advance(cause):
                        break
                    self._notify(f"{failure}\nTrying {self._describe()}.")
        await self._stop()
        if self._process is None:  # no installation would do, so no flags were tried
            raise AimoError(str(failures[0]))
        raise AimoError(f"vLLM did not start with any flags. At the first try: {failures[0]}")

    async def _install(self) -> Installation:
        index = self._fallbacks.step.installation
        if index not in self._installations:
            try:
                self._installations[index] = await asyncio.to_thread(self._installers[index])
            except (AimoError, OSError) as error:
                raise LaunchError(str(error), Cause.INSTALL) from error
        return self._installations[index]

    async def _launch(self, installation: Installation, reading: Callable[[], bool]) -> None:
        await self._stop()
        flags = self._fallbacks.step.flags
        version = await asyncio.to_thread(installation.version)
        if reason := self._model.too_new_for(version):
            raise LaunchError(reason, Cause.INSTALL)
        port = self._port or free_port()
        arguments = command.arguments(self._settings, flags, version, self._model, port)
        line = [installation.python, *arguments]
        log.info("Starting vLLM with %s; its log is %s.", flags.value, self._log_path)
        self._log_path.parent.mkdir(parents=True, exist_ok=True)
        with self._log_path.open("ab", buffering=0) as output:
            with suppress(OSError):  # a full disk must not keep the engine down
                output.write(f"$ {shlex.join(line)}\n".encode())
            self._log_start = output.tell()
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", watchdog.__file__, *line),
                stdin=asyncio.subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=command.environment(self._settings, flags, version, installation),
                start_new_session=True,
            )
        self._server.url = f"http://127.0.0.1:{port}/v1"
        card = await self._await_server(self._process, reading)
        await self._on_start(Launch(version, arguments, card, self._read_log()))

    async def _await_server(
        self, process: asyncio.subprocess.Process, reading: Callable[[], bool]
    ) -> ModelCard:
        seconds = self._settings.server_timeout
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds) as limit:
                while process.returncode is None:
                    if reading():  # a slow disk is not the engine's fault
                        limit.reschedule(asyncio.get_running_loop().time() + seconds)
                    with suppress(ServerFault):
                        if cards := await self._server.models():
                            return cards[0]
                    await asyncio.sleep(0.1)
        output = self._read_log()
        event, cause = f"exited with status {process.returncode}", output.cause
        if process.returncode is None:
            event = f"was not ready within server_timeout ({seconds:g} s)"
            cause = Cause.TIMEOUT if cause is Cause.UNKNOWN else cause
        raise LaunchError(f"vLLM {event}. From {self._log_path}:\n{output.summary()}", cause)

    async def _stop(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()
            with suppress(TimeoutError):  # a process that is stuck in the driver can't be killed
                await asyncio.wait_for(self._process.wait(), 60)

    def _read_log(self) -> LaunchLog:
        return LaunchLog.read(self._log_path, self._log_start)


def free_port(port: int = 0) -> int:
    """Returns `port` if nothing listens on it, or for 0 any free port of the loopback address."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            raise AimoError(f"vLLM can't listen on port {port}: {error.strerror}.") from None
        return int(probe.getsockname()[1])
