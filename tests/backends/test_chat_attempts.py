"""Whole attempts on each kind of chat server, with real kernels."""

import pytest

from aimo.errors import UnfinishedRun
from aimo.records import End
from tests.backends.chatting import BOX, chat
from tests.scripted_chat import KINDS, Reply

CODE = "print(6 * 7 + 1000)"
FENCE = f"```python\n{CODE}\n```"
UNPARSED = f'<tool_call>{{"name": "python", "arguments": {{"code": "{CODE}"}}}}</tool_call>'
NO_TOOLS = {
    "Ollama": "registry.ollama.ai/library/model:latest does not support tools",
    "vLLM": '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser',
}


@pytest.mark.parametrize("kind", KINDS)
def test_native_calls_run_and_the_model_sees_its_reasoning_code_and_output(kind):
    calls = ["x = 1000", ("stateful_python_code_exec", '{"input": "x + 42"}')]
    outcome = chat([Reply(reasoning="Let me see.", calls=calls), Reply(BOX, "Good.")], kind)
    [attempt], second = outcome.attempts, outcome.requests[1]
    assert (attempt.answer, attempt.end, attempt.python_calls) == (42, End.ANSWERED, 2)
    assert [m["role"] for m in second.messages] == ["system", "user", "assistant", "tool", "tool"]
    assert all(text in second.prompt for text in ("<think>Let me see.</think>", "x + 42", "1042"))
    assert attempt.entropy == (None if kind == "API" else pytest.approx(1))
    assert attempt.tokens == sum(each.tokens for each in outcome.transcripts[0]) == 21


@pytest.mark.parametrize("kind", KINDS)
def test_a_template_that_drops_calls_gets_them_as_text(kind):
    first = Reply(UNPARSED, "Hm.") if kind == "llama-server" else Reply("", "Hm.", [CODE])
    prompt = chat([first, BOX], kind, "lossy").requests[1].prompt
    assert all(text in prompt for text in ("<think>\nHm.\n</think>", CODE, "1042"))


@pytest.mark.parametrize("kind", ["Ollama", "vLLM", "llama-server"])
def test_without_tools_fences_run_and_an_invented_output_is_cut(kind):
    invented = Reply(f"{FENCE}\n```output\n7777\n```\n\\boxed{{7777}}", fault="stall")
    server = {"refuses": {"tools": NO_TOOLS[kind]} if kind in NO_TOOLS else {}}
    outcome = chat([invented, BOX], kind, "full" if kind in NO_TOOLS else "bare", server=server)
    first, second = outcome.requests
    assert outcome.answer == 42
    assert "```python block" in first.prompt
    assert (FENCE in second.prompt, "1042" in second.prompt, "7777" in second.prompt) == (1, 1, 0)
    assert sum("refuses tools" in note for note in outcome.notes) == (kind in NO_TOOLS)


def test_a_fence_in_place_of_a_call_runs_and_broken_arguments_get_an_error():
    outcome = chat([FENCE, Reply(calls=[("python", '{"code": "print(')]), BOX])
    assert (outcome.answer, outcome.attempts[0].python_calls) == (42, 1)
    assert "1042" in outcome.requests[1].prompt
    assert "must be JSON" in outcome.requests[2].messages[-1]["content"]


@pytest.mark.parametrize(
    "cut",
    [
        Reply(calls=[("python", "x = 1\n" * 99)], finish="tool_calls"),
        Reply("```python\n" + "x = '\\boxed{1}'\n" * 99),
    ],
)
def test_code_that_the_limit_cuts_never_runs(cut):
    [attempt] = chat([cut, "42}"], attempt_tokens=40).attempts
    assert (attempt.answer, attempt.end, attempt.python_calls) == (42, End.CONTEXT, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_forced_answer_uses_the_reasoning_so_far(kind):
    prefill = kind not in ("Ollama", "API")
    answer = "42}" if prefill else Reply(BOX, "It must think first. " * 20)
    outcome = chat([Reply(reasoning="A long thought. " * 99), answer], kind, attempt_tokens=50)
    [attempt], forced = outcome.attempts, outcome.requests[1]
    assert (attempt.answer, attempt.forced) == (42, True)
    assert "A long thought. " * 12 in forced.prompt
    assert forced.prompt.endswith("The answer is \\boxed{") == prefill


def test_an_answer_that_is_asked_for_in_words_is_the_last_box():
    replies = [Reply(reasoning="Hm. " * 99), "The lemma gives \\boxed{7}. " + "Then " * 30 + BOX]
    assert chat(replies, "API", attempt_tokens=50, python=False).answer == 42


def test_a_forced_closed_form_may_be_long():
    roots = ", ".join(f"\\frac{{1}}{{{n}}}" for n in range(2, 22))
    replies = [Reply(reasoning="Hm. " * 99), roots + "}"]
    assert chat(replies, attempt_tokens=50, answers="math", python=False).answer == roots


def test_a_reply_that_always_breaks_and_must_start_again_is_given_up():
    with pytest.raises(UnfinishedRun, match="no verdict"):
        chat(
            lambda _: Reply(reasoning="One,", fault="drop"), "API", stall_timeout=0.2, python=False
        )


def test_an_answer_that_is_asked_for_in_words_may_not_ramble():
    replies = [Reply(reasoning="Hm. " * 99), Reply("Well " * 300, fault="stall")]
    [attempt] = chat(replies, "Ollama", attempt_tokens=50, python=False).attempts
    assert (attempt.answer, attempt.end) == (None, End.CONTEXT)


def test_a_reply_without_a_box_is_asked_again_with_its_reasoning():
    outcome = chat(["<think>Maybe \\boxed{1}, or not.</think>It is 42.", BOX], python=False)
    assert (outcome.answer, len(outcome.requests)) == (42, 2)
    assert "or not." in outcome.requests[1].prompt


@pytest.mark.parametrize("kind", ["vLLM", "llama-server", "API"])
def test_a_dropped_stream_goes_on_or_starts_again_and_repeats_nothing(kind):
    rest = "One, two." if kind == "API" else " two."
    outcome = chat([Reply(reasoning="One,", fault="drop"), Reply(BOX, rest)], kind, python=False)
    assert [m.text for m in outcome.transcripts[0][2:]] == ["One, two.", BOX]
    assert outcome.requests[1].prompt.endswith("assistant\n" if kind == "API" else "<think>One,")


def test_code_first_continues_one_message():
    outcome = chat(["1 / 0\n```\n", f"{CODE}\n", "42}."], template="bare", code_first=True)
    [attempt], last = outcome.attempts, outcome.requests[-1]
    assert (attempt.answer, attempt.end, attempt.python_errors) == (42, End.ANSWERED, 1)
    assert [m["role"] for m in last.messages] == ["system", "user", "assistant"]
    assert last.prompt.endswith(f"{FENCE}\n\n```output\n1042\n```\nThe answer is \\boxed{{")


def test_code_first_asks_in_words_where_there_is_no_prefill():
    outcome = chat([FENCE, BOX], "Ollama", "bare", code_first=True)
    assert (outcome.answer, outcome.attempts[0].python_calls) == (42, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_real_context_is_never_outgrown(kind):
    def script(request):
        if "The answer is" in request.prompt[-150:]:
            return "42}" if request.body.get("continue_final_message") and kind != "Ollama" else BOX
        return Reply(reasoning="More. " * 200, calls=["print('word ' * 400)"])

    outcome = chat(script, kind, server={"context": 3000})
    [attempt] = outcome.attempts
    assert (attempt.answer, attempt.end) == (42, End.CONTEXT)
    assert max(len(request.prompt) for request in outcome.requests) <= 4 * 3000


def test_a_refusal_for_length_leads_to_a_forced_answer_from_the_latest_work():
    def script(request):
        if len(request.prompt) > 5000:
            return Reply("Your input exceeds the context window of this model.", status=400)
        return BOX if request.number else Reply("", "Early. " * 999 + "Late.", [CODE])

    outcome = chat(script, "API")
    assert (outcome.answer, outcome.attempts[0].end) == (42, End.CONTEXT)
    assert all(text in outcome.requests[-1].prompt for text in ("What is it?", "Late.", "1042"))
    assert any("filled the context" in note for note in outcome.notes)


@pytest.mark.parametrize("kind", ["vLLM", "API"])
@pytest.mark.parametrize("preset", ["amo", "verify", "judge", "debate"])
def test_the_methods_run_on_chat(kind, preset):
    def script(request):
        return Reply(BOX if request.number % 3 else "\\boxed{41}", "Hm.")

    cfg = {"attempts": 3, "max_attempts": 3, "early_stop": 3, "python": kind == "API"}
    outcome = chat(script, kind, preset=preset, **cfg)
    assert outcome.answer in (41, 42)
    assert {each.role for each in outcome.attempts} > {"solver"}
    assert not [each.fault for each in outcome.attempts if each.fault]
