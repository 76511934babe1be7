"""Reads the earlier run in a folder, and refuses it unless today's run can go on from it."""

import csv
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from aimo.config.settings import KAGGLE_FIELDS, Settings
from aimo.errors import UsageError
from aimo.runtime.run_folder import COLUMNS, SUBMISSION, traced_settings
from aimo.trace import FILE_NAME, Header
from aimo.trace_reader import Trace, read_events, read_trace

# These say where and how smoothly the model runs. Every other setting may change a result.
_OPERATIONAL = {
    *("profile", "base_url", "api_key", "engine_python", "served_model_name"),
    *("batch_size", "kv_cache_tokens", "gpu_memory_utilization", "stream_interval"),
    *("server_timeout", "session_timeout", "stall_timeout", "sandbox_timeout"),
    *("workers", "allow_unconfined"),
    *KAGGLE_FIELDS,
}

# A run that began under an earlier release's default can be finished under today's.
_NEW_DEFAULTS = {"box_grace_tokens", "system_prompt"}


def earlier_run(
    path: Path, settings: Settings, digests: Mapping[str, str], resume: bool, messages: bool
) -> Trace | None:
    """Returns the run to resume, or None if the folder has only an empty trace."""
    has_trace = (path / FILE_NAME).exists() and any(read_events(path))
    if not (has_trace or (path / SUBMISSION).exists()):
        return None
    if not (resume and has_trace):
        raise UsageError(
            f"{path} holds an earlier run. Choose another folder"
            + (", or finish that run with --resume." if has_trace else ".")
        )
    trace = read_trace(path, messages=messages)
    if changes := _changes(trace.header, settings, digests):
        more = f"; and {len(changes) - 10} more" if len(changes) > 10 else ""
        raise UsageError(f"{path} can't be resumed: {'; '.join(changes[:10])}{more}.")
    return trace


def submitted(path: Path, ids: Collection[str]) -> dict[str, str]:
    """Returns the answers in a submission.csv, if there is one."""
    if not path.exists():
        return {}
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        header, *rows = [*filter(None, csv.reader(file))] or [COLUMNS]
    if header != COLUMNS or any(len(row) != 2 or row[0] not in ids for row in rows):
        raise UsageError(f"{path} is not as this run wrote it. Move it away, then resume.")
    return dict(rows)


def _changes(before: Header, settings: Settings, digests: Mapping[str, str]) -> list[str]:
    changes = [
        f"{name} was {before.settings[name]!r} and is {now!r}"
        for name, now in traced_settings(settings).items()
        if name in before.settings and not _may_differ(before, name, now, settings)
    ]
    for key in {**before.problems, **digests}:
        was, now = before.problems.get(key), digests.get(key)
        if was != now:
            change = "changed" if was and now else "is gone" if was else "is new"
            changes.append(f"problem {key} {change}")
    return changes


def _may_differ(before: Header, name: str, now: Any, settings: Settings) -> bool:
    """Whether the run can go on with the value that this setting has now."""
    was = before.settings[name]
    if was == now or name in _OPERATIONAL or (name == "repeats" and now > was):
        return True
    same_function = name == "vote" and now.startswith(f"{was} ")  # format 1 had no digests
    return before.format == 1 and (same_function or name in _NEW_DEFAULTS - settings.chosen)
