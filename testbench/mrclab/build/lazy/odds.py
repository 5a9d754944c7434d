"""Guesses, from structure alone, of how often a condition holds and what an expression costs.

They choose only between arrangements that compute the same, so a bad guess is slow and never wrong.
"""

import math
from collections.abc import Mapping

from .circuit import Register
from .graph import Node

WORD = 64
"""Up to this width, a value is a machine word to Verilator."""
_AT_REST = 0.8
"""How often a register has the value that reset gives it."""


class Odds:
    def __init__(self, registers: Mapping[str, Register]) -> None:
        self._registers = registers
        self._chances: dict[Node, float] = {}
        self._costs: dict[Node, float] = {}

    def chance(self, bit: Node, holds: bool = True) -> float:
        if bit not in self._chances:
            self._chances[bit] = self._chance(bit)
        return self._chances[bit] if holds else 1 - self._chances[bit]

    def cost(self, node: Node) -> float:
        """In operations, as if it shared nothing."""
        if node not in self._costs:
            own = 0 if node.op in ("const", "name") else -(-max(n.width for n in (node, *node.args)) // WORD)
            self._costs[node] = own + sum([self.cost(arg) for arg in node.args])
        return self._costs[node]

    def _chance(self, bit: Node) -> float:
        match bit.op, bit.args:
            case "const", _:
                return float(bit.detail)
            case "~", [a]:
                return self.chance(a, False)
            case "all", terms:
                return math.prod([self.chance(term) for term in terms])
            case "mux", [condition, a, b]:
                return self.chance(condition) * self.chance(a) + self.chance(condition, False) * self.chance(
                    b
                )
            case "name", _:
                return _AT_REST if self._at_rest(bit) else 1 - _AT_REST
            case "==", [a, b] if b.op == "const":
                return _AT_REST if self._at_rest(a) == b.detail else 1 - _AT_REST
        return 0.5

    def _at_rest(self, node: Node) -> int | None:
        register = self._registers.get(node.detail) if node.op == "name" else None
        return register.init if register else None
