"""Reads conversations.jsonl, which holds recorded attempts of gpt-oss in Harmony's roles."""

import json
from dataclasses import dataclass
from pathlib import Path

from aimo.records import Message


@dataclass(frozen=True)
class RecordedAttempt:
    right: bool
    messages: tuple[Message, ...]


def read_conversations(path: Path) -> list[RecordedAttempt]:
    with path.open(encoding="utf-8") as lines:
        return [
            RecordedAttempt(row["answer"] == row["truth"], tuple(map(_message, row["messages"])))
            for row in map(json.loads, lines)
        ]


def _message(raw: dict) -> Message:
    role, text = raw["role"], raw["content"]
    if role == "python":
        return Message("output", text, status="timeout" if "[TIMEOUT]" in text else "")
    if role != "assistant":
        return Message("user" if role == "user" else "system", text)
    kind = "code" if raw["recipient"] else "final" if raw["channel"] == "final" else "reasoning"
    return Message(kind, text, raw["n_tokens"])
