"""The steps of a build. Each works in a directory that it is given, and leaves its log there."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrclab.build.cache import OnBuild, cached
from mrclab.errors import LabError
from mrclab.synth import resets
from mrclab.synth.report import Clock, Usage
from mrclab.synth.tools import Tools

NETLIST, YOSYS_LOG = "netlist.json", "yosys.log"

_READERS = {".il": "read_rtlil", ".v": "read_verilog -sv", ".sv": "read_verilog -sv"}
# Yosys's own script makes every path as short as the longest can be. This one allows 11 ns of logic, which
# suits a clock of 40 MHz, and maps three times over. That saves 4 % of the LUTs.
_MAPPING = "&scorr;&sweep;&dc2" + ";&st;&dch;&if -W 300 -D 11000 -C 16 -F 2 -A 3;&mfs -F 200 -L 1 -e" * 3
_DEVICES = {"LFE5U": "--", "LFE5UM": "--um-", "LFE5UM5G": "--um5g-"}
_CELLS = {
    "luts": "TRELLIS_COMB",  # with those of carry chains and LUT RAM
    "flip_flops": "TRELLIS_FF",
    "block_rams": "DP16KD",
    "multipliers": "MULT18X18D",
}


@dataclass(frozen=True)
class Device:
    part: str
    """Such as LFE5UM-45F."""
    package: str
    """As in the part's number: BG381."""
    speed: str

    def options(self) -> list[str]:
        family, size = self.part.split("-")
        package = self.package.replace("BG", "CABGA").replace("MG", "CSFBGA")
        return [f"{_DEVICES[family]}{size.removesuffix('F')}k", "--package", package, "--speed", self.speed]


@dataclass(frozen=True, kw_only=True)
class Design:
    sources: Mapping[str, str]
    """The text of each file, in Verilog (.v, .sv) or RTLIL (.il)."""
    top: str
    device: Device
    clocks: Mapping[str, int]
    """The frequency in Hz that each clock must reach, by the name of a net of the top module."""
    pins: str | None = None
    """An LPF file. Without one the design is a block, which has a size and a speed but no bitstream."""
    # Wide LUTs are faster and much larger, and so are comparisons on carry chains.
    synth_options: tuple[str, ...] = ("-nowidelut", "-cmp2softlogic")
    nextpnr_options: tuple[str, ...] = ()


def synthesize(tools: Tools, design: Design, on_build: OnBuild | None = None) -> Path:
    """The netlist, with Yosys's log beside it. Both are cached by what went into them."""
    script = [f"{_READERS[Path(name).suffix]} {name}" for name in design.sources]
    script.append(f"scratchpad -set abc9.script +{_MAPPING.replace(' ', ',')}")
    script.append(f"synth_ecp5 {' '.join(design.synth_options)} -top {design.top} -json {NETLIST}")

    def build(directory: Path) -> None:
        for name, text in design.sources.items():
            (directory / name).write_text(text)
        tools.yosys.run("-p", "; ".join(script), log=directory / YOSYS_LOG)
        for name in design.sources:
            (directory / name).unlink()

    key = [tools.yosys.program.name, tools.yosys.version, *script, *design.sources.values()]
    return cached("netlist", key, build, on_build) / NETLIST


def pack(tools: Tools, design: Design, netlist: Path, directory: Path) -> dict[str, Usage]:
    """What the design takes of the device. It is known without placing, and may be more than there is."""
    cells = _nextpnr(tools, design, netlist, directory / "pack.log", "--pack-only")["utilization"]
    return {name: Usage(cells[cell]["used"], cells[cell]["available"]) for name, cell in _CELLS.items()}


def place_and_route(
    tools: Tools, design: Design, netlist: Path, directory: Path, seed: int, bitstream: Path | None = None
) -> dict[str, Clock]:
    """Each clock's speed. The `bitstream` is written only if all are fast enough."""
    with _scratch(directory / "routed.config", directory / "routed.bit") as (routed, bits):
        options = [
            "--seed",
            str(seed),
            "--timing-allow-fail",
            *(("--textcfg", routed.name) if bitstream else ()),
        ]
        timed = _nextpnr(tools, design, netlist, directory / f"seed{seed}.log", *options)["fmax"]
        clocks = _clocks(design, netlist, timed)
        if bitstream and all(clock.met for clock in clocks.values()):
            tools.ecppack.run("--compress", routed.name, bits.name, log=directory / "ecppack.log")
            shutil.move(bits, bitstream)
    return clocks


def _nextpnr(tools: Tools, design: Design, netlist: Path, log: Path, *options: str) -> dict[str, Any]:
    names = (NETLIST, "pins.lpf", "nextpnr.json")
    with _scratch(*(log.with_name(name) for name in names)) as (copy, pins, report):
        content = json.loads(netlist.read_text())
        if design.pins is None:
            constraints = ["--out-of-context", "--freq", str(max(design.clocks.values()) / 1e6)]
        else:
            resets.promote(content["modules"][design.top])
            pins.write_text(design.pins)
            constraints = ["--lpf", pins.name]
        copy.write_text(json.dumps(content))
        files = ["--json", copy.name, "--report", report.name]
        tools.nextpnr.run(
            *design.device.options(), *files, *constraints, *design.nextpnr_options, *options, log=log
        )
        return json.loads(report.read_text())


def _clocks(design: Design, netlist: Path, timed: Mapping[str, Any]) -> dict[str, Clock]:
    """nextpnr knows a clock by any one of its net's names, to which it adds those of its buffers."""
    nets = json.loads(netlist.read_text())["modules"][design.top]["netnames"]
    wanted = {tuple(nets[name]["bits"]): name for name in design.clocks if name in nets}
    achieved = {}
    for net, timing in timed.items():
        alias = net.removeprefix("$glbnet$").removesuffix("$TRELLIS_IO_IN")
        name = wanted.get(tuple(nets[alias]["bits"])) if alias in nets else None
        if name is None:
            raise LabError(f"nextpnr timed {net}, which is none of the design's clocks")
        achieved[name] = timing["achieved"]
    if untimed := design.clocks.keys() - achieved.keys():
        raise LabError(f"nextpnr did not time {', '.join(sorted(untimed))}")
    return {name: Clock(hz / 1e6, achieved[name]) for name, hz in design.clocks.items()}


@contextmanager
def _scratch(*files: Path) -> Iterator[tuple[Path, ...]]:
    try:
        yield files
    finally:
        for file in files:
            file.unlink(missing_ok=True)
