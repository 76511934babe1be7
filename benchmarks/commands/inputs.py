"""The files that the jobs read, and the chat server that they talk to."""

import json
import random
import re
from itertools import count, cycle, islice

import polars as pl

from aimo.answers.boxes import last_box
from benchmarks.grading import read_rows, simulated_forms
from benchmarks.harness import QuickChat, Workload
from tests.scripted_chat import Reply

VOTE = """
import asyncio

class CFG:
    def vote(attempts):
        return max(attempts, key=lambda attempt: attempt.tokens).answer

    def stop(attempts):
        return len(attempts) == 8
"""
METHOD = """
    async def method(run):
        await asyncio.gather(*(run.attempt() for _ in range(8)))
"""
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "json": pl.DataFrame.write_json,
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
}


class Inputs(QuickChat):
    """Makes each file from MATH's test set, whose rows repeat under new ids where they run out."""

    def __init__(self, math, folder):
        super().__init__(Workload())
        self.context, self.folder = 262_144, folder
        self.rows = [row | {"answer": last_box(row["solution"])} for row in read_rows(math)]
        random.Random(0).shuffle(self.rows)
        draws = random.Random(0)
        self.forms = [simulated_forms(draws, row["answer"]) for row in self.rows]
        self.numbers = count(2)
        self.next_forms = [cycle(forms) for forms in self.forms]
        (folder / "ideas.py").write_text(VOTE + METHOD)
        (folder / "vote.py").write_text(VOTE)

    def write(self, name):
        """Writes the file whose name gives its kind, its size and its format, as math100.csv."""
        kind, size, suffix = re.fullmatch(r"([a-z]+)(\d+)\.(\w+)", name).groups()
        size, path = int(size), self.folder / name
        rows = [
            {"id": number, "problem": f"Form {number % len(self.rows)}. {row['problem']}"}
            | {"solution": row["solution"], "answer": row["answer"]}
            for number, row in enumerate(islice(cycle(self.rows), size))
        ]
        if kind == "forms":
            pairs = zip((row["answer"] for row in rows), self.forms, strict=False)
            path.write_text(json.dumps([[truth, sorted({*forms})] for truth, forms in pairs]))
            return
        if kind == "sums":
            rows = [{"id": n, "problem": f"Problem {n}", "answer": 42} for n in range(size)]
        elif kind == "rivals":
            rows = [{"problem": "Differ.", "answer": "1/2"}] * size
        elif kind in ("turns", "tokens"):
            rows = [{"problem": f"Take {size} {kind}.", "answer": 42}]
        unwanted = {"math": ["solution"], "worked": ["answer"], "blind": ["solution", "answer"]}
        WRITERS[suffix](pl.DataFrame(rows).drop(unwanted.get(kind, [])), path)

    def reply(self, request):
        self.requests.clear()
        self.workload = Workload()
        match request.messages[1]["content"].replace(".", " ").split(maxsplit=3):
            case ["Form", number, *_]:
                return Reply(f"\\boxed{{{next(self.next_forms[int(number)])}}}")
            case ["Differ", *_]:
                return Reply(f"\\boxed{{{next(self.numbers)}\\sqrt{{2}}}}")
            case ["Take", size, "tokens", *_]:
                self.workload = Workload(tokens=int(size))
            case ["Take", size, "turns", *_]:
                self.workload = Workload(tokens=400)
                if (turn := len(request.messages) // 2) < int(size):
                    return Reply(calls=[f"print(6 * 7)  # {turn}"])
        return Reply(r"\boxed{42}")

    async def _send(self, *exchange):
        """Varies the reasoning, which the solver would otherwise end as a loop."""
        response, words = await super()._send(*exchange), (f"≤{n}".encode() for n in count())
        response.body = re.sub(rb'(?<=ning": " )so', lambda _: next(words), response.body)
        return response
