"""`mrclab synth`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrc_rtl import boards
from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError

if TYPE_CHECKING:
    from mrclab.nic.synth.report import Report


@app.command(
    epilog="Exit status: 0, the design fits and meets every clock; 1, it does not; 2, bad input; "
    "3, a tool is missing; 4, a fault in mrclab itself; 130, interrupted."
)
def synth(
    board: Annotated[str, typer.Option(metavar="NAME", help=f"One of {', '.join(boards.names())}.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where it all goes.", show_default="runs/<board>")
    ] = None,
    seeds: Annotated[
        list[int] | None,
        typer.Option(
            "--seed",
            min=1,
            max=2**31 - 1,
            metavar="N",
            help="The placer's. Repeatable: each must then meet timing.",
            show_default="1",
        ),
    ] = None,
    size_only: Annotated[
        bool, typer.Option("--size-only", help="Stop when it is known whether the design fits.")
    ] = False,
) -> None:
    """Build the NIC's bitstream for an FPGA board, and write report.json."""
    with exit_status():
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
        out = out or Path("runs", board)
        tools = Tools.find()

        files = [
            f"{board}.bit",
            "yosys.log",
            "pack.log",
            "ecppack.log",
            *(f"seed{seed}.log" for seed in seeds),
        ]
        with OutputDirectory.claim(out, files, REPORT) as directory:
            _say("Elaborating")
            report = build(tools, board, board_design(boards.load(board)), directory.staging, seeds, _say)
            directory.publish(report)
        _print(report, out / REPORT)
    raise typer.Exit(0 if report.ok else 1)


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
