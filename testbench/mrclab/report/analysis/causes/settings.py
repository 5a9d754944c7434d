"""Suspects that the scenario has put there: limits and an operator's actions."""

from collections.abc import Iterator

from mrc_rtl.layouts.registers import EvState
from mrclab.report.analysis.causes.evidence import Evidence
from mrclab.report.analysis.causes.finding import Finding
from mrclab.report.tables import number, size
from mrclab.scenario import defaults
from mrclab.scenario.schema.operations import ActionKind
from mrclab.scenario.units import US, format_rate


def steering(case: Evidence) -> Iterator[Finding]:
    mine, actions = case.transfer, sorted(case.scenario.actions, key=lambda each: each.at_ps)
    if denied := [path for path in case.paths if path.state == EvState.DENIED]:
        cost = len(denied) / len(case.paths) * case.excess_us
        yield Finding("operator", f"sending was denied {case.on(denied)}", None, cost)
    for place, drain in enumerate(actions):
        if drain.kind is ActionKind.DRAIN and drain.host in (None, *mine.hosts):
            ends = [
                each.at_ps / US
                for each in actions[place:]
                if (each.kind, each.plane) == (ActionKind.RESTORE, drain.plane)
                and each.host in (None, drain.host)
            ]
            overlap = min([mine.end_us, *ends]) - max(mine.start_us, drain.at_ps / US)
            text = f"plane {drain.plane} was drained for {number(overlap)} us of its time"
            yield Finding("operator", text, None, overlap / case.scenario.topology.planes)


def limits(case: Evidence) -> Iterator[Finding]:
    scenario, flow = case.scenario, case.flow

    def limit(rate_bps: float, text: str, key: str) -> Finding:
        return Finding("limit", text, None, 8e6 * case.moved / rate_bps - case.wire_us(case.moved), (key,))

    tenant = case.transfer.planned.group.tenant
    if tenant and (rate := scenario.tenants[tenant].rate_limit_bps):
        text = f"its tenant {tenant} may send {format_rate(rate)} from each NIC"
        yield limit(rate, text, f"tenants.{tenant}.rate_limit")
    if flow:
        roce = flow.transport.kind == "roce"
        planes, used = scenario.topology.planes, len({path.ev.port for path in case.paths})
        key = case.entry_key("qps") if roce else case.transport_key("paths")
        yield limit(used * scenario.fabric.link_rate_bps, f"it uses only {used} of the {planes} planes", key)
        if not roce and case.moved > (window := flow.qps * flow.transport.window_bytes):
            rtt = defaults.base_rtt_ps(scenario.fabric, scenario.topology.max_hops, flow.transport.mtu)
            text = f"its window of {size(window)} cannot fill its links"
            yield limit(8e12 * window / rtt, text, case.transport_key("window"))
