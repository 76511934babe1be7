"""What is known about each answer, when that is enough to stop, and which answer it picks."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from aimo.config.settings import Settings
from aimo.methods.amo.clock import Resources
from aimo.methods.amo.scouts import Direction
from aimo.records import SOLVER, Answer, AttemptResult, Candidate, Message, Verdict
from aimo.sandbox.libraries import SOLVERS
from aimo.scheduling.stopping import settled, standing_of

RESOLVER = "resolver"
_VERIFIED, _REFUTED = 0.78, 0.5
_BREAK_OUT = 2.4
_CODE_BONUS, _SOLVER_BONUS, _VERIFIED_BONUS = 0.3, 0.5, 0.5  # in votes
_CONSTRAINT_SOLVER = re.compile(rf"\b(import|from)\s+({'|'.join(SOLVERS)})\b")


@dataclass
class Verification:
    """One solver's answer, and what its summariser and verifier have made of it so far."""

    bonus: float = 0.0
    claims: str = ""
    confidence: float | None = None  # None unless the verifier finished and could be read
    finding: str = ""
    pending: bool = False


def code_bonus(answer: Answer, messages: Sequence[Message]) -> float:
    """The extra votes for an answer that one of the last three cells computed and printed."""
    number = re.compile(rf"(?<![\w.-]){re.escape(str(answer))}(?:\.0+)?(?!\w|\.\d)")
    cells = [(code.text, out) for code, out in pairwise(messages) if out.kind == "output"]
    if not any(
        number.search(out.text) and not number.search(code) and not out.status
        for code, out in cells[-3:]
    ):
        return 0.0
    solved = any(_CONSTRAINT_SOLVER.search(code) for code, _ in cells)
    return _SOLVER_BONUS if solved else _CODE_BONUS


class Evidence:
    """The votes and verifications that each of a problem's answers has so far."""

    def __init__(
        self,
        attempts: Sequence[AttemptResult],
        checks: Mapping[int, Verification],  # by the attempt's index
        extremum: Direction | None,
        quorum: int,
    ) -> None:
        self.solvers = [each for each in attempts if each.role == SOLVER]
        resolvers = [each for each in attempts if each.role == RESOLVER and not each.forced]
        self.voters = [*self.solvers, *resolvers]
        self.votes = Counter(standing_of(self.solvers).answers)
        self.checks: dict[Answer, list[Verification]] = {}
        for each in self.solvers:
            if each.answer is not None:
                self.checks.setdefault(each.answer, []).append(
                    checks.get(each.index, Verification())
                )
        self.verified = Counter(
            answer for answer in self.checks for each in self._heard(answer) if each > _VERIFIED
        )
        self._resolvers = Counter(standing_of(resolvers).answers)
        # A resolver is just one more vote, unless there are several and they all agree.
        agreed = len(self._resolvers) == 1 and self._resolvers.total() > 1
        self.resolved = list(self._resolvers) if agreed else []
        self._extremum = extremum
        self._quorum = quorum

    def too_soon(self, resources: Resources, running: int) -> bool:
        """Whether more solvers must end first. On an extremum, a slow one may beat the bound."""
        least = resources.quorum + resources.extremum_force if self._extremum else 1
        return bool(running) and self.votes.total() < least

    def break_out(self, settings: Settings, resources: Resources, running: int) -> Verdict | None:
        """The leader to stop on now, if there is one. A rival's check is waited for."""
        if self.too_soon(resources, running):
            return None
        standing = standing_of(self.solvers)
        if standing.first == standing.second:
            return None
        [(leader, _)] = self.votes.most_common(1)
        pending = [a for a, group in self.checks.items() if any(each.pending for each in group)]
        if {*self.verified, *pending} - {leader}:
            return None
        own_rule = settings.stop == "paced"
        rule = {"early_stop": resources.quorum, "stop": "quorum" if own_rule else settings.stop}
        if agreed := settled(settings.model_copy(update=rule), standing, running):
            return Verdict(leader, reason=agreed)
        trusted = leader in self.verified and sum(self._heard(leader)) > _BREAK_OUT + 1e-9
        if own_rule and trusted and not self._extremum:
            return Verdict(leader, reason="verified")
        return None

    def select(self, plain: Verdict) -> Verdict:
        """Reorder the vote of `voters` by the evidence. Without any, that vote stands."""
        if plain.answer is None:
            return plain
        worth = plain.tally[0].score / plain.tally[0].votes  # of one vote, by this rule
        tally = sorted(plain.tally, key=lambda each: self._score(each, worth), reverse=True)
        leader = tally[0].answer
        claimants = [*self.resolved, *self._tighter_than(leader), leader]
        answer = next((a for a in claimants if self._may_beat(a, plain.answer)), plain.answer)
        backed = self._confirmations(answer) > 1 and not self.verified.keys() - {answer}
        unsure = not backed and (plain.unsure or answer != plain.answer)
        return replace(replace(plain, tally=tuple(tally)).led_by(answer), unsure=unsure)

    def _heard(self, answer: Answer) -> list[float]:
        """The confidences of this answer's verifiers that finished."""
        checks = self.checks.get(answer, [])
        return [each.confidence for each in checks if each.confidence is not None]

    def _score(self, candidate: Candidate, worth: float) -> float:
        """Its votes, less those that were refuted, plus bonuses that add up to at most a vote."""
        answer, score = candidate.answer, candidate.score
        if answer in self.verified:
            score += worth * _VERIFIED_BONUS
        elif self.verified:  # verifiers that doubt every answer say nothing of any
            score *= 1 - sum(each < _REFUTED for each in self._heard(answer)) / candidate.votes
        return score + worth * max((each.bonus for each in self.checks.get(answer, [])), default=0)

    def _tighter_than(self, leader: Answer) -> list[int]:
        """The verified bounds that beat the leader's on an extremum problem, tightest first."""
        if not (self._extremum and isinstance(leader, int)):
            return []
        bounds = {leader, *(answer for answer in self.verified if isinstance(answer, int))}
        ranked = sorted(bounds, reverse=self._extremum == "max")
        return ranked[: ranked.index(leader)]

    def _confirmations(self, answer: Answer) -> int:
        return self.verified[answer] + self._resolvers[answer]

    def _may_beat(self, answer: Answer, favourite: Answer) -> bool:
        """Whether it may win. Against a quorum, it needs a verifier and a second confirmation."""
        if answer == favourite or self.votes[favourite] < self._quorum:
            return True
        return answer in self.verified and self._confirmations(answer) > 1
