"""The orchestrator's course on one problem: scout, plan, solve and verify, resolve, select."""

from dataclasses import replace
from functools import cache
from itertools import zip_longest

from aimo.config.settings import Settings
from aimo.methods.amo import prompts
from aimo.methods.amo.beam import Beam
from aimo.methods.amo.clock import Deck, DeckPlan, batch_plan
from aimo.methods.amo.embedding import Embedder
from aimo.methods.amo.scouts import ScoutConsensus, scout
from aimo.methods.amo.verification import VerificationLoop
from aimo.methods.attempt_group import AttemptGroup
from aimo.records import Verdict
from aimo.runtime.attempt_spec import AttemptSpec, statement
from aimo.runtime.problem_run import ProblemRun
from aimo.sandbox.libraries import installed_solvers

# Each is a share of the time that is left when its stage begins.
_SCOUTING, _PLANNING = 0.04, 0.08

_embedder = cache(Embedder)  # so that a model that has failed to load is not tried again
_libraries = cache(installed_solvers)


def check_settings(settings: Settings) -> None:
    """Refuse an `embedding_path` that can't be used."""
    Embedder(settings.embedding_path)


async def orchestrate(run: ProblemRun) -> Verdict:
    settings, group = run.settings, AttemptGroup(run)
    plan = _set_clock(run)
    scouted = await scout(group, group.after(_SCOUTING))
    consensus = scouted or ScoutConsensus()
    tier = plan.reclassify(consensus.tier)
    resources = plan.resources(tier, settings)
    if 0 < (fitting := group.pacer.advice().launch) < resources.solvers:
        # The table knows the clock, but not how slow the server or how long the attempts are.
        resources = replace(resources, solvers=fitting, planners=0, beam=0)
    width = resources.beam or resources.solvers
    run.note(
        f"Tier {tier.name.lower()}: {width} solvers, stop at {resources.quorum}. "
        f"The scouts say: {scouted or 'nothing usable'}."
    )
    beam = Beam(group, _embedder(settings.embedding_path))
    # A model that can't fill in the scouts' form in time would waste the planners' tokens too.
    planners = resources.planners if scouted else 0
    plans = await beam.plans(planners, resources.solvers, group.after(_PLANNING))
    for number, approach in zip_longest(range(width), plans):
        temperature = None if number else settings.first_temperature
        run.start(AttemptSpec(prompt=_prompt(run, consensus, approach), temperature=temperature))
    loop = VerificationLoop(group, resources, consensus.extremum)
    loop.spawn(beam.prune_and_guide())
    return await loop.decide()


def _set_clock(run: ProblemRun) -> DeckPlan:
    """Plan the problem's time, and set its deadline unless the user has chosen a `budget`."""
    if run.settings.mode == "batch":
        return batch_plan(run.wrap_up_at, run.deadline)
    deck = Deck(run.settings)
    for past in run.progress.history:
        deck.learn(past.seconds, past.solvers)
    plan = deck.plan(run.now(), run.progress.time_left, run.progress.problems_left)
    if run.settings.budget == "paced":
        run.set_deadline(plan.wrap_up_at, plan.deadline)
    return plan if run.progress.history else plan.opening()


def _prompt(run: ProblemRun, consensus: ScoutConsensus, approach: str | None) -> str:
    parts = [statement(run.problem, run.settings), " ".join(consensus.hints)]
    if libraries := _libraries():
        parts.append(prompts.LIBRARIES.format(names=", ".join(libraries)))
    if approach:
        parts.append(prompts.PLAN.format(approach=approach))
    return "\n\n".join(filter(None, parts))
