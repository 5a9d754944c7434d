"""A board's design, as the flow takes it."""

from typing import Any

from amaranth import ClockSignal, Instance, ResetSignal
from amaranth.lib import wiring

from mrc_rtl import export
from mrc_rtl.boards.board import Board
from mrc_rtl.config import PROFILES, Profile
from mrc_rtl.shell.ecp5.top import Top
from mrc_rtl.shell.shell import Shell
from mrclab.nic.synth.flow import Design, Device

_TOP, _SHELL = "top", "mrc_shell"
# Whole headers meet here. Yosys names each cell after a net beside it, so these are only about the modules.
_CROWDED = ("framer", "paths_control_", "addresser", "admission", "listener")


class _Exported(wiring.Component):
    """Stands for the module that `export.convert` makes of a component."""

    def __init__(self, component: wiring.Component, module: str) -> None:
        self._module = module
        super().__init__(component.signature)

    def elaborate(self, platform: object) -> Instance:
        ports: dict[str, Any] = {
            "_".join(["i" if member.flow is wiring.In else "o", *map(str, path)]): value
            for path, member, value in self.signature.flatten(self)
        }
        return Instance(self._module, i_clk=ClockSignal(), i_rst=ResetSignal(), **ports)


def board_design(board: Board, profile: Profile = PROFILES["fpga"], **options: Any) -> Design:
    """`options` go to `Shell`.

    The shell goes in as Verilog, just as it does into a simulator. Its RAMs then have no contents, and only
    from Verilog does Yosys heed `no_rw_check`.
    """
    config, clock_hz = profile.config, profile.clock_hz
    shell = Shell(config, clock_hz, phys=min(board.phys, config.ports), **options)
    top = Top(_Exported(shell, _SHELL), clock_hz, board.rgmii)
    platform = board.platform()
    files = platform.prepare(top, _TOP, emit_src=False).files
    return Design(
        sources={f"{_SHELL}.v": export.convert(shell, _SHELL), f"{_TOP}.il": files[f"{_TOP}.il"]},
        top=_TOP,
        device=Device(platform.device, platform.package, platform.speed),
        clocks=top.clocks,
        pins=files[f"{_TOP}.lpf"],
        floorplan=board.floorplan,
        crowded=tuple(f"shell.core.{name}" for name in _CROWDED),
        # The default placer leaves much longer wires.
        nextpnr_options=("--placer", "static"),
    )
