"""Stands in for a Python that has vLLM: a process with a child, serving the scripted stream.

Each launch takes the next word of its plan (the last one repeats):
  ok     answers 42 after one tool call          exit   fails at launch
  die    dies amid 8 streams, leaving a child    hang   stalls for good, while /health says 200
  mute   never listens
"""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from aimo.engine.harmony import encoding
from tests.scripted import Scripted, call, final, stall

HALF = "<|channel|>analysis<|message|>Half of a thought"


class FakeEngine:
    def __init__(self, folder, *plan, module="tests.fake_engine"):
        self.folder = folder
        self.model = folder / "gpt-oss-120b"
        self.model.mkdir(parents=True)
        (self.model / "model.safetensors").write_bytes(bytes(1000))
        (folder / "plan").write_text(" ".join(plan))
        self.python = folder / "python"
        self.python.write_text(
            f'#!/bin/sh\n[ "$1" = -c ] && exit 1\ncd "{Path(__file__).parent.parent}"\n'
            f'exec "{sys.executable}" -m {module} "{folder}" "$@"\n'
        )
        self.python.chmod(0o755)

    @property
    def cfg(self):
        paths = {"engine_python": str(self.python), "model_path": str(self.model)}
        return {"profile": "h100", "workers": 1, **paths}

    @property
    def launches(self):
        return _launches(self.folder)

    @property
    def survivors(self):
        pids = [pid for launch in self.launches for pid in launch["pids"]]
        return [pid for pid in pids if Path(f"/proc/{pid}").exists()]


def _launches(folder):
    path = folder / "launches"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def main(folder, *arguments, script=None):
    plan = (folder / "plan").read_text().split()
    act = plan[min(len(_launches(folder)), len(plan) - 1)]
    child = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"])
    with (folder / "launches").open("a") as log:
        launch = {"arguments": arguments, "pids": [os.getpid(), child.pid], "env": dict(os.environ)}
        print(json.dumps(launch), file=log)
    if act == "exit":
        sys.exit("ValueError: No available memory for the cache blocks.")
    if act == "mute":
        signal.pause()

    def planned(request):
        if act == "die" and len(server.requests) == 8:
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGKILL)).start()
        if act in ("die", "hang"):
            return stall("" if HALF in request.prompt else HALF)
        if request.turn:
            return final(request.output)
        return ("<|end|><|start|>assistant" if HALF in request.prompt else "") + call("6 * 7")

    port = int(arguments[arguments.index("--port") + 1])
    name = arguments[arguments.index("--served-model-name") + 1]
    encoding()
    server = Scripted(script or planned, name=name, port=port)
    server.keep = not script
    if act == "hang":
        server.probe = stall()
    with server:
        signal.pause()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
