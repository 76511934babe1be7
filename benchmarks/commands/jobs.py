"""What is timed. In each line, N stands for the size and OUT for a new folder."""

from dataclasses import dataclass

from tests.support import ONE

RECORD = {"preset": "record"}
RIVALS = RECORD | {"attempts": "N", "max_attempts": "N", "answers": "math"}
MOSTLY = "sum(bool(each.right) for each in results) > N / 2"
TOKENS = "results[0].tokens"
MATH_VERIFY = """
import json
from math_verify import parse, verify
for truth, forms in json.load(open("formsN.json")):
    gold = parse(f"\\\\boxed{{{truth}}}")
    [verify(gold, parse(f"\\\\boxed{{{form}}}")) for form in forms]
"""
PREDICT = """
import polars as pl
from aimo_solver import predict
for number in range(N):
    assert predict(pl.Series([number]), pl.Series([f"Problem {number}"]))["answer"][0] == 42
"""
POLARS = {
    "csv": "read_csv(FILE, infer_schema=False)",
    "tsv": "read_csv(FILE, infer_schema=False, separator='\\t')",
    "json": "read_json(FILE)",
    "jsonl": "read_ndjson(FILE)",
    "parquet": "read_parquet(FILE)",
}


@dataclass(frozen=True)
class Job:
    name: str
    sizes: tuple[int, ...] = (0,)
    command: str = ""  # the arguments of `aimo`
    python: str = ""  # a program that does the same
    peer: str = ""  # a program that uses a well-known library
    before: tuple[str, ...] = ()  # commands that make its runs, once and untimed


def solving(name, sizes, file, settings, config=None, check="all(each.right for each in results)"):
    options = "".join(f" --set {field}={value}" for field, value in settings.items())
    options += f" --config {config}" if config else ""
    program = f"""
import aimo
with aimo.Solver({config or settings!r}) as solver:
    results = solver.solve_all(aimo.read_problems({file!r}), "OUT")
assert {check}
"""
    return Job(name, sizes, f"solve {file} --out OUT{options}", program)


def reading(name, kind, suffix):
    file = f"{kind}N.{suffix}"
    return Job(
        name,
        (5000, 50_000),
        f"solve {file} --out OUT --limit 1 --set python=false",
        f"import aimo; assert len(aimo.read_problems({file!r})) == N",
        f"import polars as pl; pl.{POLARS[suffix].replace('FILE', repr(file))}.rows()",
    )


def studying(name, command):
    recorded = "solve sumsN.csv --out recordedN --preset record"
    return Job(name, PROBLEMS, command, before=(recorded,))


PROBLEMS = (100, 1000)
SWEEP = "--out OUT --preset record --sweep temperature=0.4,0.6,0.8,1"
GROUPS = {
    "start": [
        *(
            Job(line, command=line)
            for line in ("--help", "presets", "config", "notebook", "doctor")
        ),
        Job("predict", (5, 50), python=PREDICT),
    ],
    "read": [
        *(reading(suffix, "math", suffix) for suffix in POLARS),
        reading("jsonl, with worked solutions", "worked", "jsonl"),
    ],
    "solve": [
        solving("contest mode", PROBLEMS, "sumsN.csv", {}),
        solving("batch mode", PROBLEMS, "sumsN.csv", {"mode": "batch"}),
        solving("all 8 attempts", PROBLEMS, "sumsN.csv", RECORD),
        solving("own method, vote and stop", PROBLEMS, "sumsN.csv", {}, "ideas.py"),
        Job("sweep of 4", (25, 250), f"solve sumsN.csv {SWEEP}"),
    ],
    "chat": [
        solving("turns of 400 tokens", (13, 128), "turnsN.csv", ONE, check=f"{TOKENS} == 400 * N"),
        solving("tokens in a reply", (12_000, 120_000), "tokensN.csv", ONE, check=f"{TOKENS} == N"),
    ],
    "grade": [
        solving("closed forms in a run", PROBLEMS, "mathN.csv", RECORD, check=MOSTLY),
        solving("different answers to 5 problems", (8, 80), "rivals5.csv", RIVALS, check="results"),
        Job(
            "report --truths",
            PROBLEMS,
            "report unscoredN --truths mathN.csv",
            peer=MATH_VERIFY,
            before=("solve blindN.csv --out unscoredN --preset record --set answers=math",),
        ),
        Job("sweep of 4", (25, 250), f"solve mathN.csv {SWEEP}"),
    ],
    "study": [
        studying("--resume", "solve sumsN.csv --out recordedN --preset record --resume"),
        *(studying(name, f"{name} recordedN") for name in ("report", "replay", "view")),
        studying("compare", "compare recordedN recordedN"),
        studying(
            "replay, sweep of 4", "replay recordedN --set stop=quorum --sweep early_stop=4,3,2,5"
        ),
        studying("replay, own vote", "replay recordedN --config vote.py"),
        *(
            studying(f"export, {suffix}", f"export recordedN --out OUT/rows.{suffix}")
            for suffix in ("csv", "jsonl", "parquet")
        ),
        studying("export, sft", "export recordedN --out OUT/rows.jsonl --format sft"),
    ],
    "simulate": [
        Job("simulate", (30, 300), "simulate --runs N"),
        Job("sweep of 4", (30, 300), "simulate --runs N --sweep early_stop=4,3,2,5"),
    ],
}
