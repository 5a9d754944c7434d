"""The NIC's timing and size on the 7 series, without a board. The command's help describes timing.json."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mrc_rtl.export import TOP
from mrclab.build.cache import cached
from mrclab.build.design import NicDesign
from mrclab.errors import InputError
from mrclab.nic.export.verilog import whole_core
from mrclab.nic.synth.flow import NETLIST, YOSYS_LOG
from mrclab.nic.synth.series7 import Size
from mrclab.nic.synth.timing import LongestPath, longest_paths
from mrclab.nic.synth.tools import Tool, find_yosys
from mrclab.scenario.invalid import nearest

TIMING = "timing.json"
VERSION = 1
SYNTHESIS = "synth_xilinx -family xc7 -abc9 -flatten -noiopad -noclkbuf"


@dataclass(frozen=True)
class Part:
    """What was synthesized in one piece."""

    block: str
    longest_ns: float
    paths: list[LongestPath]
    size: Size
    cells: dict[str, int]


@dataclass(frozen=True)
class Estimate:
    nic: dict[str, Any]
    tools: dict[str, str]
    parts: list[Part]

    def write(self, path: Path) -> None:
        method = f"An estimate: the delays of cells after {SYNTHESIS}, without wires"
        path.write_text(json.dumps({"version": VERSION, "method": method} | asdict(self), indent=2) + "\n")


def estimate(
    design: NicDesign, blocks: Sequence[str] = (), say: Callable[[str], None] = lambda _: None
) -> Estimate:
    """Of the whole core, or of each of `blocks` by itself, with its children."""
    yosys = find_yosys()
    sources = {block: _source(design, block) for block in blocks or [TOP]}
    parts = [
        measured(
            yosys,
            block,
            *source,
            lambda _, block=block: say(f"Synthesizing {block} with {yosys.program.name}"),
        )
        for block, source in sources.items()
    ]
    return Estimate(asdict(design.config), {yosys.program.name: yosys.version}, parts)


def measured(
    yosys: Tool, block: str, top: str, verilog: str, on_build: Callable[..., None] | None = None
) -> Part:
    """The netlist is cached by its Verilog."""
    script = f"read_verilog -sv {top}.sv; {SYNTHESIS} -top {top}; write_json {NETLIST}"

    def build(directory: Path) -> None:
        (directory / f"{top}.sv").write_text(verilog)
        yosys.run("-q", "-p", script, log=directory / YOSYS_LOG)

    built = cached("netlist", [yosys.program.name, yosys.version, script, verilog], build, on_build)
    module = json.loads((built / NETLIST).read_text())["modules"][top]
    cells = Counter(cell["type"] for cell in module["cells"].values() if not cell["type"].startswith("$"))
    paths = longest_paths(module)
    return Part(block, paths[0].ns if paths else 0, paths, Size.of(cells), dict(sorted(cells.items())))


def _source(design: NicDesign, block: str) -> tuple[str, str]:
    """The top module's name, and the text."""
    if block == TOP:
        # Just as it is exported, since even its line numbers can sway Yosys.
        return TOP, whole_core(design)
    modules = {module.path: module for module in design.modules() if module.path}
    if block not in modules:
        raise InputError(f"This NIC has no block '{block}'; {nearest(block, list(modules), always=True)}")
    inside = [module.text for path, module in modules.items() if f"{path}.".startswith(f"{block}.")]
    return modules[block].name, "\n".join(inside) + design.plugin_verilog()
