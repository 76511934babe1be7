"""The named methods. Each is only data: settings laid over the machine's profile."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Preset:
    summary: str
    settings: dict[str, object] = field(default_factory=dict)


PRESETS = {
    "default": Preset("Paces itself: more attempts where they may change the answer"),
    "baseline": Preset(
        "The public notebook: 8 attempts, stop at 4, inverse-entropy vote",
        {
            "max_attempts": 8,
            "vote": "entropy",
            "stop": "quorum",
            "budget": "reserve",
            "box_grace_tokens": 0,
            "notebook_limit": 17_400,
        },
    ),
}
