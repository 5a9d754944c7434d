"""What a scenario set out to exercise, and how often that really happened in its run."""

from collections.abc import Iterator
from typing import NamedTuple

from mrc_host.fabric import Routing
from mrc_host.verbs import Selection
from mrc_rtl.config import PROFILES
from mrc_rtl.layouts.queues import INDEX_BITS
from mrc_rtl.layouts.wire import PSN_BITS
from mrclab.kernel.reports import AXI_CHANNELS
from mrclab.results import FlowResult, Results
from mrclab.scenario import FaultKind, Flow, Scenario
from mrclab.scenario.schema.traffic import Teardown
from mrclab.scenario.units import US
from mrclab.studies.soak.draw import CLOCK_WRAP_PS
from mrclab.studies.soak.trouble import ANSWERS, STAMP_WRAP_PS, WRITES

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
    "both directions": "flows",
    "send ring wrap": "laps",
    "PSN wrap": "QPs that crossed it",
    "clock wrap": "flows under way",
    "request count wrap": "QPs that crossed it",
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
    "down for ever": "data packets lost",
    "small switch queues": "packets trimmed or dropped",
    "full receive buffer or FIFO": "frames",
    **{f"memory stall on {name.upper()}": "cycles" for name in AXI_CHANNELS},
    **{f"QP {name}": "flows flushed" for name in Teardown},
    "packets for an old QP": "frames refused",
    "timeout": "expiries on unshared QPs",
}
"""With what is counted for each."""


class Firing(NamedTuple):
    feature: str
    times: int


def firings(scenario: Scenario, results: Results) -> dict[str, int]:
    """A feature that the scenario does not have is left out."""
    fired: dict[str, int] = {}
    for source in (_of_flows, _of_qps, _of_faults, _of_actions, _of_counters):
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
    traits = {
        f"profile {scenario.nic.profile}": True,
        f"routing {scenario.fabric.routing}": True,
        f"selection {flow.transport.selection}": True,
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
        "both directions": (flow.destination, flow.source) in ways and flow.id != "late",
    }
    return [name for name, has in traits.items() if has]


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
        if pair.group.depth:
            yield Firing("send ring wrap", max(0, len(flows) - 1) >> (pair.group.depth - 1).bit_length())


def _of_faults(scenario: Scenario, results: Results) -> Iterator[Firing]:
    for fault, entry, result in zip(
        scenario.link_faults(), results.scenario["faults"], results.faults, strict=True
    ):
        hits, lost, opcode = result.hits or 0, result.lost or 0, entry.get("opcode")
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
        yield Firing("drain or deny", any(_under_way(each, action.at_ps / US) for each in flows))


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
    if scenario.host.memory_stalls:
        for name in AXI_CHANNELS:
            yield Firing(f"memory stall on {name.upper()}", total(f"shell_stall_{name}"))
    if any(flow.group.reconnect_by for flow in scenario.flows()):
        refused = total("drop_unknown_qp", "drop_out_of_window", "drop_bad_feedback", "drop_refused")
        yield Firing("packets for an old QP", refused)
