"""Replays the Python cells of recorded conversations, and counts those with the recorded output.

python -m benchmarks.recorded_cells DATA/conversations.jsonl [--show]
"""

import argparse
import asyncio
import json
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from aimo.config.settings import Settings
from aimo.sandbox.kernel import Cell
from aimo.sandbox.output import CUT
from aimo.sandbox.pool import KernelPool
from benchmarks.conversations import read_conversations

SAME = "same output"
_ERROR = re.compile(r"^[\w.]*?(\w*(?:Error|Exception|Interrupt))\b", re.MULTILINE)
_CHANCE = re.compile(r"\brandom\b|\btime\b|timeit")
_ADDRESS = re.compile("0x[0-9a-f]{8,}")


@dataclass(frozen=True)
class RecordedCell:
    code: str
    output: str


@dataclass(frozen=True)
class ReplayedCell:
    recorded: RecordedCell
    cell: Cell
    kind: str


def read(path: Path) -> list[list[RecordedCell]]:
    """The cells of each conversation."""
    return [
        [
            RecordedCell(code.text, output.text)
            for code, output in pairwise(attempt.messages)
            if (code.kind, output.kind) == ("code", "output")
        ]
        for attempt in read_conversations(path)
    ]


def classify(recorded: RecordedCell, cell: Cell, earlier: list[ReplayedCell]) -> str:
    theirs = recorded.output.strip()
    ours = cell.printed.strip()
    if cell.timed_out:
        return "slow"
    if ours == theirs or (not ours and theirs.startswith("[WARN] No output")):
        return SAME
    head, cut, tail = ours.partition(CUT)
    if cut and theirs.startswith(head) and theirs.endswith(tail):
        return "same head and tail of a long output"
    if cell.failed and _ERROR.findall(ours)[-1:] == _ERROR.findall(theirs)[-1:] != []:
        return "same error, other wording"
    if not cell.failed and "Traceback (most recent call last)" in theirs:
        return "recorded an error that does not occur here"
    if _CHANCE.search(recorded.code) or _ADDRESS.search(theirs):
        return "random, timing or an address"
    if any(before.cell.timed_out for before in earlier):
        return "after a slow cell"
    return "different"


async def replay(conversations: list[list[RecordedCell]], settings: Settings) -> list[ReplayedCell]:
    at_once = asyncio.Semaphore(settings.workers)

    async def one(cells: list[RecordedCell]) -> list[ReplayedCell]:
        done: list[ReplayedCell] = []
        async with at_once:
            kernel = await pool.acquire()
            for recorded in cells:
                cell = await kernel.run(recorded.code)
                done.append(ReplayedCell(recorded, cell, classify(recorded, cell, done)))
            kernel.close()
        return done

    async with KernelPool(settings) as pool:
        return [each for done in await asyncio.gather(*map(one, conversations)) for each in done]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conversations", type=Path)
    parser.add_argument("--show", action="store_true", help="print each cell that differs")
    args = parser.parse_args()
    results = asyncio.run(replay(read(args.conversations), Settings(workers=2)))
    for result in results:
        if args.show and result.kind != SAME:
            texts = {"recorded": result.recorded.output, "ours": result.cell.output}
            print(json.dumps({"kind": result.kind, "code": result.recorded.code} | texts))
    for kind, count in Counter(result.kind for result in results).most_common():
        print(f"{count:5}  {kind}")
    print(f"{len(results):5}  cells in all")


if __name__ == "__main__":
    main()
