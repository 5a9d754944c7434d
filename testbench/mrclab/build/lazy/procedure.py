"""The body of one procedure: assignments under nested `if`s, each after what it reads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .dialects import Dialect
from .graph import Node
from .odds import Odds
from .placement import Placement, Scope

Position = tuple[int, ...]
"""A statement's index at each level of nesting. Positions sort as the text does."""
Guard = tuple[Node, bool]
"""A bit, and the value that it must have."""


@dataclass(frozen=True)
class Assignment:
    condition: Node | None
    target: str
    """Assignments to one target keep their order."""
    template: str
    """A statement, with `{}` for each of `values`."""
    values: tuple[Node, ...]


@dataclass
class _Block:
    test: str = ""
    holds: bool = True
    presets: list[str] = field(default_factory=list)
    body: "list[_Block | str]" = field(default_factory=list)
    latest: dict[Scope, int] = field(default_factory=dict)
    """Where in the body each inner scope was last opened."""

    def lines(self, dialect: Dialect) -> Iterator[str]:
        yield from self.presets
        previous = None
        for item in self.body:
            if isinstance(item, str):
                yield item
                previous = None
                continue
            is_else = previous is not None and previous.test == item.test and previous.holds != item.holds
            yield ("else " if is_else else f"if ({'' if item.holds else '!'}{item.test}) ") + dialect.begin
            yield from (f" {line}" for line in item.lines(dialect))
            yield dialect.end
            previous = None if is_else else item


class Procedure:
    def __init__(self, assignments: Sequence[Assignment], odds: Odds, dialect: Dialect) -> None:
        self._dialect = dialect
        self._placement = placement = Placement(odds)
        self.lookups: dict[Node, None] = {}
        self.guards: dict[str, list[Guard]] = {}
        """For each signal, the conditions that hold wherever it is read, outermost first."""
        self._root = _Block()
        self._first: dict[Scope, tuple[_Block, Position]] = {placement.root: (self._root, ())}
        self.declarations: dict[str, str] = {}
        """By the names of its variables."""
        self._assigned: dict[tuple[Node, Scope], tuple[str, Position]] = {}

        root = placement.root
        scopes = [placement.enter(root, each.condition) if each.condition else root for each in assignments]
        for each, scope in zip(assignments, scopes, strict=True):
            for value in each.values:
                placement.use(value, scope)
        placement.settle()

        unassigned = defaultdict(list)
        for node, home in reversed(placement.variables):
            unassigned[home].append(node)
        written: dict[str, Position] = {}
        for each, scope in zip(assignments, scopes, strict=True):
            # A scope's variables all come first, or an inner `if` would be closed and opened again for each.
            for home in reversed(list(scope.outwards())):
                for node in unassigned.pop(home, ()):
                    self._variable(node, home)
            texts, after = self._spell_all([(value, scope) for value in each.values])
            after = max(after, written.get(each.target, ()))
            written[each.target] = self._insert(each.template.format(*texts), scope, after)

    def statements(self) -> Iterator[str]:
        """Those within an `if` are indented."""
        return self._root.lines(self._dialect)

    def _variable(self, node: Node, home: Scope) -> tuple[str, Position]:
        if (node, home) in self._assigned:
            return self._assigned[node, home]
        name = f"_{len(self.declarations)}"
        self.declarations[name] = self._dialect.declaration(name, node.width)
        recipe = self._placement.recipe(node, home)
        if recipe is None:
            text, after = self._expression(node, home)
            done = self._insert(f"{name} = {text};", home, after)
        else:
            done = preset = (
                () if recipe.default is None else self._preset(f"{name} = {recipe.default};", home)
            )
            for scope, terms in recipe.cases:
                texts, after = self._spell_all([(term, scope) for term in terms])
                text = " & ".join(texts) or str(int(not recipe.default))
                done = max(done, self._insert(f"{name} = {text};", scope, max(after, preset)))
        self._assigned[node, home] = name, done
        return name, done

    def _preset(self, statement: str, scope: Scope) -> Position:
        """At the very top of its scope, so that it separates no `if` from another like it."""
        if scope not in self._first:
            self._open(scope, ())
        block, position = self._first[scope]
        block.presets.append(statement)
        return (*position, -1)

    def _spell(self, node: Node, scope: Scope) -> tuple[str, Position]:
        """Its text, and the last statement that this depends on."""
        home = self._placement.home(node, scope)
        return self._variable(node, home) if home else self._expression(node, scope)

    def _spell_all(self, operands: Sequence[tuple[Node, Scope]]) -> tuple[list[str], Position]:
        spelled = [self._spell(node, scope) for node, scope in operands]
        return [text for text, _ in spelled], max((after for _, after in spelled), default=())

    def _expression(self, node: Node, scope: Scope) -> tuple[str, Position]:
        texts, after = self._spell_all([(arg, scope) for arg in node.args])
        if node.op == "lookup":
            self.lookups[node] = None
        elif node.op == "name" and self.guards.get(node.detail) != []:
            own = [(each.guard, each.holds) for each in scope.outwards() if each.guard][::-1]
            self.guards[node.detail] = [each for each in self.guards.get(node.detail, own) if each in own]
        return self._dialect.expression(node, texts), after

    def _guards(self, scope: Scope) -> tuple[list[str], Position]:
        """Outermost first."""
        path = reversed(list(scope.outwards()))
        return self._spell_all([(each.guard, each.parent) for each in path if each.guard and each.parent])

    def _insert(self, statement: str, scope: Scope, after: Position) -> Position:
        block, position = self._open(scope, after)
        block.body.append(statement)
        return (*position, len(block.body) - 1)

    def _open(self, scope: Scope, after: Position) -> tuple[_Block, Position]:
        """The last `if` for the scope if that is late enough, and otherwise a new one."""
        tests, guarded = self._guards(scope)
        after = max(after, guarded)
        block = self._root
        position: Position = ()
        for inner, test in zip(list(scope.outwards())[-2::-1], tests, strict=True):
            index = block.latest.get(inner)
            if index is None or (*position, index) < after[: len(position) + 1]:
                index = block.latest[inner] = len(block.body)
                block.body.append(_Block(test, inner.holds))
            opened, position = block.body[index], (*position, index)
            assert isinstance(opened, _Block)
            block = opened
            self._first.setdefault(inner, (block, position))
        return block, position
