"""Reranking, for the presets `second-look`, `judge` and `debate`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

from aimo.methods.attempt_group import AttemptGroup
from aimo.methods.candidates import accounts_by_answer, argue, leaders, review_candidates
from aimo.records import SOLVER, Answer, AttemptResult, Candidate, Verdict
from aimo.runtime.attempt_spec import AttemptSpec
from aimo.runtime.problem_run import ProblemRun
from aimo.scheduling.stopping import standing_of
from aimo.voting.ballot import ballots_of, by_answer, votes

_SOLVERS_SHARE = 0.6  # of the problem's time; after it, judges that are needed start at once
_LOW_ENTROPY = 1.0
_LONG_TOKENS = 20_000

_JUDGES = {
    "check": AttemptSpec(
        "checker",
        "Read the statement again, and test each candidate against every condition in it, with "
        "Python where you can. Find the step at which each faulty one goes wrong.",
    ),
    "judge": AttemptSpec(
        "judge",
        "Take none of their claims on trust. Derive the answer again yourself, and use them only "
        "for ideas.",
    ),
    "debate": AttemptSpec(
        "judge",
        "Weigh the cases for and against each candidate, test with Python the points on which "
        "they clash, and give your ruling.",
    ),
}


def needs_rerank(when: str, attempts: Sequence[AttemptResult]) -> bool:
    """Whether these solvers' votes meet the condition that the setting `look_when` names."""
    ballots = ballots_of(attempts, "mean")
    if when == "always":
        return bool(ballots)
    finished = [ballot for ballot in ballots if not ballot.forced]
    counts = sorted(Counter(ballot.answer for ballot in finished).values(), reverse=True)
    if when == "contested":
        return len(counts) > 1 and 2 * counts[1] >= counts[0]
    return (
        len(finished) >= 4
        and counts[0] <= 0.25 * len(finished)
        and len(counts) >= 0.75 * len(finished)
        and fmean(ballot.entropy for ballot in finished) < _LOW_ENTROPY
    )


def diverges_early(attempts: Sequence[AttemptResult]) -> bool:
    """Whether attempts are long and no two answers agree, so that more are unlikely to help."""
    answers = [attempt.answer for attempt in attempts if attempt.answer is not None]
    unlike = len(set(answers)) == len(answers) >= 4
    return unlike and median(attempt.tokens for attempt in attempts) > _LONG_TOKENS


async def rerank(run: ProblemRun) -> Verdict:
    """Sample and vote. If that vote can't be trusted, further attempts judge its candidates."""
    reranker = _Reranker(run)
    run.fallback = reranker.vote
    reason = await reranker.decide()
    verdict = reranker.vote()
    return replace(verdict, reason=reason, unsure=verdict.unsure or reranker.missed)


class _Reranker:
    def __init__(self, run: ProblemRun) -> None:
        self.missed = False  # whether a look was called for, and there was no time for it
        self._run, self._settings = run, run.settings
        self._always = run.settings.look_when == "always"
        # A look that is seldom called for is given its time. One at every problem must be paced.
        self._group = AttemptGroup(run, paced=self._always)
        self._pacer = self._group.pacer
        self._rounds: list[int] = []  # the index of each round's first attempt
        self._known: set[Answer | None] = set()  # the solvers' answers when the last round began
        self._shown: set[Answer] = set()  # that round's candidates

    def vote(self) -> Verdict:
        return self._group.with_unreadable(self._run.vote(self._voters()))

    async def decide(self) -> str:
        """Run the solvers, and the look if one is called for. Returns the reason for ending."""
        run, group = self._run, self._group
        if reason := await self._solve():
            run.cancel(group.solvers)
            if self._is_needed():
                run.note("There is no time for a second look, so the plain vote stands.")
                self.missed = bool(standing_of(group.solved).second)
            return reason
        await self._judge(leaders(self.vote().tally, self._settings.look_attempts))
        while late := await self._latecomers():
            await self._judge(leaders([self.vote().tally[0], *late], self._settings.look_attempts))
        if self._rulings(0):
            return "second look"
        if reason := self._pacer.reason_to_stop():
            return reason
        run.note("The second look found no answer, so the plain vote stands.")
        await run.join(group.solvers)
        return "look failed"

    async def _solve(self) -> str:
        """Sample until the look should start, or else return the policy's reason to stop."""
        run, group, pacer = self._run, self._group, self._pacer
        look_at = group.after(_SOLVERS_SHARE)
        while True:
            decision, late = run.decide(group.solved, group.solvers), run.now() >= look_at
            # Judges that will come whatever the last solver says need not wait for it.
            certain = self._always and len(group.solved) > 1
            hurried = late or (certain and not pacer.is_ahead())
            due = hurried or decision.stop or diverges_early(group.solved)
            if due and self._is_needed() and pacer.has_time() and not pacer.reason_to_stop():
                if hurried or not group.solvers:
                    return ""
                await run.wait(look_at)  # no more solvers start, but the running ones are heard
            elif decision.stop:
                return decision.stop
            else:
                for _ in range(decision.launch):
                    run.start()
                await run.wait(decision.until if late else min(decision.until, look_at))

    def _is_needed(self) -> bool:
        return needs_rerank(self._settings.look_when, self._group.solved)

    async def _judge(self, candidates: Sequence[Candidate]) -> None:
        """One round of attempts that see the candidates. Solvers that still run go on."""
        run, group, settings = self._run, self._group, self._settings
        listed = ", ".join(str(each.answer) for each in candidates)
        run.note(f"A second look ({settings.look}) at {listed}.")
        self._known = {each.answer for each in group.solved}
        self._shown = {each.answer for each in candidates}
        described = await accounts_by_answer(group, candidates, group.after(0.15))
        if settings.look == "debate":
            described = await argue(group, described, group.after(0.4))
        self._rounds.append(len(run.attempts))
        spec = replace(_JUDGES[settings.look], weight=settings.look_weight)
        count = settings.look_attempts
        await review_candidates(group, spec, count, candidates, described, self._settled)

    async def _latecomers(self) -> list[Candidate]:
        """Wait for solvers that still run, and return their new answers if they merit a round."""
        run, group = self._run, self._group
        if not (rulings := self._rulings(0)):
            return []
        until = run.wrap_up_at - median(each.ended - each.started for each in rulings)
        while group.solvers and run.now() < until and not self._pacer.reason_to_stop():
            await run.wait(until)
        if run.now() >= until or self._pacer.reason_to_stop():
            return []
        tally = run.vote(each for each in group.solved if not each.forced).tally
        known = {*self._known, self.vote().answer}
        return [each for each in tally if each.answer not in known]

    def _rulings(self, first: int) -> list[AttemptResult]:
        """The judges from this index on with an unforced answer. A forced one may be a copy."""
        judges = [each for each in self._judges(first) if not each.forced]
        return [each for each in judges if each.answer is not None]

    def _judges(self, first: int) -> list[AttemptResult]:
        return [a for a in self._run.finished if a.index >= first and a.role != SOLVER and a.weight]

    def _voters(self) -> list[AttemptResult]:
        """The solvers and the rulings. A lone ruling, or one of an earlier round, is one vote.

        No ruling counts if the solvers have since agreed on an answer that was not shown.
        """
        solved = self._group.solved
        counts = Counter(standing_of(solved).answers)
        most = max(counts.values(), default=0)
        if most > 1 and all(counts[answer] < most for answer in self._shown):
            return solved
        latest = self._rulings(self._rounds[-1]) if self._rounds else []
        backers = Counter(each.answer for each in latest)
        least = min(2, self._settings.look_attempts)
        full = {each.index for each in latest if backers[each.answer] >= least}
        return solved + [
            each if each.index in full else replace(each, weight=min(each.weight, 1))
            for each in self._rulings(0)
        ]

    def _settled(self) -> bool:
        """Whether most of this round have ended, and the rest could no longer change the leader."""
        if self._settings.stop == "never":
            return False
        count, ended = self._settings.look_attempts, len(self._judges(self._rounds[-1]))
        ballots = [each for each in ballots_of(self._voters(), "mean") if not each.forced]
        first, second, *_ = [*sorted(map(votes, by_answer(ballots).values()), reverse=True), 0, 0]
        return 2 * ended > count and first - second > (count - ended) * self._settings.look_weight
