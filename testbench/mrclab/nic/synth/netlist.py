"""A module of a Yosys JSON netlist, with an index that follows its edits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from mrclab.nic.synth import logic
from mrclab.nic.synth.logic import Bit, Function

LUT_PINS = "ABCD"
_OUTSIDE = ""


class Netlist:
    def __init__(self, module: dict[str, Any]) -> None:
        self.cells: dict[str, Any] = module["cells"]
        self.driver: dict[int, str] = {}
        self.loads: defaultdict[int, set[str]] = defaultdict(set)
        """The names of the cells that read each net. A port of the module counts as one."""
        self._nets = module["netnames"]
        for name in self.cells:
            self._index(name)
        for port in module["ports"].values():
            for bit in port["bits"]:
                self.loads[bit].add(_OUTSIDE)
        named = (bit for net in self._nets.values() for bit in net["bits"])
        self._unused = count(1 + max(bit for bit in (*named, *self.driver) if isinstance(bit, int)))

    def of_type(self, kind: str) -> list[str]:
        return [name for name, cell in self.cells.items() if cell["type"] == kind]

    def is_a(self, name: str | None, kind: str) -> bool:
        return name in self.cells and self.cells[name]["type"] == kind

    def pin(self, name: str, pin: str) -> Any:
        """An output that is left open gives a net that nothing reads."""
        return (self.cells[name]["connections"].get(pin) or [next(self._unused)])[0]

    def function(self, lut: str) -> Function:
        return logic.of_table(self.cells[lut]["parameters"]["INIT"], [self.pin(lut, pin) for pin in LUT_PINS])

    def new_net(self, name: str) -> int:
        net = next(self._unused)
        self._nets[f"{name}${net}"] = {"bits": [net]}
        return net

    def insert(self, name: str, cell: dict[str, Any]) -> None:
        assert name not in self.cells
        self.cells[name] = cell
        self._index(name)

    def add(
        self, name: str, kind: str, inputs: Mapping[str, Bit], outputs: Mapping[str, Bit], **parameters: str
    ) -> None:
        cell = {
            "type": kind,
            "parameters": parameters,
            "attributes": {},
            "port_directions": dict.fromkeys(inputs, "input") | dict.fromkeys(outputs, "output"),
            "connections": {pin: [bit] for pin, bit in {**inputs, **outputs}.items()},
        }
        self.insert(name, cell)

    def add_lut(self, name: str, function: Function, output: int) -> None:
        pins = lut_pins(function)
        inputs = dict(zip(LUT_PINS, pins, strict=True))
        self.add(name, "LUT4", inputs, {"Z": output}, INIT=logic.table_of(function, pins))

    def remove(self, name: str) -> None:
        for net, is_output in self._nets_of(name):
            if is_output:
                del self.driver[net]
            else:
                self.loads[net].discard(name)
        del self.cells[name]

    def _index(self, name: str) -> None:
        for net, is_output in self._nets_of(name):
            if is_output:
                self.driver[net] = name
            else:
                self.loads[net].add(name)

    def _nets_of(self, name: str) -> Iterator[tuple[int, bool]]:
        cell = self.cells[name]
        for pin, bits in cell["connections"].items():
            yield from (
                (bit, cell["port_directions"][pin] == "output") for bit in bits if isinstance(bit, int)
            )


def lut_pins(*functions: Function) -> list[Bit]:
    """Their nets on a LUT's last pins, which are its fastest. The device ties an unused pin high."""
    nets = sorted(logic.support(*functions))
    return [*["1"] * (len(LUT_PINS) - len(nets)), *nets]
