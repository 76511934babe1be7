"""Finds the API keys, tokens and passwords that Python source spells out."""

import ast
import io
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from aimo.config.keys import is_key, keys_in_text


def keys_in_source(source: str) -> dict[str, int]:
    """Return each key that is written out in Python source, with the number of its line."""
    found: dict[str, int] = {}
    with suppress(SyntaxError, ValueError, tokenize.TokenError):  # loading it reports the mistake
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type == tokenize.COMMENT:
                found |= dict.fromkeys(keys_in_text(token.string, comment=True), token.start[0])
        tree = ast.parse(source)
        named = list(_named_values(tree))
        constants = defaultdict(list)
        for name, value in named:
            constants[name].append(value)
        for name, value in named:
            literals = _literals(value, constants)
            found |= {text: line for text, line in literals if is_key(name, text)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant):
                found |= dict.fromkeys(keys_in_text(_text(node)), node.lineno)
    return found


def _named_values(tree: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Yield each expression that has a name: by assignment, keyword, mapping, flag or argument."""
    for node in ast.walk(tree):
        pairs: list[tuple[ast.expr | None, ast.expr]] = []
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                pairs += zip(targets, values, strict=False)
            case ast.Assign(targets, value):
                pairs += [(target, value) for target in targets]
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                pairs.append((target, value))
            case ast.keyword(str(name), value):
                yield name, value
            case ast.arguments(args=parameters, defaults=values):
                defaults = zip(reversed(parameters), reversed(values), strict=False)
                yield from ((parameter.arg, value) for parameter, value in defaults)
            case ast.Dict(keys, values):
                pairs += zip(keys, values, strict=True)
            case ast.Call(args=items):
                pairs += [pair for pair in pairwise(items) if _text(pair[0])]
            case ast.List(items) | ast.Tuple(items):
                pairs += [pair for pair in pairwise(items) if _text(pair[0]).startswith("--")]
        for label, value in pairs:
            match label:
                case ast.Name(name) | ast.Attribute(attr=name):
                    yield name, value
                case ast.Subscript(slice=ast.Constant() as index) | (ast.Constant() as index):
                    yield _text(index), value


def _literals(node: ast.expr, constants: dict[str, list[ast.expr]]) -> Iterator[tuple[str, int]]:
    """Yield the strings that an expression's value is made of, but not the names it looks up."""
    parts: list[ast.expr] = []
    match node:
        case ast.Constant():
            yield _text(node), node.lineno
        case ast.Name(name) | ast.Attribute(attr=name) if name in constants:
            parts = constants[name]
            constants = {other: values for other, values in constants.items() if other != name}
        case ast.BinOp(left, ast.Add(), right) | ast.IfExp(body=left, orelse=right):
            parts = [left, right]
        case ast.BoolOp(values=parts) | ast.JoinedStr(parts) | ast.List(parts) | ast.Tuple(parts):
            pass
        case ast.FormattedValue(value) | ast.Subscript(value, ast.Slice()):
            parts = [value]
        case ast.Call(function, arguments, keywords):
            name = getattr(function, "attr", getattr(function, "id", ""))
            if name in ("get", "getenv"):
                parts = [*arguments[1:], *(keyword.value for keyword in keywords)]
            elif name in ("SecretStr", "b64decode", "join", "str"):
                parts = arguments
            elif isinstance(function, ast.Attribute):
                parts = [function.value]
    for part in parts:
        yield from _literals(part, constants)


def _text(node: ast.expr) -> str:
    value = node.value if isinstance(node, ast.Constant) else None
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return value if isinstance(value, str) else ""
