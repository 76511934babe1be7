"""Merges the sources of settings in order of precedence, and validates the result."""

import difflib
import json
import logging
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import ValidationError

from aimo.config import prompts
from aimo.config.families import family_of
from aimo.config.foreign_fields import settings_among
from aimo.config.functions import REFERENCE, find
from aimo.config.presets import PRESETS
from aimo.config.profiles import PROFILES, detect_profile
from aimo.config.registry import METHODS
from aimo.config.settings import LAUNCH_FIELDS, PROMPT_FIELDS, Settings
from aimo.config.sources import Defaults, read_fields, read_variables
from aimo.errors import UsageError

log = logging.getLogger(__name__)


_WITHOUT_PYTHON = {
    "system_prompt": prompts.SYSTEM_WITHOUT_PYTHON,
    "preference_prompt": "",
    "code_first": False,
}


class _Resolved(Settings):
    """Marks settings that already include every source, so that none is applied twice."""


def resolve(cfg: object = None, overrides: Mapping[str, object] | None = None) -> Settings:
    """Merge the defaults, profile, preset, `cfg`, AIMO_* variables and `overrides`; later ones win.

    `cfg` is a `CFG` class, an instance of one, a mapping, `Settings` or the path of a config.py.
    """
    if isinstance(cfg, _Resolved) and not overrides:
        return cfg
    chosen = settings_among(read_fields(cfg), {**_environment(), **(overrides or {})})
    chosen = {name: _convert(name, value) for name, value in chosen.items()}

    preset = str(chosen.get("preset", "default"))
    if preset not in PRESETS:
        raise UsageError(f"There is no preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    profile = str(chosen.get("profile", "auto"))
    if profile == "auto":
        profile = "remote" if chosen.get("base_url") else detect_profile()
    given = {}
    if machine := PROFILES.get(profile):
        model = (machine.settings | chosen).get("model_path", Defaults.model_path)
        given = machine.defaults(family_of(str(model)))
    if chosen.get("base_url"):  # the server says what it runs
        given = {k: v for k, v in given.items() if k not in ("model_path", "context_tokens")}
    if not _validate({"python": chosen.get("python", True)}).python:
        given |= _WITHOUT_PYTHON
    given |= PRESETS[preset].settings
    settings = _validate({**given, **chosen, "profile": profile})
    if "max_attempts" not in chosen:
        settings = widened(_validate(given), settings)
    _check_effect(settings, chosen)
    settings._chosen = frozenset(chosen)
    return settings


def widened(before: Settings, after: Settings) -> Settings:
    """Return `after`, with `max_attempts` raised if it would cap a newly raised `attempts`."""
    if after.max_attempts and after.attempts > max(before.attempts, after.max_attempts):
        return after.model_copy(update={"max_attempts": after.attempts})
    return after


def parse_assignments(assignments: Iterable[str]) -> dict[str, object]:
    """Return the values of `--set field=value` options."""
    values = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        name = name.strip().replace("-", "_")
        if not (equals and name.isidentifier()):  # the text is not shown, as it may be a key
            raise UsageError("--set takes field=value, such as --set attempts=4.")
        values[name] = _parse(name, text)
    return values


def _environment() -> dict[str, object]:
    """Return the variables that name a field or nearly do. Other programs use the prefix too."""
    return {
        name: _parse(name, text)
        for name, text in read_variables().items()
        if difflib.get_close_matches(name, Settings.model_fields, cutoff=0.85)
    }


def _parse(name: str, text: str) -> object:
    """Parse None and lists in an option's or a variable's text. pydantic parses the rest."""
    field = Settings.model_fields.get(name)
    if field and field.default is None and text.lower() in ("", "none", "null"):
        return None
    if name in (
        "temperature",
        *PROMPT_FIELDS,
        "base_url",
        "engine_args",
        "readable_paths",
        "extra_body",
        "custom_errors",
    ) and text.startswith(("[", "{")):
        try:
            return json.loads(text)
        except ValueError:
            return text
    return text


def _convert(name: str, value: object) -> object:
    if name in ("vote", "stop", "method"):
        return _function(name, value)
    if name == "preload":
        value = _function(name, value or "")
        if isinstance(value, list | tuple):
            return [_function(name, each) for each in value]
        return [value] if callable(value) else value
    if name == "readable_paths":
        paths = value if isinstance(value, list | tuple) else [value]
        return [str(path) if isinstance(path, Path) else path for path in paths if path]
    if isinstance(value, Path):
        return str(value)
    if name == "base_url" and isinstance(value, str | None):
        return (value or "").replace(",", " ").split()
    if name == "answer_range" and isinstance(value, str):
        return value.strip("()[] ").replace(",", " ").split()
    if name == "engine_args" and isinstance(value, str):
        try:
            return shlex.split(value)
        except ValueError as error:
            raise UsageError(f"engine_args: {error}.") from None
    return value


def _function(name: str, value: object) -> object:
    """Import the function that "module:name" refers to. Any other value stays as it is."""
    if not (isinstance(value, str) and REFERENCE.fullmatch(value)):
        return value
    if not callable(function := find(name, value)):
        raise UsageError(f"{name}={value} is not a function.")
    return function


def _validate(values: Mapping[str, object]) -> Settings:
    try:
        return _Resolved.model_validate(values)
    except ValidationError as error:
        firsts = {fault["loc"][:1]: fault["msg"] for fault in reversed(error.errors())}
        lines = [
            ": ".join([*map(str, name), message.removeprefix("Value error, ")])
            for name, message in firsts.items()
        ]
        raise UsageError("Bad setting. " + "; ".join(reversed(lines)) + ".") from None


def _check_effect(settings: Settings, chosen: Mapping[str, object]) -> None:
    """Refuse or warn about each chosen setting that would have no effect."""
    for method, info in METHODS.items():
        for name in chosen.keys() & {*info.own_settings} - {*settings.method_info.own_settings}:
            raise UsageError(f"{name} has an effect only with method={method}.")
    if settings.method_info.own_vote and callable(settings.vote):
        raise UsageError(f"method={settings.method} weighs its own evidence: no vote function.")
    if settings.profile == "remote" and not settings.base_url:
        raise UsageError("profile=remote needs a base_url.")
    # These only warn, so that one CFG serves with and without a base_url, and on any machine.
    if settings.base_url:
        idle, why = set(LAUNCH_FIELDS), "the servers in base_url are already running"
    else:
        cpu = {"gpu_memory_utilization"} if settings.profile == "cpu" else set()
        idle, why = {"api_key", *cpu}, f"the solver starts its own {settings.profile} engine"
    if names := sorted(idle & chosen.keys()):
        log.warning("Not used, since %s: %s.", why, ", ".join(names))
    timed = sorted({"budget", "base_problem_timeout", "notebook_limit"} & chosen.keys())
    if timed and settings.mode == "batch" and not settings.validation_file:
        log.warning("Batch mode has no clock, so these do not limit it: %s.", ", ".join(timed))
