"""`aimo doctor`."""

import typer

from aimo.cli.options import BaseUrlOption, ConfigOption, ModelOption, SetOption, settings_from
from aimo.errors import AimoError


def doctor(
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Check the engine, model, back end, sandbox and confinement."""
    from aimo.runtime.diagnosis import diagnose
    from aimo.text import printable

    findings = diagnose(settings_from(config, assignments, model_path=model, base_url=base_url))
    for finding in findings:
        print(printable(f"{'ok' if finding.ok else 'FAILED':6}  {finding.part:11}  {finding.text}"))
    if not all(finding.ok for finding in findings):
        raise typer.Exit(AimoError.exit_status)
