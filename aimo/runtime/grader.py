"""Compares closed forms in confined kernels. docs/grading.md gives the rules."""

import asyncio
import json
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from importlib.resources import files
from pathlib import Path
from typing import Self

from aimo.answers.arithmetic import is_plain, quick_verdict
from aimo.answers.structure import Node, parse
from aimo.config.settings import Settings
from aimo.errors import AimoError
from aimo.records import Answer
from aimo.sandbox.kernel import Kernel
from aimo.sandbox.pool import KernelPool

_log = logging.getLogger(__name__)

_KERNELS = 2  # so that one slow answer does not hold up the others
_CPU_SECONDS = 2  # for one question; CPU time, so that a busy machine grades as an idle one does
_WALL_SECONDS = 60
_MEMORY_MB = 2048
_OUTPUT_CHARS = 50_000  # room for an estimate of every part of the longest answer

_Question = tuple[str, *tuple[Node, ...]]


def _setup_cell() -> str:
    """A kernel can't read this package, so the modules that it needs go to it as source."""
    lines = ["import sys, types"]
    for name in ("expressions", "equivalence"):
        source = files("aimo.answers").joinpath(f"{name}.py").read_text("utf-8")
        lines.append(f"module = sys.modules['aimo.answers.{name}'] = types.ModuleType('{name}')")
        lines.append(f"exec({source!r}, vars(module))")
    return "\n".join([*lines, "respond = module.respond"])


class Grader:
    """An async context manager. Its kernels start at the first comparison that needs one."""

    def __init__(self, settings: Settings, hidden: Sequence[Path] = ()) -> None:
        self._settings = Settings(
            workers=1,
            jupyter_timeout=_WALL_SECONDS,
            sandbox_timeout=max(settings.sandbox_timeout, _WALL_SECONDS),
            kernel_memory_mb=_MEMORY_MB,
            output_chars=_OUTPUT_CHARS,
            allow_unconfined=settings.allow_unconfined,
        )
        self._hidden = hidden
        self._trees: dict[Answer, Node] = {}
        self._estimates: dict[str, complex] = {}  # by an expression's text
        self._verdicts: dict[_Question, asyncio.Task[bool]] = {}
        self._pool: KernelPool | None = None
        self._idle: list[Kernel] = []
        self._slots = asyncio.Semaphore(_KERNELS)
        self._opening = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        pending = [task for task in self._verdicts.values() if task.cancel()]
        try:
            await asyncio.gather(*pending, return_exceptions=True)
        finally:
            while self._idle:
                self._idle.pop().close()
            await self._stack.aclose()

    async def start(self) -> None:
        """Starts a kernel now, and raises AimoError with the cause if it can't grade."""
        if not await self._ask("same", parse("0.5"), parse(r"\frac{1}{2}")):
            raise AimoError("The grader does not work: it finds that 0.5 is not 1/2")

    async def same(self, one: Answer, other: Answer) -> bool:
        """Whether two answers should pool their votes. Their order does not matter."""
        return await self._compare("same", *sorted((one, other), key=repr))

    async def matches(self, answer: Answer, truth: Answer) -> bool:
        """Like `same`, but the answer may leave out the truth's percent sign or round brackets."""
        return await self._compare("matches", answer, truth)

    async def gradable(self, truth: Answer) -> bool:
        """Whether the truth is a value, a word or a name, rather than prose."""
        return isinstance(truth, int) or await self._readable(self._tree(truth))

    async def _compare(self, question: str, one: Answer, other: Answer) -> bool:
        if one == other or (isinstance(one, int) and isinstance(other, int)):
            return one == other
        trees = self._tree(one), self._tree(other)
        if trees[0] == trees[1]:
            return True
        # Each is first evaluated alone, so that a slow one is known and never sent again.
        if not (await self._readable(trees[0]) and await self._readable(trees[1])):
            return False
        verdict = quick_verdict(*trees, self._estimates)
        return await self._ask(question, *trees) if verdict is None else verdict

    def _tree(self, answer: Answer) -> Node:
        if answer not in self._trees:
            self._trees[answer] = parse(answer)
        return self._trees[answer]

    async def _readable(self, tree: Node) -> bool:
        return is_plain(tree) or (tree.kind != "prose" and await self._ask("readable", tree))

    async def _ask(self, name: str, *trees: Node) -> bool:
        """Callers share one task for a question, which outlives any that is cancelled."""
        if self._closed:
            raise AimoError("The grader is closed")
        question: _Question = (name, *trees)
        if question not in self._verdicts:
            task = self._verdicts[question] = asyncio.create_task(self._decide(question))
            task.add_done_callback(lambda _: self._forget_failure(question))
        return await asyncio.shield(self._verdicts[question])

    def _forget_failure(self, question: _Question) -> None:
        task = self._verdicts[question]
        if task.cancelled() or task.exception():
            del self._verdicts[question]

    async def _decide(self, question: _Question) -> bool:
        code = f"respond({json.dumps(question)!r}, {_CPU_SECONDS})"
        async with self._slots:
            for _ in range(_KERNELS + 1):  # any kernel may have died while it was idle
                kernel = self._idle.pop() if self._idle else await self._new_kernel()
                cell = None
                try:
                    cell = await kernel.run(code)
                finally:
                    if cell and not cell.failed:
                        self._idle.append(kernel)
                    else:
                        kernel.close()
                if cell.output.startswith("?"):
                    _log.debug("%s: %s", question, cell.output)
                    return not cell.failed and self._read_verdict(cell.output)
            raise AimoError(f"The grader's kernels do not answer: {cell and cell.output}")

    def _read_verdict(self, output: str) -> bool:
        *_, before, verdict = ["", *output.splitlines()]
        if verdict == "1" and before.startswith('{"'):
            self._estimates |= {text: complex(value) for text, value in json.loads(before).items()}
        return verdict == "1"

    async def _new_kernel(self) -> Kernel:
        async with self._opening:
            if not self._pool:
                pool = KernelPool(self._settings, self._hidden)
                self._pool = await self._stack.enter_async_context(pool)
        kernel = await self._pool.acquire()
        cell = await kernel.run(_setup_cell())
        if cell.failed:
            kernel.close()
            cause = cell.output.strip().splitlines()[-1]
            raise AimoError(f"Closed forms are graded by math-verify, which does not load: {cause}")
        return kernel
