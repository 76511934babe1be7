"""A user's preload, in real kernels."""

import pytest

from aimo import Solver
from aimo.config.loader import resolve
from tests.sandbox.test_stock import broken_by
from tests.sandboxes import Sandbox
from tests.scripted import Scripted, call, final
from tests.support import ONE

HELPERS = "OFFSET = 1\ndef shift(n):\n    return n + OFFSET\n"
CONFIG = '''
from functools import cache
import preload_helpers
from preload_helpers import shift

@cache
def fib(n: int) -> int:
    """A Fibonacci number."""
    return n if n < 2 else fib(n - 1) + fib(n - 2)

class CFG:
    api_key = "hunter2"
    FACTOR = 2

    def scaled(n):
        return CFG.FACTOR * shift(preload_helpers.shift(n)) + int(sp.Integer(0))

    def _spy():
        return CFG.api_key

    preload = [fib, scaled, _spy]
'''


@pytest.mark.parametrize("stock", [False, True])
def test_functions_reach_every_kernel_with_their_helpers_but_no_key(tmp_path, stock):
    (own := tmp_path / "own").mkdir()
    (own / "preload_helpers.py").write_text(HELPERS)
    (own / "config.py").write_text(CONFIG)
    (release := tmp_path / "release").mkdir()
    with broken_by(release, "import") if stock else Sandbox(workers=1) as box:
        box.wait(box.pool.use_preload(resolve(own / "config.py")))
        assert box.pool.preload.fault == ""
        first, _, replaced, pooled = box.cells(
            "fib(50), scaled(1), _spy()",
            "import os; os._exit(1)",
            "fib(10)",
            "import multiprocessing as mp\nwith mp.Pool(1) as pool: print(pool.map(scaled, [1]))",
        )
    assert (first.output, replaced.output) == ("(12586269025, 6, None)\n", "55\n")
    assert pooled.output == "[6]\n"
    assert box.pool.preload.description.splitlines()[1:] == [
        "fib(n: int) -> int",
        "    A Fibonacci number.",
        "scaled(n)",
    ]


def test_a_preload_that_fails_leaves_working_kernels_and_goes_unmentioned():
    good = "\n    def twice(n, by=2):\n        'Doubles.'\n        return by * n\n"
    faults = {
        "    1 // 0": '"<preload>", line 5, in <module>\n    1 // 0',
        "    def (": "SyntaxError",
        "    while True: pass": "hung for 3 s",
        "    import os; os._exit(3)": "ended its kernel",
        "": "",
    }

    def script(request):
        return final(request.output) if request.turn else call("6 + ('twice' in dir())")

    with Scripted(script) as server:
        cfg = {**ONE, "base_url": server.url, "workers": 1}
        with Solver(cfg) as solver:
            for ending, cause in faults.items():
                limit = 1 if "hung" in cause else 30
                solver.core.settings = resolve(
                    {**cfg, "preload": good + ending, "function_timeout": limit}
                )
                result = solver.solve("Is it there?")
                told = "twice(n, by=2)\n    Doubles." in server.requests[-1].prompt
                assert (result.answer, told) == ((6, False) if cause else (7, True))
                assert cause in result.verdict.fault
                assert bool(cause) == bool(result.verdict.fault)
