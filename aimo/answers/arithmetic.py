"""Settles the comparisons that need no algebra, as equivalence.py would, and evaluates no text."""

import cmath
import re
from collections.abc import Mapping
from fractions import Fraction

from aimo.answers.structure import Node

_NATURAL = "[1-9][0-9]{0,30}"
_RATIONAL = re.compile(
    rf"-?(?:0|{_NATURAL})(?:\.[0-9]{{1,30}}|/{_NATURAL})?"
    rf"|(?P<sign>-?)\\frac(?P<top>[0-9]|\{{{_NATURAL}\}})(?P<bottom>[1-9]|\{{{_NATURAL}\}})"
)


def is_plain(tree: Node) -> bool:
    """Whether it is made of rational numbers and words alone, and so is surely readable."""
    if tree.kind == "expr":
        return tree.label.isdecimal() or _rational(tree) is not None
    return tree.kind not in ("prose", "relation") and all(map(is_plain, tree.parts))


def quick_verdict(one: Node, other: Node, estimates: Mapping[str, complex]) -> bool | None:
    """Whether two readable answers are equal, or None if that takes algebra.

    `estimates` holds the value of some expressions at one sample point. They can only part two.
    """
    if one.kind == other.kind == "expr":
        return one == other or _same_number(one, other, estimates)
    for outer, bare in ((one, other), (other, one)):
        if outer.kind == "named" and bare.kind in ("expr", "unit", "ordered"):
            return quick_verdict(outer.parts[0], bare, estimates)
        if outer.kind == "unit" and outer.label != "%" and bare.kind == "expr":
            return quick_verdict(outer.parts[0], bare, estimates)
    shapes = {(tree.kind, tree.label, len(tree.parts)) for tree in (one, other)}
    if len(shapes) > 1 or one.kind not in ("named", "unit", "ordered"):
        return None
    pairs = zip(one.parts, other.parts, strict=True)
    verdicts = {quick_verdict(*pair, estimates) for pair in pairs}
    return False if False in verdicts else None if None in verdicts else True


def _same_number(one: Node, other: Node, estimates: Mapping[str, complex]) -> bool | None:
    left, right = _rational(one), _rational(other)
    if left is not None and right is not None:
        return left == right
    first = estimates.get(one.label) if left is None else float(left)
    second = estimates.get(other.label) if right is None else float(right)
    if first is None or second is None or cmath.isclose(first, second, rel_tol=1e-6, abs_tol=1e-9):
        return None
    return False


def _rational(leaf: Node) -> Fraction | None:
    if not (number := _RATIONAL.fullmatch(leaf.label)):
        return None
    if not number["top"]:
        return Fraction(leaf.label)
    return Fraction(f"{number['sign']}{number['top'].strip('{}')}/{number['bottom'].strip('{}')}")
