"""Expressions on unsigned words. Equal ones are one node, and constants are folded as they are made."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

_FOLDS: dict[str, Callable[[int, int], int]] = {
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    op: str
    """A Verilog operator, or: const, name, read, lookup, slice, cat, repeat, mux, all, parity, signed<."""
    width: int
    args: tuple["Node", ...]
    detail: Any
    """A constant's value, a variable's or a memory's name, or a slice's lowest bit."""
    number: int
    """Higher than that of each of its `args`."""

    def equals(self, value: int) -> bool:
        """A negative value is in two's complement."""
        return self.op == "const" and self.detail == value & (1 << self.width) - 1

    @property
    def significant(self) -> int:
        """Its width without the top bits that are always zero, but at least 1."""
        if self.op == "const":
            return max(1, self.detail.bit_length())
        if self.op == "cat" and self.args[-1].op == "const":
            return self.width - self.args[-1].width + self.args[-1].detail.bit_length()
        return self.width


def conjuncts(bit: Node) -> tuple[Node, ...]:
    """Bits that are all set just when this one is."""
    return bit.args if bit.op == "all" else () if bit.equals(1) else (bit,)


class Graph:
    def __init__(self) -> None:
        self._conjunctions: dict[frozenset[Node], Node] = {}
        self._nodes: dict[tuple[Any, ...], Node] = {}

    def node(self, op: str, width: int, *args: Node, detail: Any = None) -> Node:
        key = (op, width, args, detail)
        if key not in self._nodes:
            self._nodes[key] = Node(*key, len(self._nodes))
        return self._nodes[key]

    def const(self, value: int, width: int) -> Node:
        return self.node("const", width, detail=value & (1 << width) - 1)

    def slice(self, value: Node, low: int, width: int) -> Node:
        if width == value.width:
            return value
        if value.op == "const":
            return self.const(value.detail >> low, width)
        if value.op == "slice":
            return self.slice(value.args[0], value.detail + low, width)
        if value.op == "repeat":
            return self.repeat(value.args[0], width)
        if value.op == "~":
            return self.invert(self.slice(value.args[0], low, width))
        if value.op != "cat":
            return self.node("slice", width, value, detail=low)
        parts = []
        for part in value.args:
            start, stop = max(low, 0), min(low + width, part.width)
            if start < stop:
                parts.append(self.slice(part, start, stop - start))
            low -= part.width
        return self.cat(parts)

    def cat(self, parts: Iterable[Node]) -> Node:
        """The least significant first."""
        joined: list[Node] = []
        for part in parts:
            for piece in part.args if part.op == "cat" else [part]:
                both = self._joined(joined[-1], piece) if joined else None
                if both:
                    joined[-1] = both
                elif piece.width:
                    joined.append(piece)
        if len(joined) < 2:
            return joined[0] if joined else self.const(0, 1)
        return self.node("cat", sum(part.width for part in joined), *joined)

    def repeat(self, bit: Node, count: int) -> Node:
        if bit.op == "const":
            return self.const(-bit.detail, count)
        return bit if count == 1 else self.node("repeat", count, bit)

    def resized(self, value: Node, width: int) -> Node:
        if width <= value.width:
            return self.slice(value, 0, width)
        return self.cat([value, self.const(0, width - value.width)])

    def invert(self, value: Node) -> Node:
        if value.op == "const":
            return self.const(~value.detail, value.width)
        return value.args[0] if value.op == "~" else self.node("~", value.width, value)

    def binary(self, op: str, a: Node, b: Node) -> Node:
        """Both operands and the result have one width."""
        width = a.width
        if a.op == b.op == "const":
            return self.const(_FOLDS[op](a.detail, b.detail), width)
        if width == 1 and op in "&|":
            return self.all([a, b]) if op == "&" else self.any([a, b])
        if a.op == "const" and op != "-":
            a, b = b, a
        if b.equals(0):
            return b if op in "&*" else a
        if b.equals(-1) and op in "&|^":
            return {"&": a, "|": b, "^": self.invert(a)}[op]
        if a is b and op in "&|":
            return a
        least, most = sorted((a.significant, b.significant))
        needed = {"&": least, "|": most, "^": most, "+": most + 1, "*": least + most}.get(op, width)
        if needed < width:
            return self.resized(self.binary(op, self.slice(a, 0, needed), self.slice(b, 0, needed)), width)
        return self.node(op, width, a, b)

    def all(self, bits: Iterable[Node]) -> Node:
        """Its terms stay in order, because a design tests its broadest conditions first."""
        terms = dict.fromkeys(term for bit in bits for term in conjuncts(bit))
        if any(term.equals(0) or (term.op == "~" and term.args[0] in terms) for term in terms):
            return self.const(0, 1)
        if len(terms) < 2:
            return next(iter(terms), self.const(1, 1))

        # (s & a) | (s & b) becomes s & (a | b), so that one test of s settles both.
        excluded = {term: conjuncts(term.args[0]) for term in terms if term.op == "~"}
        counts = Counter(factor for factors in excluded.values() for factor in factors)
        shared = max(counts, key=counts.__getitem__, default=None)
        if shared and counts[shared] > 1:
            group = [term for term, factors in excluded.items() if shared in factors]
            rests = [self.all(each for each in excluded[term] if each is not shared) for term in group]
            merged = self.invert(self.all([shared, self.any(rests)]))
            return self.all(merged if term in group else term for term in terms)
        key = frozenset(terms)
        if key not in self._conjunctions:
            self._conjunctions[key] = self.node("all", 1, *terms)
        return self._conjunctions[key]

    def any(self, bits: Iterable[Node]) -> Node:
        return self.invert(self.all(map(self.invert, bits)))

    def shift(self, op: str, value: Node, amount: Node) -> Node:
        amount = self.slice(amount, 0, amount.significant)
        return value if amount.equals(0) or value.equals(0) else self.node(op, value.width, value, amount)

    def equal(self, a: Node, b: Node) -> Node:
        if a.op == "const":
            a, b = b, a
        if a is b or a.op == "const":
            return self.const(a is b, 1)
        if b.op == "const" and a.width == 1:
            return a if b.detail else self.invert(a)
        if b.op == "const" and a.op == "cat":
            # Piece by piece, so that the first difference settles it.
            terms, low = [], 0
            for part in a.args:
                terms.append(self.equal(part, self.slice(b, low, part.width)))
                low += part.width
            return self.all(terms)
        return self.node("==", 1, *self.narrowed(a, b))

    def less(self, a: Node, b: Node) -> Node:
        if a.op == b.op == "const":
            return self.const(a.detail < b.detail, 1)
        return self.node("<", 1, *self.narrowed(a, b))

    def mux(self, condition: Node, then: Node, otherwise: Node) -> Node:
        if condition.op == "const" or then is otherwise:
            return then if condition.equals(1) else otherwise
        if condition.op == "~":
            return self.mux(condition.args[0], otherwise, then)
        if then.width == 1:
            for when, arm, other in ((condition, then, otherwise), (self.invert(condition), otherwise, then)):
                if arm.op == "const":
                    return self.any([when, other]) if arm.detail else self.all([self.invert(when), other])
        a, b = self.narrowed(then, otherwise)
        if a is then:
            return self.node("mux", a.width, condition, a, b)
        return self.resized(self.mux(condition, a, b), then.width)

    def narrowed(self, a: Node, b: Node) -> tuple[Node, Node]:
        width = max(a.significant, b.significant)
        return self.slice(a, 0, width), self.slice(b, 0, width)

    def _joined(self, low: Node, high: Node) -> Node | None:
        """Two neighbours of a concatenation as one piece, if they make one."""
        width = low.width + high.width
        if low.op == high.op == "const":
            return self.const(high.detail << low.width | low.detail, width)
        if low.op == high.op == "slice" and low.args == high.args and low.detail + low.width == high.detail:
            return self.slice(low.args[0], low.detail, width)
        bit, other = (each.args[0] if each.op == "repeat" else each for each in (low, high))
        return self.repeat(bit, width) if bit is other and bit.width == 1 else None
