"""Yosys's ECP5 netlist as Verilog that Verilator can run, cell by cell.

Yosys has no model of the block RAM or the multiplier. These cover the modes that it maps to, and refuse
others. A block RAM that is read while that address is written answers with junk, as the real one may.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from mrclab.nic.synth.netlist import Netlist

_OPEN = "x"
_PLAIN = {"CLKMUX": "CLK", "LSRMUX": "LSR", "SRMODE": "LSR_OVER_CE", "WCKMUX": "WCK", "WREMUX": "WRE"}
_PLAIN |= {"CLKAMUX": "CLKA", "CLKBMUX": "CLKB", "REGMODE_A": "NOREG", "REGMODE_B": "NOREG"}


def verilog(name: str, module: dict[str, Any]) -> str:
    """`module` is one of the JSON netlist's. It has one clock, `clk`."""
    ports, loads = module["ports"], Netlist(module).loads
    cells = [_Cell(index, each, loads) for index, each in enumerate(module["cells"].values())]
    lines = [f"module {name}({', '.join(ports)});"]
    lines += [f"{port['direction']} [{len(port['bits']) - 1}:0] {each};" for each, port in ports.items()]
    nets = {bit for cell in cells for bits in cell.pins.values() for bit in bits}
    nets |= {bit for port in ports.values() for bit in port["bits"]}
    lines += [f"logic n{bit};" for bit in sorted(bit for bit in nets if isinstance(bit, int))]
    for each, port in ports.items():
        sides = (_word(port["bits"]), each)
        lines.append("assign {} = {};".format(*(sides if port["direction"] == "input" else sides[::-1])))
    for cell in cells:
        lines += cell.behaviour()
    return "\n".join([*lines, "endmodule\n"])


def _word(bits: list[int | str]) -> str:
    names = (f"n{bit}" if isinstance(bit, int) else f"1'b{int(bit == '1')}" for bit in reversed(bits))
    return "{" + ", ".join(names) + "}"


class _Cell:
    def __init__(self, index: int, cell: dict[str, Any], loads: Mapping[int, set[str]]) -> None:
        self.pins, self._loads = cell["connections"], loads
        self._name, self._type = f"cell{index}", cell["type"]
        self._parameters = {name: value.strip() for name, value in cell["parameters"].items()}
        for name, value in _PLAIN.items():
            if self._parameters.get(name, value) != value:
                raise ValueError(f"no model of a {self._type} whose {name} is {self._parameters[name]}")

    def behaviour(self) -> Iterator[str]:
        models = {
            "$scopeinfo": lambda: iter(()),
            "LUT4": self._lut,
            "CCU2C": self._carry,
            "TRELLIS_FF": self._flip_flop,
            "TRELLIS_DPR16X4": self._lut_ram,
            "MULT18X18D": self._multiplier,
            "DP16KD": self._block_ram,
        }
        return models[self._type]()

    def _of(self, *pins: str) -> str:
        """The first is the lowest."""
        return _word([bit for pin in pins for bit in self.pins.get(pin) or ["0"]])

    def _bus(self, prefix: str, end: int, start: int = 0) -> list[str]:
        return [f"{prefix}{bit}" for bit in range(start, end)]

    def _table(self, parameter: str, *inputs: str) -> str:
        return f"1'(16'b{self._parameters[parameter]} >> {self._of(*inputs)})"

    def _drive(self, pin: str, value: str) -> Iterator[str]:
        if self.pins[pin] != [_OPEN]:
            yield f"assign {self._of(pin)} = {value};"

    def _lut(self) -> Iterator[str]:
        yield f"assign {self._of('Z')} = {self._table('INIT', *'ABCD')};"

    def _carry(self) -> Iterator[str]:
        carry = self._of("CIN")
        for half in "01":
            inputs = [pin + half for pin in "ABCD"]
            propagates, generates = (self._table(f"INIT{half}", *inputs[:count]) for count in (4, 2))
            adds = f"1'b{int(self._parameters[f'INJECT1_{half}'] == 'NO')}"
            yield from self._drive(f"S{half}", f"{propagates} ^ ({adds} & {carry})")
            carry = f"({propagates} ? {carry} : {adds} & {generates})"
        yield from self._drive("COUT", carry)

    def _flip_flop(self) -> Iterator[str]:
        q, reset = self._of("Q"), int(self._parameters["REGSET"] == "SET")
        enable = {"1": "1", "CE": self._of("CE"), "INV": f"!{self._of('CE')}"}[self._parameters["CEMUX"]]
        yield f"initial {q} = {reset};"
        yield f"always @(posedge clk) if ({self._of('LSR')}) {q} <= {reset};"
        yield f"    else if ({enable}) {q} <= {self._of('DI')};"

    def _lut_ram(self) -> Iterator[str]:
        yield f"logic [3:0] {self._name} [16];"
        yield f"always @(posedge clk) if ({self._of('WRE')})"
        yield f"    {self._name}[{self._of('WAD')}] <= {self._of('DI')};"
        yield f"assign {self._of('DO')} = {self._name}[{self._of('RAD')}];"

    def _multiplier(self) -> Iterator[str]:
        if self.pins["SIGNEDA"] + self.pins["SIGNEDB"] != ["0", "0"]:
            raise ValueError("no model of a signed MULT18X18D")
        a, b, product = (self._of(*self._bus(*bus)) for bus in (("A", 18), ("B", 18), ("P", 36)))
        yield f"assign {product} = {a} * {b};"

    def _is_read(self, port: str) -> bool:
        return any(self._loads[bit] for pin in self._bus(f"DO{port}", 18) for bit in self.pins.get(pin, ()))

    def _block_ram(self) -> Iterator[str]:
        """One port writes, and it or the other reads. At 36 bits, each uses the data pins of both."""
        width = int(self._parameters["DATA_WIDTH_A"], 2)
        write, other = "BA" if self.pins["WEA"] == ["0"] else "AB"
        read = write if self.pins[f"CE{other}"] == ["0"] else other
        if width != int(self._parameters["DATA_WIDTH_B"], 2) or self.pins[f"WE{other}"] != ["0"]:
            raise ValueError("no model of a DP16KD with two widths or two writers")
        if width < 36 and read != write and self._is_read(write):
            raise ValueError("no model of a DP16KD with two readers")
        if read == write and self._parameters[f"WRITEMODE_{write}"] != "NORMAL":
            raise ValueError("no model of a DP16KD port that reads while it writes")
        if self.pins[f"RST{read}"] != ["0"]:
            raise ValueError("no model of a DP16KD with a reset")
        lowest = width.bit_length() - 1
        written, wanted = (self._of(*self._bus(f"AD{port}", 14, lowest)) for port in (write, read))
        data_in, data_out = (
            self._bus(f"{pins}A", 18) + self._bus(f"{pins}B", 18)
            if width == 36
            else self._bus(pins + port, width)
            for pins, port in (("DI", write), ("DO", read))
        )
        # From 18 bits up, the low address pins enable 9 bits each.
        lanes = [f"AD{write}{bit // 9}" if width >= 18 else f"WE{write}" for bit in range(width)]
        mask = f"({self._of(f'CE{write}')} & {self._of(f'WE{write}')} ? {self._of(*lanes)} : {width}'b0)"
        ram = self._name
        yield f"logic [{width - 1}:0] {ram} [{1 << 14 - lowest}];"
        yield "always @(posedge clk)"
        yield f"    {ram}[{written}] <= {ram}[{written}] & ~{mask} | {self._of(*data_in)} & {mask};"
        yield f"always @(posedge clk) if ({self._of(f'CE{read}')} & !{self._of(f'WE{read}')})"
        yield f"    {self._of(*data_out)} <= {ram}[{wanted}] ^ ({wanted} == {written} ? {mask} : {width}'b0);"
