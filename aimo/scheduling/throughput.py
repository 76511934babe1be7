"""Estimates of the server's throughput and of the length of the model's attempts."""

from collections.abc import Iterable, Sequence
from math import inf, sqrt

from aimo.records import FAULTS, SOLVER, AttemptResult, End

CROWDING = 1 / 3  # n attempts at once each run n ** CROWDING times slower than one alone
OVERTIME = 0.25  # an unfinished attempt is assumed to need at least this share more tokens

_RECENT = 7  # the problems that the attempt length is averaged over
_STRETCH = 3  # this many problems in a row without an answer are a hard stretch
_PRIOR_WEIGHT = 5  # the weight of a guess against what the run shows, in problems
_CUT_SHORT = (End.CANCELLED, End.DEADLINE)


def usual_tokens(ended: Iterable[AttemptResult], running: Iterable[int] = ()) -> float:
    """The mean length of one problem's attempts.

    Short attempts finish first, so unfinished ones count too where they raise the mean.
    """
    total = count = 0.0
    unfinished = list(running)
    for attempt in ended:
        if attempt.end in _CUT_SHORT:
            unfinished.append(attempt.tokens)
        elif attempt.end not in FAULTS:
            total += attempt.tokens
            count += 1
    finished = total / count if count else 0
    for tokens in unfinished:
        if (least := tokens * (1 + OVERTIME)) > finished:
            total += least
            count += 1
    return total / count if total else 1.0


def token_seconds(ended: Sequence[AttemptResult], running: Sequence[int] = ()) -> float:
    """What a token of one problem would have taken with its attempt running alone, or else 0."""
    timed = [attempt for attempt in ended if attempt.end not in FAULTS]
    sampled = sum([attempt.tokens for attempt in timed])
    busy = sum([attempt.ended - attempt.started for attempt in timed])
    if not sampled or busy <= 0:
        return 0.0
    span = max([a.ended for a in timed]) - min([a.started for a in timed])
    width = busy / span * (1 + sum(running) / sampled)
    return float(busy / sampled / max(1.0, width) ** CROWDING)


def attempts_in_share(time_left: float, problems_left: int, attempt_seconds: float) -> float:
    """The slack: how many attempts, one after the other, fit in a problem's share of the time.

    The share is reduced by a margin, in case the remaining problems are longer than average.
    """
    return max(time_left, 1e-9) / (problems_left + 1.5 * sqrt(problems_left)) / attempt_seconds


class ThroughputEstimate:
    """Estimates throughput and attempt length from recent problems, since both can change."""

    def __init__(self) -> None:
        self.problems = 0
        self.token_seconds = 0.0  # what a token takes when its attempt runs alone
        self.uses_python = False  # whether any attempt that answered has run code
        self._last_token_seconds = inf
        self._lengths: list[float] = []  # each problem's mean attempt length
        self._quickest: list[float] = []  # the length of each problem's quickest answer
        self._unanswered = 0  # how many problems in a row have ended without an answer

    def learn(self, attempts: Sequence[AttemptResult]) -> None:
        """Update the estimates from one problem's attempts, leaving out those that failed."""
        solvers = [a for a in attempts if a.role == SOLVER and a.end not in FAULTS]
        if not (seconds := token_seconds(solvers)):
            return
        # One slow problem may be due to its own tool calls, so a slowdown counts from the second.
        self.token_seconds = min(seconds, self._last_token_seconds)
        self._last_token_seconds = seconds
        answered = [a for a in solvers if a.answer is not None and not a.forced]
        self.uses_python = self.uses_python or any(a.python_calls for a in answered)
        if answered and self._unanswered >= _STRETCH:  # a hard stretch is forgotten once it ends
            del self._lengths[-self._unanswered :], self._quickest[-self._unanswered :]
        self._unanswered = 0 if answered else self._unanswered + 1
        self._lengths.append(usual_tokens(solvers))
        longest = max([a.tokens for a in solvers])
        self._quickest.append(min([a.tokens for a in answered], default=longest))
        self.problems = len(self._lengths)

    def expected_tokens(self, guess: float) -> float:
        """The whole run's mean attempt length, pulled towards `guess` while few have ended."""
        return _pulled_mean(self._lengths, guess)

    def recent_tokens(self, guess: float) -> float:
        """The mean attempt length of the last few problems, pulled towards `guess`.

        The pull never fades, so a guess counts only within a factor of 2 of the whole run's mean.
        """
        return _pulled_mean(self._lengths[-_RECENT:], _within(2, self._lengths, guess))

    def relative_length(self, tokens: float, guess: float) -> float:
        """The length of an open problem's attempts, where the run's mean is 1.

        `guess` counts only within a factor of 3 of what has been seen, or every attempt of a
        terse model would pass for a short one.
        """
        return tokens / self.expected_tokens(_within(3, [*self._lengths, tokens], guess))

    def race_seconds(self, width: int, guess: float) -> float:
        """The mean wait for the first answer of `width` attempts, pulled towards `guess` too."""
        step = self.token_seconds * float(width**CROWDING)
        return _pulled_mean(self._quickest, guess / step) * step


def _within(factor: float, values: Sequence[float], guess: float) -> float:
    mean = sum(values) / len(values) if values else guess
    return min(max(guess, mean / factor), mean * factor)


def _pulled_mean(values: Sequence[float], guess: float) -> float:
    return (_PRIOR_WEIGHT * guess + sum(values)) / (_PRIOR_WEIGHT + len(values))
