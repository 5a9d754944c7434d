"""A whole build, and its verdict."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from mrclab.nic.synth import flow
from mrclab.nic.synth.report import Placement, Report
from mrclab.nic.synth.tools import ToolError, Tools


def build(
    tools: Tools,
    name: str,
    design: flow.Design,
    directory: Path,
    seeds: Sequence[int],
    say: Callable[[str], None],
) -> Report:
    """Without seeds, only the size. `name`.bit is the first seed's, and stays only if no seed fails."""
    netlist = flow.synthesize(tools, design, lambda _: say(f"Synthesizing with {tools.yosys.program.name}"))
    shutil.copyfile(netlist.with_name(flow.YOSYS_LOG), directory / flow.YOSYS_LOG)
    say("Packing")
    report = Report(name, design.device.part, tools.versions(), flow.pack(tools, design, netlist, directory))
    if not report.ok or not seeds:
        return report

    bitstream = directory / f"{name}.bit"
    try:
        for seed in seeds:
            say(f"Placing and routing with seed {seed}; the log is {directory / f'seed{seed}.log'}")
            wanted = None if report.placements or design.pins is None else bitstream
            report.placements.append(_place(tools, design, netlist, directory, seed, wanted))
    finally:
        if not report.ok or len(report.placements) < len(seeds):
            bitstream.unlink(missing_ok=True)
    report.bitstream = bitstream.name if bitstream.exists() else None
    return report


def _place(
    tools: Tools, design: flow.Design, netlist: Path, directory: Path, seed: int, bitstream: Path | None
) -> Placement:
    try:
        return Placement(seed, flow.place_and_route(tools, design, netlist, directory, seed, bitstream))
    except ToolError as error:
        if error.reason is None:
            raise
        return Placement(seed, {}, error.reason)
