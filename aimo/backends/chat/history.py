"""Holds a conversation, and writes it as the messages that a server's template will show whole."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from aimo.backends.chat import prompts
from aimo.backends.chat.calls import Call
from aimo.backends.protocol import Opening
from aimo.text import encodable

ChatMessage = dict[str, object]
# Where reasoning goes: in a field of its own, in <think> tags in the content, or as plain content.
Style = Literal["field", "tags", "plain"]

_TOKEN = re.compile(r" ?[A-Za-z]{1,5}|[ \t]{1,4}|.", re.DOTALL)


@dataclass(frozen=True)
class Format:
    """What a server and its template do with a conversation."""

    tools: bool = True  # requests offer the tool
    fences: bool = False  # the prompt explains fences, since the model may not see that offer
    keeps_calls: bool = True  # the template shows earlier tool_calls and their results
    between_calls: Style | None = None  # None: as the reasoning arrived
    before_user: Style = "plain"
    open_answer: Style | None = None  # how to have a final message continued, if it can be
    open_thought: Style | None = None  # and a thought
    opens_thought: bool = False  # the prompt ends with <think>
    system_role: bool = True


@dataclass
class Said:
    """One message of the model's."""

    reasoning: str = ""
    content: str = ""
    calls: Sequence[Call] = ()
    arrived_in: str = ""  # the field that the reasoning came in, if it did not come in tags
    written: dict[object, list[ChatMessage]] = field(default_factory=dict, compare=False)


def estimate_tokens(text: str) -> int:
    """Errs on the high side: each digit and sign is a token, and so is each byte beyond ASCII."""
    return _TOKEN.subn("", text)[1] + len(text.encode(errors="replace")) - len(text)


def tool_list(description: str) -> list[dict[str, object]]:
    code = {"type": "string", "description": "The Python code to run."}
    parameters = {"type": "object", "properties": {"code": code}, "required": ["code"]}
    function = {"name": "python", "description": encodable(description), "parameters": parameters}
    return [{"type": "function", "function": function}]


def fenced(language: str, text: str) -> str:
    return f"```{language}\n{text.rstrip(chr(10))}\n```\n"


def write(opening: Opening, entries: Sequence[Said | str], form: Format) -> list[ChatMessage]:
    """Returns the messages of a request. A string in `entries` is a user's message."""
    system = opening.system
    if opening.tool is not None:
        system += f"\n\n{prompts.FENCES} {opening.tool}" if form.fences else f"\n\n{prompts.CALLS}"
    role = "system" if form.system_role else "user"
    system = encodable(system.strip())
    messages: list[ChatMessage] = [{"role": role, "content": system}] if system else []
    last_user = max((at for at, each in enumerate(entries) if isinstance(each, str)), default=-1)
    for at, entry in enumerate([opening.user, *entries], -1):
        if isinstance(entry, str):
            new: list[ChatMessage] = [{"role": "user", "content": encodable(entry)}]
        else:
            key = (form, at < last_user)
            if key not in entry.written:
                entry.written[key] = list(_write_said(entry, at, *key))
            new = entry.written[key]
        for message in new:
            append(messages, message)
    return messages


def append(messages: list[ChatMessage], message: ChatMessage) -> None:
    """Joins two messages of one role, since some templates insist that roles alternate."""
    if messages and messages[-1]["role"] == message["role"] != "tool":
        joined = f"{messages.pop()['content']}\n\n{message['content']}"
        message = {**message, "content": joined}
    messages.append(message)


def assistant(said: Said, style: Style, open_thought: bool = False) -> ChatMessage:
    """Returns the model's message without its calls."""
    message: ChatMessage = {"role": "assistant", "content": said.content}
    if not (said.reasoning or open_thought):
        return message
    if style == "field":
        names = [said.arrived_in] if said.arrived_in else ["reasoning", "reasoning_content"]
        return message | dict.fromkeys(names, said.reasoning)
    if style == "plain":
        gap = "" if open_thought else "\n\n"
        return message | {"content": f"{said.reasoning}{gap}{said.content}"}
    thought = "<think>\n" + said.reasoning.lstrip("\n")
    whole = thought if open_thought else f"{thought.rstrip()}\n</think>\n\n{said.content.lstrip()}"
    return message | {"content": whole}


def _write_said(said: Said, at: int, form: Format, before_user: bool) -> Iterator[ChatMessage]:
    native = bool(said.calls) and form.tools and form.keeps_calls
    native = native and not (form.fences and all(call.fenced for call in said.calls))
    style = form.before_user
    if native and not before_user:
        style = form.between_calls or ("field" if said.arrived_in else "tags")
    message = assistant(said, style)
    outputs = [call.output or "" for call in said.calls]
    if native:
        ids = [call.id or f"c{at:04}{n:04}" for n, call in enumerate(said.calls)]
        functions = [
            {
                "name": re.sub(r"[^\w-]", "_", call.name)[:64],
                "arguments": _json({"code": call.text}),
            }
            for call in said.calls
        ]
        calls = zip(ids, functions, strict=True)
        yield message | {
            "tool_calls": [{"id": i, "type": "function", "function": f} for i, f in calls]
        }
        for call_id, output in zip(ids, outputs, strict=True):
            yield {"role": "tool", "tool_call_id": call_id, "content": output}
        return
    if form.fences:
        codes = [fenced("python", call.text) for call in said.calls]
        results = [fenced("output", output) for output in outputs]
    else:
        bodies = [_json({"name": c.name, "arguments": {"code": c.text}}) for c in said.calls]
        codes = [f"<tool_call>\n{body}\n</tool_call>" for body in bodies]
        results = [f"<tool_response>\n{output.rstrip()}\n</tool_response>" for output in outputs]
    content = "\n".join([str(message["content"]).rstrip(), *codes]).strip()
    if content or said.reasoning:
        yield message | {"content": content}
    if results:
        yield {"role": "user", "content": "\n".join(results)}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
