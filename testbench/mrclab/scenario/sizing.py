"""How much a NIC must keep under way to fill its links, and the NIC that can."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mrc_host.congestion import WINDOW_OVERHEAD
from mrc_rtl.config import PROFILES
from mrc_rtl.dma.bursts import BYTES_PER_BURST, outstanding_bursts
from mrclab.scenario import defaults
from mrclab.scenario.hardware import Hardware
from mrclab.scenario.programs import Program
from mrclab.scenario.scenario import Scenario
from mrclab.scenario.schema.transport import Transport
from mrclab.scenario.traffic import Flow, Job, QueuePair
from mrclab.scenario.transport import round_trips
from mrclab.scenario.units import S

LARGEST = {"window": 4096, "requests": 4096, "tx_buffer": 1 << 20}
"""The keys of `nic` that follow the bandwidth-delay product, as far as `NicConfig` lets them."""

_POOLS, _LARGEST_POOL = {"packet_pool": "window", "request_pool": "requests"}, 256
"""Each is a multiple of that size."""
_REQUESTS_OF_A_QP = 4
"""A short message shares an ACK only with those fetched behind it. With fewer, feedback limits the rate."""

_PACKET_CYCLES, _REQUEST_CYCLES = 5, 5
"""However short they are, the NIC sends packets and completes requests no more often than this."""
_STAGED_PACKETS = 2
"""Besides those that wait for memory, the buffer holds the one that is arriving and the one that leaves."""


class Limit(NamedTuple):
    key: str
    """As in `nic.window`."""
    value: int
    needed: int
    """For the links' rate. It may be more than any NIC has."""
    rate_bps: float
    """The payload that `value` allows."""
    owner: Hardware
    """The end that has it."""


class _Load(NamedTuple):
    """What one entry sends from one host to another."""

    hops: int
    links: int
    qps: int
    packets: int
    """The most that one of its QPs could have under way."""
    packet_bytes: int
    requests: int
    """Likewise."""
    request_packets: int
    most_in_flight: int
    """Packets that congestion control allows each QP."""
    ends: tuple[int, int] = (0, 0)
    """The kinds of hardware of the sender and of the receiver."""


def limits(scenario: Scenario, flow: Flow) -> list[Limit]:
    """Each of the NIC's bounds on a flow. One holds it back only if its `value` is below `needed`."""
    return _limits(scenario, _flows_load(scenario, scenario.queue_pairs()[flow.qp]))


def job_limits(scenario: Scenario, job: Job) -> list[Limit]:
    """The same, between the ranks that are farthest apart, for each two kinds of hardware."""
    farthest = {load.ends: load for load in sorted(_both_ways(_job_loads(scenario, job)))}
    return [limit for load in farthest.values() for limit in _limits(scenario, load)]


def fitted_sizes(scenario: Scenario) -> list[dict[str, int]]:
    """For each kind of hardware, the sizes that its traffic needs."""
    loads = {_flows_load(scenario, pair) for pair in scenario.queue_pairs() if pair.flows and not pair.part}
    loads.update(load for job in scenario.jobs() for load in _both_ways(_job_loads(scenario, job)))
    loads.update(_both_ways(_program_load(scenario, each) for each in scenario.programs()))
    # Without traffic the messages are unknown. The shortest ask most of the buffer.
    kinds = range(len(scenario.hardware.kinds))
    unknown = _load(scenario, scenario.transport, hops=2, qps=1, requests=1, packets=1, size=0)
    loads = loads or {unknown._replace(ends=(kind, kind)) for kind in kinds}
    # The others start from the top level's NIC as it is without them, so that few need another build.
    by_kind = defaultdict(set, {0: {load._replace(ends=(0, 0)) for load in loads}})
    for load in loads:
        for kind in load.ends:
            by_kind[kind].add(load)
    most = _most_under_way(scenario)
    common = _fitted(scenario, 0, by_kind[0], most, {})
    return [common, *(_fitted(scenario, kind, by_kind[kind], most, common) for kind in kinds[1:])]


def _fitted(
    scenario: Scenario, kind: int, loads: set[_Load], most: dict[str, int], least: dict[str, int]
) -> dict[str, int]:
    config = scenario.hardware.kinds[kind].config
    sizes = {key: max(getattr(config, key), least.get(key, 0)) for key in (*LARGEST, *_POOLS)}
    sent = [load for load in loads if load.ends[0] == kind]
    for load in loads:
        for limit in _limits(scenario, load):
            key = limit.key.removeprefix("nic.")
            if key == "window" or load.ends[0] == kind:  # a responder tracks the window too
                sizes[key] = max(sizes[key], min(1 << (limit.needed - 1).bit_length(), LARGEST[key]))
    if (
        sizes["tx_buffer"] > least.get("tx_buffer", config.tx_buffer) and sent
    ):  # it is of use only up to half a window
        bursts = sizes["tx_buffer"] // max(BYTES_PER_BURST, min(load.packet_bytes for load in sent))
        sizes["window"] = max(sizes["window"], 1 << (2 * bursts - 1).bit_length())
    return sizes | _pools(scenario, sent, sizes, most, config.qps)


def _most_under_way(scenario: Scenario) -> dict[str, int]:
    """If a host posted all its traffic at once."""
    packets: Counter[int] = Counter()
    requests: Counter[int] = Counter()
    for flow in scenario.flows():
        packets[flow.source] += flow.packets
        requests[flow.source] += flow.parts
    for job in scenario.jobs():
        for pair, load in zip(job.queue_pairs, _job_loads(scenario, job), strict=True):
            packets[pair.source] += load.packets
            requests[pair.source] += load.requests
    return {"packets": max(packets.values(), default=0), "requests": max(requests.values(), default=0)}


def _pools(
    scenario: Scenario, loads: list[_Load], sizes: dict[str, int], most: dict[str, int], qps: int
) -> dict[str, int]:
    """However many QPs share a NIC's links, they have no more under way than one that fills them."""
    to_share_acks = min(most["requests"] - qps, _REQUESTS_OF_A_QP * qps)
    pools = {key: sizes[key] for key in _POOLS}
    for load in loads:
        alone = load._replace(
            qps=1, most_in_flight=most["packets"], packets=most["packets"], requests=most["requests"]
        )
        needs = {limit.key.removeprefix("nic."): limit.needed for limit in _limits(scenario, alone)}
        needs["requests"] = max(needs["requests"], to_share_acks)
        for key, unit in _POOLS.items():
            multiple = -(-needs[unit] // sizes[unit])
            pools[key] = max(pools[key], min(1 << max(multiple - 1, 0).bit_length(), _LARGEST_POOL))
    return pools


def _flows_load(scenario: Scenario, pair: QueuePair) -> _Load:
    flows, qps = pair.flows, pair.group.qps
    parts = sum(flow.parts for flow in flows)
    requests = min(-(-parts // qps), pair.group.depth or parts)
    packets, size = sum(flow.packets for flow in flows), sum(flow.size_bytes for flow in flows)
    hops = scenario.topology.hops(pair.source, pair.destination)
    load = _load(scenario, pair.transport, hops, qps, requests, -(-packets // parts), size // packets)
    return _between(scenario, pair, load)


def _job_loads(scenario: Scenario, job: Job) -> Iterator[_Load]:
    chunk = job.pipeline.chunk_bytes
    chunks = -(-job.work.outstanding_bytes // (chunk * job.pipeline.qps))
    requests = min(chunks, job.pipeline.slots)
    for pair in job.queue_pairs:
        hops, packets = scenario.topology.hops(pair.source, pair.destination), -(-chunk // pair.transport.mtu)
        load = _load(scenario, pair.transport, hops, pair.group.qps, requests, packets, chunk // packets)
        yield _between(scenario, pair, load)


def _program_load(scenario: Scenario, program: Program) -> _Load:
    """Its messages are unknown. Long ones are to fill the longest path."""
    transport = program.transport
    load = _load(scenario, transport, scenario.topology.max_hops, 1, 1, LARGEST["window"], transport.mtu)
    return load._replace(ends=(scenario.hardware.kind_of[program.host], 0))


def _between(scenario: Scenario, pair: QueuePair, load: _Load) -> _Load:
    kind_of = scenario.hardware.kind_of
    return load._replace(ends=(kind_of[pair.source], kind_of[pair.destination]))


def _both_ways(loads: Iterable[_Load]) -> set[_Load]:
    return {each for load in set(loads) for each in (load, load._replace(ends=load.ends[::-1]))}


def _load(
    scenario: Scenario, transport: Transport, hops: int, qps: int, requests: int, packets: int, size: int
) -> _Load:
    """Each of the `requests` has so many `packets` of that `size`."""
    return _Load(
        hops=hops,
        links=min(scenario.fabric.planes, qps if transport.kind == "roce" else transport.paths),
        qps=qps,
        packets=requests * packets,
        packet_bytes=size,
        requests=requests,
        request_packets=packets,
        most_in_flight=transport.window_bytes // (size + WINDOW_OVERHEAD),
    )


def _limits(scenario: Scenario, load: _Load) -> list[Limit]:
    ends = [scenario.hardware.kinds[kind] for kind in load.ends]
    fabric, sender, config = scenario.fabric, ends[0], ends[0].config
    size, memory_ps = load.packet_bytes, sender.host.memory_latency_ps
    cycle_ps = S // min(each.nic.clock_hz for each in ends)
    rate_bps = min(load.links * fabric.link_rate_bps, *(PROFILES[each.nic.profile].rate_bps for each in ends))
    wire_bytes = size + defaults.frame_overheads(fabric)[0] + defaults.WIRE_OVERHEAD
    packet_ps = max(8 * S * wire_bytes // rate_bps, _PACKET_CYCLES * cycle_ps)
    rtt_ps = round_trips(defaults.base_rtt_ps(fabric, load.hops, size), *ends).loaded_ps

    # A PSN is held for a round trip, and for one more behind a hole.
    in_flight = min(-(-rtt_ps // (packet_ps * load.qps)), load.most_in_flight)
    window = min(2 * in_flight, load.packets)
    narrowest = min(ends, key=lambda each: each.nic.window)
    window_bps = 8 * S * size * load.qps * narrowest.nic.window / rtt_ps

    # A request is held from its fetch until its last packet has been placed and acknowledged.
    request_ps = max(load.request_packets * packet_ps, _REQUEST_CYCLES * cycle_ps)
    held_ps = rtt_ps + memory_ps + request_ps
    requests = min(-(-held_ps // (request_ps * load.qps)), load.requests)
    requests_bps = 8 * S * size * load.request_packets * load.qps * config.requests / held_ps

    # The buffer is the whole NIC's, so many short flows need it as much as one long one.
    staged_ps, room = memory_ps + _STAGED_PACKETS * packet_ps, max(size, BYTES_PER_BURST)
    staged = min(config.tx_buffer // max(size, 1), outstanding_bursts(config))
    buffer = config.tx_buffer if staged * packet_ps >= staged_ps else -(-staged_ps // packet_ps) * room
    return [
        Limit("nic.window", narrowest.nic.window, window, window_bps, narrowest),
        Limit("nic.requests", config.requests, requests, requests_bps, sender),
        Limit("nic.tx_buffer", config.tx_buffer, buffer, 8 * S * size * staged / staged_ps, sender),
    ]
