"""`mrclab synth`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrc_rtl import boards
from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError

if TYPE_CHECKING:
    from mrclab.nic.synth.estimate import Estimate
    from mrclab.nic.synth.report import Report


@app.command(
    epilog="Exit status: 0, an estimate was made, or the design fits its board and meets every clock; "
    "1, it does not; 2, bad input; 3, a tool is missing; 4, a fault in mrclab itself; 130, interrupted."
)
def synth(
    board: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"One of {', '.join(boards.names())}.")
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(metavar="P", help="Without a board: fpga, 100g, 400g or 800g.", show_default="100g"),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Without a board: a key of a scenario's nic. Repeatable."
        ),
    ] = None,
    blocks: Annotated[
        list[str] | None,
        typer.Option(
            "--block",
            metavar="PATH",
            help="Without a board: only this block and its children, which takes seconds where the "
            "core takes minutes. Repeatable: each block is synthesized alone.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Takes BOARD.bit, report.json and the tools' logs, or without a board timing.json. An"
            " earlier build's files are replaced; any other file in the way is an error.",
            show_default="runs/<board or profile>",
        ),
    ] = None,
    seeds: Annotated[
        list[int] | None,
        typer.Option(
            "--seed",
            min=1,
            max=2**31 - 1,
            metavar="N",
            help="Seeds the placer. Repeatable: every seed must then meet timing, and the bitstream is"
            " the first one's.",
            show_default="1",
        ),
    ] = None,
    size_only: Annotated[
        bool,
        typer.Option("--size-only", help="Stop after packing, when it is known whether the design fits."),
    ] = False,
) -> None:
    """Build the NIC's bitstream for an FPGA board. Without a board, estimate a profile's timing and size.

    With a board, report.json has these keys:

    `version`, `ok`, `problems`: the format; the verdict; a sentence for each reason against.

    `board`, `device`, `tools`: what was built, and each tool's version.

    `size`: `luts`, `flip_flops`, `block_rams` and `multipliers`, each `used` and `available`. LUTs are
    counted after packing, with carry chains and LUT RAM.

    `placements[]`: `seed`; `clocks`, each with `required_mhz` and `achieved_mhz`; `error`, if nextpnr gave
    up.

    `bitstream`: its file name, or null.

    Without one, timing.json has these:

    `version`, `method`, `nic`, `tools`: the format; how it was measured; the NIC's parameters; Yosys's
    version.

    `parts[]`: one for the core, or for each `--block`: `block`, `longest_ns`, `paths`, `size`, and `cells`
    with the count of each kind.

    `parts[].paths[]`: the longest first: `block`, `ns`, the `luts` on the way, `start` and `end`.

    `parts[].size`: `luts` of logic, `luts_as_ram`, `flip_flops`, `ramb18`, `ramb36` and `dsps`.

    An estimate adds up these delays, in ns:

    LUT, wide multiplexer, carry chain: from each pin, as in Yosys's library for an Artix-7: 0.13 to 0.64 for
    a LUT.

    flip-flop: 0.30 from the clock.

    block RAM: 2.45 from the clock.

    LUT RAM, shift register: 1.15 from the clock; from the first eight address pins, as a LUT.

    DSP: 0.43 to 2.95 from the clock, by the registers that it uses; up to 2.82 from an input.

    setup: 0 at `D`, 0.11 at `CE`, 0.40 at a set or reset, and 0.50 at any other pin.
    """
    with exit_status():
        if board is None:
            if seeds or size_only:
                raise InputError("--seed and --size-only need a --board: an estimate places nothing")
            _estimate(profile or "100g", settings or [], blocks or [], out)
            return
        if profile or settings or blocks:
            raise InputError(
                "A board gets the whole fpga profile, so it takes no --profile, --set or --block"
            )
        ok = _build(board, seeds or [], size_only, out or Path("runs", board))
    raise typer.Exit(0 if ok else 1)


def _build(board: str, seeds: list[int], size_only: bool, out: Path) -> bool:
    from mrclab.nic.synth.board import board_design
    from mrclab.nic.synth.build import build
    from mrclab.nic.synth.report import REPORT
    from mrclab.nic.synth.tools import Tools
    from mrclab.results.output import OutputDirectory

    if size_only and seeds:
        raise InputError("--size-only places nothing, so it takes no --seed")
    if board not in boards.names():
        raise InputError(f"There is no board '{board}'. Choose from {', '.join(boards.names())}.")
    seeds = [] if size_only else list(dict.fromkeys(seeds or [1]))
    tools = Tools.find()

    files = [f"{board}.bit", "yosys.log", "pack.log", "ecppack.log", *(f"seed{seed}.log" for seed in seeds)]
    with OutputDirectory.claim(out, files, REPORT) as directory:
        _say("Elaborating")
        report = build(tools, board, board_design(boards.load(board)), directory.staging, seeds, _say)
        directory.publish(report)
    _print(report, out / REPORT)
    return report.ok


def _estimate(profile: str, settings: list[str], blocks: list[str], out: Path | None) -> None:
    from mrclab.nic.plugins import design_of
    from mrclab.nic.synth.estimate import TIMING, estimate
    from mrclab.results.output import OutputDirectory
    from mrclab.scenario.nic import lone_nic

    nic = lone_nic(profile, settings)
    design, out = design_of(nic), out or Path("runs", nic.profile)
    with OutputDirectory.claim(out, (), TIMING) as directory:
        found = estimate(design, blocks, _say)
        directory.publish(found)
    _print_estimate(found, nic.clock_hz)
    print(f"The report is {out / TIMING}")


def _say(step: str) -> None:
    print(step, file=sys.stderr)


def _print(report: "Report", path: Path) -> None:
    for name, usage in report.size.items():
        share = usage.used / usage.available
        print(f"{name.replace('_', ' '):<16} {usage.used:>7,} of {usage.available:>6,}  {share:>4.0%}")
    for placement in report.placements:
        for name, clock in placement.clocks.items():
            label = f"seed {placement.seed}, {name}"
            print(f"{label:<16} {clock.achieved_mhz:>7.2f} MHz, for {clock.required_mhz:g}")
    for problem in report.problems:
        print(f"FAILED: {problem}")
    if report.ok:
        print(f"OK: wrote {path.with_name(report.bitstream)}" if report.bitstream else "OK: it fits")
    print(f"The report is {path}")


def _print_estimate(found: "Estimate", clock_hz: int) -> None:
    for part in found.parts:
        print(f"{part.block}: {part.longest_ns:.2f} ns")
        width = max((len(path.block) for path in part.paths), default=0)
        for path in part.paths:
            print(
                f"  {path.ns:5.2f} ns  {path.luts:2} LUTs  {path.block:<{width}}  {path.start} -> {path.end}"
            )
        print(f"  {part.size}")
    print(
        "This is an estimate for Xilinx's 7 series: the delays of cells, without wires. Nothing was placed."
    )
    print(f"The profile's clock of {clock_hz / 1e6:g} MHz has a period of {1e9 / clock_hz:.2f} ns.")
