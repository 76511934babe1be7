"""`aimo view`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from aimo.cli.options import RunArgument


def view(
    run: RunArgument,
    out: Annotated[Path | None, Option(help="The page. [default: trace.html, in RUN]")] = None,
) -> None:
    """Write a run as one HTML page that needs no network."""
    from aimo.analysis.viewer.build import write_view
    from aimo.text import printable

    out = out or (run / "trace.html" if run.is_dir() else run.with_suffix(".html"))
    write_view(run, out)
    print(printable(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB): {out.resolve().as_uri()}"))
