"""`aimo wheels`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from aimo.cli.options import UserOption


def wheels(
    out: Annotated[Path, Option(file_okay=False, help="The folder to fill.")] = Path("wheels"),
    extras: Annotated[
        list[str] | None,
        Option("--extra", metavar="solvers|embeddings", help="For the amo preset; repeatable."),
    ] = None,
    engine: Annotated[bool, Option(help="Include vLLM, which is about 5 GB.")] = True,
    python: Annotated[
        str | None,
        Option(metavar="3.X", help="The image's Python: 3.12 by default, 3.13 for the latest."),
    ] = None,
    vllm: Annotated[
        str | None,
        Option(metavar="X.Y.Z", help="vLLM's version: 0.11.2 by default, later for a new model."),
    ] = None,
    user: UserOption = None,
) -> None:
    """Download the packages that the notebook installs offline on Kaggle."""
    from aimo.kaggle.build.download import fill
    from aimo.kaggle.build.metadata import account
    from aimo.kaggle.wheelhouse import PYTHON, VLLM

    fill(
        out, account(user), extras or (), engine=engine, python=python or PYTHON, vllm=vllm or VLLM
    )
    sizes = [wheel.stat().st_size for wheel in out.glob("*.whl")]
    print(f"{out} holds {len(sizes)} wheels ({sum(sizes) / 1e9:.2f} GB).")
