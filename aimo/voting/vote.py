"""Turns a problem's attempts into its answer."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from numbers import Integral
from statistics import median
from typing import TypeGuard

from aimo.config.functions import Caller, call_directly, shown, with_problem
from aimo.config.settings import Settings
from aimo.records import Answer, AttemptResult, Candidate, Verdict
from aimo.voting.ballot import USUAL_ENTROPY, Ballot, ballots_of, by_answer, votes

log = logging.getLogger(__name__)

Rule = Callable[[Sequence[Ballot]], dict[Answer, float]]

_FORCED = 0.1  # what all the forced votes together add, as a share of the lightest finished one


def _summed(weigh: Callable[[Ballot], float]) -> Rule:
    return lambda ballots: {
        answer: sum(ballot.weight * weigh(ballot) for ballot in group)
        for answer, group in by_answer(ballots).items()
    }


def _bounded(ballot: Ballot) -> float:
    """Between 0.8 and 1.2, so that counts lead."""
    return 0.8 + 0.4 * USUAL_ENTROPY / (USUAL_ENTROPY + ballot.entropy)


def _vote_share(ballots: Sequence[Ballot]) -> dict[Answer, float]:
    groups = by_answer(ballots)
    most = max(map(votes, groups.values()))
    scores = {}
    for answer, group in groups.items():
        sure = 1 / median(ballot.entropy for ballot in group)
        bonus = 0.5 if votes(group) == most and sure > 1 else 0
        scores[answer] = 2 * votes(group) / votes(ballots) + 0.3 * sure + bonus
    return scores


_RULES: dict[str, Rule] = {
    "bounded": _summed(_bounded),
    "entropy": _summed(lambda ballot: 1 / ballot.entropy),
    "majority": _summed(lambda _: 1.0),
    "vote-share": _vote_share,
}


class Voter:
    """One for each run, since a rule may learn from one problem for the next."""

    def __init__(self, settings: Settings) -> None:
        self._rule = "bounded" if callable(settings.vote) else settings.vote
        self._function = with_problem(settings.vote) if callable(settings.vote) else None
        self._confidence = settings.confidence, settings.entropy_floor
        self._aevs = None
        if settings.vote == "aevs":
            from aimo.voting.aevs import Aevs

            self._aevs = Aevs()
        self._warned = False
        low, high = settings.answer_range
        self._range, self._math = range(low, high + 1), settings.answers == "math"

    def decide(
        self, text: str, attempts: Sequence[AttemptResult], call: Caller | None = call_directly
    ) -> Verdict:
        """`call` runs a user's vote function. Without it, the plain vote decides."""
        ballots = ballots_of(attempts, *self._confidence)
        if not ballots:
            return Verdict(None, unsure=True)
        tally = self._tally(text, ballots)
        answer: Answer | None = tally[0].answer
        fault = ""
        if (function := self._function) and call:
            voters = tuple(attempt for attempt in attempts if attempt.weight > 0)
            value = call("vote", lambda: function(voters, text))
            if isinstance(value, Integral) and not isinstance(value, bool):
                value = int(value)
            if value is None or self._is_valid(value):
                answer = value
            else:
                fault = self._refuse(value, warn=call is call_directly)
            tally.sort(key=lambda candidate: candidate.answer != answer)
        return Verdict(answer, tuple(tally), unsure=_unsure(answer, ballots), fault=fault)

    def learn(self, text: str, attempts: Sequence[AttemptResult]) -> None:
        if self._aevs:
            self._aevs.learn(text, _counted(ballots_of(attempts, *self._confidence)))

    def _tally(self, text: str, ballots: Sequence[Ballot]) -> list[Candidate]:
        counted = _counted(ballots)
        scores = self._aevs.scores(text, counted) if self._aevs else _RULES[self._rule](counted)
        counts = Counter(ballot.answer for ballot in ballots)
        if len(counted) < len(ballots):  # forced votes only settle what is close
            forced = [ballot for ballot in ballots if ballot.forced]
            lightest = min(score / counts[answer] for answer, score in scores.items())
            for ballot in forced:
                share = _FORCED * lightest * ballot.weight / votes(forced)
                scores[ballot.answer] = scores.get(ballot.answer, 0.0) + share
        tally = [Candidate(answer, n, scores.get(answer, 0.0)) for answer, n in counts.items()]
        # A dead heat goes to the answer that appeared later, and so took more thought.
        return sorted(tally, key=lambda candidate: candidate.score)[::-1]

    def _refuse(self, value: object, warn: bool) -> str:
        fault = (
            f"The vote function returned {shown(value)}, which is no valid answer, "
            "so the default vote stands."
        )
        if warn and not self._warned:
            self._warned = True
            log.warning("%s", fault)
        return fault

    def _is_valid(self, answer: object) -> TypeGuard[Answer]:
        if isinstance(answer, str):
            return self._math
        return type(answer) is int and (self._math or answer in self._range)


def _counted(ballots: Sequence[Ballot]) -> Sequence[Ballot]:
    return [ballot for ballot in ballots if not ballot.forced] or ballots


def _unsure(answer: Answer | None, ballots: Sequence[Ballot]) -> bool:
    """Whether it lacks a second finished vote, a lead, or a third of the finished votes."""
    finished = [ballot for ballot in ballots if not ballot.forced]
    groups = by_answer(finished)
    own = votes(groups.pop(answer, ())) if answer is not None else 0
    rival = max(map(votes, groups.values()), default=0)
    return own < 2 or own <= rival or 3 * own < votes(finished)
