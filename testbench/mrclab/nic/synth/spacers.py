"""Thins out modules that have more wires than the ECP5 can route in their own area.

nextpnr's placers know nothing of congestion. So while they work, each cell of such a module has an unused LUT
tied to its nets, which takes room beside it. The router never sees those.
"""

from collections.abc import Iterator, Sequence
from typing import Any

_NAME = "$spacer"
_INPUTS = "ABCD"


def add(module: dict[str, Any], prefixes: Sequence[str]) -> None:
    """For the cells of a Yosys JSON netlist whose names begin so."""
    cells = module["cells"]
    stored = {cell["connections"]["Q"][0] for cell in cells.values() if cell["type"] == "TRELLIS_FF"}
    crowded = [cell for name, cell in cells.items() if name.startswith(tuple(prefixes))]
    for number, nets in enumerate(nets for cell in crowded for nets in _ties(cell, stored)):
        tied = [net for net in nets if isinstance(net, int)] + ["0"] * len(_INPUTS)  # a constant is a string
        cells[f"{_NAME}{number}"] = {
            "type": "LUT4",
            "parameters": {"INIT": "0110100110010110"},
            "port_directions": dict.fromkeys(_INPUTS, "input"),
            "connections": {port: [net] for port, net in zip(_INPUTS, tied, strict=False)},
        }


def remove(module: dict[str, Any]) -> None:
    module["cells"] = {name: cell for name, cell in module["cells"].items() if not name.startswith(_NAME)}


def _ties(cell: dict[str, Any], stored: set[int]) -> Iterator[list[int | str]]:
    """The nets of each of a cell's spacers."""
    pins = cell["connections"]
    match cell["type"]:
        case "LUT4":
            yield [pins[port][0] for port in "ZDCB"]
        case "TRELLIS_DPR16X4":
            for bit in range(4):
                yield [pins["DI"][bit], pins["DO"][bit], pins["DO"][bit ^ 1], pins["DI"][bit ^ 1]]
        case "TRELLIS_FF" if pins["DI"][0] in stored:  # any other sits with the cell that feeds it
            yield [pins["DI"][0], pins["Q"][0]]
