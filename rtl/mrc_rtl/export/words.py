"""Expressions on unsigned words. Equal ones are one node, and constants are folded as they are made."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

FOLDS: dict[str, Callable[[int, int], int]] = {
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
    """A Verilog operator, or: const, name, read, slice, cat, repeat, mux, or one that a writer adds."""
    width: int
    args: tuple["Node", ...]
    detail: Any
    """A constant's value, a variable or a memory, or a slice's lowest bit."""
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


class Words:
    """Takes words apart and joins them. The export and the lab's lazy form each add their own operators."""

    def __init__(self) -> None:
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
