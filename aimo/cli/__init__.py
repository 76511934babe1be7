"""The `aimo` command. Each command imports what it needs, so that `--help` is quick."""

import io
import logging
import sys

import typer

from aimo.cli import (
    compare,
    config,
    doctor,
    export,
    notebook,
    presets,
    replay,
    report,
    serve,
    setup,
    simulate,
    solve,
    view,
    wheels,
)
from aimo.errors import AimoError

app = typer.Typer(
    help="Solve maths problems with a reasoning model, Python and a vote.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(setup.setup, doctor.doctor, solve.solve, config.config, presets.presets, serve.serve),
    *(notebook.notebook, wheels.wheels, simulate.simulate, report.report, replay.replay),
    *(compare.compare, view.view, export.export),
):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # whatever the locale, a problem's text prints
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("aimo").setLevel(logging.INFO)
    try:
        app()
    except (AimoError, OSError) as error:
        from aimo.text import printable

        print(f"aimo: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, AimoError) else 1)
