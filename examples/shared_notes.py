"""Shared notes: running attempts post short findings to a board, which the others are shown.

Its AIMO 3 authors scored 27 to 35 of 50, against about 39 without it: errors spread too.
"""

import re

MOST_NOTES = 12
POSTED = re.compile(r"^Posted: (.{1,200})$", re.MULTILINE)


def post(finding: str) -> None:
    """Share one short fact that you have checked with the others who work on this problem."""
    print("Posted:", " ".join(str(finding).split())[:200])


class CFG:
    preload = (post,)

    async def method(run):
        board = []

        def exchange_notes(messages):
            """Put this attempt's notes on the board, and return those that it has not seen."""
            outputs = "\n".join(message.text for message in messages if message.kind == "output")
            own = POSTED.findall(outputs)
            for note in own:
                if note not in board and len(board) < MOST_NOTES:
                    board.append(note)
                    run.note(f"On the board: {note}")
            thoughts = "".join(message.text for message in messages if message.kind == "reasoning")
            news = [f"- {note}\n" for note in board if note not in own]
            news = "".join(line for line in news if line not in thoughts)
            return f"Others report these findings, which may be wrong:\n{news}" if news else None

        await run.sample(steer=exchange_notes)
