"""The options that several commands share, and what they do with them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from aimo.errors import UsageError

if TYPE_CHECKING:
    from aimo.analysis.sweep import Point
    from aimo.config.settings import Settings
    from aimo.trace_reader import Trace

ConfigOption = Annotated[
    Path | None,
    Option("--config", exists=True, dir_okay=False, help="A Python file with a CFG class."),
]
PresetOption = Annotated[str | None, Option("--preset", help="A method from `aimo presets`.")]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="FIELD=VALUE", help="Any setting; repeatable.")
]
SweepOption = Annotated[
    list[str] | None,
    Option(
        "--sweep",
        metavar="FIELD=A,B,C",
        help="Try each value; repeat it for a grid. Values with commas go in a JSON list.",
    ),
]
ModeOption = Annotated[
    str | None, Option("--mode", metavar="contest|batch", help="One problem at a time, or many.")
]
ColumnsOption = Annotated[
    str | None,
    Option(metavar="problem=NAME,answer=NAME,id=NAME", help="Which columns of the file to use."),
]
ModelOption = Annotated[
    str | None, Option("--model", help="A model's folder, or its name on Hugging Face or a server.")
]
RepeatsOption = Annotated[int | None, Option(help="Solve everything this many times.")]
BaseUrlOption = Annotated[
    list[str] | None,
    Option("--base-url", metavar="URL", help="A server that runs already (.../v1); repeatable."),
]
RunArgument = Annotated[Path, Argument(help="A run's folder, or its trace.jsonl.")]
TruthsOption = Annotated[
    str | None, Option(metavar="FILE", help="Score the run against this file's answers, by id.")
]
UserOption = Annotated[str | None, Option("--user", help="Your Kaggle user name.")]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object.")]


def settings_from(
    config: Path | None, assignments: list[str] | None, **flags: object
) -> "Settings":
    """Resolve the settings; a flag that was not given is None."""
    from aimo.config.loader import resolve

    return resolve(config, overrides_from(assignments, **flags))


def overrides_from(assignments: list[str] | None, **flags: object) -> dict[str, object]:
    """The fields that `--set` and the flags give."""
    from aimo.config.loader import parse_assignments

    given = {name: value for name, value in flags.items() if value is not None}
    return parse_assignments(assignments or ()) | given


def sweep_from(
    sweeps: list[str], config: Path | None, assignments: list[str] | None, **flags: object
) -> "list[tuple[Point, Settings]]":
    """Each point of the grid, with its settings."""
    from aimo.analysis.sweep import grid
    from aimo.config.loader import resolve

    fixed = overrides_from(assignments, **flags)
    return [(point, resolve(config, fixed | point.values)) for point in grid(sweeps, fixed)]


def scored_trace(run: Path, truths: str | None, columns: str | None) -> "Trace":
    """Read a run, and score it against the file of `--truths` if one is given."""
    from aimo.trace_reader import read_trace

    if truths is None:
        if columns:
            raise UsageError("--columns names the columns of the file in --truths. Give both.")
        return read_trace(run)
    from aimo.analysis.truths import scored_by

    return scored_by(read_trace(run), truths, columns)


def json_text(record: object) -> str:
    """The record as JSON in ASCII, so that no character in it can steer a terminal."""
    import json

    from pydantic_core import to_jsonable_python

    return json.dumps(to_jsonable_python(record))
