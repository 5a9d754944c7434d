"""The cells of Xilinx's 7 series: their delays in picoseconds, and what they take of a device.

The delays of LUTs, wide multiplexers and carry chains are Project X-Ray's for an Artix-7, as Yosys's
cells_sim.v lists them. Those of registers, RAMs and DSPs are approximate.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Cell = Mapping[str, Any]
"""As in Yosys's JSON."""
Arcs = list[tuple[Any, int]]
"""Nets, each with its delay to one output."""

_LUT_PINS = (642, 631, 472, 407, 238, 127)
"""A smaller LUT uses the last of them."""
_GATES = {
    **{f"LUT{size}": {f"I{pin}": ps for pin, ps in enumerate(_LUT_PINS[-size:])} for size in range(1, 7)},
    "INV": {"I": 127},
    "MUXF7": {"I0": 217, "I1": 223, "S": 296},
    "MUXF8": {"I0": 104, "I1": 94, "S": 273},
}
# For each bit of an output, from each bit of an input.
_CARRY: dict[str, list[dict[str, tuple[int, ...]]]] = {
    "O": [
        {"CYINIT": (482,), "CI": (222,), "S": (223,)},
        {"CYINIT": (598,), "CI": (334,), "S": (400, 205), "DI": (407,)},
        {"CYINIT": (584,), "CI": (239,), "S": (523, 558, 226), "DI": (556, 537)},
        {"CYINIT": (642,), "CI": (313,), "S": (582, 618, 330, 227), "DI": (615, 596, 438)},
    ],
    "CO": [
        {"CYINIT": (536,), "CI": (271,), "S": (340,), "DI": (379,)},
        {"CYINIT": (494,), "CI": (157,), "S": (433, 469), "DI": (465, 445)},
        {"CYINIT": (592,), "CI": (228,), "S": (512, 548, 292), "DI": (540, 520, 356)},
        {"CYINIT": (580,), "CI": (114,), "S": (508, 528, 378, 380), "DI": (526, 507, 398, 385)},
    ],
}
_FLIP_FLOP, _BLOCK_RAM, _LUT_RAM = 303, 2454, 1153
_LUT_RAM_ADDRESS = (*_LUT_PINS, 127, 127)
# From the clock, by the last register before the output; and from a pin, unless one of those is in its way.
_DSP_CLOCK = {"PREG": 434, "MREG": 1671}
_DSP_WITHOUT_THOSE = 2952
_DSP_PINS = {
    "A": (2823, {"AREG", "MREG", "PREG"}),
    "B": (2690, {"BREG", "MREG", "PREG"}),
    "C": (1325, {"CREG", "PREG"}),
    "PCIN": (1107, {"PREG"}),
}
_SETUP, _OTHER_SETUP = {"D": 0, "CE": 109, "R": 404, "S": 404}, 500
# Any other RAM or shift register is one LUT.
_LUTS_AS_RAM = dict.fromkeys(("RAM32M", "RAM64M", "RAM128X1D", "RAM256X1S"), 4)
_LUTS_AS_RAM |= dict.fromkeys(("RAM32X1D", "RAM64X1D", "RAM128X1S"), 2)


def is_flip_flop(kind: str) -> bool:
    return kind.startswith("FD")


def _is_lut_ram(kind: str) -> bool:
    return kind.startswith(("RAM", "SRL")) and not kind.startswith("RAMB")


def delays(cell: Cell, output: str, bit: int) -> tuple[int, Arcs]:
    """To one bit of an output: from the clock, and from the inputs that reach it in the same cycle."""
    kind, pins = cell["type"], cell["connections"]
    if kind in _GATES:
        return 0, [(pins[pin][0], ps) for pin, ps in _GATES[kind].items() if pin in pins]
    if kind == "CARRY4":
        rows = _CARRY[output][bit].items()
        return 0, [arc for pin, row in rows for arc in zip(pins.get(pin, ()), row, strict=False)]
    if _is_lut_ram(kind):
        # DOA goes with ADDRA, and so on. The other kinds have the pins A and DPRA.
        shared = [net for pin, nets in pins.items() if pin.startswith(("A", "DPRA")) for net in nets]
        return _LUT_RAM, list(zip(pins.get(f"ADDR{output[-1]}", shared), _LUT_RAM_ADDRESS, strict=False))
    if kind.startswith("DSP"):
        used = {name for name, value in cell["parameters"].items() if name.endswith("REG") and int(value, 2)}
        open_pins = {pin: ps for pin, (ps, registers) in _DSP_PINS.items() if not registers & used}
        clocked = next((ps for register, ps in _DSP_CLOCK.items() if register in used), _DSP_WITHOUT_THOSE)
        return clocked, [(net, ps) for pin, ps in open_pins.items() for net in pins.get(pin, ())]
    return _FLIP_FLOP if is_flip_flop(kind) else _BLOCK_RAM if kind.startswith("RAMB") else 0, []


def setups(cell: Cell) -> Arcs:
    """The nets at which paths end in this cell, each with how long before the clock it must be steady."""
    if not cell["type"].startswith(("FD", "RAM", "SRL", "DSP")):
        return []
    inputs = [pin for pin, way in cell["port_directions"].items() if way == "input" and "CLK" not in pin]
    return [
        (net, _SETUP.get(pin, _OTHER_SETUP)) for pin in inputs for net in cell["connections"].get(pin, ())
    ]


@dataclass(frozen=True)
class Size:
    luts: int
    """Of logic."""
    luts_as_ram: int
    flip_flops: int
    ramb18: int
    ramb36: int
    dsps: int

    @classmethod
    def of(cls, cells: Counter[str]) -> "Size":
        return cls(
            luts=sum(count for kind, count in cells.items() if kind.startswith(("LUT", "INV"))),
            luts_as_ram=sum(
                count * _LUTS_AS_RAM.get(kind, 1) for kind, count in cells.items() if _is_lut_ram(kind)
            ),
            flip_flops=sum(count for kind, count in cells.items() if is_flip_flop(kind)),
            ramb18=cells["RAMB18E1"],
            ramb36=cells["RAMB36E1"],
            dsps=cells["DSP48E1"],
        )

    def __str__(self) -> str:
        return (
            f"{self.luts:,} LUTs of logic and {self.luts_as_ram:,} of RAM, {self.flip_flops:,} flip-flops, "
            f"{self.ramb18:,} RAMB18, {self.ramb36:,} RAMB36, {self.dsps:,} DSPs"
        )
