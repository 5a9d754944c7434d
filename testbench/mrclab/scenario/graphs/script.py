"""The nodes that each rank of a job goes through."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial

from mrclab.scenario.graphs.calls import Call
from mrclab.scenario.graphs.graph import Graph

ANY = -(1 << 31)
"""For the source or the tag of a receive."""
_MOST_NAMED = 3


class Kind(IntEnum):
    MARK = 0
    """It takes no time."""
    GPU = 1
    CPU = 2
    COLLECTIVE = 3
    SEND = 4
    RECEIVE = 5


class Role:
    """What one rank does, or each of several alike. A node is a position in these arrays."""

    def __init__(self) -> None:
        self.kinds = array("B")
        self.amounts = array("q")
        """Picoseconds of a computation, or else bytes."""
        self.targets = array("i")
        """A computation's stream, a collective's position in `calls`, or the peer's rank less this one's."""
        self.tags = array("q")
        """A message's tag, or a collective's position in `collectives`."""
        self.names = array("i")
        """Positions in the script's."""
        self.numbers = array("Q")
        """By which a trace knows them."""
        self.calls: list[Call] = []
        self.collectives: defaultdict[str, array[int]] = defaultdict(partial(array, "i"))
        """Those of each team. The n-th is the same collective at all its ranks."""
        self.rows: dict[int, int] = {}
        """For the nodes that the results list: where."""
        self.events, self.waiters = array("i"), array("i")
        """The edges, as `Graph` takes them. They are given up to it."""
        self._call_numbers: dict[Call, int] = {}

    def __len__(self) -> int:
        return len(self.kinds)

    def add(
        self, kind: Kind, name: int, amount: int = 0, target: int = 0, tag: int = 0, number: int = 0
    ) -> int:
        self.kinds.append(kind)
        self.amounts.append(amount)
        self.targets.append(target)
        self.tags.append(tag)
        self.names.append(name)
        self.numbers.append(number)
        return len(self.kinds) - 1

    def add_collective(self, call: Call, name: int, size: int, number: int = 0) -> int:
        if (target := self._call_numbers.setdefault(call, len(self.calls))) == len(self.calls):
            self.calls.append(call)
        own = self.collectives[call.team]
        own.append(self.add(Kind.COLLECTIVE, name, size, target, len(own), number))
        return own[-1]

    def wait(self, node: int, event: int) -> None:
        self.events.append(event)
        self.waiters.append(node)

    @cached_property
    def graph(self) -> Graph:
        graph = Graph(len(self), self.events, self.waiters)
        del self.events, self.waiters
        return graph


class Names(dict[str, int]):
    """Gives each name the next number."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]


@dataclass(frozen=True, kw_only=True, eq=False)
class Script:
    roles: Sequence[Role]
    """By rank."""
    names: Sequence[str]
    form: str = "{name}"
    """How a message names a node."""
    orders: Sequence[Mapping[str, Sequence[int]]] = ()
    """By rank and team: the order in which its collectives start, if not that of `Role.collectives`."""

    def peer(self, rank: int, node: int) -> int:
        distance = self.roles[rank].targets[node]
        return ANY if distance == ANY else (rank + distance) % len(self.roles)

    def named(self, rank: int, node: int) -> str:
        role = self.roles[rank]
        return f"rank {rank}, " + self.form.format(
            name=self.names[role.names[node]], number=role.numbers[node]
        )

    def waiting(self, nodes: Sequence[tuple[int, int]]) -> str:
        """Each comes after its rank."""
        told = [f"{self.named(*each)} waits in {self.doing(*each)}" for each in nodes[:_MOST_NAMED]]
        return "; ".join(told) + f"; and {len(nodes) - len(told):,} more ranks" * (len(nodes) > len(told))

    def doing(self, rank: int, node: int) -> str:
        role = self.roles[rank]
        kind, size, tag = role.kinds[node], role.amounts[node], role.tags[node]
        if kind == Kind.COLLECTIVE:
            call = role.calls[role.targets[node]]
            return f"{call.name} of {size:,} bytes" + f" in the group {call.team!r}" * bool(call.team)
        if kind < Kind.COLLECTIVE:
            return "a computation"
        peer = self.peer(rank, node)
        way = f"a send of {size:,} bytes to" if kind == Kind.SEND else f"a receive of {size:,} bytes from"
        whom = "any rank" if peer == ANY else f"rank {peer}"
        return f"{way} {whom} with {'any tag' if tag == ANY else f'tag {tag}'}"
