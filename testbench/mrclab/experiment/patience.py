"""How long a run waits for traffic that gets nowhere."""

from mrc_rtl.layouts.registers import MAX_TIMEOUT, RETRY_FOREVER
from mrclab.kernel.native import MAX_TIME_PS
from mrclab.scenario import Scenario, Transport
from mrclab.scenario.units import S

_BURST_PACKETS = 8


def patience_ps(scenario: Scenario) -> int:
    """The NIC ends a QP that gets nowhere. This outlasts that, so not even a broken NIC hangs a run."""
    transports = {id(each.transport): each.transport for each in scenario.queue_pairs()}.values()
    patience = 2 * max(map(_retry_span_ps, transports), default=0)
    patience += 100 * (scenario.base_rtt_ps + scenario.host.reaction_ps + scenario.host.memory_latency_ps)
    if stalls := scenario.host.memory_stalls:
        patience += int(100 * scenario.host.memory_stall_ps / (1 - stalls))
    # Nothing shows of a job until a chunk of one of its QPs is whole, nor of a tenant between two packets.
    limits = [each.rate_limit_bps for each in scenario.tenants.values() if each.rate_limit_bps]
    unseen = [job.pipeline.chunk_bytes * job.pipeline.qps * len(job.hosts) for job in scenario.jobs()]
    unseen += [_BURST_PACKETS * scenario.nic_config.mtu] * bool(limits)
    return patience + 2 * 8 * S * max(unseen, default=0) // min([scenario.host_rate_bps, *limits])


def _retry_span_ps(transport: Transport) -> int:
    """From the last progress of a QP to its giving up (MRC 1.0, Table 7-1)."""
    if transport.exponential_retries == RETRY_FOREVER:
        return MAX_TIME_PS  # such a scenario has a `stop`
    longest = transport.timeout_ps << MAX_TIMEOUT - transport.timeout_exponent
    doubling = (
        min(transport.timeout_ps << 1 + retry, longest) for retry in range(transport.exponential_retries)
    )
    return (1 + transport.linear_retries) * transport.timeout_ps + sum(doubling)
