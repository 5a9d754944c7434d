"""A board, as the Mininet engine drives it."""

from collections.abc import Sequence
from pathlib import Path

from mrc_host.board import Board, BoardDevice, CableError, Task
from mrc_host.errors import ResourceError
from mrclab.backends.board.host import BoardHost
from mrclab.backends.board.interface import Interface, source_mac
from mrclab.backends.board.timing import Governor
from mrclab.backends.mininet.engine import MininetEngine
from mrclab.errors import InputError
from mrclab.experiment.engine import LabDevice, Program, port_limits
from mrclab.kernel import Host
from mrclab.scenario import Scenario

_BEAT_BITS = 64
_ETHERTYPE_IPV4 = b"\x08\x00"


class BoardOutsider:
    """Its frames pass through the kernel's links like any other NIC's, and so meet the scenario's faults."""

    def __init__(
        self, scenario: Scenario, number: int, board: Board, interfaces: Sequence[Interface], speed: float
    ) -> None:
        self._scenario = scenario
        self._name, self._limits = f"h{number}", port_limits(scenario, number)
        self._endpoint = scenario.plan.endpoint(number)
        self._board = board
        self._interfaces = interfaces
        self._task: Task[None] | None = None
        self._allowed: int | None = None
        self._governor = Governor(board, speed)
        board.set_pace(scenario.fabric.link_rate_bps / _BEAT_BITS)

    @property
    def running(self) -> bool:
        return self._task is not None and not self._task.done

    def attach(self, engine: MininetEngine, capture: Path | None) -> tuple[Host, LabDevice]:
        self._engine = engine
        kernel, ports = engine.kernel, len(self._interfaces)
        device = BoardDevice(self._board, lambda: kernel.now_ps // 1000)
        node = kernel.add_external_host(ports=ports, limits=self._limits, capture=capture)
        self._host = BoardHost(node, device, ports)
        return self._host, device

    def start(self, program: Program) -> None:
        self._task = Task(program)
        self._governor.restart()

    def cancel(self) -> None:
        if self._task:
            self._task.close()
        self._task = None

    def shell_counters(self) -> dict[str, int]:
        """The scenario's faults leave the FCS intact, so a wrong one comes from a real cable."""
        ports = range(len(self._interfaces))
        return {"shell_drop_fcs": sum(self._board.port_counters(port)["bad_frames"] for port in ports)}

    def exchange(self) -> None:
        session, now_ps = self._board.session, self._engine.kernel.now_ps
        self._follow_links()
        self._carry_frames(now_ps)
        self._governor.step(now_ps // 1000)
        self._run_program()
        session.pump()
        # Loading the board's memory takes long, and is no part of the scenario.
        if session.backlog:
            session.flush()
            self._engine.clock.resume(now_ps)
            self._governor.restart()

    def _follow_links(self) -> None:
        for port, interface in enumerate(self._interfaces):
            if not self._board.links >> port & 1:
                raise CableError(
                    f"Port {port} of the board has lost its link to {interface.name}. "
                    "Was the Ethernet cable pulled?"
                )
        if (up := self._host.port_up) != self._allowed:
            self._allowed = up
            self._board.allow_ports(up)

    def _carry_frames(self, now_ps: int) -> None:
        for arrived in iter(self._host.take, None):
            self._interfaces[arrived.port].send(arrived.data)
        for port, interface in enumerate(self._interfaces):
            for frame in interface.arrivals():
                if source_mac(frame) == self._endpoint.macs(port).mac:
                    control = _dscp(frame) == self._endpoint.code_points.control
                    self._host.inject(now_ps, port, frame, control=control)

    def _run_program(self) -> None:
        try:
            if self._task:
                self._task.step()
        except ResourceError as error:
            raise InputError(
                f"The traffic of {self._name} does not fit the board: {error}. Each flow, each QP and the "
                "completion queue take whole pages of 4 KiB. Send less, or in fewer flows; and give a "
                "collective a smaller 'chunk' and 'depth'."
            ) from None


def _dscp(frame: bytes) -> int:
    return frame[15] >> 2 if frame[12:14] == _ETHERTYPE_IPV4 else int.from_bytes(frame[14:16]) >> 6 & 0x3F
