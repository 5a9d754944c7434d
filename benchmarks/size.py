"""The core's size: on an ECP5 after packing, and on UltraScale+ as Yosys estimates it."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from amaranth import Fragment, Shape

from benchmarks.figure import Figure, at_most
from mrc_rtl import export
from mrc_rtl.config import PROFILES, NicConfig
from mrc_rtl.nic import Nic
from mrclab.build.cache import cached
from mrclab.build.design import NicDesign
from mrclab.nic.synth import flow
from mrclab.nic.synth.tools import Tools

ECP5_BUDGET = 35_000
"""With the shell's 3,000 and the placer's spacers, that is about 95 % of an LFE5UM-45F."""
ULTRASCALE_BUDGET = 60_000

_XILINX = f"synth_xilinx -family xcup -flatten -noiopad -noclkbuf -nowidelut -uram -top {export.TOP}"
_LOGIC = ("INV", *(f"LUT{inputs}" for inputs in range(1, 7)))
_LUT_RAMS = {"RAM32M16": 8, "RAM64M8": 8, "RAM32X16DR8": 8, "RAM64X8SW": 8, "RAM32M": 4, "RAM64M": 4}
_LUT_RAMS |= {"RAM64X1D": 2, "RAM128X1D": 4, "RAM256X1D": 8, "SRL16E": 1, "SRLC32E": 1}
_OTHERS = ("CARRY4", "DSP48E2", "FDRE", "FDSE", "RAMB18E2", "RAMB36E2", "URAM288", "$scopeinfo")


def fpga_core() -> flow.Design:
    profile = PROFILES["fpga"]
    return flow.Design(
        sources={"nic.v": NicDesign(profile.config).verilog()},
        top=export.TOP,
        device=flow.Device("LFE5UM-45F", "BG381", "8"),
        clocks={"clk": profile.clock_hz},
    )


def ecp5() -> Iterator[Figure]:
    tools, design = Tools.find(), fpga_core()
    netlist = flow.synthesize(tools, design)
    with TemporaryDirectory() as directory:
        size = flow.pack(tools, design, netlist, Path(directory))
    yield at_most("the fpga profile's LUTs on an ECP5", size.pop("luts").used, ECP5_BUDGET, "{:,}")
    yield Figure(
        "  and", ", ".join(f"{usage.used:,} {name.replace('_', ' ')}" for name, usage in size.items())
    )
    log = netlist.with_name(flow.YOSYS_LOG).read_text()
    in_flip_flops = re.findall(r"using FF mapping for memory (\S+)\.memory\d*$", log, re.MULTILINE)
    yield Figure(
        "  tables that did not become RAM", ", ".join(in_flip_flops) or "none", "none", not in_flip_flops
    )


def ultrascale() -> Iterator[Figure]:
    logic = {}
    for qps in (256, 16, 1024):
        cells = _ultrascale_cells(replace(PROFILES["100g"].config, qps=qps))
        if unknown := cells.keys() - {*_LOGIC, *_LUT_RAMS, *_OTHERS}:
            raise RuntimeError(f"The estimate does not know what {', '.join(unknown)} takes")
        logic[qps] = sum(cells.get(cell, 0) for cell in _LOGIC)
        in_ram = sum(cells.get(cell, 0) * luts for cell, luts in _LUT_RAMS.items())
        if qps == 256:
            yield at_most("100g with 256 QPs, estimated LUTs", logic[qps] + in_ram, ULTRASCALE_BUDGET, "{:,}")
        others = ", ".join(f"{cells[cell]:,} {cell}" for cell in _OTHERS[:-1] if cell in cells)
        yield Figure(f"{qps} QPs", f"{logic[qps]:,} LUTs of logic, {in_ram:,} of RAM, {others}")
    yield at_most("growth of logic from 16 QPs to 1,024", logic[1024] / logic[16] - 1, 0.15, "{:.1%}")


def state() -> Iterator[Figure]:
    for name, profile in PROFILES.items():
        base = replace(profile.config, qps=256, contexts=64)
        bits = _ram_bits(base)
        for_qp = (_ram_bits(replace(base, qps=512)) - bits) / 256 / 8
        what = f"{name}: bytes of RAM for each further"
        if name == "100g":
            yield at_most(f"{what} QP", for_qp, 2000, "{:,.0f}")
        else:
            yield Figure(f"{what} QP", f"{for_qp:,.0f}")
        for_context = (_ram_bits(replace(base, contexts=128)) - bits) / 64 / 8
        yield Figure(f"{what} peer context", f"{for_context:,.0f}")


def _ultrascale_cells(config: NicConfig) -> dict[str, int]:
    yosys, verilog = Tools.find().yosys, NicDesign(config).verilog()
    script = f"read_verilog -sv nic.v; {_XILINX}; tee -q -o cells.json stat -json"

    def build(directory: Path) -> None:
        (directory / "nic.v").write_text(verilog)
        yosys.run("-q", "-p", script, log=directory / flow.YOSYS_LOG)
        (directory / "nic.v").unlink()

    statistics = cached("estimate", [yosys.version, script, verilog], build, None) / "cells.json"
    cells: dict[str, int] = json.loads(statistics.read_text())["design"]["num_cells_by_type"]
    return cells


def _ram_bits(config: NicConfig) -> int:
    """With each reader's copy of a table."""
    fragments, bits = [Fragment.get(Nic(config), None)], 0
    while fragments:
        for child, name, _ in fragments.pop().subfragments:
            fragments.append(child)
            if name == "memory":
                bits += Shape.cast(child._data.shape).width * child._data.depth
    return bits
