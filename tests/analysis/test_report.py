"""`aimo report` and `aimo compare`, on traces small enough to work out on paper."""

import json

import pytest
from pytest import approx

from aimo.analysis.runs import seconds_used
from aimo.errors import UsageError
from aimo.records import End, Message, Problem, Result, Verdict
from aimo.trace import Counters
from tests.traces import CANCELLED, Recording, run

LATE = {"end": End.DEADLINE}


def report(recording):
    return json.loads(run("report", recording.folder, "--json"))


def said(text, kind="final", **fields):
    return {"messages": [Message(kind, text, 10)], **fields}


def test_the_figures(tmp_path):
    def entropies(*pairs):
        return [{"answer": answer, "entropy": entropy} for answer, entropy in pairs]

    tools = {"answer": 3, "python_calls": 9, "python_errors": 4, "python_timeouts": 1}
    scout = {"end": End.REPLIED, "role": "scout", "weight": 0, "tokens": 10_000}
    recording = Recording(tmp_path)
    recording.add("a", 1, entropies((1, 0.2), (1, 0.6), (5, 0.4), (6, 0.8)))
    recording.add("b", 2, [9, 9, 9, None])
    recording.add("c", 3, [3, tools, CANCELLED, CANCELLED, scout])
    recording.write(
        Counters(time=1, cache_queries=100, cache_hits=50, preemptions=1),
        Counters(time=2, cache_queries=300, cache_hits=290, preemptions=2),
    )
    found = report(recording)
    score = found["score"]
    assert (score["right"], score["problems"], score["two_runs"]) == (2, 3, None)
    assert score["at_k"] == [
        approx({"k": 1, "passed": (1 / 2 + 0 + 1) / 3, "majority": 1 / 2, "short": 0}),
        approx({"k": 2, "passed": (5 / 6 + 0 + 1) / 3, "majority": (3 / 6 + 1) / 3, "short": 0}),
        approx({"k": 4, "passed": 2 / 3, "majority": 2 / 3, "short": 1}),
    ]
    assert (score["pass_1_low"], score["pass_1_high"]) == approx((1 / 3, 1 / 2))
    assert score["wrong_agreement"] == (0 + 1) / 2
    assert score["entropy_auc"] == {"mean": 3 / 4, "tail": None, "pooled": None, "shaped": None}
    assert found["no_answer_rate"] == 1 / 10
    assert found["ends"] == {"answered": 9, "cancelled": 2, "no_answer": 1}
    assert [(r["name"], r["share"]) for r in found["roles"]] == [("solver", 0.75), ("scout", 0.25)]
    assert [found[f"python_{name}"] for name in ("calls", "errors", "timeouts")] == [9, 4, 1]
    assert (found["cache_hit_rate"], found["preemptions"]) == (0.85, 3)
    text = run("report", tmp_path)
    assert "2 of 3: 66.7%" in text
    assert "pass@1 is 33.3% if they were all wrong, and 50.0% if all right" in text


@pytest.mark.parametrize(
    ("attempts", "reason", "cause"),
    [
        ([5, 5, 1234], "", "outvoted"),
        ([5, 5, said("So the total is 1,234.")], "", "not extracted"),
        ([5, said(r"The answer is $1{,}234$, as 7 is odd.")], "", "not extracted"),
        ([5, said("The answer is 1234. Check n = 3", "reasoning", **LATE)], "", "not extracted"),
        ([5, 5, said("The answer is 12345.")], "", "never found"),
        ([5, 5, said("The answer is 1234.5")], "", "never found"),
        ([5, 5, said("Try n = 1234", "reasoning")], "", "never found"),
        ([5, 5, said("answer: 1234", "output")], "", "never found"),
        ([5, 5, said("Is the answer 1234?", "reasoning", **CANCELLED)], "", "never found"),
        ([5, LATE | {"answer": 6}], "", "out of time"),
        ([5, 5, 5, LATE], "", "never found"),
        ([5, CANCELLED, CANCELLED], "deadline", "out of time"),
        ([5, CANCELLED, CANCELLED], "agreed", "never found"),
        ([], "deadline", "out of time"),
    ],
)
def test_each_miss_has_its_cause(tmp_path, attempts, reason, cause):
    found = report(Recording(tmp_path).add("a", 1234, attempts, reason=reason))
    assert found["misses"] == {cause: 1}


def test_a_problem_where_nothing_finished_still_counts(tmp_path):
    found = report(Recording(tmp_path).add("a", 1, [1]).add("b", 1, [CANCELLED], reason="deadline"))
    assert found["score"]["at_k"] == [{"k": 1, "passed": 0.5, "majority": 0.5, "short": 1}]


def test_zero_is_an_answer(tmp_path):
    found = report(Recording(tmp_path).add("a", 0, [0, 0]).add("b", 0, [None]))
    assert [outcome["miss"] for outcome in found["outcomes"]] == [None, "never found"]


def test_weak_answers_are_marked_without_a_truth(tmp_path):
    found = report(Recording(tmp_path).add("firm", None, [4, 4, 4]).add("split", None, [1, 2, 3]))
    assert found["score"] is None
    assert [outcome["weak"] for outcome in found["outcomes"]] == [False, True]
    assert "weak" in run("report", tmp_path).splitlines()[-1]


def test_repeats_give_the_two_run_score_and_do_not_count_as_problems(tmp_path):
    recording = Recording(tmp_path, repeats=3)
    for repeat, answers in enumerate([(1, 1, 0), (1, 0, 0), (1, 1, 1)]):
        for id, answer in zip("abc", answers, strict=True):
            recording.add(id, 1, [answer], repeat=repeat)
    score = report(recording)["score"]
    assert score["two_runs"] == approx({"problems": 3, "score": 1.5, "mean": (1.5 + 2.5 + 2) / 3})
    assert score["accuracy"]["low"] < 0.25  # six of nine separate problems would give 0.30


def test_a_resumed_problem_forgets_its_first_try(tmp_path):
    Recording(tmp_path, "ab").add("a", 7, [said("The answer is 7")], decided=False)
    found = report(Recording(tmp_path, "ab").add("a", 7, [None]))
    assert (found["finished"], found["unfinished"], found["tokens"]) == (1, 1, 1000)
    assert found["misses"] == {"never found": 1}


def test_a_run_that_has_only_begun(tmp_path):
    Recording(tmp_path, "abc").add("a", 1, [1], decided=False)
    with (tmp_path / "trace.jsonl").open("a") as trace:
        trace.write('{"type":"attem')
    assert "0 finished in 10 s, 3 to go" in run("report", tmp_path)


def test_ids_cannot_steer_the_terminal(tmp_path):
    id = "\x1b[2J\x9b[bold]"
    first = Recording(tmp_path / "a").add(id, 1, [2, 2, 1, CANCELLED]).folder
    second = Recording(tmp_path / "b").add(id, 1, [1]).folder
    for command in (["report"], ["compare", second], ["replay", "--set", "stop=never"]):
        for flags in ([], ["--json"]):
            text = run(command[0], first, *command[1:], *flags)
            assert "[bold]" in text
            assert not {"\x1b", "\x9b"} & set(text)


def pair(tmp_path, firsts, seconds):
    runs = Recording(tmp_path / "a"), Recording(tmp_path / "b", temperature=0.7)
    for recording, answers in zip(runs, (firsts, seconds), strict=True):
        for number, answer in enumerate(answers):
            recording.add(f"p{number}", 1, [answer])
    return runs


def test_compare_pairs_by_problem(tmp_path):
    first, second = pair(tmp_path, [1, 1, 0, 0, 5], [1, 0, 1, 1, 6, 1])
    first.add("renumbered", 1, [1], text="One problem")
    second.add("renumbered", 1, [0], text="Another problem")
    found = json.loads(run("compare", first.folder, second.folder, "--json"))
    assert found["problems"] == 5
    assert [(found[s]["right"], found[s]["unpaired"]) for s in ("first", "second")] == [
        (2, 1),
        (3, 2),
    ]
    assert {flip["id"]: flip["gain"] for flip in found["flips"]} == {"p1": -1, "p2": 1, "p3": 1}
    assert found["difference"]["value"] == approx(1 / 5)
    assert found["settings"] == [{"name": "temperature", "first": 1.0, "second": 0.7}]


@pytest.mark.parametrize(
    ("firsts", "seconds", "finding"),
    [
        ([0] * 3 + [1] * 7, [1] * 10, "within noise"),
        ([0] * 8 + [1] * 2, [1] * 10, "it is better"),
        ([1] * 10, [0] * 8 + [1] * 2, "it is worse"),
    ],
)
def test_compare_says_whether_it_is_noise(tmp_path, firsts, seconds, finding):
    first, second = pair(tmp_path, firsts, seconds)
    assert finding in run("compare", first.folder, second.folder)


def test_compare_takes_the_truth_from_either_run_and_lists_changes_without_one(tmp_path):
    Recording(tmp_path / "a").add("x", None, [4]).add("y", None, [5])
    Recording(tmp_path / "b").add("x", 4, [3]).add("y", None, [6])
    found = json.loads(run("compare", tmp_path / "a", tmp_path / "b", "--json"))
    assert {flip["id"]: flip["gain"] for flip in found["flips"]} == {"x": -1, "y": None}


@pytest.mark.parametrize(("id", "message"), [("x", "disagree on the true"), ("y", "no problem")])
def test_compare_refuses_runs_that_do_not_match(tmp_path, id, message):
    Recording(tmp_path / "a").add("x", 1, [1])
    Recording(tmp_path / "b").add(id, 2, [1])
    with pytest.raises(UsageError, match=message):
        run("compare", tmp_path / "a", tmp_path / "b")


def test_problems_that_ran_together_share_their_seconds():
    spans = {"a": (0, 10), "b": (4, 12), "c": (20, 21), "d": (21, 21)}
    results = [Result(Problem(id, "x"), 0, Verdict(None), (), *span) for id, span in spans.items()]
    assert list(seconds_used(results).values()) == [4 + 3, 3 + 2, 1, 0]


def test_compare_marks_where_two_prompts_differ(tmp_path):
    start = "You solve problems. " * 5
    Recording(tmp_path / "a", system_prompt=f"{start}Be quick. Give {{answer}}.").add("x", 1, [1])
    filled = f"{start}Be careful. Give an integer from 0 to 99999."
    Recording(tmp_path / "b", system_prompt=filled).add("x", 1, [1])
    text = run("compare", tmp_path / "a", tmp_path / "b")
    assert "... problems. You solve problems. Be [-quick.-]{+careful.+} Give an" in text


def test_compare_allows_for_several_runs(tmp_path):
    folders = [tmp_path / name for name in "abc"]
    for folder, right in zip(folders, (0, 6, 10), strict=True):
        recording = Recording(folder, seed=right)
        for number in range(10):
            recording.add(f"p{number}", 1, [int(number < right)])
    assert "it is better" in run("compare", *folders[:2])
    _, six, ten = json.loads(run("compare", *folders, "--json"))["table"]["rows"]
    assert (six["difference"]["noise"], ten["difference"]["noise"]) == (True, False)
    assert six["difference"]["p_value"] == approx(2 * 2 / 2**6, abs=0.005)
    assert ten["settings"] == {"seed": 10}
    assert "allow for 2 comparisons" in run("compare", *folders)


def test_a_third_run_changes_no_total_of_the_first_two(tmp_path):
    folders = [tmp_path / name for name in "abc"]
    for folder in folders:
        recording = Recording(folder).add("shared", 1, [1])
        recording.now = 0.0  # as in batch mode, this one runs beside the first
        recording.add(f"only in {folder.name}", 1, [1])
    two, three = (json.loads(run("compare", *folders[:n], "--json")) for n in (2, 3))
    assert two["first"] == {"right": 1, "tokens": 1000, "seconds": 5, "unpaired": 1}
    assert three["pairs"][0]["first"] == two["first"]
    assert [row["costs"]["seconds"] for row in three["table"]["rows"]] == [5] * 3
