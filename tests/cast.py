"""A scripted server that plays every role of the second look and the orchestrator."""

import asyncio
import json
import re
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from aimo import Solver
from aimo.config.loader import resolve
from aimo.config.prompts import NO_BOX
from aimo.methods.amo import prompts
from aimo.methods.candidates import ACCOUNT
from aimo.records import Problem
from aimo.trace import Note, Started, Transcript
from aimo.trace_reader import read_events
from tests.scripted import Reply, Scripted, final, say
from tests.support import Outcome

NO_FLAGS = dict.fromkeys(("large_numbers", "timeout_risk", "adversarial", "find_all"), False)
_SIGNS = {  # in the last user message
    "scout": prompts.SCOUT,
    "planner": prompts.PLANNER,
    "rating": prompts.RATING,
    "guide": prompts.GUIDE,
    "summariser": ACCOUNT.prompt,
    "verifier": prompts.FINDING,
    "reviewer": prompts.REVIEWER,
    "resolver": prompts.RESOLVER,
    "case": "strongest honest case",
    "looker": "Earlier attempts reached",
}


def asked(request):
    """The last user message, not counting a reminder to use a box."""
    turns = request.prompt.split("<|start|>user<|message|>")[1:]
    return [turn for turn in turns if not turn.startswith(NO_BOX[:30])][-1].partition("<|end|>")[0]


def filler(tokens):
    """About so many tokens, which do not look like a loop."""
    return " ".join(Random(0).choices(["so", "on", "we", "go"], k=tokens))


def role_of(request):
    return next((role for role, sign in _SIGNS.items() if sign in asked(request)), "solver")


def shown(request):
    return [int(answer) for answer in re.findall(r"Candidate (\d+):", request.problem)]


def form(request, **fields):
    """A reply in JSON, less whatever of it the request has led with."""
    text = json.dumps(fields)
    _, led, lead = request.prompt.rpartition("<|start|>assistant")[2].partition("final<|message|>")
    return text.removeprefix(lead) + "<|return|>" if led else say(text)


def scouts(**fields):
    return lambda request, _: form(request, domain="algebra", asked="a number", **NO_FLAGS | fields)


def verifiers(confidences, **reply):
    def verify(request, _):
        answer = int(re.search(r"A solver answered (\d+)", request.problem)[1])
        return Reply(form(request, confidence=confidences[answer], finding="Tested."), **reply)

    return verify


def answers(*replies):
    """One reply for each attempt in the role: an answer, or anything that a script may return."""

    def reply(request, number):
        chosen = replies[number % len(replies)]
        return final(chosen) if isinstance(chosen, int) else chosen

    return reply


class Cast:
    """Each part is a function of the request and of its attempt's number within the role."""

    def __init__(self, **parts):
        self.parts = {
            "scout": scouts(),
            "summariser": lambda request, _: f"Account {request.attempt}.<|return|>",
        } | parts
        self.requests = defaultdict(list)
        self._numbers = defaultdict(dict)

    def __call__(self, request):
        role = role_of(request)
        self.requests[role].append(request)
        numbers = self._numbers[role]
        number = numbers.setdefault(request.attempt, len(numbers))
        return self.parts.get(role, answers(say("No idea.")))(request, number)


@dataclass
class Stage:
    """One solver for many casts, since starting it takes longer than a scripted problem.

    While every attempt is stalled, the run's clock leaps ahead. So a test of a deadline is quick,
    and does not depend on the machine's load.
    """

    server: Scripted
    solver: Solver

    def play(self, cast, text="What is it?"):
        stalled = set()

        def script(request):
            reply = cast(request)
            if isinstance(reply, Reply) and reply.fault == "stall":
                stalled.add((request.attempt, len(request.ids + request.codec.encode(reply.text))))
            return reply

        def tick(run):
            for problem in run.open:
                waiting = {(each.index, each.session.context_used) for each in problem.running}
                if waiting and waiting <= stalled:
                    self.skip(4)
                    problem._changed.set()
            if run in self.solver.core.runners:
                asyncio.get_running_loop().call_later(0.002, tick, run)

        def listen(event):
            if isinstance(event, Started):
                tick(self.solver.core.runners[-1])

        self.server.script = script
        self.server.requests, self.server.most_streams = [], 0
        with TemporaryDirectory() as out:
            [result] = self.solver.solve_all([Problem("p", text)], out, listener=listen)
            events = list(read_events(Path(out), transcripts=True))
        transcripts = {e.index: e.messages for e in events if isinstance(e, Transcript)}
        notes = [event.text for event in events if isinstance(event, Note)]
        return Outcome(result, self.server.requests, transcripts, notes)

    def skip(self, seconds):
        self.solver.core.runners[-1]._zero -= seconds


@contextmanager
def stage(cfg=None, **overrides):
    with Scripted(None) as server:
        settings = resolve(cfg, {"base_url": server.url, "workers": 1, **overrides})
        with Solver(settings) as solver:
            yield Stage(server, solver)


def in_role(outcome, role):
    return [attempt for attempt in outcome.attempts if attempt.role == role]
