"""`aimo replay`."""

from aimo.cli.options import (
    ConfigOption,
    JsonOption,
    PresetOption,
    RunArgument,
    SetOption,
    SweepOption,
    json_text,
    overrides_from,
)


def replay(
    run: RunArgument,
    preset: PresetOption = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    sweeps: SweepOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try another vote or stop rule on a run's attempts, or all of them."""
    from aimo.analysis.display.formatting import sweep_text
    from aimo.analysis.display.replay import replay_text
    from aimo.analysis.replay import replay, replay_sweep
    from aimo.analysis.rules import chosen_rule, every_rule
    from aimo.analysis.sweep import grid
    from aimo.config.sources import read_fields
    from aimo.trace_reader import read_trace

    trace, cfg = read_trace(run), read_fields(config)
    fixed = overrides_from(assignments, preset=preset)
    points = grid(sweeps, fixed) if sweeps else []
    if points:
        rules = [chosen_rule(p.name, trace.header, cfg, fixed | p.values) for p in points]
    elif config or fixed:
        words = [config.name] if config else []
        words += [f"{name}={value}" for name, value in fixed.items()]
        rules = [chosen_rule(" ".join(words), trace.header, cfg, fixed)]
    else:
        rules = every_rule(trace.header)
    if any(callable(rule.settings.vote) or callable(rule.settings.stop) for rule in rules):
        trace = read_trace(run, messages=True)
    if points:
        swept = replay_sweep(trace, rules, points)
        print(json_text(swept) if as_json else sweep_text(swept))
    else:
        found = replay(trace, rules)
        print(json_text(found) if as_json else replay_text(found))
