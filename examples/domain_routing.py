"""Domain routing: the model names the problem's domain, and the solvers get that domain's prompt.

Its AIMO 3 authors found no gain over one prompt for all, which scores about 39 of 50.
"""

import re

ADVICE = {
    "algebra": "Look for a substitution or a symmetry, and check every root in the original.",
    "geometry": "Place the figure in coordinates, and confirm exact values with a numerical one.",
    "number theory": "Work prime by prime, and test each claim on small numbers by brute force.",
    "combinatorics": "Count small cases by brute force, then find a recurrence that fits them.",
}
QUESTION = "{problem}\n\nDo not solve this. Name its domain, as one of: {domains}."


class CFG:
    async def method(run):
        router = await run.attempt(
            QUESTION.format(problem=run.problem, domains=", ".join(ADVICE)),
            system="You sort mathematics problems.",
            role="router",
            boxed=False,
            tools=False,
            prefill="The domain is",
            tokens=12,
            temperature=0,
        )
        named = re.search("|".join(ADVICE), router.text.lower())
        run.note(f"The domain is {named[0] if named else 'unknown'}.")
        advice = f" This problem is in {named[0]}. {ADVICE[named[0]]}" if named else ""
        usual = run.settings.system_prompt  # of several prompts, the first
        await run.sample(system=(usual if isinstance(usual, str) else usual[0]) + advice)
