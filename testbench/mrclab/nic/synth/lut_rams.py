"""Closes the gaps in LUT RAM.

Yosys cuts a table into cells of four bits before it knows which bits a reader uses, and a cell takes six LUTs
even for one of them.
"""

from collections import defaultdict

from mrclab.nic.synth.netlist import Netlist

_BITS = 4
_SHARED_PINS = ("WCK", "WRE", "WAD", "RAD")


def repack(netlist: Netlist) -> None:
    """Among cells that are written and read together, and have no initial contents."""
    groups = defaultdict(list)
    for name in netlist.of_type("TRELLIS_DPR16X4"):
        parameters, pins = netlist.cells[name]["parameters"], netlist.cells[name]["connections"]
        if set(parameters.get("INITVAL", "0")) == {"x"}:
            groups[repr((parameters, [pins[pin] for pin in _SHARED_PINS]))].append(name)

    for names in groups.values():
        cells = {name: netlist.cells[name] for name in names}
        used = [
            (written, read)
            for cell in cells.values()
            for written, read in zip(cell["connections"]["DI"], cell["connections"]["DO"], strict=True)
            if netlist.loads[read]
        ]
        if len(used) > _BITS * (len(names) - 1):
            continue
        for name in names:
            netlist.remove(name)
        used += [("x", netlist.new_net(names[0])) for _ in range(-len(used) % _BITS)]
        for name, start in zip(names, range(0, len(used), _BITS), strict=False):
            written, read = zip(*used[start : start + _BITS], strict=True)
            cells[name]["connections"] |= {"DI": list(written), "DO": list(read)}
            netlist.insert(name, cells[name])
