"""`predict` when it is interrupted, and when the worker or the server fails during a problem."""

import gc
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from aimo.kaggle import supervisor as supervisors
from aimo.kaggle.supervisor import Supervisor
from tests.kaggle.test_predict import SMALL, ask, worker, workers, working_folder  # noqa: F401
from tests.kaggle_mock import calculator
from tests.scripted import Reply, Scripted, final, stall
from tests.support import eventually, solve


@pytest.fixture(autouse=True)
def ctrl_c():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupting(request):
    """Interrupts the main thread when it is asked for 404 or the self-check, and never replies."""
    if "404" in request.problem or "271 * 314" in request.problem:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return stall()
    return calculator(request)


def interrupt_at(step, function, *arguments):
    """Call the function, and raise KeyboardInterrupt at that line of the notebook's side."""

    def trace(frame, event, _):
        nonlocal step
        if not frame.f_code.co_filename.endswith(("supervisor.py", "kaggle/process.py")):
            return None
        if event == "line" and not line_leaves_lock(frame):
            step -= 1
            if step < 0:
                raise KeyboardInterrupt
        return trace

    def line_leaves_lock(frame):  # tracing stops there, where Python delivers no signal
        return frame.f_code.co_name == "answer"

    sys.settrace(trace)
    try:
        with suppress(KeyboardInterrupt):
            function(*arguments)
    finally:
        sys.settrace(None)


def test_after_an_interrupt_each_call_gets_its_own_answer():
    with Scripted(interrupting) as server:
        with closing(Supervisor({**SMALL, "base_url": server.url})) as supervisor:
            with pytest.raises(KeyboardInterrupt):
                supervisor.self_check()
            assert ask(supervisor, "a", "1") == 1
            first = worker()
            with pytest.raises(KeyboardInterrupt):
                ask(supervisor, "stalls", "404")
            assert eventually(lambda: not server.streams)
            assert [ask(supervisor, key, key) for key in "23"] == [2, 3]
            assert worker() == first


def test_an_interrupt_may_come_at_any_line_from_the_start_on():
    def script(request):
        return final(request.problem.partition("compute ")[2].partition(".")[0])

    with Scripted(script) as server:
        cfg = {**SMALL, "base_url": server.url, "problem_count": 200}
        with closing(Supervisor(cfg)) as supervisor:
            for step in range(40, 70):  # the worker exists, and is starting
                interrupt_at(step, ask, supervisor, "early", "9999")
            for step in random.Random(0).sample(range(70), 12):
                interrupt_at(step, ask, supervisor, "abandoned", str(1000 + step))
                assert ask(supervisor, "next", str(step + 1)) == step + 1
    gc.collect()  # a worker whose start was interrupted ends when its pipes are collected
    assert eventually(lambda: not workers())


def test_closing_frees_a_call_on_the_gateways_thread_and_starts_no_new_worker():
    def script(request):
        return stall() if "404" in request.problem else calculator(request)

    with Scripted(script) as server, ThreadPoolExecutor(1) as thread:
        with closing(Supervisor({**SMALL, "base_url": server.url})) as supervisor:
            abandoned = thread.submit(ask, supervisor, "a", "404")
            assert eventually(lambda: server.requests)
            supervisor.close()
            assert abandoned.result() == 77
            assert len(server.requests) == 1
            assert ask(supervisor, "b", "5") == 5


class Smallest:
    def vote(attempts):
        return min(attempt.answer for attempt in attempts if attempt.answer is not None)


@pytest.mark.parametrize(
    ("vote", "tops", "expected", "fault"),
    [
        ("majority", (0.8, 0.8), 22, signal.SIGKILL),
        ("bounded", (0.99, 0.5), 11, signal.SIGSTOP),
        (Smallest.vote, (0.5, 0.99), 11, signal.SIGKILL),
    ],
    ids=["tie", "confidence", "function"],
)
def test_the_votes_so_far_decide_as_the_solver_would(monkeypatch, vote, tops, expected, fault):
    """Attempts run one at a time, so the third begins after the first two have voted."""
    cfg = {"attempts": 1, "early_stop": 3, "stop": "never", "vote": vote, "python": False}

    def script(request):
        if request.attempt < 2:
            return Reply(final(11 * (request.attempt + 1)), top=tops[request.attempt])
        worker().send_signal(fault)
        if fault == signal.SIGSTOP:
            monkeypatch.setattr(supervisors, "_GRACE_SECONDS", -1e6)
            supervisor._worker._news.put(None)  # so that it looks at the clock again
        return stall()

    assert solve(script, **cfg, max_attempts=2).answer == expected
    with Scripted(script) as server:
        with closing(Supervisor({**cfg, "max_attempts": 3, "base_url": server.url})) as supervisor:
            assert ask(supervisor, "a", "1") == expected
            assert not supervisor.verdicts


def test_a_provisional_box_goes_out_when_the_server_then_fails():
    def script(request):
        if request.number:
            return Reply(status=400)
        return Reply("<|channel|>analysis<|message|>Perhaps \\boxed{31}. Checking", fault="drop")

    with Scripted(script) as server:
        with closing(Supervisor({**SMALL, "base_url": server.url, "python": False})) as supervisor:
            assert ask(supervisor, "a", "1") == 31


def test_the_vote_of_a_cfg_instance_keeps_its_state():
    class CFG:
        attempts = max_attempts = early_stop = workers = 1

        def __init__(self, url):
            self.base_url, self._bonus = url, 1000

        def vote(self, attempts):
            return attempts[0].answer + self._bonus

    with Scripted(calculator) as server, closing(Supervisor(CFG(server.url))) as supervisor:
        assert ask(supervisor, "a", "6 * 7") == 1042
