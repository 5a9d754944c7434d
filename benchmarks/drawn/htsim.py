"""Runs a case on htsim, with NSCC, trimming and spraying."""

import re
import shutil
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.drawn.case import Case
from mrclab.scenario import Scenario
from mrclab.scenario.schema.common import DEFAULT_MTU
from mrclab.scenario.units import NS, US

PROGRAM = "htsim_uec"
_SEEDS = (1, 2, 3)
"""A single run is now and then far slower than the rest, which would flatter the lab."""
HEADER_BYTES = 64
"""htsim counts them in its MTU."""
_END_US = 1_000_000
"""Left to itself, htsim stops after a millisecond."""


def htsim_us(case: Case) -> float | None:
    """The last finish, as a median of seeds. None if htsim is not on PATH, or has nothing like the case."""
    scenario = case.resolved()
    if not shutil.which(PROGRAM) or not _can_run(scenario):
        return None
    return median(_last_finish_us(case.name, scenario, seed) for seed in _SEEDS)


def run(scenario: Scenario, seed: int, *flags: str) -> subprocess.CompletedProcess[str]:
    command = [PROGRAM, *flags, "-sender_cc_only", "-paths", "128", "-topo", "case.topo", "-tm", "case.cm"]
    command += ["-o", "case.log", "-end", str(_END_US), "-seed", str(seed)]
    command += ["-linkspeed", str(scenario.fabric.link_rate_bps // 10**6)]
    if scenario.transport.mtu != DEFAULT_MTU:
        command += ["-mtu", str(scenario.transport.mtu + HEADER_BYTES)]
    with TemporaryDirectory() as directory:
        Path(directory, "case.topo").write_text(_topology(scenario))
        Path(directory, "case.cm").write_text(_matrix(scenario))
        return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def _last_finish_us(name: str, scenario: Scenario, seed: int) -> float:
    done = run(scenario, seed)
    finishes = dict(re.findall(r"flowId (\d+) .* finished at (\S+)", done.stdout))
    if done.returncode or len(finishes) != len(scenario.flows()):
        raise RuntimeError(
            f"htsim finished {len(finishes)} of the {len(scenario.flows())} flows of {name}, "
            f"and exited with {done.returncode}. {done.stderr[-300:]}"
        )
    return max(map(float, finishes.values()))


def _radices(scenario: Scenario) -> list[tuple[int, int]]:
    """The ports down and up of a switch of each tier."""
    topology = scenario.topology
    return [
        (len(topology.downlinks(each).ports), len(topology.uplinks(each).ports)) for each in topology.tiers
    ]


def _can_run(scenario: Scenario) -> bool:
    """htsim takes an oversubscription only as a whole ratio of ports, and a start in whole microseconds."""
    topology = scenario.topology
    return (
        topology.planes == topology.rails == 1
        and len(topology.tiers) > 1
        and not scenario.link_faults()
        and not scenario.jobs()
        and len(set(map(scenario.fabric.rate_bps, topology.tiers))) == 1
        and all(down % up == 0 for down, up in _radices(scenario) if up)
        and all(each.start_ps % US == 0 for each in scenario.flows())
    )


def _topology(scenario: Scenario) -> str:
    topology, fabric = scenario.topology, scenario.fabric
    lines = [
        f"Nodes {topology.hosts}",
        f"Tiers {len(topology.tiers)}",
        f"Podsize {topology.hosts // topology.pods}",
    ]
    for number, (tier, (down, up)) in enumerate(zip(topology.tiers, _radices(scenario), strict=True)):
        lines += [
            f"Tier {number}",
            f"Downlink_speed_Gbps {fabric.rate_bps(tier) // 10**9}",
            f"Downlink_Latency_ns {fabric.link_delay_ps // NS}",
            f"Switch_Latency_ns {fabric.switch_latency_ps // NS}",
            f"Bundle {topology.downlinks(tier).cables}",
            f"Radix_Down {down}",
        ]
        if up:
            lines += [f"Radix_Up {up}", f"Oversubscribed {down // up}"]
    return "\n".join(lines) + "\n"


def _matrix(scenario: Scenario) -> str:
    lines = [f"Nodes {scenario.topology.hosts}", f"Connections {len(scenario.flows())}"]
    lines += [
        f"{each.source}->{each.destination} id {number} start {each.start_ps // US} size {each.size_bytes}"
        for number, each in enumerate(scenario.flows(), 1)
    ]
    return "\n".join(lines) + "\n"
