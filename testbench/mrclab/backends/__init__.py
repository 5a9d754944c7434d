"""The ways to run a scenario: one table of launchers, each with what it refuses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from mrc_host.board.direct import PORT_RATE_BPS
from mrclab.backends.mininet.requirements import obstacle
from mrclab.errors import InputError, MissingToolError
from mrclab.experiment.options import Backend, RunOptions
from mrclab.progress import Progress
from mrclab.results import Results
from mrclab.scenario import Scenario
from mrclab.scenario.units import format_rate

_NATIVE = "Use the native backend."
_FEATURES: Mapping[str, tuple[Callable[[Scenario], Any], str]] = {
    "host.memory_stalls": (
        lambda s: [each for each in s.hardware.in_use if each.host.memory_stalls],
        _NATIVE,
    ),
    "host.uptime": (lambda s: [each for each in s.hardware.in_use if each.host.uptime_ps], _NATIVE),
    "immediates": (lambda s: any(flow.immediate for flow in s.flows()), _NATIVE),
    "reconnect_at": (lambda s: any(flow.group.reconnect_by for flow in s.flows()), _NATIVE),
    "programs": (lambda s: s.programs(), _NATIVE),
    "interconnect": (lambda s: s.servers.interconnect, _NATIVE),
    "fabric.program": (lambda s: s.fabric.program, "Use --backend native or mininet."),
    "fabric.pfc": (
        lambda s: s.fabric.pfc and any(pair.transport.kind == "roce" for pair in s.queue_pairs()),
        "Pass --set fabric.pfc=false to run RoCE on a fabric that may drop it, or use the native backend.",
    ),
    "fabric.link_rate": (
        lambda s: s.fabric.link_rate_bps > PORT_RATE_BPS,
        f"A board's ports carry {format_rate(PORT_RATE_BPS)}.",
    ),
}
"""By key: whether a scenario asks for something that not every backend has, and what to do then."""
_OF_THE_SHELL = ("host.memory_stalls", "host.uptime")
"""Only where the kernel is the shell of every NIC."""
_OF_NEIGHBOURS = ("programs", "interconnect")
"""One host's software must be able to wake another's."""
_OF_PLACEMENT = ("immediates", "reconnect_at")
"""Their checks need to know when each byte was placed."""


@dataclass(frozen=True)
class Launcher:
    module: str
    """It has `run`, as below. It is imported only when it is used, because it may need an extra."""
    refuses: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    """Those of `mrclab run` that not every backend takes."""
    in_mininet: bool = False


LAUNCHERS = {
    Backend.NATIVE: Launcher("native"),
    Backend.COCOTB: Launcher(
        "cocotb.launcher", (*_OF_THE_SHELL, "fabric.program", *_OF_NEIGHBOURS), ("--waves", "--dut")
    ),
    Backend.MININET: Launcher(
        "mininet.launcher",
        ("fabric.pfc", *_OF_NEIGHBOURS),
        ("--endpoint", "--slowdown", "--switch bmv2"),
        in_mininet=True,
    ),
    Backend.BOARD: Launcher(
        "board.launcher",
        (*_OF_THE_SHELL, *_OF_PLACEMENT, "fabric.pfc", "fabric.link_rate", *_OF_NEIGHBOURS),
        ("--dut", "--slowdown", "--switch bmv2", "--serial", "--interface"),
        in_mininet=True,
    ),
}


def run(scenario: Scenario, options: RunOptions, progress: Progress) -> Results:
    launcher = LAUNCHERS[options.backend]
    for key in launcher.refuses:
        is_asked, advice = _FEATURES[key]
        if asked := is_asked(scenario):
            where = asked[0].key(key) if key in _OF_THE_SHELL else key
            raise InputError(f"{where}: --backend {options.backend} cannot do this. {advice}")
    if launcher.in_mininet and (reason := obstacle(options.switch)):
        raise MissingToolError(f"--backend {options.backend} {reason}")
    results: Results = import_module(f"{__name__}.{launcher.module}").run(scenario, options, progress)
    return results
