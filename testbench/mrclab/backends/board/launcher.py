"""Checks a board against a scenario, and runs that on the Mininet backend with the board in it."""

import math
from contextlib import ExitStack, closing
from dataclasses import replace

from mrc_host.board import Board, BoardDevice, CableError, SerialLine, direct
from mrc_host.verbs import Context
from mrclab.backends.board.cabling import in_port_order
from mrclab.backends.board.errors import board_errors
from mrclab.backends.board.interface import Interface
from mrclab.backends.board.outsider import BoardOutsider
from mrclab.backends.board.timing import own_slowdown
from mrclab.backends.mininet.engine import MininetEngine
from mrclab.backends.mininet.pace import Pace
from mrclab.errors import InputError
from mrclab.experiment.experiment import run_on
from mrclab.experiment.options import RunOptions
from mrclab.progress import Progress
from mrclab.results import Results
from mrclab.scenario import Scenario
from mrclab.scenario.units import format_size

_RESERVE = 4
"""By default the board could go this much faster than it must. A simulated one shares its core."""


def run(scenario: Scenario, options: RunOptions, progress: Progress) -> Results:
    assert options.serial
    _check_cables(scenario, options.interfaces)
    with board_errors(), ExitStack() as stack:
        interfaces = [stack.enter_context(closing(Interface(name))) for name in options.interfaces]
        for each in interfaces:
            if not each.up:
                raise CableError(f"{each.name} is down. Bring it up with: ip link set {each.name} up")
        board = stack.enter_context(Board(SerialLine(options.serial)))
        _check_board(scenario, options.dut, board)
        interfaces = in_port_order(board, interfaces)
        cables = ", ".join(f"port {port} on {each.name}" for port, each in enumerate(interfaces))
        progress.say(f"h{options.dut} is the board on {board.name}, with {cables}.")

        own = own_slowdown(board)
        options = replace(options, slowdown=_slowdown(scenario, options.slowdown, own))
        speed = own / Pace.of(scenario, options.slowdown).slowdown
        outsider = BoardOutsider(scenario, options.dut, board, interfaces, speed)
        engine = MininetEngine(scenario, options, progress, {options.dut: outsider})
        return run_on(engine, progress, options.captures)


def _check_cables(scenario: Scenario, interfaces: tuple[str, ...]) -> None:
    planes = scenario.topology.planes
    if len(set(interfaces)) != planes or len(interfaces) != planes:
        raise InputError(
            f"The board needs a cable for each plane, and fabric.planes is {planes}. Name so many different "
            f"interfaces with --interface, and not {', '.join(interfaces) or 'none'}."
        )


def _check_board(scenario: Scenario, number: int, board: Board) -> None:
    device = BoardDevice(board)
    nic = device.run(Context.open(device, direct.endpoint(0, peer=0))).attributes
    hardware = scenario.hardware[number]
    for name in ("mtu", "evs", "window"):
        if (wanted := getattr(hardware.nic, name)) > getattr(nic, name):
            raise InputError(
                f"{hardware.key(f'nic.{name}')}: the board has {getattr(nic, name)}, not {wanted}. "
                "Give the scenario 'nic: {profile: fpga}'."
            )
    for name in ("roce", "tenants"):
        if getattr(hardware.nic, name) and not getattr(nic, name):
            raise InputError(f"nic.{name}: the scenario needs this, and the board was built without it")
    needed = sum(flow.size_bytes for flow in scenario.flows() if number in (flow.source, flow.destination))
    if needed > board.memory_bytes:
        raise InputError(
            f"The traffic of h{number} does not fit the board: its flows have {needed:,} bytes, and the "
            f"board has {format_size(board.memory_bytes)} of memory for them and their queues."
        )
    board.reset()


def _slowdown(scenario: Scenario, given: int | None, own: float) -> int | None:
    if given is None:
        return math.ceil(_RESERVE * own) if Pace.of(scenario).slowdown < _RESERVE * own else None
    if given < round(own):
        raise InputError(
            f"--slowdown must be at least {own:,.0f}: the board is that much slower than real time"
        )
    return given
