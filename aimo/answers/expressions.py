"""Evaluates and compares single expressions, with Math-Verify's parser and sympy.

Like equivalence.py, this runs only in the grader's confined kernels.
"""

import cmath
import math
import re
import zlib
from functools import cache
from typing import Any

import sympy
from latex2sympy2_extended import NormalizationConfig, normalize_latex
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy
from math_verify.grader import sympy_symbolic_eq
from sympy.core.evalf import PrecisionExhausted

_MAX_BITS = 200_000  # a larger power or factorial stays unevaluated
_MAX_DIGITS = 1000  # two constants that agree this far are equal
# The parser would drop a subscript of a number, a prime or ^T, and read 2^3^4 as (2^3)^4.
_MISREAD = re.compile(r"(?<![\^_])\d_|'|\^\{?T|\d \d|\^(?:\w+|\{[^{}]*\})\^|%")
_REPAIRS = {
    r"([\^_])([a-zA-Z]|\d(?= ))": r"\1{\2}",
    r"(?<![\d.^_])(?<!sqrt|frac)(\d+)"
    r"(?:\\frac(?:\{(\d+)\}|(\d))(?:\{(\d+)\}|(\d))| (\d+)/(\d+))": (
        r"(\1+\\frac{\2\3\6}{\4\5\7})"
    ),
    r"(?<![a-zA-Z])E(?=_)": r"\\mathcal{E}",  # the parser allows E no subscript
    r"\\cr ?": r"\\\\",
    r"\\text\{(\w)\}": r" \1",
    r"(\\frac(?:\w|\{\w+\})?|\\sqrt)(\\pi)": r"\1{\2}",
    r"\\sqrt(\d{2,})": r"\\sqrt{\1}",
}


class _Parser(_Latex2Sympy):  # type: ignore[misc]
    """Math-Verify's parser, but a decimal is exact, and 2(3) is a product, not a mixed number."""

    def parse_number(self, text: str) -> Any:
        return sympy.Rational(text)

    def convert_binom(self, binom: Any) -> Any:
        sides = map(self.convert_expr, (binom.upper, binom.lower))
        return sympy.binomial(*sides, evaluate=False)

    def convert_postfix_list(self, arr: Any, i: int = 0) -> Any:
        factors = [self.convert_postfix(factor) for factor in arr]
        if any(factor.is_Matrix for factor in factors):
            return math.prod(factors)
        return sympy.Mul(*factors, evaluate=False)


@cache
def parse_expression(latex: str) -> Any:
    """The evaluated expression. It is probed here, so that a slow one is found on its own."""
    for pattern, replacement in _REPAIRS.items():
        latex = re.sub(pattern, replacement, latex)
    if _MISREAD.search(latex):
        raise ValueError(latex)
    if r"\int" not in latex:  # dx is a product, and so is n(n+1)
        token = r"\\(?:begin|end|operatorname)\{\w+\}|\\[a-zA-Z]+|_\{\w+\}|_\w|(d(?=[a-zA-Z\\]))"
        latex = re.sub(rf"{token}|([a-ei-z](?=\())", _as_factor, latex)
    repairs = NormalizationConfig(basic_latex=False, malformed_operators=True, boxed="none")
    config = ConversionConfig(lowercase_symbols=False)
    parsed = _Parser(None, True, True, config).parse(normalize_latex(latex, repairs))
    if "!!" in latex:
        double = sympy.Function("double")
        parsed = parsed.replace(
            lambda part: part.func == sympy.factorial and part.args[0].func == sympy.factorial,
            lambda part: double(part.args[0].args[0]),
        )
    value = _evaluate(parsed)
    if value.has(sympy.nan, sympy.zoo):
        raise ValueError(latex)
    if isinstance(value, sympy.Expr) and not value.is_Matrix:
        value = value.subs(sympy.Symbol("i", real=True), sympy.I)
        is_nonzero(value)
    return value


def _as_factor(token: re.Match[str]) -> str:
    return f"{{{token[0]}}}" if token.lastindex else token[0]


def _evaluate(expr: Any, point: dict[Any, Any] | None = None) -> Any:
    """Evaluates from the leaves up. A number too large to write out becomes a variable."""
    if expr.is_Matrix:
        return expr.doit().applyfunc(_evaluate)
    if not expr.args:
        return (point or {}).get(expr, expr)
    args = [_evaluate(arg, point) for arg in expr.args]
    func = sympy.factorial2 if str(expr.func) == "double" else expr.func
    if all(getattr(arg, "is_number", False) for arg in args):
        if (
            func == sympy.Pow
            and args[0] != 0
            # The sign of an exact logarithm may cost a primality test, so it is made a float first.
            and abs((args[1] * sympy.log(abs(args[0]))).n()) > _MAX_BITS
        ):
            return _huge(func, *args)
        if func in (sympy.factorial, sympy.factorial2) and abs(args[0]) > _MAX_BITS // 10:
            return _huge(func, *args)
        if func == sympy.Pow and args[0].is_negative and getattr(args[1], "q", 0) % 2:
            return sympy.real_root(args[0], args[1].q) ** args[1].p
    return func(*args).doit(deep=False)


@cache
def _huge(*key: Any) -> Any:
    return sympy.Dummy(real=True)


def sample(expr: Any, scale: int) -> Any:
    """The value of `expr` at a fixed point, which the names of its variables choose."""
    draws = {symbol: zlib.crc32(symbol.name.encode()) % 89 + 11 for symbol in expr.free_symbols}
    return _evaluate(expr, {symbol: sympy.Rational(n, scale) for symbol, n in draws.items()})


def is_nonzero(expr: Any) -> bool:
    """Whether `expr` is surely not 0, at one of two points if it has variables."""
    for scale in (101, 7) if expr.free_symbols else (1,):
        try:
            number = sample(expr, scale).evalf(5, maxn=_MAX_DIGITS, strict=True)
        except (PrecisionExhausted, TypeError, ValueError):
            continue
        if any(part.is_Float and part for part in number.as_real_imag()):
            return True
    return False


def estimate(expr: Any) -> complex | None:
    """The value of `expr` at the first point of `is_nonzero`, if a float can surely hold it."""
    if not isinstance(expr, sympy.Expr) or expr.is_Matrix or expr.has(sympy.Dummy):
        return None
    try:
        value = complex(sample(expr, 101).evalf(12, strict=True))
    except Exception:  # noqa: BLE001 - sympy may raise anything, and the answer is still readable
        return None
    return value if cmath.isfinite(value) else None


def same_value(one: Any, other: Any) -> bool:
    """Numbers can only part two expressions. Math-Verify's simplification must equate them."""
    if one == other or not (isinstance(one, sympy.Expr) and isinstance(other, sympy.Expr)):
        return bool(one == other)
    gap = one - other
    if gap.is_Rational or one.has(sympy.oo, -sympy.oo) or other.has(sympy.oo, -sympy.oo):
        return bool(gap == 0)
    if is_nonzero(gap):
        return False
    if gap.is_number:
        try:
            gap.evalf(5, maxn=_MAX_DIGITS, strict=True)
        except PrecisionExhausted:
            if not gap.has(sympy.floor, sympy.ceiling, sympy.tanh) and _digits(gap) < 100:
                return True
    return bool(sympy_symbolic_eq(one, other) or sympy_symbolic_eq(other, one))


def _digits(number: Any) -> float:
    """How far from 1 the largest or the smallest part of a constant is, in digits."""
    sizes = (abs(part.n(5)) for part in sympy.preorder_traversal(number) if part.is_number)
    return max(abs(float(sympy.log(size, 10))) for size in sizes if size.is_comparable and size)
