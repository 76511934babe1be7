"""Times the commands that study a run, on a trace of real size, and on one ten times as large.

    python -m benchmarks.big_trace DATA_FOLDER [--keep FOLDER]

The folder holds conversations.jsonl: recorded gpt-oss conversations, which are dealt out to 50
problems until those have 12 million tokens. Times, entropies and most answers are made up.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from aimo.config.settings import Settings
from aimo.records import AttemptResult, End, Problem
from aimo.trace import (
    CURVE_TOKENS,
    FILE_NAME,
    Decided,
    Ended,
    Header,
    Started,
    TraceWriter,
    Transcript,
)
from aimo.voting.vote import Voter
from benchmarks.conversations import read_conversations
from tests.browser import chromium

PROBLEMS = 50
TOKENS_PER_PROBLEM = 240_000
TOKENS_PER_SECOND = 200  # so that the run fits the clock
RUNS = 3


def build(run, conversations, problems, seed=0):
    """Write a trace, and return its tokens."""
    rng, settings = random.Random(seed), Settings(profile="h100", stop="never", budget="reserve")
    run.mkdir(parents=True)
    writer = TraceWriter(run / FILE_NAME)
    writer.write(
        Header(
            date="2026-01-01T00:00:00+00:00",
            settings=settings.model_dump(mode="json"),
            model="gpt-oss-120b",
            dialect="harmony",
            confinement="none",
            clock=settings.notebook_limit * problems / PROBLEMS,
            problems={f"p{number}": "" for number in range(problems)},
        )
    )
    now, total = 0.0, 0
    for number in range(problems):
        stated = conversations[number % len(conversations)]
        text = next(message.text for message in stated if message.kind == "user")
        problem, ease = Problem(f"p{number}", text, 1000 + number), rng.betavariate(1.2, 0.7)
        writer.write(Started(problem=problem, repeat=0, time=now, deadline=now + 900))
        drawn = []
        while total < (number + 1) * TOKENS_PER_PROBLEM:
            messages = rng.choice(conversations)
            drawn.append((_attempt(rng, len(drawn), messages, now, problem, ease), messages))
            total += drawn[-1][0].tokens
        drawn.sort(key=lambda pair: pair[0].ended)
        for attempt, messages in drawn:
            points = range(0, attempt.tokens, CURVE_TOKENS)
            curve = tuple(round(rng.gammavariate(6, attempt.entropy / 6), 3) for _ in points)
            where = {"id": problem.id, "repeat": 0}
            writer.write(Ended(**where, attempt=attempt))
            writer.write(Transcript(**where, index=attempt.index, entropy=curve, messages=messages))
        verdict = Voter(settings).decide(text, [attempt for attempt, _ in drawn])
        now = drawn[-1][0].ended
        verdict = replace(verdict, reason="all ended")
        writer.write(Decided(id=problem.id, repeat=0, time=now, verdict=verdict))
    writer.close()
    return total


def _attempt(rng, index, messages, now, problem, ease):
    tokens = sum(message.tokens for message in messages)
    answer = problem.truth if rng.random() < ease else rng.choice([None, 1, 1, 2, 3, 4])
    return AttemptResult(
        index,
        End.NO_ANSWER if answer is None else End.ANSWERED,
        answer,
        tokens,
        *(rng.uniform(0.5, 1.0) for _ in range(3)),
        python_calls=sum(message.kind == "code" for message in messages),
        started=now,
        ended=now + tokens / TOKENS_PER_SECOND,
    )


def time_command(*arguments):
    """The median wall and CPU seconds, and the peak memory in MB."""
    runs = []
    for _ in range(RUNS):
        start = time.perf_counter()
        command = [sys.executable, "-m", "aimo", *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"aimo {arguments[0]} failed")
        cpu = usage.ru_utime + usage.ru_stime
        runs.append((time.perf_counter() - start, cpu, usage.ru_maxrss / 1024))
    return [statistics.median(column) for column in zip(*runs, strict=True)]


def time_page(path):
    """The seconds that each step takes, one after the other, in a new tab."""
    steps = {
        "show the overview": lambda: (
            page.goto(path.as_uri(), wait_until="commit"),
            page.locator("a.problem").first.wait_for(),
        ),
        "load fully": lambda: page.wait_for_load_state("load"),
        "open an attempt": lambda: (
            page.goto(f"{path.as_uri()}#/p20/0/0"),
            page.locator(".message").last.wait_for(),
        ),
        "go back": lambda: (page.goto(f"{path.as_uri()}#"), page.locator("#problems").wait_for()),
        "search every conversation": lambda: (
            page.fill("#search", "no such words"),
            page.get_by_text("In 0 conversations").wait_for(),
        ),
    }
    times = {name: [] for name in steps}
    with chromium() as browser:
        for _ in range(RUNS):
            page = browser.new_page()
            page.set_default_timeout(300_000)
            for name, step in steps.items():
                start = time.perf_counter()
                step()
                times[name].append(time.perf_counter() - start)
            page.close()
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def measure(folder, conversations, problems):
    run, other, page = folder / "a", folder / "b", folder / "a.html"
    tokens = build(run, conversations, problems)
    build(other, conversations, problems, seed=1)
    print(
        f"\n{problems} problems, {tokens:,} tokens, {(run / FILE_NAME).stat().st_size / 1e6:.0f} MB"
    )
    commands = {
        "report": [],
        "replay": [],
        "replay --sweep": ["--sweep", "early_stop=4,3,2", "--sweep", "stop=quorum,uncatchable"],
        "compare": [other],
        "view": ["--out", page],
        "export, CSV": ["--out", folder / "a.csv"],
        "export, Parquet": ["--out", folder / "a.parquet"],
        "export, SFT": ["--out", folder / "a.jsonl", "--format", "sft"],
    }
    for name, options in commands.items():
        wall, cpu, memory = time_command(name.split()[0].rstrip(","), run, *options)
        print(f"  {name:16} {wall:6.2f} s  {cpu:6.2f} s of CPU  {memory:5.0f} MB", flush=True)
    print(f"  the page: {page.stat().st_size / 1e6:.0f} MB")
    if shutil.which("chromium"):
        for name, seconds in time_page(page).items():
            print(f"    {name:26} {seconds:6.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder with conversations.jsonl")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--keep", type=Path, help="a new folder to leave the traces and pages in")
    arguments = parser.parse_args()
    recorded = read_conversations(arguments.data / "conversations.jsonl")
    conversations = [attempt.messages for attempt in recorded]
    with tempfile.TemporaryDirectory() as scratch:
        for scale in arguments.scales:
            folder = (arguments.keep or Path(scratch)).resolve() / f"x{scale}"
            measure(folder, conversations, PROBLEMS * scale)


if __name__ == "__main__":
    main()
