"""Prefix consistency on both back ends: where the cut falls, the kernel there, and the scores."""

import pytest

from aimo import Solver
from aimo.backends.harmony.conversation import HarmonyConversation
from aimo.backends.protocol import Opening
from aimo.errors import UsageError
from aimo.records import End
from tests.backends.chatting import chat
from tests.cast import filler, in_role, stage
from tests.scripted import HarmonyCodec, Reply, call, final, say, stall, think
from tests.scripted_chat import Reply as ChatReply
from tests.scripted_chat import ScriptedChat
from tests.support import ONE, solve

PRESET = {"preset": "prefix-consistency"}
GO_ON = "<|end|><|start|>assistant"
DRAW = "import random; x = random.randrange(10**4) + int(np.random.randint(10**4)); print(x)"


def pairs(*replies):
    """Solver i answers replies[i][0]. Its continuation gives replies[i][1], or ends in that."""

    def script(request):
        _, continued, rest = request.prompt.partition("Solver ")
        if not continued:
            answer = replies[request.attempt][0]
            return think(f"Solver {request.attempt} {filler(60)}") + final(answer)
        second = replies[int(rest.split()[0])][1]
        return GO_ON + final(second) if isinstance(second, int) else second

    return script


def scores(outcome):
    return {each.answer: each.score for each in outcome.result.verdict.tally}


@pytest.fixture(scope="module")
def shared():
    with stage(**PRESET, max_attempts=8, stop="never") as playing:
        yield playing


def test_an_answer_that_comes_again_outweighs_more_that_do_not(shared):
    outcome = shared.play(pairs(*[(7, 1)] * 4, (7, 9), *[(9, 9)] * 3))
    assert (outcome.answer, scores(outcome)) == (9, {9: 3 + 1 / 8, 7: 5 / 8, 1: 4 / 8})
    assert len(in_role(outcome, "continuation")) == 8
    assert shared.server.most_streams <= 8


@pytest.mark.parametrize("failure", [stall(), say("No."), Reply("Bad", status=400)])
def test_a_continuation_without_an_answer_is_no_evidence(shared, failure):
    outcome = shared.play(pairs((1, 1), *[(2, failure)] * 7))
    assert scores(outcome) == {2: 7, 1: 1}


def test_contradicted_answers_do_not_stop_a_problem():
    replies = [*[(7, 1)] * 4, *[(9, Reply(GO_ON + final(9), delay=0.3))] * 4]
    outcome = solve(pairs(*replies), **PRESET, max_attempts=8, stop="quorum", python=False)
    assert (outcome.answer, outcome.result.verdict.reason) == (9, "agreed")


def test_the_continuation_has_the_first_tokens_and_the_kernel_of_that_moment():
    cells = [DRAW, "y = 1; open('f', 'w').write('2'); 1 / 0", "x = y = 0; later = 1"]
    probe = "x + y + int(open('f').read()) + ('later' in dir())"

    def script(request):
        if request.attempt:
            return final(request.output) if request.turn > 2 else GO_ON + call(probe)
        thought = think(filler(400)) if request.turn == 2 else ""
        return thought + call(cells[request.turn]) if request.turn < 3 else final(0)

    outcome = solve(script, **PRESET, **ONE, first_temperature=0.5)
    first, second = outcome.attempts
    whole, resumed = outcome.requests[3:5]
    assert second.answer == int(whole.outputs[0]) + 3
    assert (second.python_calls, second.temperature, second.weight) == (1, 0.5, 0)
    assert whole.ids[: len(resumed.ids)] == resumed.ids
    earlier = len(HarmonyCodec().encode(call(cells[0]) + call(cells[1])))
    assert earlier + len(resumed.ids) - len(outcome.requests[2].ids) == int(0.75 * first.tokens)
    assert resumed.body["seed"] != whole.body["seed"]


def test_a_forced_answer_is_not_continued():
    def script(request):
        return "5}" if request.forced else think(filler(99))

    outcome = solve(script, **PRESET, **ONE, attempt_tokens=50, python=False)
    assert [(each.answer, each.end) for each in outcome.attempts] == [(5, End.CONTEXT)]


@pytest.mark.parametrize(
    "turn", [think("Um \U0001d53d.") + call("print(6 * 7)"), think("So.") + final(5), call("1")]
)
def test_a_turn_that_is_cut_at_any_token_ends_as_it_did(turn):
    ids, whole = HarmonyCodec().encode(turn), HarmonyConversation(Opening("S", "U", "T"))
    whole.extend(ids)
    for left in range(1, len(ids) + 1):
        fork = whole.rewind(len(whole.ids) - left)
        fork.extend(ids[-left:])
        assert (fork.ids, fork.turn, fork.sampled) == (whole.ids, whole.turn, left)
        assert fork.messages[-1].text == whole.messages[-1].text
        assert sum(message.tokens for message in fork.messages) < left


@pytest.mark.parametrize("kind", ["vLLM", "llama-server"])
def test_a_chat_server_continues_the_thought_with_the_kernel_of_that_moment(kind):
    thought = filler(400)
    script = [
        ChatReply(reasoning="First.", calls=["x = 5"]),
        ChatReply(reasoning=thought, calls=["x = 6"]),
        "\\boxed{6}",
        ChatReply(reasoning=" Check.", calls=["x"]),
        "\\boxed{5}",
    ]
    outcome = chat(script, kind, **PRESET)
    before, resumed, after = (outcome.requests[at].prompt for at in (1, 3, 4))
    kept = resumed.removeprefix(before).removeprefix("<think>").lstrip()
    assert thought.startswith(kept) and 0.7 < len(kept) / len(thought) < 0.8
    assert f"{kept} Check." in after and "x = 6" not in after
    assert outcome.requests[4].messages[-1]["content"] == "5\n"
    assert scores(outcome) == {5: 1 / 8, 6: 1 / 8}


@pytest.mark.parametrize("template", ["full", "bare"])
def test_a_call_that_the_cut_falls_in_is_written_again(template):
    code = f"x = 1  # {filler(200)}"
    fenced = f"Let me see.\n```python\n{code}\n```\n"
    first = ChatReply(reasoning="Let me see.", calls=[code]) if template == "full" else fenced
    outcome = chat([first, "\\boxed{1}", " \\boxed{1}"], template=template, **PRESET)
    assert outcome.requests[2].prompt.rstrip().endswith("Let me see.")
    assert "0 of its 1 cells" in outcome.notes[-1]


def test_a_small_models_code_is_continued_from_the_middle():
    code = f"x = 4  # {'unmistakably ' * 20}\nprint(x)\n```\n"
    script = [code, "4}", "\nprint(x + 1)\n```\n", "5}"]
    outcome = chat(script, template="bare", **PRESET, code_first=True)
    kept = outcome.requests[2].prompt.rpartition("assistant\n")[2]
    assert kept.count("```") == 1 and kept.endswith(" unmistakably")
    assert "```output\n5\n" in outcome.requests[3].prompt
    assert scores(outcome) == {4: 1 / 8, 5: 1 / 8}


def test_a_server_that_can_not_continue_a_reply_is_refused_before_the_run():
    with ScriptedChat([], "Ollama") as server:
        with pytest.raises(UsageError, match="method=prefix-consistency needs a server"):
            with Solver({"base_url": server.url, "workers": 1, **PRESET}):
                pass
    assert server.requests == []
