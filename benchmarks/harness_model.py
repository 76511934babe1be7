"""Runs batch mode and inspect_ai's 8 epochs on one real server, with the same problems.

python -m benchmarks.harness_model PYTHON BASE_URL MODEL FILE [--limit N] [--tokens N]
PYTHON is as for harness.py, and FILE has integer answers. Both sides get the same system prompt
and sampling values, a Python tool, and no thinking, which a CPU can't afford. Ours runs first, so
that only the peer can gain from the server's prefix cache.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from aimo import extract_answer, read_problems
from aimo.analysis.stats import majority_at
from aimo.trace_reader import read_trace
from benchmarks.harness import run, run_peer
from benchmarks.markdown import heading, row
from tests.support import command

SYSTEM = "You solve mathematics problems. End with the answer, an integer, in a LaTeX box."
SAMPLING = {"temperature": 0.6, "top_p": 0.95}
TURNS = 4


def ours(arguments, folder):
    """Returns the score, attempts, tokens and seconds of batch mode."""
    settings = SAMPLING | {"system_prompt": SYSTEM, "preference_prompt": "", "thinking": False}
    settings |= {"turns": TURNS, "attempt_tokens": arguments.tokens}
    options = [f"--set={name}={value}" for name, value in settings.items()]
    line = command("solve", "problems.jsonl", "--base-url", arguments.base_url, "--mode", "batch")
    _, seconds = run([*line, *options, "--out", "run"], folder)
    results = read_trace(folder / "run").results
    attempts = sum(len(each.attempts) for each in results)
    tokens = sum(each.tokens for each in results)
    return sum(each.right for each in results), attempts, tokens, seconds


def peer(arguments, folder, problems):
    """The same for inspect_ai. Its replies are read by our reader, and a tie counts its share."""
    config = SAMPLING | {"max_tokens": arguments.tokens}
    config["extra_body"] = {"chat_template_kwargs": {"enable_thinking": False}}
    options = ["--model", arguments.model, "--system", SYSTEM, "--turns", str(TURNS)]
    options += ["--config", json.dumps(config)]
    outcome, seconds = run_peer(arguments.python.absolute(), arguments.base_url, folder, *options)
    score = sum(
        majority_at(8, list(map(extract_answer, outcome["replies"][problem.id])), problem.truth)
        for problem in problems
    )
    return score, 8 * len(problems), outcome["tokens"], seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path)
    for name in ("base_url", "model", "file"):
        parser.add_argument(name)
    parser.add_argument("--limit", type=int, default=12)
    parser.add_argument("--tokens", type=int, default=512)
    arguments = parser.parse_args()
    problems = read_problems(arguments.file)[: arguments.limit]
    rows = ({"id": each.id, "problem": each.text, "answer": str(each.truth)} for each in problems)
    heading("", f"Score of {len(problems)}", "Attempts", "Tokens", "Seconds")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "problems.jsonl").write_text("\n".join(map(json.dumps, rows)))
        row("aimo solve", *(f"{each:,.1f}" for each in ours(arguments, folder)))
        row("inspect_ai", *(f"{each:,.1f}" for each in peer(arguments, folder, problems)))


if __name__ == "__main__":
    main()
