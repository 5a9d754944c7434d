"""The wiring of a fabric: identical planes that meet only in the NICs.

Switches and links are computed when they are asked for, so a topology of any size costs nothing to hold.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar, overload

MAX_PLANES = 16
"""A uSID has four bits for the plane."""
MAX_SWITCH_PORTS = 512
"""v1model numbers ports with nine bits, and a uSID has nine for a switch or a port."""

_T = TypeVar("_T")


class Tier(StrEnum):
    LEAF = "leaf"
    SPINE = "spine"


@dataclass(frozen=True)
class Switch:
    plane: int
    tier: Tier
    index: int
    ports: int
    """How many it has. They are numbered from 0."""

    @property
    def name(self) -> str:
        return f"p{self.plane}.{self.tier}{self.index}"


@dataclass(frozen=True)
class Attachment:
    """One end of a link. A host's port number is the plane."""

    node: str
    port: int


@dataclass(frozen=True)
class Link:
    """A cable. `a` is its lower end, nearer to the hosts, so `b` is always a switch."""

    a: Attachment
    b: Attachment

    @property
    def plane(self) -> int:
        return int(self.b.node[1 : self.b.node.index(".")])


@dataclass(frozen=True)
class LeafSpine:
    """Two tiers. In each plane, every leaf has one link to every spine.

    A leaf's ports lead first to its hosts and then to the spines. A spine's port n leads to leaf n.
    """

    planes: int
    leaves: int
    """In each plane, as are `spines`."""
    spines: int
    hosts_per_leaf: int

    def __post_init__(self) -> None:
        if not 1 <= self.planes <= MAX_PLANES:
            raise ValueError(f"planes must be from 1 to {MAX_PLANES}, not {self.planes}")
        if not 1 <= self.leaves <= MAX_SWITCH_PORTS:
            raise ValueError(
                f"leaves must be from 1 to {MAX_SWITCH_PORTS}, the ports of a spine, not {self.leaves}"
            )
        if self.hosts_per_leaf < 1:
            raise ValueError(f"hosts_per_leaf must be at least 1, not {self.hosts_per_leaf}")
        if self.spines < 0:
            raise ValueError(f"spines must be at least 0, not {self.spines}")
        if self.spines == 0 and self.leaves > 1:
            raise ValueError(f"spines must be at least 1 to join {self.leaves} leaves, not 0")
        if self.hosts_per_leaf + self.spines > MAX_SWITCH_PORTS:
            raise ValueError(
                f"hosts_per_leaf ({self.hosts_per_leaf}) and spines ({self.spines}) need "
                f"{self.hosts_per_leaf + self.spines} ports on a leaf, which has at most {MAX_SWITCH_PORTS}"
            )

    @property
    def hosts(self) -> int:
        return self.leaves * self.hosts_per_leaf

    @property
    def max_hops(self) -> int:
        """Links on the longest path from one host to another."""
        return 4 if self.leaves > 1 else 2

    @property
    def switches(self) -> Sequence[Switch]:
        """Plane by plane: the leaves, then the spines."""
        return _Computed(self.planes * (self.leaves + self.spines), self._switch_at)

    @property
    def links(self) -> Sequence[Link]:
        """Plane by plane: the links of the hosts, then those between leaves and spines."""
        return _Computed(self.planes * (self.hosts + self.leaves * self.spines), self._link_at)

    def switch(self, name: str) -> Switch:
        """The switch with a name such as "p0.leaf1"."""
        if match := re.fullmatch(r"p(\d+)\.(leaf|spine)(\d+)", name):
            plane, tier, index = int(match[1]), Tier(match[2]), int(match[3])
            if plane < self.planes and index < (self.leaves if tier is Tier.LEAF else self.spines):
                return self._switch(plane, tier, index)
        raise ValueError(f"there is no switch {name!r} in {self}")

    def locate(self, host: int) -> tuple[int, int]:
        """A host's leaf and its port on that leaf, which are the same in every plane."""
        if not 0 <= host < self.hosts:
            raise ValueError(f"host must be from 0 to {self.hosts - 1}, not {host}")
        return divmod(host, self.hosts_per_leaf)

    def hops(self, source: int, destination: int) -> int:
        """Links on a path between two hosts."""
        return 2 if self.locate(source)[0] == self.locate(destination)[0] else 4

    def neighbour(self, switch: Switch, port: int) -> Switch | int:
        """What a port leads to: a switch, or a host by its number."""
        if not 0 <= port < switch.ports:
            raise ValueError(f"the ports of {switch.name} are 0 to {switch.ports - 1}, not {port}")
        if switch.tier is Tier.SPINE:
            return self._switch(switch.plane, Tier.LEAF, port)
        if port < self.hosts_per_leaf:
            return switch.index * self.hosts_per_leaf + port
        return self._switch(switch.plane, Tier.SPINE, port - self.hosts_per_leaf)

    def host_ports(self, switch: Switch) -> range:
        """The ports that lead to hosts. They are always the lowest."""
        return range(self.hosts_per_leaf if switch.tier is Tier.LEAF else 0)

    def _switch(self, plane: int, tier: Tier, index: int) -> Switch:
        ports = self.hosts_per_leaf + self.spines if tier is Tier.LEAF else self.leaves
        return Switch(plane, tier, index, ports)

    def _switch_at(self, position: int) -> Switch:
        plane, index = divmod(position, self.leaves + self.spines)
        if index < self.leaves:
            return self._switch(plane, Tier.LEAF, index)
        return self._switch(plane, Tier.SPINE, index - self.leaves)

    def _link_at(self, position: int) -> Link:
        plane, index = divmod(position, self.hosts + self.leaves * self.spines)

        def end(tier: Tier, number: int, port: int) -> Attachment:
            return Attachment(self._switch(plane, tier, number).name, port)

        if index < self.hosts:
            return Link(Attachment(f"h{index}", plane), end(Tier.LEAF, *self.locate(index)))
        leaf, spine = divmod(index - self.hosts, self.spines)
        return Link(end(Tier.LEAF, leaf, self.hosts_per_leaf + spine), end(Tier.SPINE, spine, leaf))


class _Computed(Sequence[_T]):
    """A sequence whose items are made on access."""

    def __init__(self, length: int, item: Callable[[int], _T]) -> None:
        self._positions = range(length)
        self._item = item

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> _T: ...
    @overload
    def __getitem__(self, index: slice) -> list[_T]: ...
    def __getitem__(self, index: int | slice) -> _T | list[_T]:
        if isinstance(index, slice):
            return [self._item(position) for position in self._positions[index]]
        return self._item(self._positions[index])
