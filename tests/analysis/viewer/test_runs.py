"""The viewer on runs that are unfinished, resumed, restarted, by chat or with a user's method."""

from playwright.sync_api import expect

from aimo import Solver
from aimo.records import End, Message, Problem
from aimo.trace import Counters, Note, Started
from aimo.trace_reader import read_trace
from tests.scripted_chat import Reply, ScriptedChat
from tests.traces import Recording, run, run_json


def tiles(page):
    """Each tile's value and detail, by its label."""
    parts = "tiles => tiles.map(tile => [...tile.children].map(part => part.textContent))"
    return {label: rest for label, *rest in page.locator(".tile").evaluate_all(parts)}


def expect_notes(page, name, *texts):
    page.evaluate("name => location.hash = `#/${name}/0`", name)
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator(".notes > :nth-child(even)")).to_have_text(list(texts))


def started(name, time):
    return Started(problem=Problem(name, "?", 1), repeat=0, time=time, deadline=time + 900)


def test_a_voided_try_leaves_no_note(visit, tmp_path):
    killed = Recording(tmp_path, "ab").add("a", 1, [1]).add("b", 1, [2, 2, 2], decided=False)
    killed.write(Note(id="b", time=15, text="Voided"), Note(time=16, text="An early restart"))
    resumed = Recording(tmp_path, "ab")
    resumed.now = 10
    resumed.add("b", 1, [1, 1]).write(Note(id="b", time=12, text="Real"))
    assert [note.text for note in read_trace(tmp_path).notes] == ["An early restart", "Real"]
    page = visit(tmp_path)
    expect(page.locator("aside .notes")).to_have_text(
        "16sAn early restart10sThe run was resumed from this time."
    )
    expect(page.locator(".timeline .pin.note")).to_have_count(1)  # the restart's time came again
    expect_notes(page, "b", "Real")
    expect(page.locator(".voided")).to_contain_text("try 2")


def test_a_restart_is_on_the_page_of_each_problem_that_it_delayed(visit, tmp_path):
    recording = Recording(tmp_path).add("before", 1, [1])
    recording.write(started("spoilt", 10), started("open", 11), Note(time=12, text="Restarting"))
    recording.write(Note(id="spoilt", time=13, text="Voided"), Note(time=50, text="Back"))
    recording.now = 50
    page = visit(recording.add("spoilt", 1, [1]).add("after", 1, [1]).folder)
    for name in ("spoilt", "open"):
        expect_notes(page, name, "whole run Restarting", "whole run Back")
    for name in ("before", "after"):
        expect_notes(page, name)


def test_an_unfinished_run_has_one_set_of_totals(visit, tmp_path):
    def totals():
        page, report = visit(tmp_path), run_json("report", tmp_path)
        shown = tiles(page)
        roles = page.locator(".card", has_text="by role").locator(".bars").text_content()
        figures = report["tokens"], report["python_calls"], report["seconds"]
        return page, figures, [shown[name][0] for name in ("Tokens", "Python calls", "Time")], roles

    first = {"answer": 1, "tokens": 1500, "python_calls": 2}
    recording = Recording(tmp_path, "abc").add("a", 1, [first], decided=False)
    recording.write(Counters(time=60, cache_queries=1, cache_hits=1, preemptions=0))
    page, *found = totals()
    assert found == [(1500, 2, 60), ["1.5K", "2", "1m"], "solver1.5K · 100%"]
    assert tiles(page)["Finished"] == ["0", "no verdict yet"]
    expect(page.locator(".cost")).to_have_text("1m1.5K tokens")
    expect(page.locator(".banner")).to_contain_text("0 finished, 1 unfinished, 2 not begun")
    assert "no problem has finished" in run("report", tmp_path)

    scout = {"end": End.REPLIED, "role": "scout", "weight": 0, "tokens": 500}
    Recording(tmp_path, "abc").add("a", 1, [first]).add("b", 1, [scout], decided=False)
    page, *found = totals()
    assert found == [(2000, 2, 20), ["2K", "2", "20s"], "solver1.5K · 75%scout500 · 25%"]
    assert tiles(page)["Right"][0] == "1 / 1"
    expect(page.locator(".chip")).to_have_text(["All2", "Weak1", "Unfinished1"])
    expect(page.locator(".banner")).to_contain_text("1 finished, 1 unfinished, 1 not begun")


def test_an_output_fails_by_its_status_and_in_format_1_by_its_text(visit, tmp_path):
    printed = [Message("output", "ValueError: caught"), Message("output", "fine")]
    attempts = [{"messages": printed, "python_errors": errors} for errors in (0, 1)]
    page = visit(Recording(tmp_path).add("p", 1, attempts).folder, "#/p/0/0")
    expect(page.locator(".output:not(.failure)")).to_have_count(2)
    page.keyboard.press("]")
    expect(page.locator(".failure pre")).to_have_text("ValueError: caught")


def test_a_chat_run_with_a_users_method(visit, tmp_path):
    async def second_thoughts(run):
        draft = await run.attempt()
        run.note(f"Doubting {draft.answer}.")
        await run.attempt("Are you sure?", fork=draft, role="doubter", weight=2)
        return 7

    def broken(attempts):
        raise ValueError("No <b>vote</b>")

    replies = [Reply(r"So \boxed{42}.", "Six times $7$."), Reply(r"\boxed{41}", "Hardly.")]
    with ScriptedChat(replies) as server:
        cfg = {"base_url": server.url, "python": False, "method": second_thoughts, "vote": broken}
        with Solver(cfg) as solver:
            solver.solve_all([Problem("p", "What is it?", 7)], tmp_path)
    page = visit(tmp_path)
    facts = page.locator(".facts").first
    expect(facts).to_contain_text("back endchat")
    expect(facts).to_contain_text("methodsecond_thoughts (your own)")
    page.locator("a.problem").click()
    expect(page.locator(".who")).to_have_text(["0 solver", "1 doubter ×2"])  # noqa: RUF001
    expect(page.locator(".notes")).to_contain_text("Doubting 42.")
    expect(page.locator(".fault")).to_contain_text("ValueError: No <b>vote</b>")
    expect(page.locator(".card", has_text="Votes")).to_contain_text("answered 7, which got no vote")
    page.locator("a.attempt").first.click()
    expect(page.locator(".reasoning .prose")).to_have_text("Six times 7.")
    expect(page.locator(".final .prose")).to_have_text("So 42.")
    expect(page.locator(".forked")).to_have_count(0)
    page.keyboard.press("]")
    expect(page.locator(".conversation .prose")).to_have_text(["Are you sure?", "Hardly.", "41"])
    expect(page.locator(".forked")).to_be_visible()
