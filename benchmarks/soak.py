"""`python -m benchmarks.soak`: 500 problems through `aimo solve`, with a seeded mix of faults.

Every attempt meets a fault in what the model writes, in what its code does, or in the stream. Now
and then the engine dies or freezes, and the fork server is killed. Some problems never finish, ten
of them in a row, and the server fails on five until the run is resumed.
"""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from aimo.text import table
from aimo.trace_reader import read_trace
from tests import fake_engine
from tests.scripted import Reply, call, final, say, stall, think
from tests.support import command

PROBLEMS, SECONDS_EACH = 500, 10
STRETCH = range(200, 210)
THINKING, NEXT = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant"
IMPORTS, WAIT = "import multiprocessing, subprocess, threading, time", "time.sleep(60)"
LONG = " ".join(f"w{number}" for number in range(800))
SLOW = Reply(THINKING + LONG, chunk=1, pace=0.2)
FAULTS = [
    f"Bare prose.{NEXT}<|channel|>??<|message|>junk{NEXT}{call('1')}",
    "<|channel|>analysis to=browser.open<|message|>{}<|call|>",
    "<|channel|>analy",
    "",
    call("1").removesuffix("<|call|>"),
    think("\\boxed{1}, or not.") + call("print('\\\\boxed{2}<|' + 'end|>')"),
    say("There is no box."),
    final(123_456),
    stall(THINKING + "The same line again.\n" * 600),
    call("while True: print(1)"),
    call("sum(range(10**12))"),
    call("import os; os._exit(1)"),
    call("import ctypes; ctypes.string_at(0)"),
    call("x = bytearray(10**10)"),
    call("print('x' * 30_000_000 + '\\ud800')"),
    call("input()"),
    call("import subprocess; subprocess.Popen(['sleep', '1000'])"),
    call("import threading, time; threading.Thread(target=time.sleep, args=[1000]).start()"),
    call("math.prod = None; open('/etc/shadow')"),
    call(f"{IMPORTS}; threading.Thread(target=exec, args=['while 1: print(5)']).start(); {WAIT}"),
    call(f"{IMPORTS}; multiprocessing.Pool(2).map(time.sleep, [60, 60])"),
    think(f"\\boxed{{1}} {LONG}") + call("1"),
    say(f"Lemma: \\boxed{{1}}. {LONG} So \\boxed{{TRUTH}}."),
    *(Reply(THINKING + "Half", fault=fault) for fault in ("drop", "silence", "error", "stall")),
    *(Reply(status=status) for status in (429, 500, 503)),
]

# Each of these takes a second of CPU, so they come a tenth as often.
HEAVY_FAULTS = [
    call(f"{IMPORTS}; [open(f'f{{i}}', 'wb').write(bytes(1 << 22)) for i in range(20)]; {WAIT}"),
    call(f"{IMPORTS}; [open(f'f{{i}}', 'w').close() for i in range(10_100)]; {WAIT}"),
    call(f"{IMPORTS}; [subprocess.Popen(['sleep', '9']) for _ in range(300)]; {WAIT}"),
    call("import sys; sys.setrecursionlimit(10**9); f = lambda n: f(n + 1); f(0)"),
]


def truth(number):
    return number * 197


def answerable(number):
    return number % 50 != 49 and number not in STRETCH


def refused(number):
    """The server fails on these until the run is resumed."""
    return number % 100 == 77


def chaos(request):
    number, marker = int(request.problem.split()[1]), Path(sys.argv[1], "struck")
    if number % 60 == 30 and request.number == 1 and marker.read_text() != str(number):
        marker.write_text(str(number))
        os.kill(os.getpid(), signal.SIGSTOP if number % 120 == 30 else signal.SIGKILL)
    if refused(number) and not Path(sys.argv[1], "mended").exists():
        guess = Reply(THINKING + "Perhaps \\boxed{1}", fault="drop")
        return Reply(status=(400, 500, 503)[number // 100 % 3]) if request.number else guess
    if not answerable(number):
        return "x}" if request.forced else SLOW if number in STRETCH else say("I cannot tell.")
    if request.forced:
        return f"{truth(number)}}}"
    if request.number == 0:
        fault = random.Random(f"{number} {request.attempt}").choice(10 * FAULTS + HEAVY_FAULTS)
        return fault.replace("TRUTH", str(truth(number))) if isinstance(fault, str) else fault
    if request.turn and request.output.strip().isdigit() and request.output != "1\n":
        return final(request.output)
    return (NEXT if request.prompt.endswith("Half") else "") + call(f"math.prod([{number}, 197])")


def watch(solver, submission):
    """Samples of (MiB, descriptors, processes), by the number of problems answered so far."""
    samples, rng = [], random.Random(0)
    while solver.poll() is None:
        time.sleep(0.5)
        with suppress(psutil.Error, OSError):
            answered = sum(line[-1] != "," for line in submission.read_text().split()[1:])
            family = solver.children(recursive=True)
            sample = (solver.memory_info().rss / 2**20, solver.num_fds(), len(family))
            samples.append((answered, sample))
            servers = [
                child for child in solver.children() if "watchdog" not in str(child.cmdline())
            ]
            if servers and rng.random() < 0.01:
                servers[0].kill()
                print("Killed the fork server.", flush=True)
    return samples, family


def main(folder):
    engine = fake_engine.FakeEngine(folder, "ok", module="benchmarks.soak")
    (folder / "struck").write_text("")
    rows = "".join(f"{n},Problem {n} of the soak,{truth(n)}\n" for n in range(PROBLEMS))
    (folder / "problems.csv").write_text("id,problem,answer\n" + rows)
    short = {"jupyter_timeout": 0.5, "stall_timeout": 2, "notebook_limit": 50 * SECONDS_EACH}
    small = {"workers": 16, "kernel_file_mb": 16}
    options = [f"--set={k}={v}" for k, v in (engine.cfg | short | small).items()]
    line = command("solve", folder / "problems.csv", "--out", folder / "run", *options)
    solver = psutil.Popen(line, stdout=subprocess.DEVNULL)
    samples, family = watch(solver, folder / "run/submission.csv")
    decided = {result.problem.id for result in read_trace(folder / "run").results}
    left = [number for number in range(PROBLEMS) if str(number) not in decided]
    print(f"Exit status {solver.returncode}, with no verdict for {left}. Resuming.")
    (folder / "mended").touch()
    solver = subprocess.run([*line, "--resume"], stdout=subprocess.DEVNULL)

    trace = read_trace(folder / "run")
    possible = [result for result in trace.results if answerable(int(result.problem.id))]
    wrong = [result.problem.id for result in possible if result.answer != result.problem.truth]
    ends = Counter(str(attempt.end) for result in trace.results for attempt in result.attempts)
    print(f"Exit status {solver.returncode}; {len(trace.results)} verdicts.")
    print(f"Right: {len(possible) - len(wrong)} of {len(possible)} answerable. Missed: {wrong}")
    print(f"Clock: {trace.results[-1].ended:.0f} of {trace.header.clock:.0f} s.")
    print(f"Engine launches: {len(engine.launches)}. Attempts: {dict(ends.most_common())}")
    lines = [("problems", "MiB", "descriptors", "processes")]
    for first in range(0, PROBLEMS, 100):
        fifth = [sample for answered, sample in samples if first <= answered < first + 100]
        medians = (f"{median(column):.0f}" for column in zip(*fifth, strict=True))
        lines.append((f"{first + 1}-{first + 100}", *medians))
    print(table(lines))
    print(f"Processes left: {sum(map(psutil.Process.is_running, family)) + len(engine.survivors)}")


if __name__ == "__main__":
    if len(sys.argv) > 1:  # launched as the engine
        fake_engine.main(Path(sys.argv[1]), *sys.argv[2:], script=chaos)
    else:
        with TemporaryDirectory() as scratch:
            main(Path(scratch))
