"""Shows the leading candidates to new attempts, each with an account of how it was reached."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from aimo.methods.attempt_group import AttemptGroup, helper
from aimo.records import Answer, Candidate
from aimo.runtime.attempt import Attempt
from aimo.runtime.attempt_spec import AttemptSpec, statement
from aimo.scheduling.stopping import standing_of

SHOWN = 3  # the candidates that one attempt is shown
_CASES_TOKENS = 8000 * 2 * SHOWN  # for all the cases of a debate together
_ACCOUNT_CHARS = 1500
_MOST_FURTHER = 16  # the attempts that a paced run may add to a round that is split

ACCOUNT = helper(
    "summariser",
    "List the claims that your answer rests on, in order, one to a line and at most eight. "
    "Say for each whether you proved it, computed it or assumed it.",
    tokens=400,
)

_INTRODUCTION = (
    "Earlier attempts reached the candidates below. Their order means nothing, and all of them "
    "may be wrong."
)
_CLOSING = "Give the answer that you can justify, listed or not, in \\boxed{}."
_ADVOCATE = (
    "An earlier attempt reached this.\n\n{candidate}\n\nMake the strongest honest case {side} "
    "this answer, backed by Python where you can. State the case in at most 150 words."
)


def truncated(text: str) -> str:
    return text if len(text) <= _ACCOUNT_CHARS else text[:_ACCOUNT_CHARS] + " ..."


def _prose(reply: str) -> str | None:
    return truncated(reply.rstrip()) or None


def last_words(attempt: Attempt) -> str:
    """The end of an attempt's text, for use where it gave no account of its work."""
    messages = attempt.session.messages
    prose = [each.text for each in messages if each.kind in ("reasoning", "final", "code")]
    return "\n".join(prose[-3:])[-_ACCOUNT_CHARS // 2 :].strip()


def leaders(tally: Sequence[Candidate], readers: int) -> list[Candidate]:
    """The first three candidates, and as many tied with the third as `readers` can be shown."""
    least = tally[:SHOWN][-1].votes
    ahead = sum(each.votes > least for each in tally[:SHOWN])
    tied = [each for each in tally[SHOWN:] if each.votes >= least]
    return [*tally[:SHOWN], *tied][: ahead + readers * (SHOWN - ahead)]


def shown_to(number: int, candidates: Sequence[Candidate]) -> list[Answer]:
    """The answers that one attempt sees. Ties and order rotate, since a model favours the first."""
    least = min(each.votes for each in candidates)
    answers = [each.answer for each in candidates if each.votes > least][:SHOWN]
    tied = [each.answer for each in candidates if each.votes == least]
    if len(candidates) > SHOWN:
        tied = _rotated(tied, number * (SHOWN - len(answers)))
    return _rotated([*answers, *tied][:SHOWN], number)


def _rotated(answers: list[Answer], steps: int) -> list[Answer]:
    steps %= len(answers)
    return answers[steps:] + answers[:steps]


async def accounts(group: AttemptGroup, attempts: Sequence[Attempt], until: float) -> list[str]:
    """Ask a fork of each attempt how it reached its answer. The prefix cache makes this cheap."""
    replies = await group.ask_forks(ACCOUNT, attempts, until, _prose)
    return [reply or last_words(each) for each, reply in zip(attempts, replies, strict=True)]


async def accounts_by_answer(
    group: AttemptGroup, candidates: Sequence[Candidate], until: float
) -> dict[Answer, str]:
    """An account of each candidate, from the soundest attempt that reached it."""
    solved = [each for each in group.run.finished if each.weight]
    solved.sort(key=lambda each: (each.forced, each.python_calls == each.python_errors))
    authors = {each.answer: group.run.attempts[each.index] for each in reversed(solved)}
    answers = [each.answer for each in candidates]
    told = await accounts(group, [authors[answer] for answer in answers], until)
    return dict(zip(answers, told, strict=True))


async def argue(
    group: AttemptGroup, described: Mapping[Answer, str], until: float
) -> dict[Answer, str]:
    """The accounts, each with a case for it and a case against it."""
    problem = statement(group.run.problem, group.run.settings)
    cases = [(answer, side) for answer in described for side in ("for", "against")]
    tokens = _CASES_TOKENS // max(len(cases), 2 * SHOWN)
    specs = []
    for answer, side in cases:
        task = _ADVOCATE.format(candidate=candidates_text(described, [answer]), side=side)
        spec = helper(f"case {side}", f"{problem}\n\n{task}", tokens, prefill=None)
        specs.append(replace(spec, tools=True, effort="medium"))
    argued = dict(described)
    made = await group.ask_new(specs, until, _prose)
    for (answer, side), case in zip(cases, made, strict=True):
        if case:
            argued[answer] += f"\nThe case {side} it: {case}"
    return argued


def candidates_text(described: Mapping[Answer, str], answers: Sequence[Answer]) -> str:
    return "\n\n".join(f"Candidate {answer}:\n{described[answer]}" for answer in answers)


async def review_candidates(
    group: AttemptGroup,
    spec: AttemptSpec,
    count: int,
    candidates: Sequence[Candidate],
    described: Mapping[Answer, str],
    settled: Callable[[], bool] = lambda: False,
) -> None:
    """Have `count` attempts solve it again with the candidates in view, as `spec.prompt` asks.

    They are not told the votes, which would only pull them towards the majority.
    """
    run, lone = group.run, len(candidates) == 1
    problem = statement(run.problem, run.settings)
    started: list[Attempt] = []

    def next_spec() -> AttemptSpec:
        if len(started) >= count:  # the candidates have split the others, so these see none
            return replace(spec, prompt=None, weight=1)
        shown = candidates_text(described, shown_to(len(started), candidates))
        prompt = f"{problem}\n\n{_INTRODUCTION}\n\n{shown}\n\n{spec.prompt} {_CLOSING}"
        return replace(spec, prompt=prompt)

    try:
        while run.now() < run.wrap_up_at:
            if (wanted := _wanted(group, started, count, lone, settled)) is None:
                return
            for _ in range(min(wanted, group.free)):
                started.append(group.start(next_spec()))
            await run.wait(run.wrap_up_at)
    finally:
        run.cancel(started)


def _wanted(
    group: AttemptGroup,
    started: Sequence[Attempt],
    count: int,
    lone: bool,
    settled: Callable[[], bool],
) -> int | None:
    """How many more attempts a round should start now, or None if it is over.

    Where they disagree, a paced run adds more for as long as its policy would add solvers. In a
    run that is not ahead, the policy also ends the round, and sizes it for a `lone` candidate.
    """
    pacer, indices = group.pacer, {each.index for each in started}
    ended = [each for each in group.run.finished if each.index in indices]
    wanted, behind = max(0, count - len(started)), not pacer.is_ahead()
    if behind or (pacer.active and len(set(standing_of(ended).answers)) > 1):
        advice = pacer.advice()
        if advice.stop and started and (behind or 2 * len(ended) > count):
            return None
        room = count + _MOST_FURTHER - len(started) if pacer.has_time() else 0
        least = int(not started) if behind and lone else wanted
        wanted = max(least, min(advice.launch, room))
    elif settled():
        return None
    waiting = len(ended) < len(started) or (behind and group.solvers)
    return wanted if wanted or waiting else None
