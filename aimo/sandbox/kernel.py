"""One attempt's kernel: runs cells under a deadline and words the result for the model."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from aimo.config.settings import Settings
from aimo.errors import AimoError
from aimo.sandbox.kernel_process import KernelProcess
from aimo.sandbox.output import clip
from aimo.text import encodable

NO_OUTPUT = "[No output. Use print() to see a value.]"
_LOST = "All variables, functions and imports are gone."
_INTERRUPT_SECONDS = 0.5  # for a cell to stop: once before its processes are killed, once after
_CLEAN_UP_SECONDS, _POLL_SECONDS = 3.0, 0.02
_STOP_LATE_WORK = "__import__('IPython').get_ipython().late_work.stop()"


@dataclass(frozen=True)
class Cell:
    """The result of running one cell."""

    output: str  # what the model is shown: `printed`, and notes on what happened
    failed: bool
    timed_out: bool
    restarted: bool = False  # the kernel was replaced during or before it, losing the variables
    printed: str = field(default="", compare=False)  # prints, the last value and any traceback


class Kernel:
    """Runs one attempt's cells, replacing the kernel process if it dies or will not stop."""

    def __init__(
        self,
        process: KernelProcess,
        replace: Callable[[], Awaitable[KernelProcess]],
        settings: Settings,
    ) -> None:
        self._process = process
        self._replace = replace
        self._settings = settings
        self._closed = False
        self._has_state = False

    @property
    def pid(self) -> int:
        return self._process.pid

    async def run(self, code: str) -> Cell:
        """Runs one cell. Cancelling it ends the process, since the cell may never stop."""
        notes = []
        if restarted := self._process.ended.done() and self._has_state:
            cause = self._process.ended.result()
            notes.append(f"[The kernel was restarted before this cell ({cause}). {_LOST}]")
        if self._process.ended.done():
            try:
                await self._renew()
            except AimoError as error:
                text = self._text(str(error), ["[The cell did not run.]"])
                return Cell(text, failed=True, timed_out=False, restarted=restarted)

        process, limit = self._process, self._settings.jupyter_timeout
        self._has_state = True
        reply = asyncio.create_task(process.execute(encodable(code)))
        try:
            if timed_out := not await self._process.wait(reply, limit):
                await self._interrupt(reply)
            printed = "" if self._closed else process.printed(self._settings.output_chars)
            answered = reply.done() and not process.ended.done()
            kept = answered and (not timed_out or await self._stop_late_work())
        except asyncio.CancelledError:
            process.send_signal(signal.SIGKILL)
            process.note_end("cancelled")
            raise
        finally:
            reply.cancel()
        if self._closed:
            return Cell("[The kernel was closed.]", failed=True, timed_out=False)

        if timed_out:
            fate = "Variables are kept." if kept else f"The kernel was restarted. {_LOST}"
            if answered and not kept:
                fate = f"Its threads or processes would not stop. {fate}"
            notes.append(f"[Timed out after {limit:g} seconds. {fate}]")
        elif not kept:
            notes.append(f"[The kernel died ({process.ended.result()}) and was restarted. {_LOST}]")
        self._has_state = kept
        if not kept:
            process.close()
        failed = timed_out or not (kept and reply.result())
        printed_part = clip(printed, self._settings.output_chars)
        return Cell(
            self._text(printed, notes), failed, timed_out, restarted or not kept, printed_part
        )

    def close(self) -> None:
        """Kills the kernel and its descendants without waiting. Its folder is removed later."""
        self._closed = True
        self._process.close()

    async def _interrupt(self, reply: asyncio.Task[bool]) -> None:
        self._process.interrupt()
        if not await self._process.wait(reply, _INTERRUPT_SECONDS):
            self._process.kill_cell_processes()  # the cell may be waiting for them
            await self._process.wait(reply, _INTERRUPT_SECONDS)

    async def _stop_late_work(self) -> bool:
        """Ends all that an interrupted cell left running, and says whether that worked."""
        process = self._process

        async def stop() -> bool:
            process.kill_cell_processes()  # first, since threads may be waiting for them
            if not await process.execute(_STOP_LATE_WORK, silent=True):
                return False
            while process.kill_cell_processes():
                await asyncio.sleep(_POLL_SECONDS)
            return True

        stopping = asyncio.create_task(stop())
        try:
            await self._process.wait(stopping, _CLEAN_UP_SECONDS)
            return stopping.done() and not process.ended.done() and stopping.result()
        finally:
            stopping.cancel()

    async def _renew(self) -> None:
        self._process.close()
        if not self._closed:
            self._process = await self._replace()
        if self._closed:
            self._process.close()
            raise AimoError("The kernel was closed.")

    def _text(self, printed: str, notes: list[str]) -> str:
        parts = [printed.rstrip("\n")] if printed.strip() else []
        text = "\n".join(parts + notes) if notes else printed if parts else NO_OUTPUT
        chars = self._settings.output_chars
        if len(text) > chars and notes:  # the notes must survive whole
            ending = "\n" + "\n".join(notes)
            text = clip(text.removesuffix(ending), max(chars - len(ending), 0)) + ending
        return clip(text, chars)
