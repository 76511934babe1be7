"""The named methods. Each is only data: settings laid over the machine's profile."""

from dataclasses import dataclass, field

from aimo.config import preset_prompts


@dataclass(frozen=True)
class Preset:
    summary: str
    settings: dict[str, object] = field(default_factory=dict)


# The published systems are all forks of the public notebook.
_PUBLIC: dict[str, object] = {
    "system_prompt": preset_prompts.BRIEF,
    "max_attempts": None,
    "vote": "entropy",
    "stop": "quorum",
    "budget": "reserve",
    "box_grace_tokens": 0,
    "notebook_limit": 17_400,
}
_STAGED = _PUBLIC | {"system_prompt": preset_prompts.STAGED}

PRESETS = {
    "default": Preset("Paces itself: more attempts where they may change the answer"),
    "baseline": Preset("The public notebook: 8 attempts, stop at 4, inverse-entropy vote", _PUBLIC),
    "record": Preset(
        "Runs every attempt to its end, to make an unbiased pool",
        {"max_attempts": None, "stop": "never", "budget": "unlimited", "mode": "batch"},
    ),
    "vote-share": Preset(
        "A checklist in the prompt; share of votes plus confidence near the end",
        _PUBLIC
        | {
            "system_prompt": preset_prompts.CHECKLIST,
            "confidence": "tail",
            "vote": "vote-share",
            "stop": "uncatchable",
        },
    ),
    "shaped-entropy": Preset(
        "The baseline, with an entropy that stresses late and unsure tokens",
        _PUBLIC | {"confidence": "shaped", "budget": "reserve-270"},
    ),
    "aevs": Preset(
        "Three tiers: consensus, a filter for look-alikes, then adaptive weights",
        _STAGED | {"confidence": "pooled", "vote": "aevs", "seeds": "aevs"},
    ),
    "arya": Preset(
        "16 cooler attempts, four prompts in rotation, exact arithmetic",
        _PUBLIC
        | {
            "system_prompt": preset_prompts.ANCHORS,
            "attempts": 16,
            "early_stop": 6,
            "temperature": 0.7,
            "first_temperature": 0.0,
            "jupyter_timeout": 30,
            "mpmath_digits": 100,
        },
    ),
    "geometric": Preset(
        "Time and attempts decay by 3% from one problem to the next",
        _STAGED | {"attempts": 16, "budget": "geometric", "notebook_limit": 17_000},
    ),
    "convergence": Preset(
        "20 attempts at two temperatures, until the shares settle; keywords set the budget",
        _PUBLIC
        | {
            "attempts": 20,
            "workers": 20,
            "early_stop": 7,
            "temperature": (0.8, 1.2),
            "stop": "converged",
            "budget": "keywords",
        },
    ),
    "prefix-consistency": Preset(
        "Samples each attempt's last quarter again; an answer that changes counts for little",
        {"method": "prefix-consistency", "vote": "majority"},
    ),
    "second-look": Preset(
        "Checks the leading candidates when confident attempts all disagree",
        {"method": "second-look", "look": "check", "look_when": "divergent"},
    ),
    "judge": Preset(
        "3 solvers, then 5 judges that derive the answer again",
        {
            "method": "second-look",
            "look": "judge",
            "look_when": "always",
            "max_attempts": 3,
            "look_attempts": 5,
            "look_weight": 1.0,
        },
    ),
    "debate": Preset(
        "A case for and against each candidate of a contested problem, then a ruling",
        {
            "method": "second-look",
            "look": "debate",
            "look_when": "contested",
            "system_prompt": preset_prompts.STAGED,
            "temperature": 0.7,
            "confidence": "pooled",
            "vote": "aevs",
            "seeds": "aevs",
        },
    ),
    "amo": Preset(
        "The orchestrator: scouts, a pruned beam, steering, verifiers and resolvers",
        {"method": "amo", "steering": "flaws", "attempts": 20, "early_stop": 5},
    ),
    "verify": Preset(
        "A verifier for each answer, then a review and resolvers", {"method": "verify"}
    ),
}
