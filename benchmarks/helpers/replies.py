"""Helpers' replies, in the many ways in which a model fills in a form.

No recording has such replies, so the variations are ours. Their prose is recorded reasoning.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from random import Random

from benchmarks.conversations import read_conversations

_CRITERIA = ("fit", "rigour", "progress", "checkability", "prospects")
_OTHER_NAMES = ("Fit to statement", "Rigor", "Progress", "Computer-checkability", "Chance")
_FLAGS = ("large_numbers", "timeout_risk", "adversarial", "find_all")
_FLAG_SHARE, _EXTREMUM_SHARE = 0.3, 0.15  # of the problems


def recorded_words(path: Path) -> list[str]:
    """The closing reasoning of each recorded conversation, which is full of LaTeX."""
    texts = [
        "".join(each.text for each in recorded.messages if each.kind == "reasoning")[-6000:]
        for recorded in read_conversations(path)
    ]
    return " ".join(texts).split(" ")


class Writer:
    """Writes one helper's reply to `prompt`, which must go on from `prefill`."""

    def __init__(self, words: Sequence[str], random: Random, prompt: str, prefill: str) -> None:
        self._words, self._random = words, random
        self._prompt, self._prefill = prompt, prefill

    def prose(self, least: int, most: int) -> str:
        start = self._random.randrange(len(self._words) - most)
        return " ".join(self._words[start : start + self._random.randint(least, most)])

    def survey(self, problem: str) -> str:
        """Scouts mostly agree about a problem, and what they say has no bearing on its answer."""
        nature, random = Random(problem), self._random
        flags = {
            name: (nature.random() < _FLAG_SHARE) != (random.random() < 0.1) for name in _FLAGS
        }
        words = [("max", "maximum", "Max", "maximize"), ("min", "minimum", "Min", "least")]
        extreme = nature.random() < _EXTREMUM_SHARE
        return self._form(
            domain=random.choice(["algebra", "Combinatorics", "number_theory", "Number Theory"]),
            asked=self.prose(4, 30),
            **flags,
            extremum=random.choice(
                nature.choice(words) if extreme else ("none", "None", None, False)
            ),
            extremum_is_answer=extreme,
        )

    def rating(self) -> str:
        """The marks have no bearing on the attempt's answer."""
        random = self._random
        marks = [random.randint(2, 5) for _ in _CRITERIA]
        named = dict(zip(random.choice([_CRITERIA, _OTHER_NAMES]), marks, strict=True))
        ratings = random.choice(
            [
                *[marks, named] * 3,
                {name: f"{mark}/5" for name, mark in named.items()},
                [{"criterion": name, "score": mark} for name, mark in named.items()],
            ]
        )
        return self._form(approach=self.prose(50, 150), ratings=ratings)

    def audit(self) -> str:
        urgency = self._random.choice([0, 0.1, 0.2, 0.3, 0.6, 0.95])
        return self._form(urgency=urgency, correction=self.prose(20, 90))

    def finding(self, agrees: bool) -> str:
        random = self._random
        figure = random.choice([0.8, 0.85, 0.9, 0.95, 0.99] if agrees else [0, 0.05, 0.1, 0.3])
        forms = [figure, str(figure), f"{figure:.0%}", "high" if agrees else "low"]
        [confidence] = random.choices(forms, [85, 6, 6, 3])
        return self._form(confidence=confidence, finding=self.prose(30, 120))

    def review(self) -> str:
        random = self._random
        case = random.choice([str.lower, str.lower, str.title, str.upper])
        marks = random.choices(["trust", "verify", "reject"], k=random.randint(4, 24))
        claims = [self._ordered(claim=self.prose(8, 40), mark=case(mark)) for mark in marks]
        return self._form(claims=claims, restart=self.prose(10, 60))

    def _ordered(self, **fields: object) -> dict[str, object]:
        """The prefilled key is first. The rest come as the prompt has them, 4 times in 5."""
        names = sorted(fields, key=lambda name: self._prompt.find(f'"{name}"'))
        if self._random.random() < 0.2:
            self._random.shuffle(names)
        names.sort(key=lambda name: f'"{name}"' not in self._prefill)
        return {name: fields[name] for name in names}

    def _form(self, **fields: object) -> str:
        random, fields = self._random, self._ordered(**fields)
        if not self._prefill and random.random() < 0.02:
            return self.prose(40, 200)
        if not self._prefill and random.random() < 0.08:
            return "\n".join(f"**{name.title()}:** {value}" for name, value in fields.items())
        text = json.dumps(fields, ensure_ascii=False, indent=random.choice([None, 2]))
        if random.random() < 0.3:  # LaTeX and line breaks as they stand
            text = text.replace("\\\\", "\\").replace("\\n", "\n")
        if random.random() < 0.05:
            text = text.replace('\\"', '"')
        if random.random() < 0.05:
            text = text[:-1].rstrip() + ",}"
        if self._prefill:
            return re.sub(r'^\{\s*"', '{"', text)
        before = self.prose(20, 150) + "\n\n" if random.random() < 0.2 else ""
        return before + random.choice([text, f"```json\n{text}\n```"])
