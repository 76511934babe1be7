import asyncio
import random
import subprocess
import sys
import sysconfig
from collections import Counter
from itertools import combinations
from pathlib import Path

import psutil
import pytest

from aimo.answers.arithmetic import quick_verdict
from aimo.answers.structure import parse
from aimo.config.settings import Settings
from aimo.errors import AimoError
from aimo.runtime.grader import Grader

SETTINGS = Settings(allow_unconfined=True)
SLOW = r"\binom{10^{9}}{10^{8}}"
TOWER = "9^{9^{9^{9}}}"


def pairs(table):
    return [tuple(line.split("  ~  ")) for line in table.strip().splitlines()]


EQUAL = pairs(r"""
\frac{\sqrt2}{2}  ~  2^{-1/2}
$\dfrac34$.  ~  0.75
0.1+0.2  ~  .3
0.1\overline{6}  ~  1/6
-2\frac{1}{4}  ~  -2.25
3 1/2  ~  \frac72
2(3)  ~  6
2\binom{4}{2}  ~  12
7!!  ~  105
\sqrt[3]{-27}  ~  -3
\sqrt{5+2\sqrt6}  ~  \sqrt2+\sqrt3
\cos\frac{\pi}{7}-\cos\frac{2\pi}{7}+\cos\frac{3\pi}{7}  ~  \frac12
\frac{2}{1+i}  ~  1-i
\sin 30^\circ  ~  0.5
\log_2 8  ~  3
\frac\pi4  ~  π/4
6.02e23  ~  6.02 \times 10^{23}
3e-7  ~  0.0000003
3e-7  ~  -7+3e
25\%  ~  \frac14
12.5\%  ~  12\frac12 \text{ percent}
1,234  ~  1234
1,234  ~  234, 1
\$1,234.50  ~  1234.5
\frac{1,250}{3}  ~  1250/3
45^\circ  ~  45
45^{\circ}  ~  45 \text{ degrees}
8\text{ cm}^2  ~  8 \text{ square centimeters}
8 \text{ m}  ~  8
132_4  ~  132_{4}
5:8  ~  \frac58
7:15\text{ p.m.}  ~  07:15 PM
n(n+1)  ~  n^2+n
x(y)^2  ~  xy^2
7^d p  ~  p\cdot 7^d
ab  ~  ba
E_1+E_2  ~  E_{2}+E_{1}
-1./3  ~  -\frac13
\frac12\frac13  ~  1/6
2^a 3^b  ~  3^b\cdot2^a
9\text{ a.m.}  ~  9:00 AM
x=1, y=2 \text{ or } x=4, y=3  ~  (4,3),(1,2)
\lfloor n/3\rfloor+1  ~  1+\left\lfloor\frac n3\right\rfloor
x=4  ~  4
x=\frac13\approx0.33  ~  1/3
2+3=5  ~  5
y=2x+1  ~  4x-2y+2=0
f(x)=x+1, f(x)=0  ~  f(x)=0 \text{ or } f(x)=1+x
y=2, x=1  ~  (1,2)
(a,b)=(3,4)  ~  b=4, a=3
\frac{1\pm\sqrt5}{2}  ~  \frac{1-\sqrt5}{2}, \frac{1+\sqrt5}{2}
\{3,1,2\}  ~  1, 2 \text{ and } 3
(1,2),(4,3)  ~  \{(4,3),(1,2.0)\}
0<x\le 2  ~  (0,2]
x<1 \text{ or } x>3  ~  (3,\infty)\cup(-\infty,1)
x\ne3  ~  \mathbb{R}\setminus\{3\}
(-\infty,\infty)  ~  \mathbb{R}
a<b<c  ~  c>b>a
\begin{pmatrix}1/2\\3\end{pmatrix}  ~  (0.5,3)
2\begin{pmatrix}1&2\\3&4\end{pmatrix}  ~  \begin{bmatrix}2&4\\6&8\end{bmatrix}
\text{Evelyn}  ~  evelyn
\textbf{(B)}  ~  B
\text{all odd primes}  ~  all odd primes
9^{9^{9^{9}}}  ~  9^{9^{387420489}}
""")

DIFFERENT = pairs(r"""
0.0000001  ~  0.0000002
0.333333  ~  \frac13
3.141592653589793  ~  \pi
1.6e-19  ~  1.7e-19
2^{-200}  ~  2^{-201}
\frac{1}{90!}  ~  \frac{1}{91!}
\frac{\pi}{10^{40}}  ~  \frac{e}{10^{40}}
2^{2024}+1  ~  2^{2024}
\sqrt{10^{3000}+1}  ~  10^{1500}
\tanh(10^{4})  ~  1
10\%  ~  10.5
2(3)  ~  5
1 2  ~  3
3!!  ~  720
2^3^2  ~  64
132_4  ~  132_5
2:30  ~  1:15
7:15\text{ a.m.}  ~  7:15\text{ p.m.}
1:2:3  ~  1:3:2
5\text{ cm}  ~  5\text{ km}
5\text{ million}  ~  5
5 \text{ or more}  ~  5
n \text{ even}  ~  n
5m  ~  5
2ab  ~  2
5 \pmod{1000}  ~  5
1,2,\ldots,9  ~  1,2,9
R-2r  ~  r-2R
f'(x)  ~  f(x)
A^T  ~  A
|x|  ~  x
\lfloor p/900\rfloor  ~  \lfloor p/901\rfloor
2x+3y=5  ~  5
xy=1  ~  1
x=2x+1  ~  2x+1
2+3=6  ~  6
x=3  ~  y=3
x^2+1=0  ~  x^2+2=0
x=1, y=2  ~  x=2, y=1
x=1, y=2  ~  2, 1
(1,2)  ~  (2,1)
(1,2)  ~  [1,2]
(3,2]  ~  (5,4]
1,1,2  ~  1,2,2
\{\{1,2\}\}  ~  \{1,2\}
\pm3  ~  3
x<1  ~  x\le1
x<1  ~  y<1
x>1 \text{ and } x<3  ~  x>1 \text{ or } x<3
\infty  ~  -\infty
\frac10  ~  \frac20
\begin{pmatrix}1&2\\3&4\end{pmatrix}  ~  \begin{pmatrix}1&3\\2&4\end{pmatrix}
Amy  ~  May
[n/2]  ~  n/2
odd numbers  ~  odd
x=1, y=2 \text{ or } x=2, y=1  ~  x=1, y=1 \text{ or } x=2, y=2
\text{odd } n  ~  \text{even } n
9^{9^{9^{9}}}  ~  9^{9^{9^{8}}}
""")


@pytest.fixture(scope="module")
def shared():
    with asyncio.Runner() as runner:
        grader = Grader(SETTINGS)
        yield runner.run, grader
        runner.run(grader.__aexit__())


def verdicts(shared, one, other):
    run, grader = shared
    asks = (grader.same, grader.matches)
    return [run(ask(*order)) for ask in asks for order in ((one, other), (other, one))]


def children():
    return set(psutil.Process().children(recursive=True))


@pytest.mark.parametrize(("one", "other"), EQUAL)
def test_equal_forms(shared, one, other):
    assert verdicts(shared, one, other) == [True] * 4


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_different_forms(shared, one, other):
    assert verdicts(shared, one, other) == [False] * 4


def test_what_is_settled_without_algebra_is_what_the_algebra_says(shared):
    run, grader = shared
    values = [
        "3/4",
        "0.75",
        r"\frac68",
        r"-\frac{3}{4}",
        "0.7500001",
        "-0",
        "0",
        "75",
        "n+1",
        "1+n",
    ]
    values += [r"\sqrt{9/16}", r"\sqrt2", "1.414213562373095", "1+i", "10^{-400}", "10^{400}"]
    frames = ["{}", "x={}", "y={}", r"{}\%", r"{}\text{{ cm}}", r"{}^\circ", "({},1)", "[{},99)"]
    draw, quick = random.Random(0).choice, Counter()
    for _ in range(300):
        forms = [draw(frames[: draw([1, 2, 8])]).format(draw(values)) for _ in range(2)]
        trees = list(map(parse, forms))
        assert all(run(grader.gradable(form)) for form in forms)
        quick[verdict := quick_verdict(*trees, grader._estimates)] += 1
        assert verdict in (None, run(grader._ask(draw(["same", "matches"]), *trees))), forms
    assert quick[True] > 10 and quick[False] > 100


def test_many_different_answers_cost_a_question_each_and_not_one_a_pair(shared):
    run, grader = shared
    forms, before = [rf"{n}\sqrt{{71}}" for n in range(2, 22)], len(grader._verdicts)
    assert not any(run(grader.same(*pair)) for pair in combinations(forms, 2))
    assert len(grader._verdicts) - before == len(forms)


def test_a_large_factorial_in_a_denominator_is_always_gradable(shared):
    run, grader = shared
    assert all(run(grader.gradable(rf"\frac{{1}}{{{n}!}}")) for n in range(2000, 2040))


def test_only_a_truth_can_say_that_a_percentage_was_asked_for(shared):
    assert verdicts(shared, 10, r"10\%") == [False, False, True, False]


def test_a_bare_list_matches_a_tuple_in_order_and_pools_with_none(shared):
    assert verdicts(shared, "1, 2", "(1,2)") == [False, False, True, True]
    assert verdicts(shared, "2, 1", "(1,2)") == [False] * 4


def test_prose_is_not_gradable(shared):
    run, grader = shared
    values = [7, "Evelyn", r"\text{even}", "(C)", "New York", r"$\frac{pq}{p+q}$", "abc+1", TOWER]
    prose = ["no solutions", "All positive integers", "1 and odd prime numbers"]
    prose += ["odd $n$", "n is prime", "All powers of 2", "$2^k$ for some $k$", r"\frac{1}{", ""]
    assert [truth for truth in values + prose if run(grader.gradable(truth))] == values


def test_an_answer_is_never_run_as_code(shared, tmp_path):
    run, grader = shared
    code = f"open('{tmp_path}/made', 'w')"
    for answer in (code, f"'); {code} #", f"\"]]', 1); {code} #", "1\n!ls", "\ud800"):
        assert not run(grader.same(answer, 1))
    assert not list(tmp_path.iterdir())


def test_a_slow_answer_is_paid_for_once_and_holds_nobody_up(shared):
    run, grader = shared

    async def scenario():
        slow = [asyncio.create_task(grader.same(SLOW, number)) for number in range(5)]
        quick = asyncio.create_task(grader.same("7/14", "2^{-1}"))
        done, _ = await asyncio.wait([quick, *slow], return_when=asyncio.FIRST_COMPLETED)
        assert done == {quick} and quick.result()
        slow.pop(0).cancel()
        assert await asyncio.gather(*slow) == [False] * 4
        async with asyncio.timeout(0):  # expires if anything is waited for
            assert not await grader.matches(SLOW, "0.50")
        assert await grader.same(SLOW, SLOW + " ")
        assert await grader.same("9/18", "2^{-1}")

    run(grader.start())
    run(scenario())


def test_kernels_start_when_needed_are_replaced_and_end_with_the_grader():
    before = children()

    async def scenario():
        async with Grader(SETTINGS) as grader:
            assert await grader.matches(3, 3) and not await grader.same(3, 4)
            assert await grader.gradable(3) and await grader.matches("x=0.5", r"\frac12")
            assert children() <= before
            await grader.start()
            ends = [child for child in children() - before if not child.children()]
            for kernel in ends:
                kernel.kill()
            await asyncio.to_thread(psutil.wait_procs, ends, 30)
            assert await grader.same("2/6", "3^{-1}")
        with pytest.raises(AimoError, match="closed"):
            await grader.same("2/8", "4^{-1}")

    asyncio.run(scenario())
    assert children() <= before


def test_a_missing_library_is_an_error_and_no_verdict(tmp_path, monkeypatch):
    site = Path(sysconfig.get_path("purelib"))
    (packages := tmp_path / "site-packages").mkdir()
    (packages / "math_verify.py").write_text("raise ModuleNotFoundError('no math_verify here')")
    monkeypatch.setattr(sys, "path", [str(packages), str(site), *sys.path])

    async def scenario():
        async with Grader(SETTINGS) as grader:
            for call in (grader.start(), grader.matches("1/2", "2^{-1}")):
                with pytest.raises(AimoError, match="no math_verify here"):
                    await call

    asyncio.run(scenario())


def test_the_solver_s_process_imports_no_algebra():
    program = """
import asyncio, sys
from aimo.runtime.grader import Grader
from aimo.config.settings import Settings

async def main():
    async with Grader(Settings(allow_unconfined=True)) as grader:
        print(await grader.same("1/2", "2^{-1}"), {"sympy", "math_verify"} & set(sys.modules))

asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True set()\n", "")
