"""The samples for SFT, and the prompts and reward for GRPO. None of it needs PyTorch."""

from itertools import takewhile

from aimo.analysis.grading import graded
from aimo.answers.boxes import last_box
from aimo.answers.integer import read_integer
from aimo.answers.math import read_math
from aimo.backends.chat.prompts import FENCES
from aimo.records import Problem, Result, Verdict

SYSTEM = "You solve competition mathematics problems. End with the answer in \\boxed{}."


def sft_samples(row, tokenizer):
    """A sample for each assistant turn of an exported conversation, with loss on that turn alone.

    Many templates drop earlier reasoning, so a whole conversation would not teach every turn.
    """
    messages, tools = row["messages"], row["tools"] or None
    if tools and not shows_calls(tokenizer):
        messages, tools = with_fences(messages, tools[0]["function"]["description"]), None

    def ids(count, **options):
        text = tokenizer.apply_chat_template(
            messages[:count], tools=tools, tokenize=False, **options
        )
        return tokenizer.encode(text, add_special_tokens=False)

    for place, message in enumerate(messages):
        if message["role"] == "assistant":
            prompt, whole = ids(place, add_generation_prompt=True), ids(place + 1)
            pairs = zip(prompt, whole, strict=False)
            shared = len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])
            yield {"input_ids": whole, "labels": [-100] * shared + whole[shared:]}


def shows_calls(tokenizer):
    """Whether the chat template writes out a tool call. SmolLM2's leaves it out."""
    function = {"name": "python", "arguments": {"code": "Qcode"}}
    call = {"id": "call00001", "type": "function", "function": function}
    messages = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
    ]
    return "Qcode" in tokenizer.apply_chat_template(messages, tokenize=False)


def with_fences(messages, tool):
    """The conversation with code and output in fences, as the solver shows it to such a model."""
    system = messages[0]["content"] if messages[0]["role"] == "system" else ""
    fenced = [{"role": "system", "content": f"{system}\n\n{FENCES} {tool}".strip()}]
    for message in messages[bool(system) :]:
        role, parts = message["role"], [message.get("reasoning_content"), message["content"]]
        for call in message.get("tool_calls", ()):
            parts.append(f"```python\n{call['function']['arguments']['code'].rstrip()}\n```")
        if role == "tool":
            role, parts = "user", [f"```output\n{message['content'].rstrip()}\n```"]
        fenced.append({"role": role, "content": "\n\n".join(filter(None, parts))})
    return fenced


def grpo_rows(problems):
    """A prompt for each problem that has a ground truth."""
    system = {"role": "system", "content": SYSTEM}
    return [
        {"prompt": [system, {"role": "user", "content": each.text}], "truth": str(each.truth)}
        for each in problems
        if each.truth is not None
    ]


def right_answer(completions, truth, **_):
    """The reward: 1 if the solver's grader finds the last box equal to the truth, or else 0."""
    results = []
    for completion, text in zip(completions, truth, strict=True):
        box, expected = last_box(completion[-1]["content"] or "") or "", read_math(text)
        answer = read_integer(box) if isinstance(expected, int) else None
        verdict = Verdict(read_math(box) if answer is None else answer)
        results.append(Result(Problem("", "", expected), 0, verdict, (), 0, 0))
    return [float(bool(result.right)) for result in graded(results)]
