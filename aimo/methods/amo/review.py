"""The roles that judge the solvers' work: summariser, verifier, master reviewer and resolvers."""

from collections.abc import Sequence
from dataclasses import replace

from aimo.methods.amo import prompts
from aimo.methods.amo.evidence import RESOLVER, Evidence, Verification
from aimo.methods.amo.replies import MARKS, Review, read_finding
from aimo.methods.amo.scouts import Direction
from aimo.methods.attempt_group import AttemptGroup, helper
from aimo.methods.candidates import accounts, candidates_text, leaders, review_candidates, truncated
from aimo.records import AttemptResult, Candidate, End
from aimo.runtime.attempt_spec import AttemptSpec, statement


async def verify(
    group: AttemptGroup, attempt: AttemptResult, check: Verification, turns: int
) -> None:
    """Fill in `check`. The verifier starts afresh, so it does not inherit the solver's beliefs.

    One that a limit or the clock cuts off has not finished its tests, and so is no evidence.
    """
    run = group.run
    [check.claims] = await accounts(group, [run.attempts[attempt.index]], group.after(0.1))
    turns = min(turns, run.settings.turns)
    cells = max(1, turns - 1)  # its last turn is its reply
    task = prompts.VERIFIER.format(answer=attempt.answer, claims=check.claims, cells=cells)
    prompt = f"{statement(run.problem, run.settings)}\n\n{task} {prompts.FINDING}"
    spec = helper("verifier", prompt, tokens=8000, prefill=None)
    spec = replace(spec, tools=True, effort="medium", turns=turns)
    for verifier in await group.run_all([spec], group.after(0.4)):
        finished = verifier.result and verifier.result.end is End.REPLIED
        finding = group.read(verifier, read_finding) if finished else None
        if finished and not finding:  # it has done the work, so ask for the form alone
            reminder = helper("verifier", prompts.FINDING, 100, '{"confidence":')
            [finding] = await group.ask_forks(reminder, [verifier], group.after(0.1), read_finding)
        if finding:
            check.confidence, check.finding = finding.level, truncated(finding.remark)
        failure = "no usable reply" if finished else "cut off"
        outcome = f"confidence {finding.level:g}" if finding else failure
        run.note(f"The verifier of {attempt.answer} (attempt {attempt.index}): {outcome}.")


async def run_resolvers(
    group: AttemptGroup,
    evidence: Evidence,
    tally: Sequence[Candidate],
    resolvers: int,
    extremum: Direction | None,
) -> None:
    """A master review of the leading candidates, then a second look that starts from it."""
    run, candidates = group.run, leaders(tally, resolvers)
    described = {each.answer: _best_account(evidence.checks[each.answer]) for each in candidates}
    prompt = f"{run.problem}\n\n{candidates_text(described, list(described))}\n\n{prompts.REVIEWER}"
    prefill = '{"restart": "' if run.settings.code_first else None  # a small model needs leading
    spec = replace(helper("reviewer", prompt, 4000, prefill), effort="medium")
    [review] = await group.ask_new([spec], group.after(0.2), Review.read)
    task = [*_marked(review), prompts.RESOLVER]
    if extremum:
        task.append(prompts.BOUNDS.format(extreme="largest" if extremum == "max" else "smallest"))
    await review_candidates(
        group, AttemptSpec(RESOLVER, "\n".join(task)), resolvers, candidates, described
    )


def _best_account(checks: Sequence[Verification]) -> str:
    best = max(checks, key=lambda check: (check.confidence or 0, bool(check.finding)))
    if not best.finding:
        return best.claims
    return f"{best.claims}\nA verifier, with confidence {best.confidence:g}: {best.finding}"


def _marked(review: Review | None) -> list[str]:
    """The review as lines of a prompt. Trusted claims come last, where it may be cut."""
    if not review:
        return []
    claims = sorted(review.claims.items(), key=lambda item: list(MARKS).index(item[1]))
    marks = truncated("\n".join(f"- {mark}: {claim}" for claim, mark in claims))
    restart = [f"Restart from here: {truncated(review.restart)}"] if review.restart else []
    return ["A reviewer has marked their claims.", marks, *restart] if marks else restart
