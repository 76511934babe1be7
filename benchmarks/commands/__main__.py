"""Times each job through the command and through Python, at two sizes.

python -m benchmarks.commands MATH/test.jsonl [GROUP ...]
Each figure is a whole process: its wall seconds, the CPU seconds of it and its kernels, and the
peak memory of the largest of those. The server answers at once, from a thread of this process.
"""

import argparse
import os
import re
import subprocess
import sys
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands.inputs import Inputs
from benchmarks.commands.jobs import GROUPS
from benchmarks.simulation import heading, row
from tests.support import ROOT, command

# Linux counts a parent's memory in its child's peak, so a small process stands between.
MEASURE = """
import os, sys, time
start = time.monotonic()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, used = os.wait4(child, 0)
print(time.monotonic() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(bool(status))
"""
_outs = count()


def measure(inputs, way, line, size):
    line = re.sub(r"(?<![A-Z])N(?![A-Za-z])", str(size), line).replace("OUT", f"out{next(_outs)}")
    for name in re.findall(r"\b[a-z]+\d+\.[a-z]+", line):
        if not (inputs.folder / name).exists():
            inputs.write(name)
    program = command(*line.split()) if way == "command" else [sys.executable, "-c", line]
    done = subprocess.run(
        [sys.executable, "-S", "-c", MEASURE, *program],
        cwd=inputs.folder,
        env=os.environ | {"AIMO_BASE_URL": inputs.url, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert not done.returncode, f"{line}\n{done.stderr}"
    return "{:.2f} s, {:.2f} s of CPU, {:.0f} MiB".format(*map(float, done.stdout.split()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("math", type=Path)
    parser.add_argument("groups", nargs="*", default=list(GROUPS), metavar="|".join(GROUPS))
    arguments, made = parser.parse_args(), set()
    with TemporaryDirectory() as scratch, Inputs(arguments.math, Path(scratch)) as inputs:
        for group in arguments.groups:
            heading(group, "Through", "Sizes", "Small", "Large")
            for job in GROUPS[group]:
                for step in {(line, size) for line in job.before for size in job.sizes} - made:
                    measure(inputs, "command", *step)
                    made.add(step)
                for way in ("command", "python", "peer"):
                    if line := getattr(job, way):
                        figures = [measure(inputs, way, line, size) for size in job.sizes]
                        row(job.name, way, "; ".join(map(str, job.sizes)), *figures)


if __name__ == "__main__":
    main()
