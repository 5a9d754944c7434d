"""The defaults that follow from the fabric: round trips, queue sizes, windows and timers."""

from mrc_host.fabric.topology import MAX_SWITCH_PORTS, LeafSpine
from mrc_rtl.config import NicConfig
from mrc_rtl.layouts import wire
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.schema import (
    MAX_PATH_HOLD_PS,
    MAX_QUEUE_BYTES,
    MAX_REORDER_PS,
    MAX_WINDOW_BYTES,
    TIMEOUTS_PS,
    Fabric,
    Host,
    Transport,
)
from mrclab.scenario.units import S, format_size

MAX_HOSTS = 16_384

DATA_OVERHEAD = wire.PAYLOAD_AT + wire.ICRC_BYTES
"""Bytes of a write's frame besides its payload: Ethernet, two IPv6 headers, UDP, transport headers, iCRC."""
SACK_FRAME = wire.EXTENSION_AT + wire.size(wire.SETH) + wire.ICRC_BYTES
WIRE_OVERHEAD = 24
"""FCS, preamble and gap."""
WINDOW_OVERHEAD = DATA_OVERHEAD - wire.UDP_AT + wire.NOMINAL_OVERHEAD
"""What a packet counts against the window besides its payload: its UDP length and one IPv6 header."""
NIC_CYCLES = 150
"""An allowance for the pipelines of both NICs in one round trip."""


def topology_of(fabric: Fabric) -> LeafSpine:
    # By default as many uplinks as downlinks, so that no leaf is oversubscribed.
    spines = fabric.given().get("spines", fabric.hosts_per_leaf if fabric.leaves > 1 else 0)
    hosts, leaf_ports = fabric.leaves * fabric.hosts_per_leaf, fabric.hosts_per_leaf + spines
    if not 2 <= hosts <= MAX_HOSTS:
        raise Invalid(f"leaves x hosts_per_leaf must be from 2 to {MAX_HOSTS}, not {hosts}", "hosts_per_leaf")
    # v1model keeps its last port number for dropping.
    if leaf_ports >= MAX_SWITCH_PORTS:
        raise Invalid(
            f"with {spines} spines a leaf needs {leaf_ports} ports, but has at most {MAX_SWITCH_PORTS - 1}",
            "hosts_per_leaf",
        )
    try:
        return LeafSpine(fabric.planes, fabric.leaves, spines, fabric.hosts_per_leaf)
    except ValueError as error:
        raise Invalid(str(error), "spines") from None


def base_rtt_ps(fabric: Fabric, topology: LeafSpine, mtu: int) -> int:
    """A full packet out and its SACK back on the longest path, stored and forwarded at every hop."""
    bits = 8 * (mtu + DATA_OVERHEAD + SACK_FRAME + 2 * WIRE_OVERHEAD)
    links = topology.max_hops
    delays = links * fabric.link_delay_ps + (links - 1) * fabric.switch_latency_ps
    return 2 * delays + links * bits * S // fabric.link_rate_bps


def loaded_rtt_ps(base_rtt: int, host: Host, clock_hz: int) -> int:
    """The round trip as a sender's window sees it: with both memories and both NICs."""
    return base_rtt + 2 * host.memory_latency_ps + NIC_CYCLES * S // clock_hz


def completed_fabric(fabric: Fabric, topology: LeafSpine, base_rtt: int, mtu: int) -> Fabric:
    bdp = fabric.link_rate_bps * base_rtt // (8 * S)
    frame = mtu + DATA_OVERHEAD
    sizes = {
        "queue_bytes": max(bdp if fabric.trimming else 5 * bdp, 4 * frame),
        "control_queue_bytes": bdp,
        "trimmed_queue_bytes": bdp,
        "ecn_min_bytes": bdp // 5,
        "ecn_max_bytes": 4 * bdp // 5,
    }
    sizes = {name: min(size, MAX_QUEUE_BYTES) for name, size in sizes.items()}
    given = fabric.given()
    # When the file sets one end of the ramp, the other end gives way.
    sizes["ecn_min_bytes"] = min(sizes["ecn_min_bytes"], given.get("ecn_max_bytes", MAX_QUEUE_BYTES))
    sizes["ecn_max_bytes"] = max(sizes["ecn_max_bytes"], given.get("ecn_min_bytes", 0))
    fabric = fabric.model_copy(update=sizes | {"spines": topology.spines} | given)

    if fabric.ecn_min_bytes > fabric.ecn_max_bytes:
        raise Invalid(f"must not be above ecn_max, which is {format_size(fabric.ecn_max_bytes)}", "ecn_min")
    for key, size, least in (
        ("queue", fabric.queue_bytes, frame),
        ("control_queue", fabric.control_queue_bytes, SACK_FRAME),
        ("trimmed_queue", fabric.trimmed_queue_bytes, SACK_FRAME),
    ):
        if size < least:
            raise Invalid(f"must hold at least one frame of {least} bytes, not {size} bytes", key)
    return fabric


def completed_transport(transport: Transport, fabric: Fabric, nic: NicConfig, loaded_rtt: int) -> Transport:
    given = transport.given()
    mtu = given.get("mtu", nic.mtu)
    packet = mtu + WINDOW_OVERHEAD
    bdp = fabric.planes * fabric.link_rate_bps * loaded_rtt // (8 * S)
    settings = {
        "mtu": mtu,
        "paths": nic.evs,
        "window_bytes": min(max(3 * bdp // 2, 16 * packet), MAX_WINDOW_BYTES),
        "timeout_ps": min(TIMEOUTS_PS, key=lambda timeout: abs(timeout - 8 * loaded_rtt)),
        "reorder_ps": min(loaded_rtt, MAX_REORDER_PS),
        "path_hold_ps": min(4 * loaded_rtt, MAX_PATH_HOLD_PS),
        "sack_threshold_bytes": 4 * mtu,
    } | given
    settings["timeout_ps"] = next(timeout for timeout in TIMEOUTS_PS if timeout >= settings["timeout_ps"])
    transport = transport.model_copy(update=settings)

    if mtu > nic.mtu:
        raise Invalid(f"the NIC's profile takes at most {nic.mtu}, not {mtu}", "mtu")
    if transport.paths > nic.evs:
        raise Invalid(f"the NIC holds {nic.evs} EVs for a QP (nic.evs), not {transport.paths}", "paths")
    if transport.window_bytes < packet:
        raise Invalid(
            f"must hold one packet of {packet} bytes, not {transport.window_bytes}; it counts bytes", "window"
        )
    return transport
