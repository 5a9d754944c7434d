"""The time of a flow that has the fabric to itself, against which slowdowns are taken. No flow is faster."""

from mrc_host.routes import framing_of
from mrc_rtl.layouts import wire
from mrclab.scenario import defaults
from mrclab.scenario.scenario import Scenario
from mrclab.scenario.traffic import Flow
from mrclab.scenario.units import S

_SENDER_CYCLES, _RECEIVER_CYCLES = 84, 40
"""The least that each NIC takes for a write and its ACK."""
_BUFFER_PASSES = 2
"""A NIC stores a payload whole before it passes it on: the first at the sender, and the last at its peer."""


def ideal_ps(scenario: Scenario, flow: Flow) -> int:
    """From posting to completion, with its packets spread evenly over all planes."""
    fabric, mtu, size = scenario.fabric, flow.transport.mtu, flow.size_bytes
    first = min(size, mtu)
    is_roce = flow.transport.kind == "roce"
    plain = wire.EXTENSION_AT[wire.Framing.IPV4 if fabric.ip == 4 else wire.Framing.IPV6]
    sent = (
        plain if is_roce else wire.EXTENSION_AT[framing_of(fabric.routing.ev_format, fabric.ip, fabric.srh)]
    )
    around = wire.ICRC_BYTES + defaults.WIRE_OVERHEAD
    extension = wire.size(wire.RETH) if is_roce else wire.write_header_bytes(0, 0)

    # The first packet out, and the ACK back.
    headers = 2 * ((plain if fabric.decapsulate else sent) + around) + extension + wire.size(wire.AETH)
    links = scenario.topology.hops(flow.source, flow.destination)
    fabric_ps = defaults.round_trip_ps(fabric, links, headers + first)

    # The round trip includes one packet in each plane.
    (full, short), overhead = divmod(size, mtu), sent + around + extension * (not is_roce)
    rest = max(0, full - fabric.planes) * (mtu + overhead)
    # A short last packet is forwarded sooner. It adds its time only if it cannot overtake the first.
    slowest_bps = min(map(fabric.rate_bps, scenario.topology.tiers))
    last = first
    if short and full // fabric.planes * slowest_bps >= (links - 1) * fabric.link_rate_bps:
        rest, last = rest + short + overhead, short

    # Memory is waited for with the request and the completion, and with a payload at both ends.
    sender, receiver = scenario.hardware[flow.source], scenario.hardware[flow.destination]
    reads_ps, writes_ps = sender.host.memory_latency_ps, receiver.host.memory_latency_ps
    memory_ps = 2 * reads_ps + (reads_ps + writes_ps) * bool(size)
    sending = _SENDER_CYCLES + _BUFFER_PASSES * (first // sender.config.beat_bytes)
    beat = receiver.config.beat_bytes
    receiving = _RECEIVER_CYCLES + _BUFFER_PASSES * ((first + last) // beat - first // beat)
    sender_hz, receiver_hz = sender.nic.clock_hz, receiver.nic.clock_hz
    nics_ps = S * (sending * receiver_hz + receiving * sender_hz) // (sender_hz * receiver_hz)
    return fabric_ps + memory_ps + nics_ps + 8 * S * rest // scenario.host_rate_bps
