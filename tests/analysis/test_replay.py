"""`aimo replay`, on traces written by hand and on one from the live loop."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aimo import Solver
from aimo.analysis.replay import replay as replay_rules
from aimo.analysis.rules import Rule
from aimo.config.sources import read_fields
from aimo.errors import UsageError
from aimo.records import End, Message, Problem
from aimo.trace_reader import read_trace
from tests.scripted import Reply, Scripted, call, final, say, stall
from tests.traces import CANCELLED, Recording, run, run_json

RECORD = {"stop": "never", "budget": "unlimited", "vote": "majority"}
BASELINE = {"stop": "quorum", "budget": "reserve", "vote": "entropy"}


def replay(folder, *options):
    [rule] = json.loads(run("replay", folder, "--json", *options))["rules"]
    return rule


def sure(answer, entropy, **fields):
    return {"answer": answer, "entropy": entropy, **fields}


def test_another_vote_flips_a_problem(tmp_path):
    recording = Recording(tmp_path, **RECORD)
    recording.add("a", 520, [sure(520, 0.9), sure(520, 0.9), sure(706, 0.05)]).add("b", 1, [1])
    rule = replay(tmp_path, "--set", "vote=entropy")
    assert (rule["right"], rule["tokens"], rule["shortfalls"]) == (1, 7000, [])
    assert rule["flips"] == [{"id": "a", "truth": 520, "first": [520], "second": [706], "gain": -1}]
    assert "within noise" in run("replay", tmp_path, "--set", "vote=entropy")


def test_an_earlier_stop_saves_tokens_and_sees_only_what_had_ended(tmp_path):
    Recording(tmp_path, **RECORD, attempts=5).add("a", 1, [9, 9, 1, 1, 1])
    rule = replay(tmp_path, "--set", "stop=quorum", "--set", "early_stop=2")
    assert (rule["answers"], rule["shortfalls"]) == ({"a": [9]}, [])
    assert rule["tokens"] == 1000 + 4 * 2000  # at 100 a second, until the second ended


def test_fewer_attempts_are_the_first_launched_not_the_first_to_end(tmp_path):
    Recording(tmp_path, **RECORD, attempts=3).add("a", 1, [sure(1, 1, ended=99), 2, 2])
    rule = replay(tmp_path, "--set", "attempts=1", "--set", "max_attempts=1")
    assert (rule["answers"], rule["tokens"]) == ({"a": [1]}, 1000)


@pytest.mark.parametrize(
    ("change", "lacks"),
    [
        ("early_stop=2", []),
        ("early_stop=5", ["cancelled"]),
        ("stop=never", ["cancelled"]),
        ("attempts=12", ["unmade"]),
        ("vote=aevs", []),
    ],
)
def test_it_says_what_a_rule_lacks(tmp_path, change, lacks):
    Recording(tmp_path, **BASELINE).add("a", 1, [1] * 4 + [CANCELLED] * 4, reason="agreed")
    rule = replay(tmp_path, "--set", change)
    assert [shortfall["lacks"] for shortfall in rule["shortfalls"]] == lacks
    assert rule["answers"] == {"a": [1]}
    assert ("The rule needs" in run("replay", tmp_path, "--set", change)) == bool(lacks)


def test_a_rule_sets_no_deadline_of_its_own(tmp_path):
    Recording(tmp_path, **BASELINE, attempts=2).add("a", 1, [None, sure(1, 1, ended=5000)])
    assert replay(tmp_path, "--set", "stop=never")["right"] == 1


def test_the_paced_stop_knows_how_much_of_the_clock_was_left(tmp_path):
    def tokens(folder, second_start):
        recording = Recording(folder, **BASELINE).add("a", 1, [1] * 4)
        recording.now = second_start
        return replay(recording.add("b", 1, [1] * 8).folder, "--set", "stop=paced")["tokens"]

    assert tokens(tmp_path / "late", 17_000) < tokens(tmp_path / "early", 100)


def test_the_geometric_preset_narrows_as_the_run_goes_on(tmp_path):
    recording = Recording(tmp_path, **RECORD, attempts=16)
    for number in range(4):
        recording.add(f"p{number}", 1, [{"answer": n, "tokens": 1} for n in range(16)])
    assert replay(tmp_path, "--preset", "geometric")["tokens"] == 16 + 16 + 15 + 15


def test_a_preset_brings_its_vote_and_stop_and_names_the_rest(tmp_path):
    attempts = [sure(1, 0.5, tail_entropy=2.0), sure(2, 0.6, tail_entropy=0.1)]
    Recording(tmp_path, **BASELINE, preset="baseline", box_grace_tokens=0).add("a", 2, attempts)
    assert replay(tmp_path, "--preset", "baseline")["answers"] == {"a": [1]}
    rule = replay(tmp_path, "--preset", "vote-share")
    assert rule["answers"] == {"a": [2]}
    assert "system_prompt" in rule["left_out"]


def test_a_users_vote_function(tmp_path):
    config = tmp_path / "mine.py"
    config.write_text("class CFG:\n    vote = lambda attempts: max(a.answer for a in attempts)\n")
    Recording(tmp_path, **RECORD).add("a", 8, [3, 3, 8])
    assert replay(tmp_path, "--config", config)["right"] == 1


def test_a_run_with_a_vote_function_or_another_method_says_what_stands_in(tmp_path):
    judge = {"answer": 2, "role": "judge", "weight": 5}
    Recording(tmp_path, vote=lambda _: 2, method="second-look").add("a", 2, [1, judge])
    found = json.loads(run("replay", tmp_path, "--json"))
    assert (found["right"], found["rules"][0]["answers"]) == (1, {"a": [1]})
    assert "only its solvers" in found["caveats"][0]
    assert "--config" in found["caveats"][1]


FUNCTIONS = """
class CFG:
    system_prompt = "Solve. {instruction}"
    answers = "auto"

    def stop(attempts):
        return "checked" in attempts[-1].text

    def vote(attempts):
        return max(attempts, key=lambda attempt: len(attempt.text)).answer
"""


def test_a_users_functions_see_the_text_of_the_attempts_that_had_ended(tmp_path, monkeypatch):
    (tmp_path / "my_rules.py").write_text(FUNCTIONS)
    texts = {1: "a guess", 2: "a checked one", 3: "the longest, but too late"}
    attempts = [{"answer": n, "messages": [Message("final", text, 1)]} for n, text in texts.items()]
    Recording(tmp_path, **RECORD, attempts=3).add("a", 2, attempts)
    rule = replay(tmp_path, "--config", tmp_path / "my_rules.py")
    assert (rule["answers"], rule["tokens"]) == ({"a": [2]}, 5000)
    monkeypatch.chdir(tmp_path)
    assert replay(tmp_path, "--set", "vote=my_rules:CFG.vote")["answers"] == {"a": [3]}


def test_a_run_with_functions_has_caveats_only_where_a_rule_needs_them(tmp_path):
    (config := tmp_path / "mine.py").write_text(FUNCTIONS)
    fields = read_fields(config) | {"answers": "integer"}
    Recording(tmp_path, **fields).add("a", 1, [1, CANCELLED])
    found = run_json("replay", tmp_path, "--config", config)
    [rule] = found["rules"]
    assert (found["caveats"], rule["left_out"], rule["shortfalls"]) == ([], [], [])
    assert run_json("replay", tmp_path, "--set", "vote=majority")["caveats"] == []
    assert replay(tmp_path, "--set", "stop=never")["shortfalls"][0]["lacks"] == "cancelled"
    [caveat] = run_json("replay", tmp_path, "--set", "vote=aevs", "--set", "attempts=1")["caveats"]
    assert "stop function needs --config" in caveat


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--preset", "judge"], "which no record saw"),
        (["--preset", "amo"], "needs the model"),
        (["--preset", "nothing"], "no preset"),
        (["--set", "temperature=0.5"], "can't follow temperature"),
        (["--set", "votes=aevs"], "Did you mean vote"),
    ],
)
def test_refusals(tmp_path, options, message):
    Recording(tmp_path).add("a", 1, [1])
    with pytest.raises(UsageError, match=message):
        run("replay", tmp_path, *options)


ATTEMPT = st.builds(
    lambda answer, entropy, late: sure(answer, entropy, **({"end": End.DEADLINE} if late else {})),
    st.sampled_from([None, 1, 2, 3]),
    st.floats(0.05, 2),
    st.booleans(),
)


@settings(max_examples=20)
@given(
    st.sampled_from(["bounded", "entropy", "majority", "vote-share", "aevs"]),
    st.lists(st.lists(ATTEMPT, max_size=8), min_size=1, max_size=5),
)
def test_a_rule_that_never_stops_early_sees_every_attempt(vote, problems):
    with TemporaryDirectory() as folder:
        recording = Recording(Path(folder), stop="quorum", early_stop=99, vote=vote)
        for number, attempts in enumerate(problems):
            recording.add(f"p{number}", 1, attempts)
        rules = [
            Rule(s, recording.settings.model_copy(update={"stop": s})) for s in ("quorum", "never")
        ]
        found = replay_rules(read_trace(recording.folder), rules)
    own, never = found.rules
    assert (never.answers, never.tokens) == (own.answers, found.tokens)
    assert len(never.shortfalls) == sum(len(attempts) < 8 for attempts in problems)


def test_every_command_reads_a_trace_from_the_live_loop(tmp_path):
    def script(request):
        if request.attempt == 3:
            return stall() if "easy" in request.problem else say("It comes to 8.")
        if "easy" in request.problem:
            return final(request.output) if request.turn else call("6 * 7")
        answer = [5, 6, 7 if "split" in request.problem else 4][request.attempt]
        return Reply(final(answer), top=0.99 if answer == 6 else 0.5)

    problems = [Problem("e", "easy", 42), Problem("s", "split", 7), Problem("w", "wordy", 8)]
    cfg = {"preset": "baseline", "attempts": 4, "early_stop": 3, "workers": 1}
    with Scripted(script) as server, Solver({"base_url": server.url, **cfg}) as solver:
        results = solver.solve_all(problems, tmp_path)
    answers = {result.problem.id: [result.answer] for result in results}
    assert answers == {"e": [42], "s": [6], "w": [6]}

    report = json.loads(run("report", tmp_path, "--json"))
    assert [o["miss"] for o in report["outcomes"]] == [None, "outvoted", "not extracted"]
    assert report["ends"] == {"answered": 9, "no_answer": 2, "cancelled": 1}
    rules = {rule["rule"]: rule for rule in json.loads(run("replay", tmp_path, "--json"))["rules"]}
    assert rules["vote=entropy"]["answers"] == rules["stop=quorum"]["answers"] == answers
    assert rules["stop=never"]["shortfalls"] == [{"id": "e", "repeat": 0, "lacks": "cancelled"}]
    assert "preset=arya" in run("replay", tmp_path)
    assert "within noise" in run("compare", tmp_path, tmp_path / "trace.jsonl")
    run("view", tmp_path)
    assert (tmp_path / "trace.html").read_text().count('<script type="text/plain"') == 12


def test_the_table_of_every_rule_explains_its_columns(tmp_path):
    Recording(tmp_path).add("p", 1, [1, 1])
    lines = run("replay", tmp_path).splitlines()
    assert [line.partition(": ")[2] for line in lines if "the rule needs" in line] == [
        "problems where the rule needs attempts that the run cancelled",
        "problems where the rule needs more attempts than the run started",
    ]
