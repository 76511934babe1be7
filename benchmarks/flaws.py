"""Counts the recorded attempts, right and wrong, on which each flaw pattern fires.

python -m benchmarks.flaws DATA/conversations.jsonl
"""

import argparse
import time
from pathlib import Path

from aimo.methods.amo.flaws import REGISTRY, Flaw, flaws_in, says
from aimo.text import table
from benchmarks.conversations import read_conversations

# The plain forms of some patterns, to show why the registry has narrower ones.
REJECTED = [
    *(
        Flaw(f"rejected: {pattern}", 0, says("reasoning", pattern), "")
        for pattern in ("brute.?force", "guess", "infinit")
    ),
    Flaw("rejected: any timeout", 0, lambda messages: messages[-1].status == "timeout", ""),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conversations", type=Path)
    attempts = read_conversations(parser.parse_args().conversations)
    groups = [[each for each in attempts if each.right is right] for right in (True, False)]
    rows = [("pattern", f"of {len(groups[0])} right", f"of {len(groups[1])} wrong")]
    choices = {flaw.name: [flaw] for flaw in REGISTRY} | {"any of these": REGISTRY}
    for name, flaws in (choices | {flaw.name: [flaw] for flaw in REJECTED}).items():
        fired = [sum(bool(flaws_in(a.messages, 0, flaws)) for a in group) for group in groups]
        rows.append((name, *fired))
    print(table(rows))
    began = time.process_time()
    for attempt in attempts:
        flaws_in(attempt.messages)
    print(f"{1000 * (time.process_time() - began) / len(attempts):.1f} ms of CPU an attempt")


if __name__ == "__main__":
    main()
