"""Runs attempts against a scripted chat server."""

from pathlib import Path
from tempfile import TemporaryDirectory

from aimo import Solver
from aimo.records import Problem
from aimo.trace import Note, Transcript
from aimo.trace_reader import read_events
from tests.scripted_chat import ScriptedChat
from tests.support import ONE, Outcome

BOX = "So \\boxed{42}."


def chat(script, kind="vLLM", template="full", *, server=None, **cfg):
    with ScriptedChat(script, kind, template, **(server or {})) as scripted:
        return chat_with([scripted], **cfg)


def chat_with(servers, **cfg):
    settings = {"base_url": [each.url for each in servers], "workers": 1, **ONE, **cfg}
    with TemporaryDirectory() as out:
        with Solver(settings) as solver:
            [result] = solver.solve_all([Problem("p", "What is it?")], out)
        events = list(read_events(Path(out), transcripts=True))
    transcripts = {e.index: e.messages for e in events if isinstance(e, Transcript)}
    notes = [event.text for event in events if isinstance(event, Note)]
    return Outcome(result, servers[0].requests, transcripts, notes)
