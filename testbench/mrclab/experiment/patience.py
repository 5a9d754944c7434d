"""How long a run waits for traffic that gets nowhere."""

from mrc_rtl.layouts.registers import MAX_TIMEOUT, RETRY_FOREVER
from mrclab.kernel.native import MAX_TIME_PS
from mrclab.scenario import FaultKind, Host, Program, QueuePair, Scenario, Transport
from mrclab.scenario.units import S

_BURST_PACKETS = 8


def patience_ps(scenario: Scenario) -> int:
    """The NIC ends a QP that gets nowhere. This outlasts that, so not even a broken NIC hangs a run."""
    users: list[QueuePair | Program] = [*scenario.queue_pairs(), *scenario.programs()]
    transports = {id(each.transport): each.transport for each in users}.values()
    patience = 2 * max(map(_retry_span_ps, transports), default=0)
    patience += 100 * scenario.base_rtt_ps + max(_slowness_ps(each.host) for each in scenario.hardware.in_use)
    # Nothing shows of a job until a chunk of one of its QPs is whole, nor of a tenant between two packets.
    limits = [each.rate_limit_bps for each in scenario.tenants.values() if each.rate_limit_bps]
    unseen = [job.pipeline.chunk_bytes * job.pipeline.qps * len(job.hosts) for job in scenario.jobs()]
    unseen += [_BURST_PACKETS * max(each.nic.mtu for each in scenario.hardware.in_use)] * bool(limits)
    return patience + 2 * 8 * S * max(unseen, default=0) // min([scenario.host_rate_bps, *limits])


def never_rests(scenario: Scenario) -> bool:
    """A NIC tells its peers of each change of its own link (MRC 1.0, 7.4.8), whatever its host is doing."""
    flaps = (each for each in scenario.link_faults() if each.every_ps and each.kind is FaultKind.DOWN)
    return any(sender.startswith("h") for each in flaps for sender, _ in each.links)


def _slowness_ps(host: Host) -> int:
    stalls_ps = int(100 * host.memory_stall_ps / (1 - host.memory_stalls)) if host.memory_stalls else 0
    return 100 * (host.reaction_ps + host.memory_latency_ps) + stalls_ps


def _retry_span_ps(transport: Transport) -> int:
    """From the last progress of a QP to its giving up (MRC 1.0, Table 7-1)."""
    if transport.exponential_retries == RETRY_FOREVER:
        return MAX_TIME_PS  # such a scenario has a `stop`
    longest = transport.timeout_ps << MAX_TIMEOUT - transport.timeout_exponent
    doubling = (
        min(transport.timeout_ps << 1 + retry, longest) for retry in range(transport.exponential_retries)
    )
    return (1 + transport.linear_retries) * transport.timeout_ps + sum(doubling)
