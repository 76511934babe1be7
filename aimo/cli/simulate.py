"""`aimo simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aimo.cli.options import (
    ConfigOption,
    JsonOption,
    ModeOption,
    PresetOption,
    SetOption,
    SweepOption,
    json_text,
    settings_from,
    sweep_from,
)


def simulate(
    sources: Annotated[
        list[Path] | None,
        Argument(metavar="[POOL or RUN]...", help="Recorded attempts; without any, made-up ones."),
    ] = None,
    mode: ModeOption = None,
    runs: Annotated[int, Option(min=1, max=100_000, help="How many contests.")] = 1000,
    seed: Annotated[int, Option(help="Chooses the contests.")] = 0,
    h100: Annotated[
        bool, Option("--h100", help="Use the model of the H100, not the run's own machine.")
    ] = False,
    startup: Annotated[
        float | None, Option(min=0, help="Seconds before the first problem; by default, the run's.")
    ] = None,
    final_tokens: Annotated[
        int, Option(min=0, max=10**6, help="Add a final message that the recorded attempts lack.")
    ] = 0,
    forced: Annotated[
        bool, Option("--credit-forced", help="Let attempts that are cut short still answer.")
    ] = False,
    preset: PresetOption = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    sweeps: SweepOption = None,
    as_json: JsonOption = False,
) -> None:
    """Play contests on recorded attempts, on a run's own machine or a model of the H100."""
    from dataclasses import replace

    from aimo.analysis.display.simulate import study_text
    from aimo.analysis.simulate.contest import Allowances
    from aimo.analysis.simulate.machine import H100
    from aimo.analysis.simulate.pool import read_pool
    from aimo.analysis.simulate.study import Trial, study
    from aimo.analysis.simulate.synthetic import synthetic_pool

    pool = read_pool(sources) if sources else synthetic_pool()
    machine = H100 if h100 else pool.machine or H100
    machine = machine if startup is None else replace(machine, startup=startup)
    trial = Trial(runs, seed, machine, Allowances(final_tokens, forced))
    flags = {"preset": preset, "mode": mode, "profile": "h100"}
    if sweeps:
        from aimo.analysis.display.formatting import sweep_text
        from aimo.analysis.sweep_simulation import simulate_sweep

        swept = simulate_sweep(pool, sweep_from(sweeps, config, assignments, **flags), trial)
        print(json_text(swept) if as_json else sweep_text(swept))
        return
    found = study(pool, settings_from(config, assignments, **flags), trial)
    print(json_text(found) if as_json else study_text(found))
