"""Splits one reply into reasoning, code and a final message while it streams.

Whatever the model writes after a call, it has not seen the output yet. So that text is dropped,
apart from further calls that follow closely.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import dedent

from aimo.backends.chat.calls import Call, unparsed_call
from aimo.records import Message, MessageKind

_THINK = r"(?P<think><think>)|(?P<thought></think>)"
_TAGS = re.compile(_THINK)
_MARKS = re.compile(
    _THINK + r"|(?P<fence>```[ \t]*(?i:i?py(?:thon3?)?)[ \t]*\r?\n)"
    r"|(?P<call><tool_call>(?=\s*(?:\{|<function=|[\w.-]+\s*<arg_key>))"
    r"|(?=<function=[^>\n]*>\s*<parameter=))"
)
_FENCE_END = re.compile(r"(?m)^[ \t]*```|```[ \t]*\r?\n|(?=</think>)")
_CALL_END = re.compile(r"</tool_call>|</function>|(?=</think>)|(?<=\})\s*(?=<tool_(?:call|resp))")
_OUTPUT = re.compile(
    r"```[ \t]*(?:output|text|result|stdout|plaintext|console)|<tool_response>|<output>"
    r"|\b(?:output|result|prints|returns)s?\b[* ]*(?::|is\b|was\b)|\A\s*```\s*\n",
    re.IGNORECASE,
)
_OUTPUT_BLOCK = re.compile(r"```(?:output|text)?\n(.*?)```", re.DOTALL)
_LONGEST_MARK = 100
_GAP = 120  # the most characters between calls, or between code and an output that it claims


@dataclass(frozen=True, slots=True)
class _Draft:
    """A fence that is not run unless the reply ends with it, or claims to know its output."""

    call: Call
    start: int
    end: int


class Reply:
    """`ran` holds the output of the code that has run before, or is None if there is no tool.

    Where the model has `native` calls, a fence in its reasoning is only a draft.
    """

    def __init__(self, ran: Mapping[str, str] | None, native: bool, thinking: bool = False) -> None:
        self.calls: list[Call] = []
        self.tokens = 0
        self.thinking = thinking
        self.over = False  # it has made its calls, and goes on without their output
        self._ran, self._native = ran, native
        self._closed: list[Message] = []
        self._text = ""  # of the open message
        self._thought = self._content = ""  # the prose of the closed messages
        self._scanned = self._counted = 0
        self._block: str | None = None  # "fence" or "call", while one is open
        self._block_start = self._body_start = 0
        self._draft: _Draft | None = None
        self._boxed = False  # its final message began with an open box, so no mark counts
        self._unread = 0.0  # the latest delta's tokens for each of its characters

    @property
    def kind(self) -> MessageKind:
        return "code" if self._block else "reasoning" if self.thinking else "final"

    @property
    def _drafting(self) -> bool:
        return self.thinking and self._native

    @property
    def messages(self) -> list[Message]:
        """The reply as messages. Text before a call counts as reasoning; text after is dropped."""
        tokens, text = max(0, self.tokens - self._counted), self._text
        if self._block:  # a box inside code is no answer
            code = Message("code", text[self._body_start :], tokens)
            prose = "" if self.calls else text[: self._block_start]
            return [
                *self._closed,
                *([Message("reasoning", prose, 1)] if prose.strip() else []),
                code,
            ]
        if self.calls or not text or text.isspace():
            return self._closed.copy()
        return [*self._closed, Message(self.kind, text, tokens)]

    def as_written(self) -> tuple[str, str]:
        """Returns the reasoning and the content so far, without the calls."""
        text = "" if self.calls else self._text
        if self.thinking:
            return self._thought + text, self._content
        return self._thought, self._content + text

    def feed(self, text: str, tokens: int = 0) -> None:
        """Append text that the model wrote."""
        self.tokens += tokens
        self._unread = tokens / max(1, len(text))
        if not self.over:
            # With no other reference to it, CPython extends the string in place, not by a copy.
            whole, self._text = self._text, ""
            whole += text
            self._text = whole
            while not self.over and (self._leave_block() if self._block else self._next_mark()):
                pass

    def switch(self, thinking: bool) -> None:
        """The server says that what comes next is reasoning, or that it is not."""
        if thinking != self.thinking and not self.over:
            if self._block and self.thinking:
                self._end_block(len(self._text), len(self._text), whole=False)
            if not self._block:
                self._close(len(self._text), len(self._text))
                self.thinking = thinking

    def finish(self, native_calls: list[Call], answer_in_thought: bool = False) -> None:
        """The model has ended its turn by itself, so whatever is open is whole."""
        self._unread = 0
        if self._block and not self.over:
            self._text = self._text.rstrip().removesuffix("```")
            self._end_block(len(self._text), len(self._text))
        draft = self._draft
        if draft and not native_calls and not self.calls and self._is_awaited(draft):
            self._add_call(draft.call, draft.start, len(self._text))
        for call in native_calls:
            self.calls = [each for each in self.calls if each.text.strip() != call.text.strip()]
        self.tokens -= sum(call.tokens for call in native_calls)
        for call in native_calls:
            self._close(len(self._text), len(self._text), "reasoning")
            self.tokens += call.tokens
            self._add_call(call, len(self._text), len(self._text))
        self.thinking = self.thinking and not answer_in_thought
        self._close(len(self._text), len(self._text))
        if self._closed and self.tokens != self._counted:  # unseen reasoning, or dropped text
            last = self._closed.pop()
            tokens = max(1, last.tokens + self.tokens - self._counted)
            self._closed.append(Message(last.kind, last.text, tokens))
            self._counted = self.tokens

    def insert_thought(self, text: str) -> None:
        """Add reasoning that the model did not write."""
        self._close(len(self._text), len(self._text))
        self._closed += [Message("reasoning", text)] if text else []
        self._thought = "\n\n".join(filter(None, [self._thought, self._content, text]))
        self._content = ""
        self.thinking = True

    def begin_final(self, text: str) -> None:
        """Begin the final message with `text`. Code that was cut off stays as it is, never run."""
        thought, content = self.as_written()
        end = "\n```\n" if self._block == "fence" else ""
        self._thought, self._content = thought + (end if self.thinking else ""), content
        if content.strip():
            self._content += ("" if self.thinking else end) + "\n\n"
        self._closed, self._counted = list(map(_as_reasoning, self.messages)), self.tokens
        self._text, self._scanned, self._boxed = text, len(text), "\\boxed{" in text
        self._block = self._draft = None
        self.thinking, self.over, self.calls = False, False, []

    def drop_block(self) -> None:
        """Forget a call that broke off, so that the model writes it again from its start."""
        self._text, self._block = self._text[: self._block_start], None
        self._scanned = len(self._text)

    def _next_mark(self) -> bool:
        if self._boxed:
            return False
        text, draft = self._text, self._draft
        mark = (_TAGS if self._ran is None else _MARKS).search(text, self._scanned)
        end = mark.start() if mark else len(text)
        if self.calls and (end > _GAP or _OUTPUT.search(text[:end])):
            self.over = True
            return False
        near = draft and self._scanned < draft.end + _GAP and self._drafting
        if draft and near and _OUTPUT.search(text[draft.end : min(end, draft.end + _GAP)]):
            self._add_call(draft.call, draft.start, len(text))
            self.over = True
            return False
        if not mark:
            self._scanned = max(self._scanned, len(text) - _LONGEST_MARK)
        elif mark.lastgroup in ("fence", "call"):
            self._block, self._block_start = mark.lastgroup, mark.start()
            self._scanned = self._body_start = mark.end()
        else:
            if mark.lastgroup == "thought":  # the prompt may have opened it
                self.thinking = True
            self._close(mark.start(), mark.end())
            self.thinking = mark.lastgroup == "think"
        return mark is not None

    def _leave_block(self) -> bool:
        pattern = _FENCE_END if self._block == "fence" else _CALL_END
        if end := pattern.search(self._text, self._scanned):
            self._end_block(end.start(), end.end(), whole=bool(end[0]))
        else:
            self._scanned = max(self._scanned, len(self._text) - _LONGEST_MARK)
        return end is not None

    def _end_block(self, stop: int, after: int, whole: bool = True) -> None:
        body, fenced = self._text[self._body_start : stop], self._block == "fence"
        call = Call(dedent(body), fenced=True) if fenced else unparsed_call(body)
        self._block, self._scanned = None, after
        if not call.text.strip() or (self.thinking and not call.readable) or (fenced and not whole):
            return  # it was only talk about a call
        if fenced and not self.calls and (self._drafting or call.text.strip() in (self._ran or ())):
            self._draft = _Draft(call, self._block_start, after)
        else:
            self._add_call(call, self._block_start, after)

    def _is_awaited(self, draft: _Draft) -> bool:
        """Whether the reply ends with this code, or gives it another output than it really had."""
        rest = self._text[draft.end :]
        if not rest.strip():
            return self.thinking or "\\boxed" not in self._text[: draft.start]
        claimed = _OUTPUT_BLOCK.search(rest[: _GAP * 10])
        real = (self._ran or {}).get(draft.call.text.strip(), "")
        return not self.thinking and claimed is not None and claimed[1].split() != real.split()

    def _add_call(self, call: Call, start: int, after: int) -> None:
        self._close(start, start, "reasoning")
        self._text, self._scanned = self._text[after - start :], 0
        if self._closed[-1:] and self._closed[-1].kind == "final":
            self._closed[-1] = _as_reasoning(self._closed[-1])
        self.calls.append(call)
        self._closed.append(Message("code", call.text, self._take_tokens()))

    def _close(self, stop: int, after: int, kind: MessageKind | None = None) -> None:
        """End the open prose at `stop`. The next message begins at `after`."""
        text, rest = self._text[:stop], self._text[after:]
        self._text, self._scanned, self._draft = rest, 0, None
        if text.strip() and not self.calls:
            self._closed.append(Message(kind or self.kind, text, self._take_tokens()))
            if self.thinking:
                self._thought += text
            else:
                self._content += text

    def _take_tokens(self) -> int:
        """Returns the tokens up to the text that is still open, which is estimated in a delta."""
        tokens = max(1, self.tokens - round(len(self._text) * self._unread) - self._counted)
        self._counted += tokens
        return tokens


def _as_reasoning(message: Message) -> Message:
    return (
        Message("reasoning", message.text, message.tokens) if message.kind == "final" else message
    )
