"""Tells the user of a notebook when a change comes too late for the run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aimo.config.sources import read_fields
from aimo.kaggle.parcel import pack
from aimo.kaggle.patches import edited_modules
from aimo.text import show


class LateChanges:
    """An IPython hook for after each cell. Make it just before the run."""

    def __init__(self, shell: Any) -> None:
        if edited := edited_modules():
            show(
                f"Edited after it was imported: {', '.join(edited)}. The worker runs the new "
                "text, but CFG and this notebook's process keep the old until you choose Run All."
            )
        self._names: Mapping[str, object] = shell.user_ns
        self._seen: object = None
        for hook in list(shell.events.callbacks["post_run_cell"]):
            if type(hook).__module__ == __name__:
                shell.events.unregister("post_run_cell", hook)
        shell.events.register("post_run_cell", self)

    def __call__(self, _: object) -> None:
        try:
            sources = [path.read_bytes() for path in Path(__file__).parents[2].rglob("*.py")]
            state = pack(read_fields(self._names.get("CFG"))), sources
        except (ImportError, OSError):  # the run failed to install, or the first cell ran again
            return
        if self._seen not in (None, state):
            show("This change came after the run. It has no effect until the cell under Run runs.")
        self._seen = state
