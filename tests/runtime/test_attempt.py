"""One attempt, through the real loop: whatever the model writes, it ends with a named reason."""

import math

import pytest

from aimo import Solver
from aimo.config import prompts
from aimo.records import End
from tests.scripted import Reply, Scripted, call, final, say, stall, think
from tests.support import ONE, solve

THINKING = "<|channel|>analysis<|message|>"
NEXT = "<|end|><|start|>assistant"


def prose(words):
    return " ".join(f"w{number}" for number in range(words))


@pytest.fixture(scope="module")
def attempt_of():
    """Runs one attempt whose requests get these replies in order; the last one repeats."""
    with Scripted(None, context=8192) as server:
        cfg = {"base_url": server.url, "workers": 2, "turns": 6, **ONE}
        with Solver(cfg) as solver:

            def run(*replies):
                server.requests.clear()
                server.script = lambda request: (
                    "9}<|return|>"
                    if request.forced
                    else replies[min(request.number, len(replies) - 1)]
                )
                [attempt] = solver.solve("What is it?").attempts
                for before, after in zip(server.requests, server.requests[1:], strict=False):
                    assert after.ids[: len(before.ids)] == before.ids
                return attempt, server.requests

            yield run


@pytest.mark.parametrize(
    ("reply", "answer", "end"),
    [
        (f"Bare prose.{NEXT}{final(7)}", 7, End.ANSWERED),
        ("<|channel|>final \\boxed{7}<|return|>", 7, End.ANSWERED),
        ("<|channel|>final<|message|>\\boxed{7}<|end|><|return|>", 7, End.ANSWERED),
        (f"{THINKING}\\boxed{{7}}<|end|><|return|>", 7, End.BOXED),
        (f"<|start|><|start|>assistant<|channel|>??<|message|>x{NEXT}{final(7)}", 7, End.ANSWERED),
        (think("\\boxed{5}. No, that counts twice.") + final(7), 7, End.ANSWERED),
        (think(f"\\boxed{{5}} {prose(2000)}") + final(7), 7, End.ANSWERED),
        (say(f"Lemma: \\boxed{{5}}. {prose(2000)} So \\boxed{{7}}."), 7, End.ANSWERED),
    ],
    ids=range(8),
)
def test_one_reply_is_enough(attempt_of, reply, answer, end):
    attempt, requests = attempt_of(reply)
    assert (attempt.answer, attempt.end, attempt.forced, len(requests)) == (answer, end, False, 1)


def test_a_guess_can_be_corrected_after_any_number_of_cells(attempt_of):
    guess = think(f"\\boxed{{5}} {prose(600)}") + call("1")
    attempt, _ = attempt_of(guess, think(prose(600)) + call("2"), final(7))
    assert (attempt.answer, attempt.end, attempt.python_calls) == (7, End.ANSWERED, 2)


@pytest.mark.parametrize(
    ("reply", "end"),
    [
        (f"<|channel|>final<|message|>Lemma: \\boxed{{5}}. {prose(5000)}", End.CONTEXT),
        ("<|channel|>final<|message|>Lemma: \\boxed{5}. Now", End.CUT),
        (f"{THINKING}\\boxed{{5}} {prose(5000)}", End.CONTEXT),
        (think("\\boxed{5}? No.") + say("I cannot tell."), End.NO_ANSWER),
        (f"{THINKING}\\boxed{{5}}? No. {prose(100)}<|end|><|return|>", End.NO_ANSWER),
    ],
    ids=range(5),
)
def test_a_box_that_is_not_the_last_word_is_only_a_forced_answer(attempt_of, reply, end):
    attempt, _ = attempt_of(reply)
    assert (attempt.answer, attempt.end, attempt.forced) == (5, end, True)


@pytest.mark.parametrize(
    ("cfg", "answer", "end"),
    [
        ({"preset": "baseline"}, 5, End.BOXED),
        ({"box_grace_tokens": 500}, 6, End.BOXED),
        ({"preset": "record"}, 7, End.ANSWERED),
    ],
)
def test_only_a_grace_that_is_set_ends_an_attempt_at_an_early_box(cfg, answer, end):
    reply = think(f"\\boxed{{5}}, no: \\boxed{{6}} {prose(2000)}") + final(7)
    [attempt] = solve(lambda _: reply, python=False, **ONE, **cfg).attempts
    assert (attempt.answer, attempt.end, attempt.forced) == (answer, end, False)


def test_state_lasts_through_an_attempt_and_no_longer(attempt_of):
    attempt, requests = attempt_of(call("x = 6"), call("x * 7"), call("1 / 0"), final(42))
    assert requests[-1].outputs[1] == "42\n"
    assert (attempt.answer, attempt.python_calls, attempt.python_errors) == (42, 3, 1)
    assert len({request.body["seed"] for request in requests}) == 4
    _, requests = attempt_of(call("x"), final(1))
    assert "NameError" in requests[-1].output


def test_the_request_is_what_vllm_needs(attempt_of):
    _, [request] = attempt_of(final(1))
    assert "Reasoning: high" in request.prompt
    assert "stopped after 6 seconds" in request.prompt
    assert "0 to 99999" in request.prompt
    assert request.body | {"prompt": None} == {
        "model": "gpt-oss",
        "prompt": None,
        "max_tokens": 8192 - 512 - len(request.ids),
        "seed": 42**2,
        "temperature": 1.0,
        "top_p": 1.0,
        "min_p": 0.02,
        "logprobs": 5,
        "stop_token_ids": [200_002, 200_012],
        "stream": True,
        "return_token_ids": True,
        "return_tokens_as_token_ids": True,
    }


def test_entropy_is_over_the_top_five(attempt_of):
    attempt, _ = attempt_of(Reply(final(1), top=0.6))
    assert attempt.entropy == pytest.approx(-0.6 * math.log2(0.6) - 0.4 * math.log2(0.1))


def test_an_entry_beyond_top_logprobs_is_left_out():
    [attempt] = solve(lambda _: Reply(final(1), top=0.6), top_logprobs=4, **ONE).attempts
    assert attempt.entropy == pytest.approx(-0.6 * math.log2(0.6) - 0.3 * math.log2(0.1))


@pytest.mark.parametrize(
    "reply", [say("It is 7."), final(100_007), final("\\frac12"), "<|return|>"]
)
def test_a_final_message_without_a_valid_box_is_asked_once_more(attempt_of, reply):
    attempt, requests = attempt_of(think("My reasoning.") + reply, final(7))
    assert (attempt.answer, attempt.end) == (7, End.ANSWERED)
    assert "My reasoning." in requests[1].prompt
    assert prompts.NO_BOX.format(answer="an integer from 0 to 99999") in requests[1].prompt
    attempt, requests = attempt_of(reply)
    assert (attempt.answer, attempt.end, len(requests)) == (None, End.NO_ANSWER, 2)


def test_a_box_in_code_or_output_is_no_answer(attempt_of):
    attempt, _ = attempt_of(call(r"print('\\boxed{5}')"), say("Done."))
    assert (attempt.answer, attempt.end) == (None, End.NO_ANSWER)


@pytest.mark.parametrize("header", ["analysis to=browser.open", "analysis"])
def test_calls_to_no_tool_get_an_error_and_are_capped(attempt_of, header):
    bad = f"<|channel|>{header}<|message|>6 * 7<|call|>"
    attempt, requests = attempt_of(bad, final(7))
    assert (attempt.answer, requests[1].output) == (7, prompts.UNKNOWN_TOOL)
    attempt, requests = attempt_of(bad)
    assert (attempt.answer, attempt.end, attempt.python_calls) == (9, End.BAD_CALLS, 0)
    assert len(requests) == 4


@pytest.mark.parametrize(
    ("reply", "end"),
    [
        ("", End.CUT),
        (Reply("", finish="stop"), End.CUT),
        ("<|channel|>analy", End.CUT),
        (think("x") + "<|channel|>analysis to=py", End.CUT),
        (call("open('ran', 'w')").removesuffix("<|call|>"), End.CUT),
        (call(f"# {prose(5000)}"), End.CONTEXT),
        (THINKING + prose(5000), End.CONTEXT),
        (stall(THINKING + "Let me check this line again.\n" * 500), End.LOOPING),
        (stall(THINKING + prose(300) + "1" * 9000), End.LOOPING),
        (stall(THINKING + f"{prose(150)}\n" * 20), End.LOOPING),
    ],
    ids=range(10),
)
def test_an_attempt_that_cannot_go_on_is_made_to_answer(attempt_of, reply, end):
    attempt, requests = attempt_of(reply)
    assert (attempt.answer, attempt.end, attempt.forced) == (9, end, True)
    assert (attempt.python_calls, attempt.fault) == (0, "")
    assert requests[-1].prompt.endswith(
        "<|start|>assistant<|channel|>final<|message|>The answer is \\boxed{"
    )


def test_the_turn_limit_forces_an_answer(attempt_of):
    attempt, _ = attempt_of(call("1"))
    assert (attempt.answer, attempt.end, attempt.python_calls) == (9, End.TURNS, 6)


def test_tool_output_cannot_take_the_room_kept_for_the_answer(attempt_of):
    flood = call("print(''.join(chr(0x10000 + 7 * i) for i in range(7000)))")
    attempt, _ = attempt_of(flood)
    assert (attempt.answer, attempt.end) == (9, End.CONTEXT)


@pytest.mark.parametrize("reply", [stall(THINKING + "Hm"), call("while True: pass")], ids=range(2))
def test_the_deadline_forces_an_answer_from_a_stream_or_a_cell(reply):
    outcome = solve(
        lambda request: "9}" if request.forced else reply,
        high_problem_timeout=3,
        jupyter_timeout=600,
        **ONE,
    )
    assert [(a.answer, a.end, a.forced) for a in outcome.attempts] == [(9, End.DEADLINE, True)]
    assert outcome.answer == 9


def test_a_box_that_was_still_in_doubt_at_a_limit_is_only_a_forced_answer(attempt_of):
    attempt, _ = attempt_of(stall(THINKING + "Is it \\boxed{5}? Not sure.\n" * 500))
    assert (attempt.answer, attempt.end, attempt.forced) == (5, End.LOOPING, True)


def test_bad_calls_among_good_ones_do_not_end_an_attempt(attempt_of):
    attempt, _ = attempt_of(*["<|call|>", call("1")] * 4, final(7))
    assert (attempt.answer, attempt.end) == (7, End.ANSWERED)
