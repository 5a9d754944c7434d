"""Expressions whose operands are as wide as their result, so that Verilog's rules of width have no effect."""

import operator
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any

from ..words import FOLDS, Node, Words

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
SIGNED = "signed"
"""The `detail` of an operator whose operands are in two's complement."""
_UPWARD = ("+", "-", "*", "&", "|", "^")
"""No bit of the result depends on a higher bit of an operand."""
_LONGEST_CHAIN = 8


def below(roots: Iterable[Node]) -> list[Node]:
    """Those nodes and all that they are made of, each after its operands."""
    found, waiting = set[Node](), list(roots)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.args
    return sorted(found, key=lambda node: node.number)


class Expressions(Words):
    def __init__(self) -> None:
        super().__init__()
        self.names: dict[Node, str] = {}
        """What the source calls some of them."""
        self._variables: dict[Node, frozenset[Any]] = {}

    def name(self, variable: Any) -> Node:
        return self.node("name", variable.width, detail=variable)

    def variables(self, node: Node) -> frozenset[Any]:
        if node not in self._variables:
            own = [node.detail] if node.op == "name" else []
            self._variables[node] = frozenset(own).union(*map(self.variables, node.args))
        return self._variables[node]

    def extended(self, value: Node, width: int, signed: bool) -> Node:
        if not value.width or not width:
            return self.const(0, width)
        if signed and width > value.width:
            return self.cat([value, self.repeat(self.top(value), width - value.width)])
        return self.resized(value, width)

    def top(self, value: Node) -> Node:
        return self.slice(value, value.width - 1, 1)

    def field(self, value: Node, low: int, width: int) -> Node:
        """A slice. Of a choice between structures it is the choice between their fields."""
        if not width:
            return self.const(0, 0)
        if width < value.width and value.op == "mux":
            return self.mux(value.args[0], *(self.field(arm, low, width) for arm in value.args[1:]))
        if width < value.width and value.op in ("&", "|", "^") and any(a.op == "cat" for a in value.args):
            return self.binary(value.op, *(self.field(each, low, width) for each in value.args))
        return self.slice(value, low, width)

    def binary(self, op: str, a: Node, b: Node, detail: Any = None) -> Node:
        if a.op == b.op == "const":
            return self.const(FOLDS[op](a.detail, b.detail), a.width)
        for value, other in ((a, b),) if op == "-" else ((a, b), (b, a)):
            if other.equals(0):
                return other if op in "&*" else value
            if other.equals(-1) and op in "&|^":
                return self.invert(value) if op == "^" else value if op == "&" else other
        return self.node(op, a.width, a, b, detail=detail)

    def all(self, bits: Iterable[Node]) -> Node:
        return reduce(lambda a, b: self.binary("&", a, b), bits, self.const(1, 1))

    def any(self, bits: Iterable[Node]) -> Node:
        return reduce(lambda a, b: self.binary("|", a, b), bits, self.const(0, 1))

    def reduced(self, op: str, value: Node) -> Node:
        """`op` of all its bits."""
        if value.op == "const":
            ones = value.detail.bit_count()
            return self.const({"|": ones > 0, "&": ones == value.width, "^": ones}[op], 1)
        if op != "&":
            value = self.slice(value, 0, value.significant)
        if value.op == "cat" and len(value.args) == value.width <= _LONGEST_CHAIN:
            return reduce(lambda a, b: self.binary(op, a, b), value.args)
        return value if value.width == 1 else self.node("reduce", 1, value, detail=op)

    def compare(self, op: str, a: Node, b: Node, signed: bool = False) -> Node:
        """One that the widths alone decide is a constant, since a linter would call it a mistake."""
        ordered, holds = op not in ("==", "!="), COMPARISONS[op]
        if signed and ordered and max(a.significant, b.significant) == a.width:
            return self.node(op, 1, a, b, detail=SIGNED)
        ends = [[each.detail] if each.op == "const" else [0, (1 << each.significant) - 1] for each in (a, b)]
        outcomes = {holds(x, y) for x in ends[0] for y in ends[1]}
        if len(outcomes) == 1 and (ordered or a.op == b.op == "const"):
            return self.const(outcomes.pop(), 1)
        a, b = self.narrowed(a, b)
        if a.width == 1 and b.op == "const" and not ordered and not (a.op == "name" and a.detail.labels):
            return a if holds(1, b.detail) else self.invert(a)
        return self.node(op, 1, a, b)

    def shift(self, op: str, value: Node, amount: Node) -> Node:
        width = value.width
        if amount.op != "const":
            amount = self.slice(amount, 0, amount.significant)
            return self.node(op, width, value, amount, detail=SIGNED if op == ">>>" else None)
        steps = min(amount.detail, width)
        if op == "<<":
            return self.slice(self.cat([self.const(0, steps), value]), 0, width)
        return self.slice(self.extended(value, width + steps, op == ">>>"), steps, width)

    def divide(self, op: str, a: Node, b: Node, signed: bool) -> Node:
        """As Amaranth does: the quotient is rounded down, and both results are 0 if `b` is."""
        zero = self.const(0, a.width)
        result = self.node(op, a.width, a, b, detail=SIGNED if signed else None)
        if signed:
            rest = self.node("%", a.width, a, b, detail=SIGNED)
            rounded_up = self.all([self.reduced("|", rest), self.binary("^", self.top(rest), self.top(b))])
            step = self.const(-1, a.width) if op == "/" else b
            result = self.binary("+", result, self.mux(rounded_up, step, zero))
        return self.mux(self.reduced("|", b), result, zero)

    def mux(self, condition: Node, then: Node, otherwise: Node) -> Node:
        if condition.op == "const" or then is otherwise:
            return then if condition.equals(1) else otherwise
        return self.node("mux", then.width, condition, then, otherwise)

    def trimmed(self, roots: list[Node]) -> dict[Node, Node]:
        """Each root anew, without the high bits that nothing reads. Amaranth widens every sum and shift."""
        nodes = below(roots)
        used: dict[Node, int] = defaultdict(int, {root: root.width for root in roots})
        for node in reversed(nodes):
            if used[node]:
                for operand, bits in _needs(node, used[node]):
                    used[operand] = max(used[operand], bits)
        new: dict[Node, Node] = {}
        for node in nodes:
            if width := used[node]:
                operands = [self.slice(new[each], 0, bits) for each, bits in _needs(node, width)]
                whole = self._remade(node, width, operands)
                if node in self.names:
                    self.names.setdefault(whole, self.names[node])
                new[node] = self.slice(whole, 0, width)
        return new

    def _remade(self, node: Node, width: int, operands: list[Node]) -> Node:
        match node.op:
            case "slice":
                return self.slice(operands[0], node.detail, width)
            case "cat":
                return self.cat(operands)
            case "repeat":
                return self.repeat(operands[0], width)
            case "~":
                return self.invert(operands[0])
            case "mux":
                return self.mux(*operands)
            case "<<":
                return self.shift("<<", *operands)
            case op if op in _UPWARD:
                return self.binary(op, operands[0], operands[1], node.detail)
        return self.node(node.op, node.width, *operands, detail=node.detail)


def _needs(node: Node, width: int) -> list[tuple[Node, int]]:
    """How many low bits of each operand make that many of the result."""
    match node.op, node.args:
        case "slice", [whole]:
            return [(whole, node.detail + width)]
        case "cat", parts:
            needs = []
            for part in parts:
                if width > 0:
                    needs.append((part, min(part.width, width)))
                width -= part.width
            return needs
        case "mux", [condition, then, otherwise]:
            return [(condition, 1), (then, width), (otherwise, width)]
        case "<<", [value, amount]:
            return [(value, width), (amount, amount.width)]
    return [(each, width if node.op in (*_UPWARD, "~") else each.width) for each in node.args]
