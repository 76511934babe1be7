"""A judge after the vote: it examines the leader, and if it rejects that, the next answer is up.

Its AIMO 3 authors scored 17 to 33 of 50, against about 39 without it.
"""

import re

MOST_JUDGED = 2
QUESTION = (
    "{problem}\n\nA solver answered {answer}, and wrote:\n{solution}\n\n"
    "Check that answer against the statement. End with one word: ACCEPT or REJECT."
)


async def is_rejected(run, answer):
    """A judge that was cut off, or gave no ruling, rejects nothing."""
    solution = max((each.text for each in run.attempts if each.answer == answer), key=len)
    judge = await run.attempt(
        QUESTION.format(problem=run.problem, answer=answer, solution=solution[-4000:]),
        system="You check solutions to competition mathematics problems.",
        role="judge",
        boxed=False,
    )
    rulings = re.findall(r"\b(accept|reject)\b", judge.text.lower())
    ruling = rulings[-1] if rulings and judge.end == "replied" else "none"
    run.note(f"The ruling on {answer}: {ruling}.")
    return ruling == "reject"


class CFG:
    async def method(run):
        await run.sample()
        tally = run.vote().tally
        for candidate in tally[:MOST_JUDGED] if len(tally) > 1 else ():
            if not await is_rejected(run, candidate.answer):
                return candidate.answer
        return None  # with no rival, or with both rejected, the vote stands
