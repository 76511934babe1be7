"""The model of the GPU, simulated contests, pools and `aimo simulate`."""

import json
from collections import Counter
from contextlib import closing
from itertools import repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimo.analysis.recorded import why_unreplayable
from aimo.analysis.simulate.contest import Contest, Entry
from aimo.analysis.simulate.gpu import Gpu
from aimo.analysis.simulate.machine import H100, Machine
from aimo.analysis.simulate.pool import Pool, read_pool
from aimo.analysis.simulate.study import Slowdown, Trial, play, study
from aimo.analysis.simulate.synthetic import synthetic_pool
from aimo.config.presets import PRESETS
from aimo.config.settings import Settings
from aimo.errors import UsageError
from aimo.records import AttemptResult, End, Grade, Problem, Verdict
from aimo.trace import Decided, Ended, Started, TraceWriter
from benchmarks.stress import Stretch, hanging, overflowing, scaled, sorted_by
from tests.support import aimo
from tests.traces import CANCELLED, Recording, run

LINE = {"problem": "p", "truth": 7, "answer": 7, "tokens": 900}
REPLAYABLE = [name for name, p in PRESETS.items() if not why_unreplayable(Settings(**p.settings))]


@pytest.fixture(scope="module")
def pool():
    return synthetic_pool()


def preset(name, **settings):
    return Settings(**PRESETS[name].settings | settings)


@pytest.mark.parametrize(("count", "ms"), [(1, 5.2), (3, 7.4), (8, 9.3), (48, 22), (96, 34)])
def test_steps_are_linear_between_the_measured_points(count, ms):
    assert H100.step_seconds(count) == pytest.approx(ms / 1000)


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=9), st.floats(0.5, 20))
def test_jumping_between_events_agrees_with_taking_every_step(lengths, interruption):
    gpu, now, ends = Gpu(), 0.0, {}
    for step in range(max(lengths)):
        count = sum(length > step for length in lengths)
        now = ends[step + 1] = now + H100.step_seconds(count) + 7e-9 * count * (step + 0.5)
    left = {gpu.add(length) for length in lengths}
    while left:
        if job := gpu.run(gpu.now + interruption):
            left.remove(job)
            assert gpu.now == pytest.approx(ends[job.length])


def test_a_full_cache_pauses_the_newest_which_pays_to_resume():
    gpu = Gpu(Machine(kv_tokens=2000), speed=0.5)
    old, new = gpu.add(1500), gpu.add(1200)
    assert (gpu.run(), gpu.context(new)) == (old, 1000)
    before = gpu.now
    assert gpu.run() is new
    assert gpu.now - before == pytest.approx(2 * (1000 / 20_000 + 200 * 0.0052), rel=0.01)


def test_the_speed_changes_in_the_middle_of_a_job_and_while_idle():
    gpu = Gpu(changes=[(2.6, 0.1), (12.6, 1), (20, 0.5)])
    job = gpu.add(1000)
    assert (gpu.run(), gpu.now) == (job, pytest.approx(5.2 + 9, abs=0.01))
    assert gpu.run(30) is None
    job = gpu.add(1000)
    assert (gpu.run(), gpu.now) == (job, pytest.approx(30 + 2 * 5.2, abs=0.01))


@pytest.mark.parametrize(
    ("tokens", "settings", "end", "seconds"),
    [
        (1000, {}, End.ANSWERED, 1400 * 0.0052),
        (70_000, {}, End.CONTEXT, 358),
        (1000, {"high_problem_timeout": 4}, End.DEADLINE, 3 + 30 * 0.0052),
    ],
)
def test_calls_cost_time_and_what_is_cut_earns_nothing(tokens, settings, end, seconds):
    entry = Entry(
        Problem("p", ""), repeat(AttemptResult(0, End.ANSWERED, 7, tokens, python_calls=10))
    )
    [result] = Contest(Settings(max_attempts=1, **settings), Gpu()).play([entry])
    assert [attempt.end for attempt in result.attempts] == [end]
    assert result.answer == (7 if end is End.ANSWERED else None)
    assert result.ended == pytest.approx(seconds, rel=0.01)


@given(
    st.sampled_from(["paced", "quorum", "uncatchable", "converged", "never"]),
    st.sampled_from(["paced", "reserve", "geometric", "keywords", "unlimited"]),
    st.floats(5, 10**5),
    st.sampled_from([0.05, 0.5, 1, 1000]),
    st.sampled_from([0, 1, -1]),
)
def test_no_mix_of_parts_overruns_any_clock(pool, stop, budget, clock, speed, sign):
    settings = Settings(stop=stop, budget=budget, notebook_limit=clock, problem_count=12)
    order = sorted_by(lambda recorded: sign * recorded.attempts[0].tokens)
    for contest in play(pool, settings, Trial(2, speed=speed, arrange=order)):
        assert contest.seconds <= clock


@pytest.mark.parametrize("mode", ["contest", "batch"])
@pytest.mark.parametrize("name", REPLAYABLE)
def test_every_replayable_preset_plays(pool, name, mode):
    found = study(pool, preset(name, mode=mode), Trial(2))
    assert found.score > 25
    assert found.overruns == 0


def test_the_default_gains_on_any_clock_and_batch_mode_saves_time(pool):
    assert study(pool, Settings(), Trial(60)).gain > 0.5
    assert study(pool, Settings(notebook_limit=8700), Trial(60)).gain > 1
    batch = study(pool, Settings(mode="batch"), Trial(60))
    assert batch.gain > -0.5
    assert batch.seconds * 2 < batch.baseline.seconds


@pytest.mark.parametrize(
    "hard",
    [
        {"arrange": Stretch(0, 0.4, hanging)},
        {"arrange": Stretch(0.3, 0.7, overflowing)},
        {"slowdown": Slowdown(0, 0.3, 0.1)},
        {"slowdown": Slowdown(0.2, 0.6, 0.2)},
    ],
)
def test_it_keeps_up_with_the_baseline_under_hard_conditions(pool, hard):
    found = study(pool, Settings(), Trial(30, **hard))
    assert found.baseline.score < 36
    assert found.gain > -0.2
    assert found.overruns == 0


@pytest.mark.parametrize("speed", [1 / 3, 0.2])
def test_it_keeps_up_with_the_baseline_when_a_slowdown_lasts_on_half_the_clock(pool, speed):
    trial = Trial(20, slowdown=Slowdown(0.5, 1, speed))
    assert study(pool, Settings(notebook_limit=8700), trial).gain > -0.2


def test_it_keeps_up_with_the_baseline_when_attempts_are_far_shorter_than_the_context(pool):
    shorter = [scaled(recorded, 0.05) for recorded in pool.problems]
    assert study(Pool(shorter), Settings(), Trial(20, speed=0.05)).gain > 0


def test_it_keeps_up_with_the_baseline_when_many_attempts_outgrow_the_context(pool):
    longer = [scaled(recorded, 4) for recorded in pool.problems]
    assert study(Pool(longer), Settings(notebook_limit=35_000), Trial(60)).gain > -0.2


@pytest.mark.parametrize(
    ("name", "clock", "baseline", "seconds", "gain"),
    [
        ("120b", 17_400, 39.1, 11_850, 1.5),
        ("120b", 8700, 31.3, 8600, 4.5),
        ("20b", 17_400, 43.7, 5620, 0.5),
    ],
)
def test_recorded_pools(data_dir, name, clock, baseline, seconds, gain):
    pool = read_pool([data_dir / f"pool-{name}.jsonl"])
    found = study(pool, Settings(notebook_limit=clock), Trial(108))
    assert found.baseline.score == pytest.approx(baseline, abs=0.5)
    assert found.baseline.seconds == pytest.approx(seconds, rel=0.04)
    assert found.gain > gain


@pytest.mark.parametrize(
    ("name", "clock", "hard"),
    [
        ("pool-20b", 8700, {"arrange": sorted_by(lambda each: -each.attempts[0].tokens)}),
        ("pool-20b", 8700, {"slowdown": Slowdown(0.5, 1, 1 / 3)}),
        ("pool-120b", 17_400, {"slowdown": Slowdown(0.5, 1, 1 / 3)}),
        ("pools/Datarus-R1-14B-preview", 8700, {"speed": 0.5}),
    ],
)
def test_recorded_pools_under_hard_conditions(data_dir, name, clock, hard):
    pool = read_pool([data_dir / f"{name}.jsonl"])
    assert study(pool, Settings(notebook_limit=clock), Trial(60, **hard)).gain > -0.2


def test_longer_attempts_without_python_on_a_clock_that_is_just_too_short(data_dir):
    longer = [scaled(each, 2) for each in read_pool([data_dir / "pool-20b.jsonl"]).problems]
    assert study(Pool(longer), Settings(notebook_limit=7500), Trial(30)).gain > 0


def test_the_command_is_seeded_paired_and_says_what_it_used():
    arguments = ["simulate", "--runs", "3", "--set", "notebook_limit=8700", "--json"]
    found = json.loads(run(*arguments))
    assert found == json.loads(run(*arguments)) != json.loads(run(*arguments, "--seed", "1"))
    assert {"score", "score_sd", "seconds", "overruns"} <= found.keys()
    assert found["baseline"]["seconds"] <= 8700
    text = run("simulate", "--runs", "1", "--preset", "baseline", "--set", "repeats=3")
    assert "change nothing in a simulation: repeats." in text
    assert "synthetic" in text
    assert "+0.00 (+0.00 to +0.00)" in text


def test_the_headline_is_the_idea_against_the_same_settings_without_it(pool):
    half = {"notebook_limit": 8700}
    plain = study(pool, Settings(**half), Trial(8))
    found = study(pool, Settings(max_attempts=1, **half), Trial(8))
    assert plain.idea is None
    assert (found.idea.changes, found.idea.noise) == (["max_attempts=1"], False)
    assert found.idea.without.score == plain.score
    assert found.idea.gain == pytest.approx(found.score - plain.score)
    headline = run("simulate", "--runs", "3", "--set", "batch_size=63").splitlines()[0]
    assert headline.startswith("Your idea (batch_size=63) against default without it: +0.00")
    assert "which is noise" in headline


def test_closed_forms_are_scored_as_their_runs_scored_them(tmp_path):
    def result(id, repeat, answers, pools=(), **grade):
        problem = Problem(id, "", "1/2")
        attempts = [AttemptResult(n, End.ANSWERED, form, 900) for n, form in enumerate(answers)]
        verdict = Verdict(answers[0], pools=pools)
        yield Started(problem=problem, repeat=repeat, time=0, deadline=9)
        yield from (Ended(id=id, repeat=repeat, attempt=attempt) for attempt in attempts)
        yield Decided(id=id, repeat=repeat, time=1, verdict=verdict, grade=Grade(**grade))

    folder = Recording(tmp_path, stop="never").folder
    with closing(TraceWriter(folder / "trace.jsonl")) as writer:
        for event in (
            *result("p", 0, ["0.5"] * 9 + ["2x", "x+x"], (("2x", "x+x"),), matches=("0.5",)),
            *result("p", 1, ["2/4"] * 9 + ["x+x"], matches=("2/4",)),
            *result("prose", 0, ["no"], gradable=False),
        ):
            writer.write(event)
    pool = read_pool([folder])
    [recorded] = pool.problems
    assert Counter(attempt.answer for attempt in recorded.attempts) == {"1/2": 18, "2x": 3}
    assert study(pool, Settings(problem_count=5), Trial(2)).score == 5
    assert study(pool, Settings(problem_count=5, vote=lambda _: "2x"), Trial(2)).score == 0


def test_a_preset_that_needs_the_model_is_refused():
    done = aimo("simulate", "--preset", "judge")
    assert done.returncode == 2
    assert "second look" in done.stderr


def test_a_pool_as_an_editor_saves_it(tmp_path):
    lines = [LINE, LINE | {"answer": None}, LINE | {"answer": 10**30}, LINE | {"problem": 2}]
    path = tmp_path / "pool.jsonl"
    path.write_text("\r\n\r\n".join(map(json.dumps, lines)), encoding="utf-8-sig")
    first, second = read_pool([path]).problems
    assert [attempt.answer for attempt in first.attempts] == [7, None, None]
    assert second.problem == Problem("2", "", 7)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("{", "line 2.*JSON"),
        ("[]", "line 2.*object"),
        ('{"problem": "p"}', "line 2.*truth"),
        (json.dumps(LINE | {"tokens": -1}), "line 2.*tokens"),
        (json.dumps(LINE | {"answer": 1.5}), "line 2.*answer"),
        (json.dumps(LINE | {"entropy": float("nan")}), "line 2.*entropy"),
        (json.dumps(LINE | {"truth": 8}), "line 2.*was 7"),
        ("\xff", "not UTF-8"),
    ],
)
def test_a_bad_pool_is_explained(tmp_path, second, cause):
    path = tmp_path / "pool.jsonl"
    path.write_text(f"{json.dumps(LINE)}\n{second}\n", encoding="latin-1")
    with pytest.raises(UsageError, match=cause):
        read_pool([path])


def test_runs_are_pools_and_an_early_stop_is_owned_up_to(tmp_path):
    stopped = Recording(tmp_path / "a").add("p", 7, [7, 7, CANCELLED]).add("q", None, [1])
    recorded = Recording(tmp_path / "b", stop="never").add("p", 7, [7, 1, None])
    assert read_pool([recorded.folder]).notes == []
    both = read_pool([stopped.folder, recorded.folder / "trace.jsonl"])
    assert [attempt.answer for attempt in both.problems[0].attempts] == [7, 7, 7, 1, None]
    assert "no known answer" in both.notes[0]
    assert "biased by its early stop: 1 of its 3" in both.notes[1]
    with pytest.raises(UsageError, match="known answer"):
        read_pool([Recording(tmp_path / "c").add("q", None, [1]).folder])
