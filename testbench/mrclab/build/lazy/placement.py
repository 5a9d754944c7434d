"""Decides under which conditions each expression is evaluated.

An expression that is read only while some condition holds need not be evaluated otherwise. With several
readers it is either moved out to the conditions that they share, or copied, whichever should cost less.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from .graph import Node
from .odds import WORD, Odds

_COPY = 0.5
"""The price of one more copy of an expression, as a share of the times that a procedure runs."""
_BRANCH = 8
"""Operations that are quicker to do than to jump over."""
_MANY_TERMS = 16
"""Of more, one is likely to be false however likely each is."""


@dataclass(eq=False)
class Scope:
    """The cycles in which its parent is entered and `guard` is `holds`. The root is all of them."""

    parent: "Scope | None" = None
    guard: Node | None = None
    holds: bool = True
    chance: float = 1.0
    depth: int = 0
    children: dict[tuple[Node, bool], "Scope"] = field(default_factory=dict)

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent


@dataclass(frozen=True)
class Recipe:
    default: int | None
    """A bit's value unless a case applies."""
    cases: list[tuple[Scope, list[Node]]]
    """In each scope it is the AND of those; with none, the opposite of its default."""


def is_trivial(node: Node) -> bool:
    """As quick to evaluate as to fetch, so it is spelled out wherever it is read."""
    if node.op in ("const", "name"):
        return True
    if node.op == "slice":
        return node.args[0].op == "name"
    compares = node.op == "==" and node.args[1].op == "const"
    return (node.op == "~" or compares) and node.args[0].width <= WORD and is_trivial(node.args[0])


class Placement:
    """Say what is needed with `enter` and `use`, then call `settle`."""

    def __init__(self, odds: Odds) -> None:
        self.root = Scope()
        self.variables: dict[tuple[Node, Scope], None] = {}
        """Each copy that is assigned to a variable. Any other has one reader, and is spelled out there."""
        self._odds = odds
        self._uses: dict[Node, dict[Scope, int]] = {}
        self._waiting: list[tuple[int, Node]] = []

    def enter(self, scope: Scope, condition: Node, holds: bool = True) -> Scope:
        """The part of `scope` in which `condition` is `holds`."""
        if condition.op == "~":
            return self.enter(scope, condition.args[0], not holds)
        if condition.op == "all" and holds:
            for term in self._ordered(condition):
                scope = self.enter(scope, term)
            return scope
        if condition.equals(holds) or any(
            each.guard is condition and each.holds == holds for each in scope.outwards()
        ):
            return scope
        if (condition, holds) not in scope.children:
            chance = scope.chance * self._odds.chance(condition, holds)
            scope.children[condition, holds] = Scope(scope, condition, holds, chance, scope.depth + 1)
            self.use(condition, scope, apart=True)
        return scope.children[condition, holds]

    def use(self, node: Node, scope: Scope, *, apart: bool = False) -> None:
        """If `apart`, it must be in a variable."""
        if node.op == "~" and node.width == 1 and not apart:
            node = node.args[0]
        if is_trivial(node):
            return
        if node not in self._uses:
            self._uses[node] = defaultdict(int)
            heapq.heappush(self._waiting, (-node.number, node))
        self._uses[node][scope] += 1 + apart

    def recipe(self, node: Node, scope: Scope) -> Recipe | None:
        """How to assign it with branches, unless it is quicker as one expression."""
        if node.op == "mux" and any(map(self._is_costly, node.args[1:])):
            condition, *arms = node.args
            cases = zip((True, False), arms, strict=True)
            return Recipe(None, [(self.enter(scope, condition, holds), [arm]) for holds, arm in cases])
        if node.op != "all" or not self._is_costly(node):
            return None
        terms = self._ordered(node)
        if len(terms) <= _MANY_TERMS and all(self._odds.chance(term) > 0.5 for term in terms):
            return Recipe(1, [(self.enter(scope, term, False), []) for term in terms])
        while len(terms) > 1 and sum(map(self._odds.cost, terms[1:])) > _BRANCH / 2:
            scope = self.enter(scope, terms.pop(0))
        return Recipe(0, [(scope, terms)])

    def settle(self) -> None:
        """Readers come before what they read, so each expression's uses are all known in its turn."""
        while self._waiting:
            _, node = heapq.heappop(self._waiting)
            for home, readers in _homes(self._uses[node]).items():
                recipe = self.recipe(node, home)
                if readers > 1 or recipe:
                    self.variables[node, home] = None
                for scope, args in recipe.cases if recipe else [(home, list(node.args))]:
                    for arg in args:
                        self.use(arg, scope, apart=node.op == "slice")  # Verilog slices only variables

    def home(self, node: Node, scope: Scope) -> Scope | None:
        """Where the variable is assigned that holds it for a reader in `scope`, if one does."""
        return next((each for each in scope.outwards() if (node, each) in self.variables), None)

    def _is_costly(self, node: Node) -> bool:
        return self._odds.cost(node) > _BRANCH and not is_trivial(node)

    def _ordered(self, conjunction: Node) -> list[Node]:
        """First the terms that are cheap and seldom true."""
        return sorted(
            conjunction.args, key=lambda term: (not is_trivial(term)) + (self._odds.chance(term) > 0.5)
        )


def _homes(uses: dict[Scope, int]) -> dict[Scope, int]:
    """The cheapest scopes that between them contain every use, each with its number of uses."""
    if len(uses) == 1:
        return uses
    inner: dict[Scope, dict[Scope, int]] = {}
    for scope in uses:
        inner.update((each, {}) for each in scope.outwards())
    homes: dict[Scope, int] = {}
    for scope in sorted(inner, key=lambda each: -each.depth):
        homes = inner[scope]
        if scope in uses or scope.chance + _COPY < sum(each.chance + _COPY for each in homes):
            homes = {scope: uses.get(scope, 0) + sum(homes.values())}
        if scope.parent:
            inner[scope.parent].update(homes)
    return homes
