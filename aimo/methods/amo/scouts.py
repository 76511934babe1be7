"""Scouts describe a problem. What most of them say sets its tier and the solvers' hints."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from aimo.methods.amo import prompts
from aimo.methods.amo.clock import Tier
from aimo.methods.amo.replies import Survey
from aimo.methods.attempt_group import AttemptGroup, helper

Direction = Literal["max", "min"]

_SCOUTS = 4
_WEIGHTS = {
    "adversarial": 1.5,
    "find_all": 1.0,
    "extremum": 1.0,
    "timeout_risk": 0.75,
    "large_numbers": 0.5,
}
_MEDIUM, _HARD = 1.0, 2.0

# Signs, near the question, that the answer is derived from the extreme value. A false alarm
# only leaves the ordinary rules in force, so this errs on that side.
_DERIVED = re.compile(
    r"remainder|residue|modulo|(\b|\\[bp])mod\b|\b(last|of (the|its))\s+(\S+\s+){0,2}digits?\b"
    r"|coprime|relatively prime|lowest terms|\\lfloor|\\lceil",
    re.IGNORECASE,
)
_QUESTION_CHARS = 250


@dataclass(frozen=True)
class ScoutConsensus:
    tier: Tier = Tier.MEDIUM
    flags: tuple[str, ...] = ()
    domain: str = ""
    extremum: Direction | None = None  # only where the extreme value itself is the answer

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.tier.name.lower(), self.domain, *self.flags]))

    @property
    def hints(self) -> list[str]:
        by_domain = [prompts.DOMAIN_HINTS[self.domain]] if self.domain else []
        return [*by_domain, *(prompts.HINTS[flag] for flag in self.flags)]


async def scout(group: AttemptGroup, until: float) -> ScoutConsensus | None:
    text = group.run.problem
    spec = helper("scout", f"{text}\n\n{prompts.SCOUT}", tokens=200, prefill='{"domain": "')
    specs = [replace(spec, temperature=0.6)] * _SCOUTS
    return consensus_of(text, list(filter(None, await group.ask_new(specs, until, Survey.read))))


def consensus_of(text: str, surveys: Sequence[Survey]) -> ScoutConsensus | None:
    """What more than half of all the scouts say, or None if no more than half have replied."""
    if 2 * len(surveys) <= _SCOUTS:
        return None
    counts = Counter(claim for survey in surveys for claim in _claims(survey))
    agreed = {claim for claim, count in counts.items() if 2 * count > _SCOUTS}
    weight = sum(counts[flag] * each for flag, each in _WEIGHTS.items()) / len(surveys)
    extremum: Direction | None = "max" if "max" in agreed else "min" if "min" in agreed else None
    return ScoutConsensus(
        tier=Tier((weight >= _MEDIUM) + (weight >= _HARD)),
        flags=tuple(flag for flag in _WEIGHTS if flag in agreed),
        domain=next((domain for domain in prompts.DOMAIN_HINTS if domain in agreed), ""),
        extremum=None if _DERIVED.search(text[-_QUESTION_CHARS:]) else extremum,
    )


def _claims(survey: Survey) -> set[str]:
    raised = [flag for flag, said in survey.flags.items() if said]
    return set(filter(None, [*raised, survey.domain, survey.direction]))
