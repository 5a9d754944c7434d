"""Suspects in the hosts: the sizes and the speed of the NIC, and host memory."""

from collections.abc import Iterator

from mrclab.kernel.reports import Mishap
from mrclab.report.analysis.causes.evidence import Evidence, Side, moved_by
from mrclab.report.analysis.causes.fabric import repair_us
from mrclab.report.analysis.causes.finding import Finding
from mrclab.report.analysis.views import LOSSES
from mrclab.report.tables import count, number, size
from mrclab.results.recording import directions_of
from mrclab.scenario import Flow, Job, sizing
from mrclab.scenario.hardware import Hardware
from mrclab.scenario.units import format_frequency, format_probability, format_time

AT_THE_BOUND = 0.7
"""Traffic that ran at less than this share of a bound was held back by something else."""
_CHANNELS = {"from": ("ar", "r"), "to": ("aw", "w", "b")}


def hardware(case: Evidence) -> Iterator[Finding]:
    """Of the bounds on its rate, only the tightest has cost anything."""
    if bounds := [*_sizes(case), *_datapath(case), *_stalls(case)]:
        yield max(bounds, key=lambda each: each.cost_us)


def _sending_us(case: Evidence) -> float:
    """Its time without the round trip that ends it, and without repairs, of which up to half is believed."""
    latency_us = case.alone_us - case.wire_us(case.moved) if case.flow else 0
    sending_us = case.transfer.duration_us + case.late_us - latency_us
    return max(sending_us - repair_us(case) * bool(case.total("lost")), sending_us / 2)


def _gbps(case: Evidence, payload: float) -> str:
    return number(8e-3 * payload / (case.transfer.duration_us + case.late_us))


def _cost_us(case: Evidence, payload: float, rate_bps: float) -> float:
    """Of a bound that so many bytes had to pass meanwhile. Nothing, unless they ran at about that rate."""
    needed_us = 8e6 * payload / rate_bps if rate_bps else 0
    if needed_us < AT_THE_BOUND * _sending_us(case):
        return 0
    return min(needed_us - case.wire_us(payload), case.excess_us + case.late_us)


def _sizes(case: Evidence) -> Iterator[Finding]:
    scenario, mine = case.scenario, case.transfer
    planned, in_qps = mine.planned, case.moved
    if isinstance(planned, Job):
        limits = sizing.job_limits(scenario, planned)
        in_qps /= max(1, len(planned.queue_pairs) // (len(planned.hosts) * planned.group.qps))
    else:
        assert isinstance(planned, Flow)
        limits = sizing.limits(scenario, planned)
        due_us = mine.start_us - case.late_us
        in_qps = sum(
            moved_by(each) * min(1, (each.end_us - due_us) / each.duration_us)
            for each in case.run.transfers
            if case.shares_qps_with(each) and due_us < each.end_us <= mine.end_us and each.duration_us
        )
    in_nic = max(case.through(side) for side in case.sides if side[0] == "from")
    for limit in (each for each in limits if each.value < each.needed):
        name = limit.key.removeprefix("nic.")
        payload = in_nic if name == "tx_buffer" else in_qps
        if (cost := _cost_us(case, payload, limit.rate_bps)) <= 0:
            continue
        largest = limit.value >= sizing.LARGEST[name]
        keys = [limit.owner.key(limit.key)] * (not largest)
        if name == "tx_buffer":
            latency = format_time(limit.owner.host.memory_latency_ps)
            kind, keys = "host_memory", [*keys, limit.owner.key("host.memory_latency")]
            what = f"at a latency of {latency}, the NIC's read-ahead of {size(limit.value)}"
            needed = size(limit.needed)
        else:
            kind, keys = "nic", [*keys, case.entry_key("qps")]
            what = (
                f"its window of {limit.value:,} packets"
                if name == "window"
                else f"its limit of {limit.value:,} requests"
            )
            what, needed = f"{what} in a QP", f"{limit.needed:,}"
        whose = f"on {limit.owner.name}, " * bool(limit.owner.name)
        text = (
            f"{whose}{what}{', the largest there is,' * largest} allows about "
            f"{number(limit.rate_bps / 1e9)} Gb/s, and {_gbps(case, payload)} went through; "
            f"the links' rate needs {needed}"
        )
        yield Finding(kind, text, None, cost, tuple(keys))


def _bus_bps(hardware: Hardware) -> int:
    """A beat in each cycle, each way, on the memory bus as in the NIC."""
    return hardware.nic.width * hardware.nic.clock_hz


def _speed_keys(hardware: Hardware) -> tuple[str, ...]:
    return hardware.key("nic.profile"), hardware.key("nic.clock")


def _datapath(case: Evidence) -> Iterator[Finding]:
    scenario = case.scenario
    way, host = max(case.sides, key=lambda side: case.through(side) / _bus_bps(scenario.hardware[side[1]]))
    payload, own = case.through((way, host)), scenario.hardware[host]
    if (cost := _cost_us(case, payload, _bus_bps(own))) > 0:
        text = (
            f"its datapath and memory bus of {own.nic.width} bits at "
            f"{format_frequency(own.nic.clock_hz)} carry {number(_bus_bps(own) / 1e9)} Gb/s of the links' "
            f"{number(scenario.host_rate_bps / 1e9)}, and {_gbps(case, payload)} went "
            f"{way} h{host}"
        )
        yield Finding("nic", text, None, cost, _speed_keys(own))


def _stalls(case: Evidence) -> Iterator[Finding]:
    """The shell counts them for the whole run, so a transfer gets its share by bytes."""
    run, scenario = case.run, case.scenario
    if not (sides := [side for side in case.sides if scenario.hardware[side[1]].host.memory_stalls]):
        return

    def cycles(side: Side) -> int:
        counters = run.results.nics.get(f"h{side[1]}", {})
        return sum(counters.get(f"shell_stall_{channel}", 0) for channel in _CHANNELS[side[0]])

    def stalled_us(side: Side) -> float:
        way, host = side
        ever = sum(
            moved_by(each)
            for each in run.transfers
            if (each.hosts[way == "to"] == host if isinstance(each.planned, Flow) else host in each.hosts)
        )
        return (
            1e6
            * cycles(side)
            / scenario.hardware[host].nic.clock_hz
            * (case.through(side) / ever if ever else 1)
        )

    # Of a collective's ranks, only the busiest of each kind is looked at.
    by_load = sorted(sides, key=case.through, reverse=True)
    busiest = {scenario.hardware.kind_of[side[1]]: side for side in reversed(by_load)}
    side = max(sides if case.flow else busiest.values(), key=stalled_us)
    stalled, payload, own = stalled_us(side), case.through(side), scenario.hardware[side[1]]
    # The bus is faster than the links, and makes up for that much.
    cost = 8e6 * payload / _bus_bps(own) + stalled - case.wire_us(payload)
    if stalled and cost > 0:
        text = f"it stalls for {format_probability(own.host.memory_stalls)} of the time"
        if refused := run.results.nics.get(f"h{case.sides[-1][1]}", {}).get("drop_no_buffer"):
            text += f", and h{case.sides[-1][1]} had no room for {count(refused, 'packet')} in the whole run"
        accesses = "reads" if side[0] == "from" else "writes"
        where = f"the {accesses} of h{side[1]} were held up for {cycles(side):,} cycles in the whole run"
        yield Finding("host_memory", text, where, min(cost, case.excess_us), (own.key("host.memory_stalls"),))


def overrun(case: Evidence) -> Iterator[Finding]:
    """A NIC that takes frames more slowly than they come. Its losses are then not the fabric's."""
    rows = case.of(Mishap.OVERRUN)
    if 2 * rows["count"].sum() <= case.of(*LOSSES)["count"].sum() or not case.total("lost"):
        return
    host = case.run.links.receiver(directions_of(rows)[0])
    frames = case.run.results.nics[host].get("shell_drop_receive", 0)
    text = (
        f"frames reached {host} faster than it could take them, so its shell dropped {frames:,} in the whole "
        f"run; {count(case.total('lost'), 'packet')} declared lost"
    )
    cost = min(repair_us(case), case.excess_us)
    keys = _speed_keys(case.scenario.hardware[int(host.removeprefix("h"))])
    yield Finding("nic", text, case.where(Mishap.OVERRUN), cost, keys)
