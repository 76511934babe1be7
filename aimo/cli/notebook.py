"""`aimo notebook`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from aimo.cli.options import ConfigOption, UserOption


def notebook(
    out: Annotated[Path, Option(file_okay=False, help="The folder for both files.")] = Path(),
    config: ConfigOption = None,
    user: UserOption = None,
    datasets: Annotated[
        list[str] | None,
        Option("--dataset", metavar="USER/SLUG", help="A dataset to attach; repeatable."),
    ] = None,
    whole: Annotated[
        bool, Option("--all", help="Carry every method and back end, not only those of CFG.")
    ] = False,
) -> None:
    """Build notebook.ipynb, with config.py as its CFG, and kernel-metadata.json."""
    from aimo.kaggle.build.notebook import write

    beside = Path("config.py")
    path = write(out, config or (beside if beside.is_file() else None), user, datasets or (), whole)
    print(f"Wrote {path} ({path.stat().st_size / 1000:.0f} kB) and kernel-metadata.json.")
