"""How the stand-in for vLLM starts. A launch that fails ends here, before any slow import."""

import gc
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

WRAPT = (
    "Error in sitecustomize; set PYTHONVERBOSE for traceback:\n"
    "ModuleNotFoundError: No module named 'wrapt'\n"
)


def launches_in(folder):
    path = folder / "launches"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def begin(folder, arguments):
    """Records the launch, and returns its word of the plan if it goes on to listen."""
    plan = (folder / "plan").read_text().split()
    act = plan[min(len(launches_in(folder)), len(plan) - 1)]
    child = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"])
    with (folder / "launches").open("a") as log:
        launch = {"arguments": arguments, "pids": [os.getpid(), child.pid], "env": dict(os.environ)}
        print(json.dumps(launch), file=log)
    print(WRAPT * 3, end="", flush=True)
    if act == "exit":
        sys.exit("ValueError: No available memory for the cache blocks.")
    if act == "mute":
        signal.pause()
    return act


if __name__ == "__main__":
    folder, arguments = Path(sys.argv[1]), sys.argv[2:]
    act = begin(folder, arguments)
    gc.disable()  # it lives for seconds, and imports sooner without
    from tests.fake_engine import serve

    serve(act, folder, arguments)
