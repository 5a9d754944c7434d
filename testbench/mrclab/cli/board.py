"""`mrclab board`."""

from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError

board = typer.Typer(no_args_is_help=True, help="Test an FPGA board, or simulate one.")
app.add_typer(board, name="board")


@board.command(
    epilog="Exit status: 0, every byte arrived and none was resent; 1, that is not so; 2, bad input; "
    "3, the board, its bitstream or a cable is not as it must be."
)
def selftest(
    serial: Annotated[
        str, typer.Option(metavar="PORT", help="The board's serial port, such as /dev/ttyUSB1.")
    ],
    rounds: Annotated[
        int,
        typer.Option(
            min=1,
            metavar="N",
            help="Each round has 16 messages of random bytes, lengths and alignments, about 24 KiB in all.",
        ),
    ] = 4,
) -> None:
    """Have a board write to itself through a cable between its two ports, and check every byte."""
    with exit_status():
        from mrc_host.board import Board, SerialLine
        from mrc_host.board.selftest import Report, selftest
        from mrclab.backends.board.errors import board_errors

        def tell(so_far: Report) -> None:
            print(f"{so_far.messages:,} writes, {so_far.bytes:,} bytes", flush=True)

        with board_errors(), Board(SerialLine(serial)) as opened:
            print(
                f"The board on {serial} has {opened.phys.bit_count()} ports, a clock of "
                f"{opened.clock_hz / 1e6:g} MHz and {opened.memory_bytes >> 10} KiB of memory.",
                flush=True,
            )
            report = selftest(opened, rounds, on_round=tell)
    if report.problems:
        print(f"FAILED: {'; '.join(report.problems)}.")
        raise typer.Exit(1)
    print(f"OK: every byte of {report.bytes:,} verified, in {report.packets:,} packets with none resent.")


@board.command(epilog="SIGUSR1 pulls the Ethernet cables, and the next one plugs them in again.")
def simulate(
    serial: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Make this a link to the board's serial port.")
    ] = None,
    interfaces: Annotated[
        list[str] | None,
        typer.Option(
            "--interface",
            metavar="NAME",
            help="Make an interface that leads to the next port; needs root. Repeatable.",
            show_default="a cable joins the two ports",
        ),
    ] = None,
) -> None:
    """Run the whole board design in Verilator, with its serial port on a pseudo-terminal, until Ctrl-C."""
    with exit_status():
        import signal
        from contextlib import nullcontext, suppress

        from mrclab.backends.board.simulation.model import PORTS, Bench
        from mrclab.backends.board.simulation.server import Server, linked
        from mrclab.backends.board.simulation.veths import make_veths

        names = interfaces or []
        if len(names) > len(PORTS):
            raise InputError(f"The board has {len(PORTS)} ports, so it cannot have {len(names)} interfaces")
        ends = make_veths(names) if names else []
        server = Server(Bench(on_build=lambda name: print(f"Building {name}", flush=True)), ends)

        signal.signal(signal.SIGUSR1, lambda *_: setattr(server, "plugged", not server.plugged))
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                signal.signal(number, signal.default_int_handler)
        with suppress(KeyboardInterrupt), linked(serial, server.serial_port) if serial else nullcontext():
            cables = f"its ports lead to {' and '.join(names)}" if names else "a cable joins its ports"
            print(f"The simulated board is on {serial or server.serial_port}, and {cables}.", flush=True)
            server.serve()
