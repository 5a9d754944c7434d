"""The steps of a build. Each works in a directory that it is given, and leaves its log there."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from mrc_rtl.boards.board import Floorplan
from mrclab.build.cache import OnBuild, cached
from mrclab.errors import LabError
from mrclab.nic.synth import carries, floorplan, lut_rams, resets, spacers
from mrclab.nic.synth.netlist import Netlist
from mrclab.nic.synth.report import Clock, Usage
from mrclab.nic.synth.tools import Tools

NETLIST, YOSYS_LOG = "netlist.json", "yosys.log"

_READERS = {".il": "read_rtlil", ".v": "read_verilog -sv", ".sv": "read_verilog -sv"}
# Yosys's own script maps once. Two more rounds, each from the result of the last, save LUTs.
_MAPPING = "&scorr;&sweep;&dc2" + ";&st;&dch;&if -W 300 -C 16 -F 2 -A 3;&mfs -F 200 -L 1 -e" * 3
_SHIFTS = Path(__file__).with_name("shifts.v")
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
    floorplan: Floorplan | None = None
    crowded: tuple[str, ...] = ()
    """How the names of the cells begin that get `spacers`."""
    # Wide LUTs are faster and much larger, and so are comparisons on carry chains.
    synth_options: tuple[str, ...] = ("-nowidelut", "-cmp2softlogic")
    nextpnr_options: tuple[str, ...] = ()


def synthesize(tools: Tools, design: Design, on_build: OnBuild | None = None) -> Path:
    """The netlist, with Yosys's log beside it. Both are cached by what went into them."""
    script = [f"{_READERS[Path(name).suffix]} {name}" for name in design.sources]
    script.append(f"scratchpad -set abc9.script +{_MAPPING.replace(' ', ',')}")
    synth = f"synth_ecp5 {' '.join(design.synth_options)} -top {design.top}"
    script.append(f"{synth} -run :map_gates")
    script.append(f"techmap -map {_SHIFTS.name} t:$shr")
    script.append(f"{synth} -run map_gates: -json {NETLIST}")
    files = {**design.sources, _SHIFTS.name: _SHIFTS.read_text()}

    def build(directory: Path) -> None:
        for name, text in files.items():
            (directory / name).write_text(text)
        tools.yosys.run("-p", "; ".join(script), log=directory / YOSYS_LOG)
        for name in files:
            (directory / name).unlink()

    key = [tools.yosys.program.name, tools.yosys.version, *script, *files.values()]
    return cached("netlist", key, build, on_build) / NETLIST


def pack(tools: Tools, design: Design, netlist: Path, directory: Path) -> dict[str, Usage]:
    """What the design takes of the device. It is known without placing, and may be more than there is."""
    content = compacted(design, netlist)
    cells = _begin(tools, design, content, directory / "pack.log", "--pack-only")["utilization"]
    return {name: Usage(cells[cell]["used"], cells[cell]["available"]) for name, cell in _CELLS.items()}


def place_and_route(
    tools: Tools, design: Design, netlist: Path, directory: Path, seed: int, bitstream: Path | None = None
) -> dict[str, Clock]:
    """Each clock's speed. The `bitstream` is written only if all are fast enough."""
    log, content = directory / f"seed{seed}.log", compacted(design, netlist)
    clock_of = _clock_nets(design, content["modules"][design.top]["netnames"])
    names = ("placed.json", "clocks.sdc", "routed.config", "routed.bit")
    with _scratch(*(directory / name for name in names)) as (placed, periods, routed, bits):
        spacers.add(content["modules"][design.top], design.crowded)
        options = ["--seed", str(seed), "--timing-allow-fail", "--no-route", "--write", placed.name]
        _begin(tools, design, content, log, *options)

        # The placed netlist holds the seed and the other settings, but not the clocks' periods.
        content = _read(placed)
        spacers.remove(content["modules"]["top"])
        _keep_open_pins(content["modules"]["top"])
        periods.write_text(
            "".join(
                f"create_clock -period {1e9 / design.clocks[clock_of[net]]} [get_nets {{{net}}}]\n"
                for net in content["modules"]["top"]["netnames"]
                if net in clock_of
            )
        )
        options = ["--no-pack", "--no-place", "--sdc", periods.name]
        options += ["--textcfg", routed.name] if bitstream else []
        timed = _nextpnr(tools, design, content, log, *options, append=True)["fmax"]

        clocks = _clocks(design, clock_of, timed)
        if bitstream and all(clock.met for clock in clocks.values()):
            tools.ecppack.run("--compress", routed.name, bits.name, log=directory / "ecppack.log")
            shutil.move(bits, bitstream)
    return clocks


def _keep_open_pins(module: dict[str, Any]) -> None:
    """nextpnr forgets a pin that it reads without bits, and would then not tie a RAM's constant inputs."""
    for cell in module["cells"].values():
        cell["connections"] = {pin: bits or ["x"] for pin, bits in cell["connections"].items()}


def _read(netlist: Path) -> dict[str, Any]:
    return json.loads(netlist.read_text())


def compacted(design: Design, netlist: Path) -> dict[str, Any]:
    """The same logic in fewer of the device's LUTs."""
    content = _read(netlist)
    module = Netlist(content["modules"][design.top])
    lut_rams.repack(module)
    carries.tighten(module)
    return content


def _begin(tools: Tools, design: Design, content: dict[str, Any], log: Path, *options: str) -> dict[str, Any]:
    """nextpnr's report on a netlist that comes from Yosys."""
    with _scratch(log.with_name("pins.lpf")) as (pins,):
        if design.pins is None:
            constraints = ["--out-of-context", "--freq", str(max(design.clocks.values()) / 1e6)]
        else:
            resets.promote(content["modules"][design.top])
            if design.floorplan:
                floorplan.fix(content["modules"][design.top], design.floorplan)
            pins.write_text(design.pins)
            constraints = ["--lpf", pins.name]
        return _nextpnr(tools, design, content, log, *constraints, *design.nextpnr_options, *options)


def _nextpnr(
    tools: Tools, design: Design, content: dict[str, Any], log: Path, *options: str, append: bool = False
) -> dict[str, Any]:
    with _scratch(log.with_name(NETLIST), log.with_name("nextpnr.json")) as (copy, report):
        copy.write_text(json.dumps(content))
        files = ["--json", copy.name, "--report", report.name]
        tools.nextpnr.run(*design.device.options(), *files, *options, log=log, append=append)
        return _read(report)


def _clock_nets(design: Design, nets: Mapping[str, Any]) -> dict[str, str]:
    """nextpnr knows a clock by any one of its net's names, to which it adds those of its buffers."""
    wanted = {tuple(nets[name]["bits"]): name for name in design.clocks if name in nets}
    return {
        f"{prefix}{alias}{suffix}": wanted[bits]
        for alias, net in nets.items()
        if (bits := tuple(net["bits"])) in wanted
        for prefix, suffix in product(("", "$glbnet$"), ("", "$TRELLIS_IO_IN"))
    }


def _clocks(design: Design, clock_of: Mapping[str, str], timed: Mapping[str, Any]) -> dict[str, Clock]:
    if strangers := timed.keys() - clock_of.keys():
        raise LabError(f"nextpnr timed {min(strangers)}, which is none of the design's clocks")
    achieved = {clock_of[net]: timing["achieved"] for net, timing in timed.items()}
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
