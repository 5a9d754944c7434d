"""The longest path into each block of a flat netlist for the 7 series, by the delays of its cells alone."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from mrclab.nic.synth import series7

OUTPUTS = "(outputs)"
"""Stands for a block where a path ends at a port."""
OWN = "(top)"

_LEFT_OPEN = ("idle", "alarm", "alarm_set")
"""Only a simulator reads these ports."""
_LEVELS = 2


@dataclass(frozen=True)
class LongestPath:
    block: str
    ns: float
    luts: int
    start: str
    end: str


class _Arrival(NamedTuple):
    ps: int
    start: str
    luts: int


def longest_paths(module: Mapping[str, Any]) -> list[LongestPath]:
    """In a module of Yosys's JSON, the longest first. Its inputs change with the clock."""
    names = _net_names(module)
    arrivals = _arrivals(module, names)
    worst: dict[str, tuple[int, str, _Arrival]] = {}
    for block, end, arcs in _ends(module, names):
        for net, setup in arcs:
            if arrival := arrivals.get(net):
                found = arrival.ps + setup, end, arrival
                worst[block] = max(worst.get(block, found), found)
    paths = [LongestPath(block, ps / 1000, at.luts, at.start, end) for block, (ps, end, at) in worst.items()]
    return sorted(paths, key=lambda path: (-path.ns, path.block))


def _net_names(module: Mapping[str, Any]) -> dict[int, str]:
    """Of a net's names, the one that is deepest in the hierarchy tells most."""
    public = [name for name in module["netnames"] if not name.startswith("$")]
    public.sort(key=lambda name: ("$" in name, -name.count("."), len(name)))
    return {net: name for name in reversed(public) for net in module["netnames"][name]["bits"]}


def _label(name: str, cell: series7.Cell, names: Mapping[int, str]) -> str:
    """Yosys names a DSP after its operator, as in $flatten\\a.\\b.$mul$file.sv:7$9."""
    if series7.is_flip_flop(cell["type"]) and cell["connections"]["Q"][0] in names:
        return names[cell["connections"]["Q"][0]]
    plain = name.removeprefix("$flatten").replace("\\", "")
    return re.sub(r"\$.*", cell["type"], plain)


def _arrivals(module: Mapping[str, Any], names: Mapping[int, str]) -> dict[int, _Arrival]:
    """When each net is steady. A constant has no entry."""
    arrivals = {
        net: _Arrival(0, name, 0)
        for name, port in module["ports"].items()
        if port["direction"] == "input"
        for net in port["bits"]
    }
    drivers = {}
    for name, cell in module["cells"].items():
        label, is_lut = _label(name, cell, names), cell["type"].startswith("LUT")
        for pin, nets in cell["connections"].items():
            if cell.get("port_directions", {}).get(pin) == "output":
                for bit, net in enumerate(nets):
                    drivers[net] = label, is_lut, *series7.delays(cell, pin, bit)

    order = TopologicalSorter({net: [source for source, _ in arcs] for net, (*_, arcs) in drivers.items()})
    for net in order.static_order():
        if net in drivers:
            label, is_lut, clocked, arcs = drivers[net]
            through = ((arrivals[source], ps) for source, ps in arcs if source in arrivals)
            later = (_Arrival(at.ps + ps, at.start, at.luts + is_lut) for at, ps in through)
            arrivals[net] = max([_Arrival(clocked, label, 0), *later])
    return arrivals


def _ends(module: Mapping[str, Any], names: Mapping[int, str]) -> Iterator[tuple[str, str, series7.Arcs]]:
    """Each with its block and its name."""
    for name, port in module["ports"].items():
        if port["direction"] == "output" and name not in _LEFT_OPEN:
            yield OUTPUTS, name, [(net, 0) for net in port["bits"]]
    for name, cell in module["cells"].items():
        if arcs := series7.setups(cell):
            label = _label(name, cell, names)
            yield ".".join(label.split(".")[:-1][:_LEVELS]) or OWN, label, arcs
