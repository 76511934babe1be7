"""Ways to drive the real solver from a test."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from aimo import Solver
from aimo.records import Problem, Result
from aimo.trace import Note, Transcript
from aimo.trace_reader import read_events
from tests.scripted import Scripted

ROOT = Path(__file__).parent.parent
ONE = {"attempts": 1, "max_attempts": 1, "early_stop": 1}


@dataclass
class Outcome:
    result: Result
    requests: list
    transcripts: dict  # attempt's index -> its messages
    notes: list

    @property
    def answer(self):
        return self.result.answer

    @property
    def attempts(self):
        return sorted(self.result.attempts, key=lambda attempt: attempt.index)


def solve(script, text="What is it?", *, server=None, **cfg):
    """Solve one problem against a scripted server; `server` holds that one's options."""
    with Scripted(script, **(server or {})) as scripted, TemporaryDirectory() as out:
        with Solver({"base_url": scripted.url, "workers": 1, **cfg}) as solver:
            [result] = solver.solve_all([Problem("p", text)], out)
        events = list(read_events(Path(out), transcripts=True))
    transcripts = {e.index: e.messages for e in events if isinstance(e, Transcript)}
    notes = [event.text for event in events if isinstance(event, Note)]
    return Outcome(result, scripted.requests, transcripts, notes)


def command(*arguments):
    return [sys.executable, "-m", "aimo", *map(str, arguments)]


def aimo(*arguments, cwd=None, **env):
    """Run the command line in a process of its own."""
    return subprocess.run(
        command(*arguments), cwd=cwd, env=os.environ | env, capture_output=True, text=True
    )


def eventually(condition, seconds=30):
    """Wait for something that another process or thread does. The limit only prevents a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return value


def open_contest(solver, *arguments, **options):
    """Begins a contest on a blocking solver, and returns the function that solves a problem."""
    solve_next = solver.loop.call(solver.core.open_contest(*arguments, **options))
    return lambda problem: solver.loop.call(solve_next(problem))
