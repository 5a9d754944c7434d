"""How long a scenario's traffic takes if nothing goes wrong. Where in doubt, this errs on the long side."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mrc_host.congestion import WINDOW_OVERHEAD
from mrc_host.fabric import Routing, Tier
from mrclab.scenario import Flow, Group, Job, Scenario, Transport
from mrclab.scenario.graphs.script import Kind
from mrclab.scenario.transport import round_trips
from mrclab.scenario.units import S

LATE = "late"
"""The flow that only keeps a run going until delayed packets have come."""
_HEADERS = 150
_PACKET_CYCLES = 10


class _Load(NamedTuple):
    source: int
    destination: int
    size_bytes: int
    packets: int


def unhindered_ps(scenario: Scenario) -> int:
    """The entries run one after another, and each is as slow as its narrowest place."""
    entries: dict[Group, list[Flow]] = {}
    for flow in scenario.flows():
        if flow.id != LATE:
            entries.setdefault(flow.group, []).append(flow)
    of_flows = sum(_flows_ps(scenario, flows) for flows in entries.values())
    return of_flows + sum(job_ps(scenario, job) for job in scenario.jobs())


def turn_ps(scenario: Scenario) -> int:
    """From posting one full packet until its program has the completion, and can post the next."""
    host, nic = scenario.host, scenario.nic_config
    buffers_ps = 4 * scenario.transport.mtu // nic.beat_bytes * S // scenario.clock_hz
    loaded_ps = round_trips(scenario.base_rtt_ps, *2 * [scenario.hardware[0]]).loaded_ps
    return loaded_ps + 2 * host.memory_latency_ps + host.reaction_ps + buffers_ps


def packet_ps(scenario: Scenario) -> int:
    """Of a full packet, at the narrowest place that any entry has."""
    last, mtu = scenario.topology.hosts - 1, scenario.transport.mtu
    pairs = {pair.group: pair.transport for pair in scenario.queue_pairs()}
    return max(_carrying_ps(scenario, *each, [_Load(0, last, mtu, 1)]) for each in pairs.items())


def messages(scenario: Scenario) -> int:
    """That can follow each other."""
    return len(scenario.flows()) + sum(map(_steps, scenario.jobs()))


def stalled_ps(scenario: Scenario) -> int:
    """The mean wait for memory if no two requests overlapped. Each meets a channel about ten times."""
    share = scenario.host.memory_stalls
    return int(10 * messages(scenario) * scenario.host.memory_stall_ps * share / (1 - share))


def job_ps(scenario: Scenario, job: Job) -> int:
    """No two of its steps overlap, and all its bytes take the longest path."""
    host, moved, steps = scenario.host, job.work.moved_bytes, _steps(job)
    chunks = steps + moved // job.pipeline.chunk_bytes
    load = _Load(0, scenario.topology.hosts - 1, moved, 2 * chunks + moved // job.transport.mtu)
    turns = steps + 2 * chunks / job.pipeline.depth + _windows(scenario, job.transport, load)
    compute_ps = sum(
        amount
        for role in job.work.script.roles
        for kind, amount in zip(role.kinds, role.amounts, strict=True)
        if kind in (Kind.GPU, Kind.CPU)
    )
    interconnect = scenario.servers.interconnect
    rates_bps = (host.reduction_bps, interconnect and interconnect.rate_bps)
    in_servers_ps = steps * host.launch_ps + sum(8 * S * moved // rate for rate in rates_bps if rate)
    on_the_way_ps = _carrying_ps(scenario, job.group, job.transport, [load]) + int(turns * turn_ps(scenario))
    return on_the_way_ps + compute_ps + in_servers_ps


def _steps(job: Job) -> int:
    """A ring's all-reduce, the longest collective, has two for each rank."""
    kinds = Counter(kind for role in job.work.script.roles for kind in role.kinds)
    return 2 * kinds[Kind.COLLECTIVE] + kinds[Kind.SEND]


def _flows_ps(scenario: Scenario, flows: Sequence[Flow]) -> int:
    group, transport, nic = flows[0].group, flows[0].transport, scenario.nic_config
    ways: dict[tuple[int, int], list[Flow]] = {}
    for flow in flows:
        ways.setdefault((flow.source, flow.destination), []).append(flow)
    loads = [
        _Load(*ends, sum(each.size_bytes for each in own), sum(each.packets for each in own))
        for ends, own in ways.items()
    ]
    at_once = min(group.depth or nic.requests, nic.requests)
    if any(flow.immediate for flow in flows):
        at_once = min(at_once, nic.immediates)
    turns = -(-len(flows) // len(ways) // at_once) + max(
        _windows(scenario, transport, each) for each in loads
    )
    return _carrying_ps(scenario, group, transport, loads) + int(turns * turn_ps(scenario))


def _windows(scenario: Scenario, transport: Transport, load: _Load) -> float:
    """How many it fills, of bytes or of PSNs."""
    packets = scenario.nic_config.window
    if transport.kind == "mrc":
        packets = min(packets, transport.window_bytes // (transport.mtu + WINDOW_OVERHEAD))
    return load.packets / packets


def _carrying_ps(scenario: Scenario, group: Group, transport: Transport, loads: Sequence[_Load]) -> int:
    """At the busiest of the hosts' links, the leaves' uplinks, the NICs and the tenant's limits."""
    fabric, topology, nic, host = scenario.fabric, scenario.topology, scenario.nic_config, scenario.host
    paths = transport.paths if transport.kind == "mrc" else 1
    planes = min(fabric.planes, paths)
    # Hashes may all choose one spine.
    spines = 1 if fabric.routing is Routing.ECMP else max(1, min(topology.spines, paths // planes))
    limit_bps = scenario.tenants[group.tenant].rate_limit_bps if group.tenant else None
    busy_ps: Counter[tuple[str, int]] = Counter()
    for load in loads:
        frames = load.size_bytes + _HEADERS * load.packets
        cycles = frames // nic.beat_bytes + _PACKET_CYCLES * load.packets
        in_nic_ps = max(cycles * S // scenario.clock_hz, frames * host.memory_latency_ps // nic.rx_buffer)
        leaves = [topology.locate(each)[0] for each in (load.source, load.destination)]
        for way, end, leaf in zip(("out", "in"), (load.source, load.destination), leaves, strict=True):
            busy_ps["NIC", end] += int(in_nic_ps / (1 - host.memory_stalls))
            busy_ps[f"link {way}", end] += 8 * S * frames // (planes * fabric.link_rate_bps)
            if leaves[0] != leaves[1]:
                rate_bps = planes * spines * fabric.rate_bps(Tier.SPINE)
                busy_ps[f"uplinks {way}", leaf] += 8 * S * frames // rate_bps
        if limit_bps:
            busy_ps["limit", load.source] += 8 * S * load.size_bytes // limit_bps
    return max(busy_ps.values())
