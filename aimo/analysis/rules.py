"""The rules that a replay tries: the run's own settings, with another vote or stop rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from pydantic import ValidationError

from aimo.analysis.prompts import prompts_of
from aimo.analysis.recorded import why_unreplayable
from aimo.config.loader import resolve, widened
from aimo.config.presets import PRESETS
from aimo.config.profiles import PROFILES
from aimo.config.registry import METHODS
from aimo.config.settings import PROMPT_FIELDS, Settings, StopName, VoteName
from aimo.errors import UsageError
from aimo.trace import Header

# Every other setting changes the attempts themselves, or their deadlines.
FIELDS = ("vote", "confidence", "stop", "early_stop", "attempts", "max_attempts")
# A budget is followed in part: in how many attempts it starts, but not in its deadlines.
POLICY_FIELDS = ("stop", "early_stop", "attempts", "max_attempts", "budget")
# A trace holds only the names of a user's functions, so these take their places.
STAND_INS = {"vote": "bounded", "stop": "never", "method": "sample", "preload": ""}


@dataclass(frozen=True)
class Rule:
    name: str
    settings: Settings
    left_out: tuple[str, ...] = ()  # what it would also change, had the model been run again
    stand_ins: frozenset[str] = frozenset()  # the run's functions that it neither has nor replaces


def own_settings(header: Header) -> Settings:
    """The run's settings, with a stand-in for each function of the user's."""
    known = {k: value for k, value in header.settings.items() if k in Settings.model_fields}
    try:
        return Settings.model_validate(known | {n: STAND_INS[n] for n in _functions(header)})
    except ValidationError as error:
        fault = error.errors()[0]
        name = fault["loc"][0] if fault["loc"] else "settings"
        raise UsageError(f"This version can't replay the run's {name}: {fault['msg']}.") from None


def changed_fields(header: Header, settings: Settings) -> set[str]:
    """The fields that differ from the run's. Functions count by source, and prompts as filled."""
    recorded = own_settings(header).model_dump(mode="json") | header.settings
    given = settings.model_dump(mode="json", exclude={"api_key"})
    if given["answers"] == "auto":  # the run has recorded what it chose
        given["answers"] = recorded["answers"]
    return {
        name
        for name, value in given.items()
        if value != recorded[name]
        and (name not in PROMPT_FIELDS or prompts_of(given, name) != prompts_of(recorded, name))
    }


def every_rule(header: Header) -> list[Rule]:
    """Each vote with its author's measure of entropy, each stop rule and each replayable preset."""
    own, rules = own_settings(header), []
    for vote in get_args(VoteName):
        confidence = _preset(own, vote).confidence if vote in PRESETS else own.confidence
        rules.append(_rule(f"vote={vote}", header, {"vote": vote, "confidence": confidence}))
    rules += [_rule(f"stop={stop}", header, {"stop": stop}) for stop in get_args(StopName)]
    for name in PRESETS:
        if not why_unreplayable(_preset(own, name)):
            rules.append(_rule(f"preset={name}", header, _preset_changes(own, name)))
    return rules


def chosen_rule(
    name: str, header: Header, cfg: Mapping[str, object], overrides: Mapping[str, object]
) -> Rule:
    """`cfg` holds the fields of `--config`, and `overrides` those of the other options."""
    own = own_settings(header)
    given = resolve(cfg, {"profile": own.profile, "base_url": own.base_url, **overrides})
    run_method = "method" not in changed_fields(header, given) and "preset" not in overrides
    if not run_method and (reason := why_unreplayable(given)):
        raise UsageError(f"Replay can't judge this: {reason}.")
    if others := sorted(overrides.keys() - {*FIELDS, "preset"}):
        raise UsageError(
            f"Recorded attempts can't follow {', '.join(others)}. "
            f"Replay takes {', '.join(FIELDS)}; `aimo simulate` tries budgets."
        )
    changes = {k: value for k, value in given if k in overrides or k in cfg}
    if changes.pop("preset", None):
        changes = _preset_changes(own, given.preset) | changes
    return _rule(name, header, changes)


def _functions(header: Header) -> set[str]:
    """The fields that held functions of the user's."""
    names = {"vote": get_args(VoteName), "stop": get_args(StopName), "method": METHODS}
    fields = {n for n, known in names.items() if header.settings.get(n, STAND_INS[n]) not in known}
    return fields | ({"preload"} if isinstance(header.settings.get("preload"), list) else set())


def profile_settings(own: Settings) -> dict[str, object]:
    """The defaults of a run's machine. Those for a known model count only if the run had them."""
    profile = PROFILES.get(own.profile, PROFILES["remote"])
    known = {k: v for k, v in profile.for_known_model.items() if getattr(own, k) == v}
    return profile.settings | known


def _preset(own: Settings, name: str) -> Settings:
    """A preset's settings on the machine that made the run."""
    return Settings.model_validate(profile_settings(own) | PRESETS[name].settings)


def _preset_changes(own: Settings, name: str) -> dict[str, object]:
    before = PRESETS[own.preset].settings if own.preset in PRESETS else {}
    names = {*FIELDS, *POLICY_FIELDS, *PRESETS[name].settings, *before}
    return {field: value for field, value in _preset(own, name) if field in names}


def _rule(name: str, header: Header, changes: Mapping[str, object]) -> Rule:
    own = own_settings(header)
    settings = own.model_copy(
        update={k: changes[k] for k in FIELDS + POLICY_FIELDS if k in changes}
    )
    if "max_attempts" not in changes:
        settings = widened(own, settings)
    changed = changed_fields(header, own.model_copy(update=changes)) & changes.keys()
    stand_ins = frozenset(_functions(header) - changes.keys())
    return Rule(name, settings, tuple(sorted(changed - {*FIELDS})), stand_ins)
