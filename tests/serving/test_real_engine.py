"""The solver on real vLLM, with a model far too small to be right: `make test-engine`."""

import os
import re
import signal
import threading

import psutil
import pytest
from playwright.sync_api import expect

from aimo import Solver
from aimo.records import End, Problem
from aimo.trace_reader import read_trace
from tests.browser import chromium, opened, page_of
from tests.support import eventually

pytestmark = [pytest.mark.engine, pytest.mark.timeout(1500)]

CFG = {"profile": "cpu", "model_path": "HuggingFaceTB/SmolLM2-135M-Instruct"}
# Eight prompts of this length overflow one batch of prefill.
STORY = " ".join(f"Day {day} was quiet." for day in range(90))
PROBLEMS = [Problem("a", "What is 12 * 12?", 144), Problem("b", f"{STORY} What is 2 ** 10?", 1024)]


def engine_processes():
    children = psutil.Process().children(recursive=True)
    return [child for child in children if "vllm" in " ".join(child.cmdline()).lower()]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two runs on one solver. The second loses its engine in a, and gets Ctrl-C in b."""

    def tokens(name):
        problems = [p for runner in solver.core.runners for p in runner.open if p.id == name]
        return sum(attempt.tokens for problem in problems for attempt in problem.running)

    def disturb():
        assert eventually(lambda: tokens("a"), 600)
        api_server = engine_processes()[1]  # its watchdog comes first
        os.kill(api_server.pid, signal.SIGKILL)
        assert eventually(lambda: read_trace(folder / "second").results and tokens("b"), 900)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    folder = tmp_path_factory.mktemp("runs")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with Solver(CFG, log_folder=folder) as solver:
        first = solver.solve_all(PROBLEMS, folder / "first")
        family = engine_processes()
        assert solver.start().servers.kv_tokens > 4096
        threading.Thread(target=disturb, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            solver.solve_all(PROBLEMS, folder / "second")
        second = solver.solve_all(PROBLEMS, folder / "second", resume=True)
        family += engine_processes()
    return folder, first, second, family


def test_it_solves_survives_the_engines_death_and_leaves_nothing(runs):
    folder, first, second, family = runs
    for results in (first, second):
        attempts = [attempt for result in results for attempt in result.attempts]
        assert all(result.answer is not None for result in results)
        assert not {attempt.end for attempt in attempts} & {End.ERROR, End.SERVER_ERROR}
        assert any(attempt.python_calls > attempt.python_errors for attempt in attempts)
        assert all(0 < attempt.entropy < 2.33 for attempt in attempts if attempt.tokens)
    assert sum(each.cache_hits for each in read_trace(folder / "first").counters) > 0
    assert read_trace(folder / "first").notes == []
    assert "restarting" in read_trace(folder / "second").notes[0].text
    assert not any(process.is_running() for process in family)


def test_the_viewer_shows_the_restart_and_only_the_resumed_try(runs):
    folder, _, (a, b), _ = runs
    with chromium() as browser, opened(browser, page_of(folder / "second")) as page:
        notes = page.locator(".notes")
        expect(notes).to_contain_text(re.compile("restarting.*is back.*was resumed"))
        expect(page.locator(".banner")).to_have_count(0)
        tokens = page.evaluate("tokens => compact(tokens)", a.tokens + b.tokens)
        expect(page.locator(".tile", has_text="Tokens").locator("strong")).to_have_text(tokens)
        page.locator("a.problem").first.click()
        expect(page.locator("h1")).to_have_text("a")
        expect(notes).to_contain_text(re.compile("restarting.*is back"))
        page.keyboard.press("]")
        expect(page.locator("h1")).to_have_text("b")
        expect(page.locator(".voided")).to_contain_text("try 2")
        expect(notes).to_have_count(0)
        expect(page.locator("a.attempt")).to_have_count(len(b.attempts))
        page.locator("a.attempt").first.click()
        [attempt] = [each for each in b.attempts if each.index == 0]
        page.get_by_role("button", name="Source").click()
        said = [message.text for message in attempt.messages if message.kind != "system"]
        expect(page.locator("article > :last-child")).to_have_text(said)


def test_it_solves_with_speculative_decoding(tmp_path):
    ngram = '{"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_max": 5}'
    cfg = CFG | {"engine_args": ("--speculative-config", ngram)}
    with Solver(cfg, log_folder=tmp_path) as solver:
        [result] = solver.solve_all(PROBLEMS[:1], tmp_path / "run")
    assert not {attempt.end for attempt in result.attempts} & {End.ERROR, End.SERVER_ERROR}
    [note] = read_trace(tmp_path / "run").notes
    assert "refuses min_p with speculative decoding" in note.text
