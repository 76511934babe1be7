"""The state of a chat conversation: what has been said, and the reply that is being written."""

import copy
from collections.abc import Sequence
from typing import Self

from aimo.backends.chat import prompts
from aimo.backends.chat.calls import Call
from aimo.backends.chat.history import ChatMessage, Format, Said, append, assistant, fenced, write
from aimo.backends.chat.reply import Reply
from aimo.backends.protocol import Opening, PrefillKind
from aimo.records import CellStatus, Message
from aimo.text import encodable

_CODE_PREFILL = "```python\n"


class Dialogue:
    """A prefill is continued by the server where it can be, and is asked for in words where not."""

    def __init__(self, opening: Opening, form: Format) -> None:
        self.opening, self.form = opening, form
        self.entries: list[Said | str] = []
        self.reply: Reply | None = None
        self.arrived_in = ""  # the field in which the server sends reasoning
        self.prefilled: PrefillKind | None = None  # how the open reply was begun or steered
        self.closing = False  # it has been told to give its final message
        self._closed = [Message("system", opening.system), Message("user", opening.user)]
        self._ran: dict[str, str] = {}
        self._waiting: list[Call] = []
        self._inline = ""  # prefilled code and its output, which the open message begins with
        self._in_line = False  # the waiting output belongs there

    @property
    def messages(self) -> list[Message]:
        return [*self._closed, *(self.reply.messages if self.reply else ())]

    @property
    def continues(self) -> bool:
        """Whether the next request asks the server to go on with the last message."""
        return bool(self._inline or (self.reply and (self.reply.messages or self.prefilled)))

    def request_messages(self) -> list[ChatMessage]:
        messages = write(self.opening, self.entries, self.form)
        if self.continues:
            said = self._said()
            thought = bool(self.reply and self.reply.thinking and not said.content)
            style = self.form.open_thought if thought else self.form.open_answer
            append(messages, assistant(said, style or "plain", thought))
        return messages

    def open_reply(self, thinking: bool = False) -> Reply:
        ran = None if self.opening.tool is None else self._ran
        native = self.form.keeps_calls and not self.form.fences
        self.reply = self.reply or Reply(ran, native, thinking)
        return self.reply

    def resume(self) -> None:
        """Readies a reply that broke off. One that the server can't continue starts again."""
        reply = self.reply
        if reply is None:
            return
        style = self.form.open_thought if reply.thinking else self.form.open_answer
        if not (self.continues and style):
            self.reply = None
        elif reply.kind == "code" and not self.prefilled:
            reply.drop_block()

    def end_reply(self) -> Sequence[Call]:
        """Closes a reply that the model has finished, and returns its calls."""
        calls = self.reply.calls if self.reply else []
        self._waiting, self.closing = list(calls), False
        self._in_line = self.prefilled == "code" and bool(calls) and self.form.fences
        if self._in_line and self.reply:
            self._closed += self.reply.messages
            self._inline += fenced("python", calls[0].text)
            self.reply = self.prefilled = None
        else:
            self._commit(calls)
        return calls

    def add_output(self, text: str, status: CellStatus) -> None:
        call = self._waiting.pop(0)
        call.output = text = encodable(text) if call.readable else prompts.BAD_ARGUMENTS
        if call.code is not None:
            self._ran[call.code.strip()] = text
        self._closed.append(Message("output", text, status=status))
        if self._in_line:
            self._inline += "\n" + fenced("output", text)

    def add_user(self, text: str) -> None:
        self._commit()
        self.entries.append(text)
        self._closed.append(Message("user", text))
        self.closing = False

    def prefill(self, kind: PrefillKind, text: str) -> None:
        text, form = encodable(text), self.form
        self._settle_calls()
        if kind == "reasoning":
            self.open_reply().insert_thought(text)
            if not form.open_thought:
                self.add_user(prompts.GO_ON)
                return
        elif not form.open_answer:
            ask = prompts.BEGIN_REPLY.format(text=text) if text else prompts.REPLY_NOW
            self.add_user(ask if kind == "final" else prompts.BEGIN_CODE)
            self.closing = kind == "final"
            return
        elif kind == "code":
            self._ran.clear()  # this code is to run, even if it is the same again
            self.open_reply().begin_final("")
            self.open_reply().feed(_CODE_PREFILL + text)
        else:
            self.open_reply().begin_final(text)
        self.prefilled, self.closing = kind, kind == "final"

    def fork(self) -> Self:
        fork = type(self)(self.opening, self.form)
        fork.entries, fork.arrived_in = self.entries.copy(), self.arrived_in
        if self._waiting and not self._in_line:  # their outputs will not reach the fork
            last = fork.entries.pop()
            assert isinstance(last, Said)
            done = [call for call in last.calls if call.output is not None]
            fork.entries.append(Said(last.reasoning, last.content, done, last.arrived_in))
        if self.continues:
            fork.entries.append(self._said())
        fork._closed = []
        return fork

    def snapshot(self) -> Self:
        """A copy with the open reply as it stands now, and none of the messages before that."""
        twin = copy.copy(self)
        twin.entries, twin._closed, twin._waiting = self.entries.copy(), [], []
        twin._ran, twin.reply = copy.deepcopy((self._ran, self.reply))
        return twin

    def shorten(self, share: float) -> None:
        """Keeps only the last `share` of the model's work, as one text."""
        ask = self.entries.pop() if self.entries[-1:] and not self.continues else None
        if isinstance(ask, Said):
            self.entries, ask = [*self.entries, ask], None
        written = write(self.opening, self.entries, Format(tools=False, fences=True))
        start = next((at for at, m in enumerate(written) if m["role"] == "assistant"), len(written))
        earlier = "\n\n".join([*(str(m["content"]) for m in written[start:]), self._inline])
        if self.reply and self.continues:
            said = self._said()
            work = f"{earlier}\n\n{said.reasoning}".strip()
            self._closed += self.reply.messages[:-1] if said.content else self.reply.messages
            final = said.content.removeprefix(self._inline)
            self.reply, self._inline = None, ""
            self.open_reply().begin_final(final)
        else:
            work = earlier.strip()
        tail = work[len(work) - int(len(work) * share) :]
        self.entries = [Said(content=tail), *([ask] if ask else [])]

    def _settle_calls(self) -> None:
        """Gives the calls that were interrupted an output, without which an API refuses them."""
        for call in self._waiting:
            call.output = prompts.NOT_FINISHED
        self._waiting = []

    def _commit(self, calls: Sequence[Call] = ()) -> None:
        if not calls:
            self._settle_calls()
        if self.continues or calls:
            self.entries.append(self._said(calls))
        self._closed += self.reply.messages if self.reply else ()
        self.reply, self.prefilled, self._inline = None, None, ""

    def _said(self, calls: Sequence[Call] = ()) -> Said:
        thought, content = self.reply.as_written() if self.reply else ("", "")
        return Said(thought, self._inline + content, calls, self.arrived_in)
