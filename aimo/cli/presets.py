"""`aimo presets`."""


def presets() -> None:
    """List the methods that --preset takes."""
    from aimo.config.presets import PRESETS
    from aimo.text import table

    print(table([(name, preset.summary) for name, preset in PRESETS.items()], left=(0, 1)))
