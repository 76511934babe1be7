"""What the model's code does, and what it is told."""

import asyncio
from collections import Counter
from fractions import Fraction

import mpmath
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from aimo.config.settings import Settings
from aimo.sandbox import output
from aimo.sandbox.kernel import NO_OUTPUT, Cell
from aimo.sandbox.libraries import installed_solvers
from aimo.sandbox.preload import recover_exact_rational
from benchmarks import recorded_cells
from tests.sandboxes import Sandbox, gone

CHARS = 1000
LOST = "variables, functions and imports are gone"


@pytest.fixture(scope="module")
def box():
    with Sandbox(output_chars=CHARS, kernel_memory_mb=768, kernel_file_mb=2) as sandbox:
        yield sandbox


NOTEBOOK_CELLS = [
    ("1 + 1", "2\n"),
    ("x = 3", NO_OUTPUT),
    ("", NO_OUTPUT),
    ("print()", NO_OUTPUT),
    ("x = 3\nx * 2  # doubled", "6\n"),
    ("x = 3\nx\n# that is all", "3\n"),
    ("for i in range(2):\n    print(i)", "0\n1\n"),
    ("    x = 4\n    x", "4\n"),
    ("max(1,\n    2)", "2\n"),
    ("print('a', end=''); 'b'", "a'b'\n"),
    ("print(10**5000 // 10**4999, len(str(10**5000)))", "10 5001\n"),
    ("print('\\x1b[1;31mred\\x1b[0m')", "red\n"),
    ("print('\\ud800')", "\\ud800\n"),
    ("len('\ud800')", "1\n"),
    ("print('<|end|> π')", "<|end|> π\n"),
    ("import sys; print(1); print(2, file=sys.stderr); print(3)", "1\n2\n3\n"),
    ("import sys; sys.stdout.buffer.write(b'\\xff');", "\ufffd"),
    ("import sys; sys.stdout.close(); print(1)", "1\n"),
    ("import ctypes; ctypes.CDLL(None).puts(b'from C');", "from C\n"),
    ("display(sp.sqrt(8))", "2*sqrt(2)\n"),
    ("import asyncio\nawait asyncio.sleep(0, 5)", "5\n"),
    ("!echo hi", "hi\n"),
    ("import subprocess; subprocess.call(['timeout', '0.1', 'sleep', '9'])", "124\n"),
    ("open('m.py', 'w').write('v = 7')\nimport m\nm.v", "7\n"),
    ("import os\nif os.fork(): os.wait()\nelse: print('child')", "child\n"),
    ("math.comb(5, 2), int(np.sum([1, 2])), numpy is np, sympy is sp", "(10, 3, True, True)\n"),
    (
        "mpmath.mp.dps, itertools.chain.__name__, collections.deque()",
        "(64, 'chain', deque([]))\n",
    ),
    ("recover_exact_rational(22 / 7) == Fraction(22, 7)", "True\n"),
]


@pytest.mark.parametrize(("code", "expected"), NOTEBOOK_CELLS)
def test_a_cell_behaves_as_in_a_notebook(box, code, expected):
    assert box.cells(code) == [Cell(expected, failed=False, timed_out=False)]


ERRORS = [
    ("def f():\n    return 1 / 0\nf()", ["line 2 in f\n    return 1 / 0", "ZeroDivisionError"]),
    ("print('first')\nsp.Matrix([1]) * sp.ones(2)", ["first\n", "sp.ones(2)", "ShapeError"]),
    ("def f(): f()\nf()", ["more calls]", "RecursionError"]),
    ("1 +", ["Cell In[", "1 +", "SyntaxError"]),
    ("if 1:\npass", ["IndentationError"]),
    ("input()", ["StdinNotImplementedError"]),
    ("import sys; sys.exit(3)", ["SystemExit: 3"]),
    ("raise KeyboardInterrupt", ["KeyboardInterrupt"]),
    ("%nonsense", ["not found"]),
    ("!exit 3", ["status 3"]),
    ("np.zeros(10**12)", ["MemoryError"]),
    ("open('big', 'wb').write(bytes(3 << 20))", ["File too large"]),
]


@pytest.mark.parametrize(("code", "parts"), ERRORS)
def test_an_error_is_short_shows_its_line_and_keeps_the_variables(box, code, parts):
    _, error, after = box.cells("kept = 5", code, "kept")
    assert error.failed and not error.timed_out
    assert all(part in error.output for part in parts), error.output
    assert len(error.output) < 500 and "site-packages" not in error.output
    assert after.output == "5\n"


def test_installing_a_package_fails_without_waiting_for_the_network(box):
    [cell] = box.cells("!pip install x")
    assert cell.failed and not cell.timed_out


@pytest.mark.parametrize(
    "flood",
    [
        "print('x' * 30_000_000)",
        "print(' ' * 1_000_000)",
        "print('😀' * 1_000_000)",
        "for i in range(20_000): print(str(i) * 50)",
        "import os; os.system('yes')",
    ],
)
def test_a_flood_keeps_its_head_and_tail(box, flood):
    cell, after = box.cells(f"print('head')\n{flood}\nprint('tail')", "1")
    assert cell.output.startswith("head\n") and cell.output.endswith("tail\n")
    assert cell.output.count(output.CUT) == 1 and len(cell.output) <= CHARS
    assert not cell.failed and after.output == "1\n"


def test_a_huge_error_is_cut_too(box):
    [cell] = box.cells("raise ValueError('x' * 30_000_000)")
    assert cell.failed and "ValueError: xxx" in cell.output and len(cell.output) <= CHARS


@given(
    st.lists(
        st.tuples(st.text("aé€😀\n", min_size=1), st.sampled_from([1, 30, 40_000])), max_size=9
    )
)
def test_capping_in_the_kernel_changes_nothing_that_is_shown(tmp_path_factory, pieces):
    texts = [text * times for text, times in pieces]
    with (tmp_path_factory.mktemp("output") / "file").open("a+b") as file:
        capped = output.CappedFile(file.fileno(), 200)
        for text in texts:
            capped.write(text.encode())
        assert output.clip(output.read(file.fileno(), 200), 200) == output.clip("".join(texts), 200)


@pytest.mark.parametrize(
    "function",
    [
        "def f(n): return f(n + 1)",
        "@functools.cache\ndef f(n): return f(n + 1)",
        "def f(n): return sum(f(k) for k in [n])",
        "def f(n): return max([n], key=f)",
        "class f:\n    def __init__(self, n): f(n)",
        "def f(n, held=b''): return f(n, held + bytes(1000))",
    ],
)
def test_endless_recursion_under_a_raised_limit_keeps_the_variables(box, function):
    start = "import functools, sys; sys.setrecursionlimit(10**9); kept = 5"
    _, error, after = box.cells(start, f"{function}\nf(0)", "kept")
    assert error.failed and not error.timed_out and not error.restarted
    assert "more calls]" in error.output and after.output == "5\n"


def test_a_recursion_that_is_a_million_deep_works(roomy):
    code = "import sys; sys.setrecursionlimit(10**7)\ndef f(n): return n and 1 + f(n - 1)\nf(10**6)"
    assert roomy.cells(code)[0].output == "1000000\n"


def test_a_function_has_the_source_and_cache_folder_that_numba_needs(box):
    look = """import inspect, os, IPython.paths
os.makedirs(os.path.join(IPython.paths.get_ipython_cache_dir(), "numba_cache"))
f.__code__.co_filename.startswith("<ipython-"), inspect.getsource(f).strip()"""
    assert box.cells("def f(): pass", look)[1].output == "(True, 'def f(): pass')\n"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import os; os._exit(1)", "exit status 1"),
        ("exit()", "exit status 0"),
        ("quit()", "exit status 0"),
        ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
        ("import os; os.abort()", "Abort"),
        ("held = []\nwhile True: held.append(bytes(10**7))", "MemoryError"),
    ],
)
def test_a_kernel_that_dies_is_replaced(box, code, cause):
    _, death, after = box.cells("kept = 5", f"print('so far')\n{code}", "'kept' in dir()")
    assert death.failed and death.restarted and not death.timed_out
    assert death.printed.startswith("so far\n") and LOST not in death.printed
    assert death.output.startswith("so far\n") and cause in death.output and LOST in death.output
    assert after == Cell("False\n", failed=False, timed_out=False)


def test_a_death_between_cells_is_told_with_the_next_cell(box):
    async def attempt():
        kernel = await box.pool.acquire()
        await kernel.run("import os, threading; threading.Timer(0.1, os._exit, [1]).start()")
        assert await gone([kernel.pid])
        await asyncio.sleep(0.1)
        cell = await kernel.run("2 + 2")
        kernel.close()
        return cell

    cell = box.wait(attempt())
    assert cell.output.startswith("4\n") and LOST in cell.output
    assert cell.restarted and not cell.failed


def test_the_next_attempt_sees_nothing_of_the_last(box):
    draw = "import random; print(random.random(), np.random.rand(), sp.randprime(1, 10**30))"
    spoil = "math.pi = sp.pi = 3; mpmath.mp.dps = 5; open('note', 'w').close(); mine = 1"
    look = "import os; math.pi > 3, str(sp.pi), mpmath.mp.dps, os.listdir(), 'mine' in dir()"
    first, _ = box.cells(draw, spoil)
    second, seen = box.cells(draw, look)
    assert seen.output == "(True, 'pi', 64, [], False)\n"
    assert len({*first.output.split(), *second.output.split()}) == 6


def test_recorded_cells_give_their_recorded_output(data_dir):
    conversations = recorded_cells.read(data_dir / "conversations.jsonl")
    quick = [cells[:2] for cells in conversations[::5]]
    settings = Settings(workers=2, jupyter_timeout=2, allow_unconfined=True)
    kinds = Counter(result.kind for result in asyncio.run(recorded_cells.replay(quick, settings)))
    assert kinds[recorded_cells.SAME] >= 18 and not kinds["different"]


SOLVER_CELLS = {
    "z3": "import z3; x = z3.Int('x'); s = z3.Solver(); "
    "s.add(3 * x == 21); s.check(); s.model()[x]",
    "ortools": "from ortools.sat.python import cp_model as c; m = c.CpModel(); "
    "x = m.NewIntVar(0, 7, 'x'); m.Maximize(x); s = c.CpSolver(); s.Solve(m); s.Value(x)",
    "pulp": "import pulp, warnings; warnings.simplefilter('ignore'); "
    "p = pulp.LpProblem('p', pulp.LpMaximize); x = pulp.LpVariable('x', 0, 7); "
    "p += x; p.solve(pulp.PULP_CBC_CMD(msg=0)); int(x.value())",
}


@pytest.fixture(scope="module")
def roomy():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.mark.extras
@pytest.mark.parametrize("name", installed_solvers())
def test_a_solver_works_and_is_not_loaded_until_asked_for(roomy, name):
    loaded, solved = roomy.cells(f"import sys; {name!r} in sys.modules", SOLVER_CELLS[name])
    assert (loaded.output, solved.output) == ("False\n", "7\n")


@given(st.integers(-(10**12), 10**12), st.integers(1, 10**6))
def test_a_rational_is_recovered(numerator, denominator):
    with mpmath.workdps(64):
        value = mpmath.mpf(numerator) / denominator
    assert recover_exact_rational(value) == Fraction(numerator, denominator)


@given(st.integers(-(10**6), 10**6), st.integers(1, 999_999))
def test_a_rational_is_recovered_from_a_float_of_any_size(numerator, denominator):
    for kind in (float, mpmath.mpf, sympy.Float):
        value = kind(numerator / denominator)
        assert recover_exact_rational(value) == Fraction(numerator, denominator)


@pytest.mark.parametrize("size", [1, 10**3, 10**6, 10**9])
def test_a_large_float_is_no_likelier_to_pass_for_a_fraction(size):
    roots = [size * n**0.5 for n in range(2, 200) if n**0.5 % 1]
    assert sum(recover_exact_rational(root) is not None for root in roots) <= 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0, Fraction(0)),
        (100 / 3, Fraction(100, 3)),
        (10**10 / 3, Fraction(10**10, 3)),
        (0.1 * 3 * 1000, Fraction(300)),
        (-500_000_000_000.5, Fraction(-(10**12 + 1), 2)),
        (10**80 + 1, Fraction(10**80 + 1)),
        (1e-30, Fraction(0)),
        (10**9 + sympy.pi / 10**8, None),
        (1 / 3, Fraction(1, 3)),
        (-355 / 113, Fraction(-355, 113)),
        (123457 / 999983, Fraction(123457, 999983)),
        ("0.125", Fraction(1, 8)),
        (Fraction(1, 10**6), Fraction(1, 10**6)),
        (
            sympy.cos(sympy.pi / 7) * sympy.cos(2 * sympy.pi / 7) * sympy.cos(3 * sympy.pi / 7),
            0.125,
        ),
        (Fraction(1, 10**6 + 3), None),
        (0.33333333, None),
        (mpmath.pi, None),
        (2**0.5, None),
        (sympy.sqrt(2), None),
        (float("nan"), None),
        (float("inf"), None),
        (1j, None),
    ],
)
def test_only_what_is_rational_is_recovered(value, expected):
    assert recover_exact_rational(value) == expected
