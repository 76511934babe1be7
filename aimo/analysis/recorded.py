"""Says which settings recorded attempts can't judge, for `replay` and `simulate`."""

from aimo.config.settings import PROMPT_FIELDS, Settings

# What changes an attempt itself, which a recording cannot follow.
_FIXED_BY_RECORDING = {
    "prompts": (*PROMPT_FIELDS, "code_first"),
    "temperatures": ("temperature", "first_temperature"),
    "top_p and min_p": ("top_p", "min_p"),
    "the sandbox's limits": ("jupyter_timeout", "mpmath_digits", "output_chars"),
    "what kernels hold and say": ("preload", "custom_errors"),
    "the turn limit": ("turns", "max_errors"),
    "steering": ("steering",),
}


def why_unreplayable(settings: Settings) -> str:
    """The reason why recorded attempts cannot judge these settings at all, if there is one."""
    return settings.method_info.own_attempts


def unreplayed(settings: Settings) -> list[str]:
    """The parts of these settings that recorded attempts leave out."""
    usual = Settings()
    parts = [
        part
        for part, names in _FIXED_BY_RECORDING.items()
        if any(getattr(settings, name) != getattr(usual, name) for name in names)
    ]
    if settings.confidence != "mean":
        parts.append(f"{settings.confidence} entropy, where only the mean was recorded")
    if settings.budget == "keywords" or settings.vote == "aevs":
        parts.append("what is read from the statement, where none was recorded")
    return parts
