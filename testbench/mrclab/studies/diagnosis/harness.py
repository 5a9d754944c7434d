"""Builds a fabric with its faults and no traffic, and carries the rounds of probes to its hosts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mrc_host.diagnosis import Diagnosis, Investigation, send_probes
from mrc_host.fabric import Routing
from mrc_host.verbs import Context
from mrclab.cluster import BareCluster
from mrclab.experiment.agenda import whole_ns
from mrclab.experiment.engine import Engine
from mrclab.progress import Progress
from mrclab.scenario import LinkFault, Scenario
from mrclab.scenario.defaults import WIRE_OVERHEAD
from mrclab.scenario.fields import validated
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.resolution import resolve
from mrclab.scenario.schema.file import ScenarioFile

_FOREVER_NS = 10**14
"""A round of probes ends by its own timeouts."""
_TIMEOUT_RTTS, _TIMEOUT_CYCLES = 3, 1000
"""A loop is no longer than the base round trip. The cycles are for the NIC, where links are very short."""


@dataclass(frozen=True, kw_only=True)
class Probing:
    diagnosis: Diagnosis
    start_ps: int
    """In the scenario's time."""
    duration_ps: int
    busiest_load: float
    """The share of its capacity that the busiest link carried in one direction, by the switches' counters."""


def probeable(data: dict[str, Any]) -> Scenario:
    """From the data of a scenario file, which need have no traffic."""
    scenario = resolve(validated(ScenarioFile, data))
    if (routing := scenario.plan.routing) is not Routing.SRV6:
        why = f"with {routing} the switches route a packet to its destination, so no probe can make a loop"
        raise Invalid(f"diagnose needs a source-routed fabric, srv6: {why}", "fabric", "routing")
    return scenario


def diagnose(
    scenario: Scenario,
    progress: Progress,
    *,
    start_ps: int | None = None,
    timeout_ps: int | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Probing:
    """By default it starts when the last fault does. `settings` are those of `Investigation`."""
    topology, faults = scenario.topology, _faults(scenario)
    if start_ps is None:
        start_ps = max((fault.at_ps for fault in faults), default=0)
    if timeout_ps is None:
        clock_hz = min(each.nic.clock_hz for each in scenario.hardware.in_use)
        timeout_ps = _TIMEOUT_RTTS * scenario.base_rtt_ps + _TIMEOUT_CYCLES * 10**12 // clock_hz
    rates = {tier: scenario.fabric.rate_bps(tier) for tier in topology.tiers}
    investigation = Investigation(
        scenario.plan, rates, timeout_ns=timeout_ps // 1000, seed=scenario.seed, **settings
    )

    with BareCluster(Engine(scenario, threads, progress.building)) as cluster:
        devices, endpoint = cluster.devices, scenario.plan.endpoint
        opening = {n: Context.open(each, endpoint(n), seed=n) for n, each in enumerate(devices)}
        contexts = cluster.run(opening, limit_ns=_FOREVER_NS)
        for fault in faults:
            cluster.inject(fault)
        cluster.sleep(whole_ns(start_ps))
        began_ps = cluster.now_ps
        while assignments := investigation.next_round():
            progress.say(f"Sending {sum(len(each.probes) for each in assignments.values()):,} probes")
            agents = {n: send_probes(contexts[n], devices[n], each) for n, each in assignments.items()}
            investigation.record(cluster.run(agents, limit_ns=_FOREVER_NS))
        duration_ps = cluster.now_ps - began_ps
        return Probing(
            diagnosis=investigation.diagnosis(),
            start_ps=start_ps,
            duration_ps=duration_ps,
            busiest_load=max(_busy_ps(scenario, cluster.switch_counters())) / duration_ps,
        )


def passing_faults(scenario: Scenario, probing: Probing) -> list[LinkFault]:
    """Those that did not hold from the first probe to the last."""
    end_ps = probing.start_ps + probing.duration_ps
    return [
        fault for fault in _faults(scenario) if fault.held_ps(probing.start_ps, end_ps) < probing.duration_ps
    ]


def _faults(scenario: Scenario) -> list[LinkFault]:
    """Those that follow a flow can hit no probe."""
    return [fault for fault in scenario.link_faults() if not (fault.selection and fault.selection.flow)]


def _busy_ps(scenario: Scenario, counters: Mapping[str, Mapping[str, int]]) -> Iterator[float]:
    """How long each direction of each switch's ports carried frames."""
    for switch in scenario.topology.switches:
        counts = counters[switch.name]
        for tier, ports in scenario.topology.ports_by_tier(switch.tier).items():
            for way in (f"port{port}_{direction}" for port in ports for direction in ("rx", "tx")):
                size = counts.get(f"{way}_bytes", 0) + WIRE_OVERHEAD * counts.get(f"{way}_packets", 0)
                yield 8e12 * size / scenario.fabric.rate_bps(tier)
