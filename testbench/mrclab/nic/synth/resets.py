"""Puts large resets on the ECP5's global network, as nextpnr does only with clocks.

In general routing, each load of such a net costs the router a search of most of the chip, and whenever it
rips up a trunk it does hundreds of them again.
"""

from collections import defaultdict
from itertools import count
from typing import Any

MANY_LOADS = 256


def promote(module: dict[str, Any]) -> None:
    """Give a buffer to each net that resets many flip-flops, in a module of a Yosys JSON netlist."""
    cells, nets = module["cells"], module["netnames"]
    loads = defaultdict(list)
    for cell in cells.values():
        if cell["type"] == "TRELLIS_FF":
            for bit in cell["connections"].get("LSR", ()):
                if isinstance(bit, int):  # a constant is a string
                    loads[bit].append(cell["connections"])

    used = [bit for net in nets.values() for bit in net["bits"] if isinstance(bit, int)]
    unused = count(max(used) + 1)
    for source, flip_flops in loads.items():
        if len(flip_flops) < MANY_LOADS:
            continue
        buffered = next(unused)
        nets[f"global_reset{source}"] = {"bits": [buffered]}
        cells[f"global_reset{source}_buffer"] = {
            "type": "DCCA",
            "port_directions": {"CLKI": "input", "CLKO": "output"},
            "connections": {"CLKI": [source], "CLKO": [buffered]},
        }
        for connections in flip_flops:
            connections["LSR"] = [buffered]
