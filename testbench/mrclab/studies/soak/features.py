"""What a scenario set out to exercise, and how often that really happened in its run."""

from collections.abc import Iterator

from mrc_host.collectives import Collective
from mrc_host.fabric import Routing
from mrc_host.verbs import Selection
from mrc_rtl.config import PROFILES
from mrc_rtl.layouts.queues import INDEX_BITS
from mrc_rtl.layouts.wire import PSN_BITS
from mrclab.kernel.reports import AXI_CHANNELS
from mrclab.results import FlowResult, Results
from mrclab.scenario import FaultKind, Flow, Scenario
from mrclab.scenario.schema.operations import ActionKind
from mrclab.scenario.schema.traffic import Teardown
from mrclab.scenario.units import US
from mrclab.studies.soak import witnesses
from mrclab.studies.soak.draw import CLOCK_WRAP_PS
from mrclab.studies.soak.marathon import BYTE_WRAP
from mrclab.studies.soak.pace import LATE
from mrclab.studies.soak.trouble import ANSWERS, STAMP_WRAP_PS, WRITES
from mrclab.studies.soak.witnesses import Firing

_PAGE = 4096

FEATURES = {
    **{f"profile {name}": "flows" for name in PROFILES},
    **{f"routing {name}": "flows" for name in Routing},
    **{f"selection {name}": "flows" for name in Selection},
    "size 0": "flows",
    "size of whole MTUs": "flows",
    "size 1 to 4 bytes below": "flows",
    "size 1 to 4 bytes above": "flows",
    "longer than the PSN window": "flows",
    "misaligned": "flows",
    "Write with Immediate": "flows",
    "several requests on a QP": "flows",
    "split over QPs": "flows",
    "a shared window": "flows",
    "a context for each QP": "flows",
    "a context for two entries": "windows handed on",
    "both directions": "flows",
    "RoCE": "flows",
    "RoCE beside MRC": "flows",
    "RoCE goes back": "packets behind a gap",
    "DCQCN": "CNPs",
    "PFC": "pause frames",
    "tenant": "tenants that placed bytes",
    "rate limit": "tenants that ran at it",
    "urgent": "flows",
    **{f"collective {name}": "collectives" for name in Collective},
    "training": "steps",
    "pipeline": "steps",
    "interconnect": "jobs that used it",
    "trace": "nodes",
    "request pool exhausted": "requests held back",
    "packet log exhausted": "packets held back",
    "immediate pool exhausted": "NACKs",
    "send ring wrap": "laps",
    "PSN wrap": "QPs that crossed it",
    "clock wrap": "flows under way",
    "request count wrap": "QPs that crossed it",
    "address across 4 GiB": "flows",
    "byte count wrap": "QPs that crossed it",
    **{f"drop {name}": "packets" for name in (*WRITES, *ANSWERS)},
    "drop last data": "packets",
    "drop last answer": "packets",
    "random loss": "data packets",
    "corruption": "frames refused",
    "duplicates": "data packets received twice",
    "delay beyond the timeout": "packets",
    "delay beyond 8.39 ms": "packets",
    "trim": "packets",
    "mark": "packets",
    "flap": "data packets lost",
    "drain or deny": "actions in mid-transfer",
    "weight of a link": "links that carried less",
    "weight of a plane": "planes that carried less",
    "rebalance": "actions in mid-transfer",
    "adaptive routing, cut": "data packets lost",
    "repeating fault": "periods, if it hit",
    "down for ever": "data packets lost",
    "small switch queues": "packets trimmed or dropped",
    "full receive buffer or FIFO": "frames",
    **{f"memory stall on {name.upper()}": "cycles" for name in AXI_CHANNELS},
    **{f"QP {name}": "flows flushed" for name in Teardown},
    "packets for an old QP": "frames refused",
    "timeout": "expiries on unshared QPs",
}
"""With what is counted for each."""


def firings(scenario: Scenario, results: Results) -> dict[str, int]:
    """A feature that the scenario does not have is left out."""
    fired: dict[str, int] = {}
    for source in (_of_flows, _of_qps, _of_faults, _of_actions, _of_counters, _of_jobs, *witnesses.ALL):
        for feature, times in source(scenario, results):
            fired[feature] = fired.get(feature, 0) + times
    return fired


def _of_flows(scenario: Scenario, results: Results) -> Iterator[Firing]:
    ways = {(flow.source, flow.destination) for flow in scenario.flows()}
    wrap_us = (CLOCK_WRAP_PS - scenario.host.uptime_ps) / US - (results.run.time_zero_us or 0)
    for flow, result in zip(scenario.flows(), results.flows, strict=True):
        yield from (Firing(name, result.ok) for name in _traits(scenario, flow, ways))
        if scenario.host.uptime_ps:
            yield Firing("clock wrap", _under_way(result, wrap_us))
        if flow.group.reconnect_by:
            yield Firing(f"QP {flow.group.reconnect_by}", result.reposted)
        if result.timeouts:
            yield Firing("timeout", result.timeouts)


def _traits(scenario: Scenario, flow: Flow, ways: set[tuple[int, int]]) -> list[str]:
    size, mtu, shares = flow.size_bytes, flow.transport.mtu, flow.transport.context == "peer"
    is_mrc = flow.transport.kind == "mrc"
    span = max(flow.source_offset, flow.destination_offset) + size
    traits = {
        f"profile {scenario.nic.profile}": True,
        f"routing {scenario.fabric.routing}": True,
        f"selection {flow.transport.selection}": is_mrc,
        "size 0": not size,
        "size of whole MTUs": size and not size % mtu,
        "size 1 to 4 bytes below": 1 <= -size % mtu <= 4,
        "size 1 to 4 bytes above": size > mtu and 1 <= size % mtu <= 4,
        "longer than the PSN window": flow.packets > scenario.nic_config.window,
        "misaligned": (flow.source_offset | flow.destination_offset) % scenario.nic_config.beat_bytes,
        "Write with Immediate": flow.immediate,
        "several requests on a QP": len(scenario.queue_pairs()[flow.qp].flows) > flow.qps,
        "split over QPs": min(flow.qps, flow.packets) > 1,
        "a shared window": min(flow.qps, flow.packets) > 1 and shares and flow.transport.congestion == "nscc",
        "a context for each QP": not shares,
        "both directions": (flow.destination, flow.source) in ways and flow.id != LATE,
        "RoCE": not is_mrc,
        "RoCE beside MRC": not is_mrc and any(_is_mrc_from(each, flow.source) for each in scenario.flows()),
        "urgent": flow.group.urgent,
        # That is where the kernel puts a buffer of several pages.
        "address across 4 GiB": size and span > _PAGE and scenario.nic_config.address_bits == 64,
    }
    return [name for name, has in traits.items() if has]


def _is_mrc_from(flow: Flow, host: int) -> bool:
    return flow.transport.kind == "mrc" and flow.source == host and flow.id != LATE


def _of_qps(scenario: Scenario, results: Results) -> Iterator[Firing]:
    """Of QPs whose packets are known: each carried all its flows whole, and from its first PSN on."""
    delivered = {each.id for each in results.flows if each.ok}
    for pair in scenario.queue_pairs():
        if pair.group.qps > 1 or pair.group.reconnect_by:
            continue
        flows = [flow for flow in pair.flows if flow.id in delivered]
        if pair.transport.initial_psn is not None:
            yield Firing("PSN wrap", pair.initial_psn + sum(flow.packets for flow in flows) > 1 << PSN_BITS)
        if len(pair.flows) > 1 << INDEX_BITS:
            yield Firing("request count wrap", len(flows) > 1 << INDEX_BITS)
        if sum(flow.size_bytes for flow in pair.flows) >= BYTE_WRAP:
            yield Firing("byte count wrap", sum(flow.size_bytes for flow in flows) >= BYTE_WRAP)
        if pair.group.depth:
            yield Firing("send ring wrap", max(0, len(flows) - 1) >> (pair.group.depth - 1).bit_length())


def _of_faults(scenario: Scenario, results: Results) -> Iterator[Firing]:
    for fault, entry, result in zip(
        scenario.link_faults(), results.scenario["faults"], results.faults, strict=True
    ):
        hits, lost, opcode = result.hits or 0, result.lost or 0, entry.get("opcode")
        if fault.every_ps:
            yield Firing("repeating fault", (result.periods or 0) * bool(hits + lost))
            continue
        between_switches = not any(node.startswith("h") for link in fault.links for node in link)
        if fault.kind is FaultKind.DOWN and between_switches and scenario.fabric.routing is Routing.ADAPTIVE:
            yield Firing("adaptive routing, cut", lost)
        match fault.kind:
            case FaultKind.DROP if str(entry.get("psn")).startswith("-"):
                yield Firing("drop last data" if opcode == "data" else "drop last answer", hits)
            case FaultKind.DROP if opcode in (*WRITES, *ANSWERS):
                yield Firing(f"drop {opcode}", hits)
            case FaultKind.LOSS:
                yield Firing("random loss", lost)
            case FaultKind.DELAY if fault.selection and (fault.delay_ps or 0) > scenario.transport.timeout_ps:
                is_longest = (fault.delay_ps or 0) > STAMP_WRAP_PS
                yield Firing("delay beyond 8.39 ms" if is_longest else "delay beyond the timeout", hits)
            case FaultKind.TRIM | FaultKind.MARK:
                yield Firing(str(fault.kind), hits)
            case FaultKind.DOWN:
                yield Firing("flap" if fault.until_ps else "down for ever", lost)


def _of_actions(scenario: Scenario, results: Results) -> Iterator[Firing]:
    for action in scenario.actions:
        flows = (each for each in results.flows if f"h{action.host}" in (each.source, each.destination))
        if action.kind is not ActionKind.WEIGHT:
            name = "rebalance" if action.kind is ActionKind.REBALANCE else "drain or deny"
            yield Firing(name, any(_under_way(each, action.at_ps / US) for each in flows))


def _of_jobs(scenario: Scenario, results: Results) -> Iterator[Firing]:
    yield from (Firing(f"collective {each.collective}", each.ok) for each in results.collectives)
    yield from (Firing("trace", each.nodes * each.ok) for each in results.traces)
    for each in results.training:
        yield Firing("training", len(each.step_times_us))
        if any("activations" in entry for entry in results.scenario["traffic"]):
            yield Firing("pipeline", len(each.step_times_us))
    for job in scenario.jobs() if scenario.servers.interconnect else ():
        # Two of its ranks exchanged data, and had no QP for that.
        local = any(len(job.connected(team)) < len(team.links) for team in job.teams)
        yield Firing("interconnect", local and results.ok)


def _under_way(flow: FlowResult, time_us: float) -> bool:
    return (flow.start_us or 0) < time_us < (flow.finish_us or 0)


def _of_counters(scenario: Scenario, results: Results) -> Iterator[Firing]:
    def total(*names: str) -> int:
        return sum(counters.get(name, 0) for counters in results.nics.values() for name in names)

    kinds = {fault.kind for fault in scenario.link_faults()}
    if FaultKind.CORRUPT in kinds:
        yield Firing("corruption", total("drop_bad_icrc"))
    if FaultKind.DUPLICATE in kinds:
        yield Firing("duplicates", total("duplicates"))
    if scenario.fabric.queue_bytes < 4 * scenario.transport.mtu and FaultKind.TRIM not in kinds:
        yield Firing("small switch queues", (results.totals.trimmed or 0) + (results.totals.dropped or 0))
    if full := total("drop_no_buffer", "shell_drop_receive", "shell_drop_control"):
        yield Firing("full receive buffer or FIFO", full)
    if any(pair.transport.kind == "roce" for pair in scenario.queue_pairs()):
        yield Firing("RoCE goes back", total("drop_out_of_sequence"))
        yield Firing("DCQCN", total("cnps_received"))
        yield Firing("PFC", total("pauses_received"))
    if scenario.host.memory_stalls:
        for name in AXI_CHANNELS:
            yield Firing(f"memory stall on {name.upper()}", total(f"shell_stall_{name}"))
    if any(flow.group.reconnect_by for flow in scenario.flows()):
        refused = total("drop_unknown_qp", "drop_out_of_window", "drop_bad_feedback", "drop_refused")
        yield Firing("packets for an old QP", refused)
