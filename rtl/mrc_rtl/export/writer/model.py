"""A design between Amaranth and SystemVerilog."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..words import Node
from .expressions import Expressions

Path = tuple[str, ...]
"""The names of a module and of those around it, outermost first. The top's is empty."""


@dataclass(eq=False)
class Variable:
    """Bits that have one driver: a signal, or a field of one."""

    name: str
    width: int
    home: Path
    """Where it has that name. Elsewhere the way to its home comes first."""
    driver: Path
    order: tuple[int, int]
    """Sorts variables as their block declares them."""
    init: int = 0
    domain: str | None = None
    """That of the statements that assign it. None if it comes from a port, a RAM or an instance."""
    resettable: bool = False
    labels: dict[int, str] = field(default_factory=dict)
    """The names of its values."""
    is_state: bool = False
    attributes: dict[str, Any] = field(default_factory=dict)
    depth: int = 0
    """Its rows, if it is a RAM."""


@dataclass(frozen=True, eq=False)
class Assign:
    target: Variable
    low: int
    value: Node
    address: Node | None = None


@dataclass(frozen=True, eq=False)
class Task:
    """A print or an assertion. `template` has a {} for each argument."""

    template: str
    arguments: list[Node]


@dataclass(frozen=True, eq=False)
class If:
    arms: list[tuple[Node, "Body"]]
    """The first whose condition holds is taken. An `else` has the constant 1."""


@dataclass(frozen=True, eq=False)
class Case:
    test: Node
    arms: list[tuple[list[int], "Body"]]
    """No value occurs twice."""
    default: "Body"


Statement = Assign | Task | If | Case
Body = list[Statement]


@dataclass
class Process:
    keyword: str
    edges: list[tuple[str, Node]]
    body: Body


@dataclass
class Instance:
    """Of a module that is defined elsewhere."""

    module: str
    name: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]
    inputs: dict[str, Node]
    outputs: dict[str, Variable]


@dataclass(eq=False)
class Unit:
    """A module."""

    path: Path
    origin: Any
    """The object that was elaborated."""
    children: list["Unit"] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    """Those that it drives."""
    comb: Body = field(default_factory=list)
    """As the source has it. `arrange` makes `assigns` and processes of it."""
    assigns: dict[Variable, Node] = field(default_factory=dict)
    processes: list[Process] = field(default_factory=list)
    instances: list[Instance] = field(default_factory=list)
    ports: dict[Variable, str] = field(default_factory=dict)
    """Each one's direction."""
    reads: set[Variable] = field(default_factory=set)
    """What its own logic reads."""
    name: str = ""
    port_names: dict[Variable, str] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        own = self.variables or self.processes or self.instances
        return not own and all(child.is_empty for child in self.children)

    def expressions(self) -> Iterator[Node]:
        yield from expressions(self.comb)
        yield from self.assigns.values()
        for process in self.processes:
            yield from (signal for _, signal in process.edges)
            yield from expressions(process.body)
        for instance in self.instances:
            yield from instance.inputs.values()

    def rewrite(self, new: Callable[[Node], Node]) -> None:
        self.comb = _rewritten(self.comb, new)
        for process in self.processes:
            process.body = _rewritten(process.body, new)
        for instance in self.instances:
            instance.inputs = {port: new(value) for port, value in instance.inputs.items()}


@dataclass
class Design:
    fragment: Any
    words: Expressions
    units: dict[Path, Unit]
    """A parent comes before its children."""
    inputs: list[Variable]
    outputs: list[Variable]
    value_of: Callable[[Any], Node]
    """Gives a signal's variables, joined."""


def leaves(body: Body, guards: tuple[Node, ...] = ()) -> Iterator[tuple[Assign | Task, tuple[Node, ...]]]:
    """Each with the expressions that decide whether it happens."""
    for statement in body:
        match statement:
            case If(arms):
                conditions = guards
                for condition, arm in arms:
                    conditions = (*conditions, condition)
                    yield from leaves(arm, conditions)
            case Case(test, cases, default):
                for arm in (*(arm for _, arm in cases), default):
                    yield from leaves(arm, (*guards, test))
            case _:
                yield statement, guards


def assignments(body: Body) -> Iterator[Assign]:
    return (leaf for leaf, _ in leaves(body) if isinstance(leaf, Assign))


def expressions(body: Body) -> Iterator[Node]:
    for statement in body:
        match statement:
            case Assign(value=value, address=address):
                yield from filter(None, (value, address))
            case Task(arguments=arguments):
                yield from arguments
            case If(arms):
                for condition, arm in arms:
                    yield condition
                    yield from expressions(arm)
            case Case(test, cases, default):
                yield test
                for arm in (*(arm for _, arm in cases), default):
                    yield from expressions(arm)


def choice(words: Expressions, arms: Iterable[tuple[Node, Body]]) -> Body:
    """An `If` without the arms that are empty or never taken."""
    kept: list[tuple[Node, Body]] = []
    passed = words.const(1, 1)
    for condition, arm in arms:
        if not arm:
            passed = words.binary("&", passed, words.invert(condition))
        elif not (taken := words.binary("&", passed, condition)).equals(0):
            kept.append((taken, arm))
        if condition.equals(1):
            break
    if kept and kept[0][0].equals(1):
        return kept[0][1]
    if len(kept) == 1 and len(kept[0][1]) == 1:
        outer, [inner] = kept[0]
        if isinstance(inner, If) and len(inner.arms) == 1:
            return [If([(words.binary("&", outer, inner.arms[0][0]), inner.arms[0][1])])]
    return [If(kept)] if kept else []


def selection(test: Node, arms: list[tuple[list[int], Body]], default: Body) -> Body:
    """A `Case` without the arms that make no difference."""
    kept = [(values, arm) for values, arm in arms if values and (arm or default)]
    return [Case(test, kept, default)] if kept else default


def only(words: Expressions, body: Body, wanted: Callable[[Assign | Task], bool]) -> Body:
    kept: Body = []
    for statement in body:
        match statement:
            case If(arms):
                kept += choice(words, ((condition, only(words, arm, wanted)) for condition, arm in arms))
            case Case(test, cases, default):
                inner = [(values, only(words, arm, wanted)) for values, arm in cases]
                kept += selection(test, inner, only(words, default, wanted))
            case _ if wanted(statement):
                kept.append(statement)
    return kept


def _rewritten(body: Body, new: Callable[[Node], Node]) -> Body:
    def rewritten(statement: Statement) -> Statement:
        match statement:
            case Assign(value=value, address=address):
                return replace(statement, value=new(value), address=address and new(address))
            case Task(template, arguments):
                return Task(template, [*map(new, arguments)])
            case If(arms):
                return If([(new(condition), _rewritten(arm, new)) for condition, arm in arms])
            case Case(test, cases, default):
                inner = [(values, _rewritten(arm, new)) for values, arm in cases]
                return Case(new(test), inner, _rewritten(default, new))

    return [*map(rewritten, body)]
