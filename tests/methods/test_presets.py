"""Every preset solves problems against the scripted server, and shows what sets it apart."""

from collections import Counter

import pytest

from aimo.answers.integer import IntegerFormat
from aimo.config.loader import resolve
from aimo.config.presets import PRESETS
from aimo.records import End, Problem
from aimo.runtime.answer_choice import with_answers_described
from aimo.trace import Started
from tests.cast import Cast, answers, filler, in_role, shown, stage, verifiers
from tests.scripted import Reply, call, final, say, stall, think

THINKING = "<|channel|>analysis<|message|>"


def play(preset, *replies, text="What is it?", parts=None, **cfg):
    """The solvers give `replies` in the order of their indices, not of their requests."""
    solver = answers(*replies)
    cast = Cast(solver=lambda request, _: solver(request, request.attempt), **(parts or {}))
    with stage(preset=preset, python=False, **cfg) as shared:
        return shared.play(cast, text), cast


def solve_all(preset, script, texts, python=False, **cfg):
    """The results, each problem's seconds, and the requests."""
    events = []
    with stage(preset=preset, python=python, **cfg) as shared:
        shared.server.script = script
        problems = [Problem(str(number), text) for number, text in enumerate(texts)]
        results = shared.solver.solve_all(problems, listener=events.append)
    budgets = [each.deadline - each.time for each in events if isinstance(each, Started)]
    return results, budgets, shared.server.requests


def confident(answer, top):
    return Reply(final(answer), top=top)


# One very confident attempt against three ordinary ones, and four that find nothing.
LONE_VOICE = [confident(706, 0.999), *[confident(520, 0.8)] * 3, *[say("No.")] * 4]


def test_every_preset_has_a_test():
    names = [name.removeprefix("test_") for name in globals() if name.startswith("test_")]
    for preset in PRESETS:
        assert any(name.startswith(preset.replace("-", "_")) for name in names), preset


@pytest.mark.parametrize(
    ("preset", "stages", "reminder"),
    [
        ("default", False, True),
        ("baseline", False, False),
        ("convergence", False, False),
        ("shaped-entropy", False, False),
        ("aevs", True, False),
        ("geometric", True, False),
        ("vote-share", True, True),
    ],
)
def test_each_system_has_its_own_kind_of_prompt(preset, stages, reminder):
    settings = resolve({"preset": preset, "profile": "h100"})
    prompt = with_answers_described(settings, IntegerFormat(0, 99999)).system_prompt
    assert ("5. Verify" in prompt, "was missed" in prompt) == (stages, reminder)
    assert "from 0 to 99999" in prompt and "\\boxed{}" in prompt
    assert stages or prompt.count(".") == 3


def test_default_lets_counts_lead():
    outcome, _ = play("default", *LONE_VOICE)
    assert outcome.answer == 520


def test_baseline_trusts_low_entropy_and_ends_an_attempt_at_its_first_box():
    hasty = Reply(THINKING + "Perhaps \\boxed{706}, but wait.", top=0.999, fault="stall")
    outcome, cast = play("baseline", hasty, *LONE_VOICE[1:])
    assert (outcome.answer, outcome.attempts[0].end) == (706, End.BOXED)
    assert [each.seed for each in outcome.attempts] == [(42 + i) ** 2 for i in range(8)]
    assert {each.body["min_p"] for each in cast.requests["solver"]} == {0.02}


def test_record_runs_every_attempt_to_its_end():
    outcome, _ = play("record", *[5] * 7, Reply(final(6), delay=0.1))
    assert [each.answer for each in outcome.attempts] == [5] * 7 + [6]


def test_vote_share_has_a_checklist_and_stops_when_the_leader_is_safe():
    outcome, cast = play("vote-share", 5, 5, 5, *[say("No.")] * 3, stall(), stall())
    assert "Frequent slips" in cast.requests["solver"][0].prompt
    assert outcome.answer == 5
    assert [each.end for each in outcome.attempts[6:]] == [End.CANCELLED] * 2


def test_shaped_entropy_prefers_an_attempt_that_ends_sure_to_one_that_began_so():
    def script(request):
        sure = request.turn == request.attempt
        ending = final(request.attempt) if request.turn else call("1")
        return Reply(think(filler(400 + 20 * request.attempt - 40 * request.turn)) + ending,
                     top=0.9 if sure else 0.5)  # fmt: skip

    results, budgets, _ = solve_all("shaped-entropy", script, ["?"] * 2, python=True, attempts=2)
    began_sure, ends_sure = sorted(results[0].attempts, key=lambda each: each.index)
    assert began_sure.entropy < ends_sure.entropy
    assert results[0].answer == 1
    assert budgets[0] == pytest.approx(2 * 348 - 270, abs=1)


def test_aevs_has_its_own_seeds_and_reads_the_statement():
    seeds = [42 + i * i + 7 * i + 5 for i in range(8)]
    replies = dict(zip(seeds, [1543, 1543, 1543, 543, 543, 1, 2, 3], strict=True))
    [result], _, _ = solve_all(
        "aevs",
        lambda request: final(replies[request.body["seed"]]),
        ["What is the remainder when 7^2027 is divided by 1000?"],
    )
    assert result.answer == 543


def test_the_aevs_vote_alone_changes_nothing_else():
    text = "Find the last two digits of N."
    outcome, _ = play("baseline", 143, 143, 143, 43, 43, 1, 2, 3, text=text, vote="aevs")
    assert outcome.answer == 43
    assert outcome.attempts[1].seed == 43**2


def test_arya_rotates_prompts_starts_greedy_and_computes_exactly():
    def script(request):
        if request.attempt:
            return think(filler(20)) + final(7) if request.attempt < 6 else stall()
        code = "recover_exact_rational(mpmath.mpf(mpmath.mp.dps) / 700).denominator"
        return final(request.output) if request.turn else call(code)

    [result], _, requests = solve_all("arya", script, ["?"], python=True)
    assert (result.answer, result.verdict.tally[0].votes) == (7, 6)
    attempts = sorted(result.attempts, key=lambda each: each.index)
    assert [each.temperature for each in attempts] == [0] + [0.7] * 15
    assert len({each.prompt for each in requests if not each.turn}) == 4
    assert "after 30 seconds" in requests[0].prompt


def test_geometric_gives_each_problem_fewer_attempts():
    texts = [f"Problem {number}?" for number in range(5)]
    results, budgets, _ = solve_all("geometric", lambda _: final(1), texts)
    assert [len(result.attempts) for result in results] == [16, 16, 15, 15, 14]
    assert 340 < budgets[0] < 365  # 1,700 s x 0.03 / (1 - 0.97^5)


def test_convergence_alternates_temperatures_and_budgets_by_keyword():
    texts = ["Compute 6 times 7.", *["Compute the least divisor of 91 above 1."] * 3]
    results, budgets, _ = solve_all("convergence", lambda _: final(1), texts)
    attempts = sorted(results[0].attempts, key=lambda each: each.index)
    assert [each.temperature for each in attempts] == [0.8, 1.2] * 10
    assert budgets[0] < budgets[1]
    assert [result.answer for result in results] == [1] * 4


def test_prefix_consistency_stops_when_four_answers_have_come_again():
    def script(request):
        return "<|end|><|start|>assistant" + final(3) if "Hm" in request.prompt else hm

    hm = think(f"Hm {filler(50)}") + final(3)
    [result], _, _ = solve_all("prefix-consistency", script, ["?"], attempts=4)
    assert Counter(each.role for each in result.attempts) == {"solver": 4, "continuation": 4}
    assert (result.answer, result.verdict.tally[0].score) == (3, 4)


def test_second_look_checks_confident_answers_that_all_differ():
    replies = [confident(answer, 0.95) for answer in range(1, 200)]
    outcome, _ = play("second-look", *replies, parts={"looker": answers(2)}, max_attempts=8)
    assert (outcome.answer, len(in_role(outcome, "checker"))) == (2, 4)


def test_judge_has_five_judges_even_when_three_solvers_agree():
    outcome, cast = play("judge", 1, parts={"looker": answers(2)})
    assert Counter(a.role for a in outcome.attempts) == {"solver": 3, "summariser": 1, "judge": 5}
    assert all(shown(each) == [1] for each in cast.requests["looker"])
    assert outcome.answer == 2


def test_debate_hears_both_sides_of_each_candidate():
    def case(request, _):
        side = "for" if "case for" in request.problem else "against"
        return say(f"Plea {side} {shown(request)[0]}.")

    parts = {"case": case, "looker": answers(2)}
    cast = Cast(solver=answers(1, 2, 1, 2, 1), **parts)
    with stage(preset="debate", max_attempts=5, attempts=5, seeds="square") as shared:
        outcome = shared.play(cast)
    pleas = [f"Plea {side} {answer}." for side in ("for", "against") for answer in (1, 2)]
    assert all(plea in each.problem for each in cast.requests["looker"] for plea in pleas)
    assert {each.body["temperature"] for each in cast.requests["solver"]} == {0.7}
    assert outcome.answer == 2


def test_amo_scouts_first_and_prefers_a_verified_answer():
    verifier = verifiers({1: 0.2, 2: 0.9})
    cast = Cast(solver=answers(2, 1, 1, 1, *[say("No.")] * 4), verifier=verifier)
    with stage(preset="amo", python=False) as shared:
        outcome = shared.play(cast)
    assert [each.role for each in outcome.attempts[:5]] == ["scout"] * 4 + ["solver"]
    assert outcome.answer == 2


def test_verify_has_solvers_verifiers_a_review_and_resolvers_and_no_other_role():
    parts = {"verifier": verifiers({1: 0.2, 2: 0.9}), "resolver": answers(2)}
    outcome, _ = play("verify", 2, 1, 1, 1, *[say("No.")] * 4, parts=parts)
    roles = {"solver": 8, "summariser": 4, "verifier": 4, "reviewer": 1, "resolver": 2}
    assert Counter(each.role for each in outcome.attempts) == roles
    assert (outcome.answer, outcome.result.verdict.reason) == (2, "resolved")


def test_a_vote_function_in_cfg_picks_the_answer():
    class CFG:
        preset = "baseline"

        def vote(attempts):
            return min(each.answer for each in attempts if each.answer is not None)

    with stage(CFG, python=False) as shared:
        assert shared.play(Cast(solver=answers(9, 9, 9, 8, 8, 7, 6, 3))).answer == 3
