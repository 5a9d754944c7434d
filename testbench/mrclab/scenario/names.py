"""Names: those of hosts and switches, looked up in the topology, and the ids of entries."""

import re
from collections import Counter
from collections.abc import Sequence

from mrc_host.fabric.topology import LeafSpine, Switch
from mrclab.scenario.invalid import Invalid, nearest, quoted

Node = Switch | int
"""A switch, or a host by its number."""


def name_of(node: Node) -> str:
    return f"h{node}" if isinstance(node, int) else node.name


def find_host(topology: LeafSpine, name: str) -> int:
    match = re.fullmatch(r"h([0-9]+)", name.lower())
    if match and int(match[1]) < topology.hosts:
        return int(match[1])
    last = topology.hosts - 1
    number = re.search(r"[0-9]+", name)
    guess = min(int(number[0]), last) if number else 0
    raise Invalid(f"there is no host {quoted(name)} among h0 to h{last}; did you mean 'h{guess}'?")


def find_switch(topology: LeafSpine, name: str) -> Switch:
    try:
        return topology.switch(name.lower())
    except ValueError:
        hint = nearest(name, (switch.name for switch in topology.switches), always=True)
        upper = f", {topology.spines} spines and {topology.cores} cores"
        raise Invalid(
            f"there is no switch {quoted(name)} in {topology.planes} plane(s) of {topology.leaves} leaves"
            f"{upper if topology.cores else f' and {topology.spines} spines'}; {hint}"
        ) from None


def find_node(topology: LeafSpine, name: str) -> Node:
    return find_host(topology, name) if name[0] in "hH0123456789" else find_switch(topology, name)


def entry_ids(given: Sequence[str | None], stems: Sequence[str]) -> list[str]:
    """Each entry's own id, or else its stem, followed by its position where that is needed to differ."""
    taken: set[str] = set()
    for index, name in enumerate(given):
        if name in taken:
            raise Invalid(f"an earlier entry already has the id {quoted(name)}", index, "id")
        if name:
            taken.add(name)
    uses = Counter(stem for name, stem in zip(given, stems, strict=True) if not name)
    ids = []
    for index, (name, stem) in enumerate(zip(given, stems, strict=True)):
        if not name:
            name = stem if uses[stem] == 1 and stem not in taken else f"{stem}{index}"
            while name in taken:
                name += "_"
            taken.add(name)
        ids.append(name)
    return ids
