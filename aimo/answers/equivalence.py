"""Decides whether two trees from structure.py are equal answers.

This evaluates a model's text, so the solver never imports it. The grader sends its source and that
of expressions.py to a confined kernel, where nothing else of ours can be imported.
"""

import json
import signal
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import sympy

from aimo.answers.expressions import estimate, is_nonzero, parse_expression, same_value, sample

_NO_SUCH_READING = (TypeError, ValueError, KeyError, NotImplementedError)
_SIGNS = {"=": "==", "<": "<", ">": ">", r"\le": "<=", r"\ge": ">=", r"\ne": "!="}
_OPERATIONS = {
    "union": sympy.Union,
    "intersection": sympy.Intersection,
    "difference": lambda first, *others: first - sympy.Union(*others),
}


class Form(NamedTuple):
    """A node of the tree. The label of an `expr` is now a sympy value."""

    kind: str
    label: Any
    parts: tuple["Form", ...] = ()


def respond(request: str, cpu_seconds: float) -> None:
    """Prints "?" first and 1 or 0 last, and between them the estimates for a readable answer.

    The timer has no handler, so it ends even a loop in C.
    """
    question, *trees = json.loads(request)
    print("?", flush=True)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        forms = [_form(tree) for tree in trees]
        if question == "readable":
            print(json.dumps(dict(_estimates(trees[0]))), 1, sep="\n")
        else:
            print(int(_equal(forms[0], forms[1], question == "matches")))
    except Exception as error:  # noqa: BLE001 - the parser raises bare Exception, sympy anything
        print(type(error).__name__, 0, sep="\n")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _estimates(tree: Sequence[Any]) -> Iterator[tuple[str, str]]:
    kind, label, parts = tree
    if kind == "expr" and (value := estimate(parse_expression(label))) is not None:
        yield label, str(value)
    for part in parts if kind in ("named", "unit", "ordered") else ():
        yield from _estimates(part)


def _form(tree: Sequence[Any]) -> Form:
    kind, label, parts = tree
    if kind != "expr":
        form = Form(kind, label, tuple(map(_form, parts)))
        if kind == "relation":  # solved now, so that a slow one is found on its own
            with suppress(*_NO_SUCH_READING):
                _as_set(form, set())
        return form
    value = parse_expression(label)
    if not value.is_Matrix:
        return Form("expr", value)
    entries = tuple(Form("expr", entry) for entry in value)
    return Form("ordered", "()" if value.cols == 1 else value.shape, entries)


def _equal(one: Form, other: Form, grading: bool) -> bool:
    """When `grading`, `other` is the truth, and its form says what the problem asked for."""

    def equal(left: Form, right: Form) -> bool:
        return _equal(left, right, grading)

    def in_order() -> bool:
        return len(one.parts) == len(other.parts) and all(map(equal, one.parts, other.parts))

    def inner(form: Form, kind: str) -> Form:
        return form.parts[0] if form.kind == kind else form

    kinds = {one.kind, other.kind}
    if "either" in kinds:
        ones, others = (form.parts if form.kind == "either" else [form] for form in (one, other))
        return any(equal(left, right) for left in ones for right in others)
    if "named" in kinds:
        if kinds == {"named"} and one.label == other.label:
            return in_order()
        if kinds <= {"named", "relation"} and _same_relation(one, other):
            return True
        if kinds == {"named"} or "=" in (one.label, other.label):
            return False
        return equal(inner(one, "named"), inner(other, "named"))
    if "unit" in kinds:
        if kinds == {"unit"}:
            return one.label == other.label and in_order()
        if "%" not in (one.label, other.label):
            return equal(inner(one, "unit"), inner(other, "unit"))
        sign_left_out = grading and other.label == "%" and equal(one, other.parts[0])
        return sign_left_out or equal(_without_percent(one), _without_percent(other))
    if kinds == {"relation"} and _same_relation(one, other):
        return True
    if kinds == {"expr"}:
        return same_value(one.label, other.label)
    if len(kinds) == 1 and one.label == other.label and one.kind != "relation":
        unordered = one.kind in ("list", "assignments", "union", "intersection")
        if _pair_up(one.parts, other.parts, grading) if unordered else in_order():
            return True
    elif kinds <= {"list", "assignments", "ordered"} and {one.label, other.label} <= {"", "()"}:
        return (grading or "assignments" in kinds) and in_order()
    if kinds == {"relation", "expr"}:  # as in 2+3=5
        sums, value = (one, other) if one.kind == "relation" else (other, one)
        if set(sums.label.split()) == {"="}:
            return all(equal(side, value) for side in sums.parts)
    return _same_set(one, other)


def _pair_up(ones: Sequence[Form], others: Sequence[Form], grading: bool) -> bool:
    """Whether each item has a partner of its own."""
    if len(ones) != len(others) or not ones:
        return len(ones) == len(others)
    return any(
        _equal(ones[0], other, grading)
        and _pair_up(ones[1:], [*others[:index], *others[index + 1 :]], grading)
        for index, other in enumerate(others)
        if other not in others[:index]
    )


def _without_percent(form: Form) -> Form:
    return Form("expr", _scalar(form.parts[0]) / 100) if form.label == "%" else form


def _scalar(form: Form) -> Any:
    if form.kind not in ("expr", "either", "unit") or form.label == "%":
        raise TypeError(form.kind)
    return form.label if form.kind == "expr" else _scalar(form.parts[-1])


def _links(form: Form) -> list[tuple[str, Any]]:
    """Each link of a chain as a comparison with 0, turned so that none is > or >=."""
    sides = [_scalar(part) for part in form.parts]
    if form.kind == "named":
        return [("==", parse_expression(form.label) - sides[0])]
    signs = [_SIGNS[sign] for sign in form.label.split()]
    links = [
        (sign.replace(">", "<"), right - left if ">" in sign else left - right)
        for sign, left, right in zip(signs, sides, sides[1:], strict=False)
    ]
    return links[::-1] if ">" in signs[0] else links


def _same_relation(one: Form, other: Form) -> bool:
    """Whether each link of one is a constant multiple of the other's."""
    try:
        pairs = list(zip(_links(one), _links(other), strict=True))
    except _NO_SUCH_READING:
        return False
    for (sign, left), (other_sign, right) in pairs:
        if sign != other_sign or left.is_number or left.free_symbols != right.free_symbols:
            return False
        if is_nonzero(left * sample(right, 97) - right * sample(left, 97)):
            return False
        ratio = sympy.simplify(left / right)
        if not (ratio.is_number and (ratio.is_positive if "<" in sign else ratio.is_zero is False)):
            return False
    return True


@cache
def _solutions(sign: str, gap: Any) -> Any:
    if sign == "==" or gap.atoms(sympy.Function) - gap.atoms(sympy.Abs):
        raise TypeError("Only an inequality without periodic functions is solved")
    return sympy.Rel(gap, 0, sign).as_set()


def _same_set(one: Form, other: Form) -> bool:
    """Whether both describe the same real numbers, as 0<x<1 and (0,1) do."""
    kinds, variables = {one.kind, other.kind}, set[Any]()
    if not kinds & {"relation", *_OPERATIONS} and kinds != {"ordered", "expr"}:
        return False
    try:
        sets = [_as_set(form, variables) for form in (one, other)]
    except _NO_SUCH_READING:
        return False
    return len(variables) < 2 and bool(sets[0] == sets[1])


def _as_set(form: Form, variables: set[Any]) -> Any:
    """Raises TypeError for what is no set of real numbers. Adds the unknowns to `variables`."""
    if form.kind in _OPERATIONS:
        return _OPERATIONS[form.kind](*(_as_set(part, variables) for part in form.parts))
    if form.kind == "named":
        variables.add(parse_expression(form.label))
        return _as_set(form.parts[0], variables)
    if form.kind == "relation":
        links = _links(form)
        (unknown,) = set().union(*(gap.free_symbols for _, gap in links))
        variables.add(unknown)
        return sympy.Intersection(*(_solutions(*link) for link in links))
    if form.kind == "ordered" and form.label in ("()", "[]", "(]", "[)"):
        low, high = map(_scalar, form.parts)
        if low < high:
            return sympy.Interval(low, high, form.label[0] == "(", form.label[1] == ")")
    if form.kind == "list":
        return sympy.FiniteSet(*map(_scalar, form.parts))
    return value if isinstance(value := _scalar(form), sympy.Set) else sympy.FiniteSet(value)
