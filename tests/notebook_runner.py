"""Runs the notebook in the working folder under nbclient, with the Python that is named.

    python -m tests.notebook_runner PYTHON [scripted]

In a network namespace of its own it first brings loopback up. It prints what the cells print.
"""

import fcntl
import json
import os
import socket
import struct
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tests.kaggle_mock import calculator
from tests.scripted import Scripted

_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def main(python, scripted=None):
    if os.environ.get("OWN_NETWORK"):
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.environ.pop("PYTHONPATH", None)
    notebook = nbformat.read("notebook.ipynb", 4)
    with ExitStack() as stack:
        os.environ["JUPYTER_PATH"] = stack.enter_context(tempfile.TemporaryDirectory())
        spec = Path(os.environ["JUPYTER_PATH"], "kernels", "fresh", "kernel.json")
        spec.parent.mkdir(parents=True)
        argv = [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec.write_text(json.dumps({"argv": argv, "display_name": "fresh", "language": "python"}))
        if scripted:
            os.environ["AIMO_BASE_URL"] = stack.enter_context(Scripted(calculator)).url
        try:
            NotebookClient(notebook, kernel_name="fresh").execute()
        finally:
            for cell in notebook.cells:
                for output in cell.get("outputs", ()):
                    print(output.get("text", ""), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
