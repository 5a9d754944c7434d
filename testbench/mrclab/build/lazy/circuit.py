"""A flat design with one clock."""

from dataclasses import dataclass, field

from .graph import Graph, Node


@dataclass(frozen=True)
class Write:
    """At a clock edge, if `condition` holds, `value` goes to the bits of `target` from `low` up."""

    condition: Node
    target: str
    low: int
    value: Node
    address: Node | None = None
    """Of the row, if the target is a memory."""
    order: int = 0
    """Sorts writes as the source has them, so that those under one condition come together."""


@dataclass(frozen=True)
class Register:
    width: int
    init: int


@dataclass(frozen=True)
class Instance:
    """A module that is defined elsewhere."""

    module: str
    name: str
    parameters: dict[str, int]
    inputs: dict[str, Node]
    outputs: dict[str, Node]
    """The wire that each drives."""


@dataclass
class Circuit:
    graph: Graph = field(default_factory=Graph)
    inputs: dict[str, int] = field(default_factory=dict)
    """Each one's width."""
    outputs: dict[str, Node] = field(default_factory=dict)
    registers: dict[str, Register] = field(default_factory=dict)
    memories: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Each one's width and depth."""
    paths: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The modules that each register and memory is in, outermost first."""
    writes: list[Write] = field(default_factory=list)
    """Of two to one bit, the later wins."""
    instances: list[Instance] = field(default_factory=list)
