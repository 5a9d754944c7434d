"""Expressions in their quickest forms. It adds all, carryless, lookup, parity and signed<."""

from collections import Counter
from collections.abc import Iterable

from mrc_rtl.export.words import FOLDS, Node, Words


def conjuncts(bit: Node) -> tuple[Node, ...]:
    """Bits that are all set just when this one is."""
    return bit.args if bit.op == "all" else () if bit.equals(1) else (bit,)


class Graph(Words):
    def __init__(self) -> None:
        super().__init__()
        self._conjunctions: dict[frozenset[Node], Node] = {}

    def binary(self, op: str, a: Node, b: Node) -> Node:
        """Both operands and the result have one width."""
        width = a.width
        if a.op == b.op == "const":
            return self.const(FOLDS[op](a.detail, b.detail), width)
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
