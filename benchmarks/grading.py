"""Measures the grader on published truths and replies. docs/grading.md explains the figures.

python -m benchmarks.grading truths MATH/test.jsonl answerbench.csv
python -m benchmarks.grading cases Math-Verify/tests
python -m benchmarks.grading replies math_cot_100.jsonl
python -m benchmarks.grading speed MATH/test.jsonl
"""

import argparse
import ast
import asyncio
import csv
import json
import random
import re
import time
from contextlib import suppress
from itertools import combinations, pairwise
from pathlib import Path

import psutil

from aimo.answers.boxes import boxes, last_box
from aimo.answers.math import read_math
from aimo.answers.structure import parse
from aimo.config.settings import Settings
from aimo.runtime.grader import Grader


def read_rows(path):
    with path.open(newline="") as lines:
        return list(csv.DictReader(lines) if path.suffix == ".csv" else map(json.loads, lines))


def read_truths(path):
    """Each truth as it is published. A worked solution without a box gives none."""
    found = (row.get("Short Answer") or last_box(row["solution"]) for row in read_rows(path))
    return [truth for truth in found if truth and read_math(truth) is not None]


def boxed(text):
    return read_math(last_box(text) or "")


async def truths(grader, path):
    every = read_truths(path)
    graded = [truth for truth in every if await grader.gradable(truth)]
    print(f"{path}: {len(every)} truths, {len(every) - len(graded)} ungradable")
    print("  ungradable:", *sorted(set(every) - set(graded)), sep="\n    ")
    right = by_value = 0
    for truth in graded:
        answer = boxed(rf"So the answer is \boxed{{{truth}}}.")
        right += answer is not None and await grader.matches(answer, truth)
        by_value += answer is not None and await grader._ask("matches", parse(answer), parse(truth))
    print(f"  its own truth is right: {right} of {len(graded)}; with no shortcut, {by_value}")

    # Truths with the same digits are the likeliest to be confused.
    alike = sorted(set(graded), key=lambda truth: (sorted(re.findall(r"\d", truth)), truth))
    for name, order in (("the next truth", graded), ("a truth with like digits", alike)):
        others = [(a, b) for a, b in pairwise(order) if read_math(a) != read_math(b)]
        equal = [(a, b) for a, b in others if await grader.matches(read_math(b), a)]
        print(f"  {name} is wrong: {len(others) - len(equal)} of {len(others)}")
        for truth, other in equal:
            print(f"    {truth}  ~  {other}")


def stated(text):
    """The boxes of a test's text, or the text if it is one formula. Else it tests extraction."""
    if found := [box.content for box in boxes(text)]:
        return read_math(", ".join(dict.fromkeys(found)))
    formula = re.fullmatch(r"\s*(\$\$?[^$]+\$\$?|[-\d.,/ ]+)\s*", text)
    return formula and read_math(re.sub(r"(?<!\\)\\\\(?=[a-z]{2})", r"\\", formula[1]))


def literal_cases(folder):
    """The (truth, reply, verdict) of each parametrized test, read without running it."""
    for path in sorted(folder.glob("test_*.py")):
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("parametrize"):
                names = ast.literal_eval(call.args[0]).replace(" ", "").split(",")
                for case in call.args[1].elts:
                    values = [getattr(item, "value", None) for item in getattr(case, "elts", [])]
                    row = dict(zip(names, values, strict=False))
                    verdict = row.get("expected", row.get("result"))
                    if row.get("gold") and row.get("pred") and verdict is not None:
                        yield row["gold"], row["pred"], bool(verdict)


async def agreement(grader, path, labelled):
    usable = [case for case in labelled if None not in case[:2]]
    differing = [case for case in usable if await grader.matches(case[1], case[0]) != case[2]]
    print(f"{path}: {len(labelled)} cases, {len(usable)} with an answer on both sides")
    print(f"  agreed: {len(usable) - len(differing)}")
    for truth, answer, verdict in differing:
        print(f"    theirs {verdict}: {truth}  ~  {answer}")


async def cases(grader, folder):
    found = [(stated(gold), stated(pred), right) for gold, pred, right in literal_cases(folder)]
    await agreement(grader, folder, found)


async def replies(grader, path):
    found = [
        (boxed(row["solution"]), boxed(reply), right)
        for row in read_rows(path)
        for reply, right in zip(row["code"], row["score"], strict=True)
    ]
    await agreement(grader, path, found)


def cpu_seconds():
    """Of this process, its kernels, and those that have ended."""
    seconds = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


async def timed(name, work):
    wall, cpu = time.perf_counter(), cpu_seconds()
    await work
    print(f"{name}: {time.perf_counter() - wall:.2f} s, {cpu_seconds() - cpu:.2f} s of CPU")


def simulated_forms(rng, truth):
    """Half of 8 attempts box the truth, and the rest an equal form or one of three wrong ones."""
    wrong = [re.sub(r"\d+", lambda _: str(rng.randrange(1, 200)), truth) for _ in range(3)]
    return rng.choices([truth, f"x = {truth}", *wrong], [4, 1, 1, 1, 1], k=8)


async def speed(grader, path):
    rng, every = random.Random(0), read_truths(path)

    def attempts(truth):
        return list(dict.fromkeys(map(read_math, simulated_forms(rng, truth))))

    async def grade(truth, forms):
        await grader.gradable(truth)
        await asyncio.gather(
            *(grader.same(*pair) for pair in combinations(forms, 2)),
            *(grader.matches(form, truth) for form in forms),
        )

    problems = [(read_math(truth), attempts(truth)) for truth in rng.sample(every, 500)]
    print(f"{sum(len(forms) for _, forms in problems) / 500:.1f} distinct forms a problem")
    await timed("500 problems, from cold", asyncio.gather(*(grade(*each) for each in problems)))
    for hard in ("9^{9^{9^{9}}}", r"\binom{10^{9}}{10^{8}}"):
        await timed(f"{hard} among 8 forms", grade("1/2", [hard, *(f"{n}/97" for n in range(7))]))
        await timed("  and in another problem", grade("1/3", [hard, *range(7)]))


async def main():
    measures = {measure.__name__: measure for measure in (truths, cases, replies, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("paths", type=Path, nargs="+")
    arguments = parser.parse_args()
    async with Grader(Settings()) as grader:
        for path in arguments.paths:
            await measures[arguments.measure](grader, path)


if __name__ == "__main__":
    asyncio.run(main())
