"""A back end that plays every role, with the lengths and answers of recorded attempts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from aimo.analysis.simulate.contest import FORCED_CURVE
from aimo.analysis.simulate.pool import Recorded
from aimo.backends.protocol import Opening, Sampling, Stop, Turn
from aimo.records import Answer, AttemptResult, Message
from aimo.runtime.attempt import Attempt
from benchmarks.helpers.clock import GpuLoop
from benchmarks.helpers.replies import Writer

_CHARS_PER_TOKEN = 3
_PROMPT_TOKENS = 500
_LOW_EFFORT = 0.1  # the reasoning of a helper at low effort, as a share of a recorded attempt
_CONTINUATION_PACE = 0.7  # of a fresh attempt's, since its context is long from the start
_CANDIDATE = re.compile(r"(?:Candidate|A solver answered) (\d+)")


@dataclass(frozen=True)
class Skill:
    """What the helpers that reason are like. Each draws a recorded attempt at its problem."""

    length: float = 1.0  # as a share of that attempt's
    gullible: float = 0.0  # how often it accepts the first candidate shown, whatever it drew
    sharp: float = 0.0  # how often it tells a right candidate from a wrong one, whatever it drew


class SimulatedBackend:
    """Every method gets the same attempts at a problem, in the same order."""

    name = summary = "simulated"

    def __init__(self, loop: GpuLoop, skill: Skill, words: Sequence[str]) -> None:
        self.loop, self.skill, self.words = loop, skill, words
        self.attempts: Callable[[], Sequence[Attempt]] = tuple  # those of the open problem

    def pose(self, recorded: Recorded, seed: int) -> None:
        self.recorded, self.luck = recorded, Random(seed)
        self._voters, self._others = Random(seed + 1), Random(seed + 2)

    def draw(self, votes: bool) -> AttemptResult:
        return (self._voters if votes else self._others).choice(self.recorded.attempts)

    def open(self, opening: Opening, sampling: Sampling, *_: object) -> "SimulatedSession":
        return SimulatedSession(self, sampling, opening.user)


class SimulatedSession:
    """Reasons for a drawn number of tokens, and then writes its reply."""

    fault = ""

    def __init__(
        self,
        model: SimulatedBackend,
        sampling: Sampling,
        prompt: str,
        parent: "SimulatedSession | None" = None,
    ) -> None:
        self.temperature = sampling.temperature
        self.messages = [Message("user", prompt)]
        self.writing = None
        self.entropies: list[float] = []
        self._model, self._prompt, self._parent = model, prompt, parent
        self._record: AttemptResult | None = None
        self._prefill: str | None = None
        self._sampled = self._calls = 0
        self._job = None
        self._rest: int | None = None  # the tokens that a continuation samples again

    @property
    def sampled(self) -> int:
        job = self._job
        return self._sampled + (int(self._model.loop.gpu.context(job) * self._share) if job else 0)

    @property
    def context_used(self) -> int:
        return _PROMPT_TOKENS + self.sampled

    def add_user(self, text: str) -> None:
        self._prompt = text
        self.messages.append(Message("user", text))

    def add_output(self, text: str, *_: object) -> None:
        self.messages.append(Message("output", text))

    def prefill(self, kind: str, text: str = "") -> None:
        if kind == "final":  # a thought that steers it changes nothing
            self._prefill = text

    def fork(self, sampling: Sampling) -> "SimulatedSession":
        return SimulatedSession(self._model, sampling, "", self)

    def rewind(self, tokens: int, sampling: Sampling) -> "SimulatedSession":
        continuation = self.fork(sampling)
        continuation._rest = self.sampled - tokens
        return continuation

    def close(self) -> None:
        pass

    async def generate(self, max_tokens: int, pause: object = None) -> Turn:
        if not self._record:
            self._begin()
        goal = self._sampled + max_tokens
        if self._prefill is None:
            self.writing, calls = "reasoning", self._cells
            # Only a helper with few cells makes its calls one by one. Others pay for all at once.
            calling = self._spec.tools and self._calls < (calls if self._stepwise else bool(calls))
            share = (self._calls + 1) / (calls + 1) * self._stepwise if calling else 1
            end = int(share * self._length)
            await self._decode(min(end, goal) - self._sampled)
            self.messages.append(Message("reasoning", "Working.", 1))
            if end >= goal:
                return Turn(Stop.CUT)
            if calling:
                self._calls += 1
                return Turn(Stop.CALL, ("",))
        return await self._write(goal - self._sampled)

    def _begin(self) -> None:
        model = self._model
        self._spec = spec = next(each.spec for each in model.attempts() if each.session is self)
        self._record = record = self._parent._record if self._parent else model.draw(spec.boxed)
        scale = _LOW_EFFORT if spec.effort == "low" else model.skill.length
        self._length = int(record.tokens * (1 if spec.boxed and not self._candidates() else scale))
        self._cells = round(record.python_calls * self._length / max(1, record.tokens))
        self._stepwise = not spec.boxed
        calls = model.loop.gpu.machine.call_tokens * record.python_calls * spec.tools
        self._share = (record.tokens + 1) / (record.tokens + 1 + calls)
        self.entropies = [] if record.entropy is None else [record.entropy]
        self._answer = self._parent._answer if self._parent else self._belief(record.answer)
        self._shown = self._parent._shown if self._parent else self._candidates()
        if self._rest is not None:
            self._length = self._rest
            self._share *= _CONTINUATION_PACE
            if model.luck.random() >= model.skill.gullible:
                self._answer = model.draw(False).answer

    def _candidates(self) -> list[int]:
        return [int(each) for each in _CANDIDATE.findall(self._prompt)]

    def _belief(self, drawn: Answer | None) -> Answer | None:
        model, shown = self._model, self._candidates()
        luck, truth = model.luck.random(), model.recorded.problem.truth
        if shown and luck < model.skill.gullible:
            return shown[0]
        if shown and luck < model.skill.sharp and (truth in shown or not self._spec.boxed):
            return truth
        return drawn

    async def _write(self, room: int) -> Turn:
        prefill = self._prefill or ""
        text = self._reply(prefill)
        text = text if text.startswith(prefill) else prefill + text
        tokens = 1 + (len(text) - len(prefill)) // _CHARS_PER_TOKEN
        self.writing, before = "final", self._sampled
        try:
            await self._decode(min(tokens, room))
        finally:
            written = self._sampled - before
            kept = text[: len(prefill) + written * _CHARS_PER_TOKEN]
            self.messages.append(Message("final", kept, written))
        if tokens > room:
            return Turn(Stop.CUT)
        self.writing = None
        return Turn(Stop.FINAL)

    def _reply(self, prefill: str) -> str:
        model, answer = self._model, self._answer
        if self._spec.boxed:
            done = self._sampled / max(1, self._length)
            if prefill and model.luck.random() >= np.interp(done, *FORCED_CURVE):
                answer = model.luck.randrange(100_000)
            opening = prefill or "\\boxed{"
            return "I have no answer." if answer is None else f"{opening}{answer}}}"
        writer = Writer(model.words, model.luck, self._prompt, prefill)
        match self._spec.role:
            case "scout":
                return writer.survey(model.recorded.problem.id)
            case "planner" | "rating":
                return writer.rating()
            case "guide":
                return writer.audit()
            case "verifier":
                return writer.finding(answer in self._shown)
            case "reviewer":
                return writer.review()
        return writer.prose(80, 300)

    async def _decode(self, tokens: int) -> None:
        if tokens < 1:
            return
        loop = self._model.loop
        self._job = loop.gpu.add(round(tokens / self._share))
        try:
            await loop.finish(self._job)
        except BaseException:
            tokens = self.sampled - self._sampled
            raise
        finally:
            self._sampled, self._job = self._sampled + tokens, None
