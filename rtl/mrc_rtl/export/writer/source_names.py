"""What the Python source calls an expression that is no signal, as in `full = level == depth`."""

import ast
import linecache
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

_OPERATORS: dict[object, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.LShift: "<<", ast.RShift: ">>"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
_CALLS = {"Mux": "mux", "any": "r|", "all": "r&", "xor": "r^", "bool": "b"}


@dataclass(frozen=True, eq=False)
class Binding:
    """An assignment in Python. Amaranth records only a value's line, so its operator must tell the rest."""

    names: dict[str, str]
    """By the outermost operator of what each is given."""


@cache
def bindings(file: str) -> dict[int, Binding]:
    """By line."""
    found: dict[int, Binding] = {}
    for statement in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if isinstance(statement, ast.Assign):
            pairs = list(_named(statement.targets[0], statement.value))
            operators = [op for op, _ in pairs]
            binding = Binding({op: name for op, name in pairs if operators.count(op) == 1})
            found |= dict.fromkeys(range(statement.lineno, (statement.end_lineno or 0) + 1), binding)
    return found


def _named(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, str]]:
    match target, value:
        case ast.Tuple(elts=targets), ast.Tuple(elts=values):
            for pair in zip(targets, values, strict=False):
                yield from _named(*pair)
        case ((ast.Name(id=name) | ast.Attribute(attr=name)), _):
            yield from ((op, name) for op in set(_outermost(value)) if op)


def _outermost(value: ast.expr) -> Iterator[str | None]:
    match value:
        case ast.BinOp(op=op) | ast.Compare(ops=[op]):
            yield _OPERATORS.get(type(op))
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called)):
            yield _CALLS.get(called)
        case ast.Subscript(value=whole, slice=ast.Slice(lower=None)):
            yield from _outermost(whole)
        case ast.IfExp(body=then, orelse=otherwise):
            yield from (*_outermost(then), *_outermost(otherwise))
