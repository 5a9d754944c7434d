"""The sizes of a fabric's queues: their defaults, and their form for ports of each rate."""

from typing import Any

from mrc_host.fabric import LeafSpine, LosslessPolicy, QueuePolicy, SharedBuffer, Tier
from mrclab.scenario.fields import Given
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.schema.fabric import MAX_QUEUE_BYTES, Fabric
from mrclab.scenario.units import US, S, format_size

_PAUSE_RESPONSE_PS = 4 * US
"""Allowed for a NIC to act on a pause frame."""
RAMP_PS = 128 * US
"""The queue at which DCQCN's marking ends, and at which PFC begins."""
_MOST_RAMP_BYTES = 2_000_000
_FEW_FRAMES_BYTES = 40_000
"""A slow port's queue is not scaled below this, which holds four of the longest frames."""


def with_sizes(fabric: Fabric[Given], topology: LeafSpine, base_rtt_ps: int, frame: int, sack: int) -> Fabric:
    """`frame` and `sack` are the bytes of the longest data frame and of a SACK."""
    given = fabric.given()

    def bytes_in(time_ps: int) -> int:
        return fabric.link_rate_bps * time_ps // (8 * S)

    bdp = bytes_in(base_rtt_ps)
    buffer = given.get("buffer_bytes", fabric.preset.buffer_bytes if fabric.preset else None)
    if buffer is not None and buffer < 4 * frame:
        raise Invalid(f"must hold at least four frames of {frame} bytes, not {buffer} bytes", "buffer")
    if buffer is None and fabric.buffer_alpha != 1:
        raise Invalid("has no effect without a 'buffer'", "buffer_alpha")
    sizes = {
        "queue_bytes": max(bdp if fabric.trimming else buffer or 5 * bdp, 4 * frame),
        "control_queue_bytes": bdp,
        "trimmed_queue_bytes": bdp,
        **_ends(given, "ecn_min", "ecn_max", bdp // 5, 4 * bdp // 5),
    }

    # The most that can flow into one switch, in links of `link_rate`.
    inflow = max(
        sum(len(ports) * _scale(fabric, each) for each, ports in topology.ports_by_tier(tier).items())
        for tier in topology.tiers
    )
    # One neighbour alone may fill the whole ramp, so that DCQCN acts before PFC does.
    high = max(min(bytes_in(RAMP_PS), _MOST_RAMP_BYTES), 20 * frame)
    if buffer and fabric.pfc:
        high = min(high, max(int(buffer / inflow), 2 * frame))
    sizes |= _ends(given, "lossless_ecn_min", "lossless_ecn_max", high // 10, high)
    xoff = given.get("pfc_xoff_bytes", sizes["lossless_ecn_max_bytes"])
    sizes |= _ends(given, "pfc_xon", "pfc_xoff", max(xoff - 2 * frame, xoff // 2), xoff)
    # What still comes after a pause is due: it waits for a frame, crosses the link, and stops a sender that
    # has frames under way.
    headroom = bytes_in(2 * fabric.link_delay_ps + _PAUSE_RESPONSE_PS)
    per_link = sizes["pfc_xoff_bytes"] + headroom
    ports = max(topology.numbered(0, tier, 0).ports for tier in topology.tiers)
    lossless = int(inflow * per_link) + ports * 8 * frame
    sizes["lossless_queue_bytes"] = lossless if fabric.pfc else buffer or 2 * (per_link + 8 * frame)

    sizes = {name: min(size, MAX_QUEUE_BYTES) for name, size in sizes.items()}
    sized = Fabric.completed(fabric, sizes | {"buffer_bytes": buffer} | given)
    for key, size, least in (
        ("queue", sized.queue_bytes, frame),
        ("lossless_queue", sized.lossless_queue_bytes, frame),
        ("control_queue", sized.control_queue_bytes, sack),
        ("trimmed_queue", sized.trimmed_queue_bytes, sack),
    ):
        if size < least:
            raise Invalid(f"must hold at least one frame of {least} bytes, not {size} bytes", key)
    return sized


def queue_policy(fabric: Fabric, tier: Tier) -> QueuePolicy:
    """For both ends of the links that come up to a tier."""

    def limit(size: int) -> int:
        return max(_scaled(fabric, tier, size), min(size, _FEW_FRAMES_BYTES))

    return QueuePolicy(
        queue_bytes=limit(fabric.queue_bytes),
        ecn_min_bytes=_scaled(fabric, tier, fabric.ecn_min_bytes),
        ecn_max_bytes=_scaled(fabric, tier, fabric.ecn_max_bytes),
        ecn_last_hop=fabric.ecn_last_hop,
        trimming=fabric.trimming,
        control_queue_bytes=limit(fabric.control_queue_bytes),
        trimmed_queue_bytes=limit(fabric.trimmed_queue_bytes),
        lossless=LosslessPolicy(
            # With PFC, what it must hold depends on the ports that fill it, not on the one that drains it.
            fabric.lossless_queue_bytes if fabric.pfc else limit(fabric.lossless_queue_bytes),
            _scaled(fabric, tier, fabric.lossless_ecn_min_bytes),
            _scaled(fabric, tier, fabric.lossless_ecn_max_bytes),
            fabric.lossless_ecn_probability,
        ),
        buffer=SharedBuffer(fabric.buffer_bytes, fabric.buffer_alpha, pfc=fabric.pfc)
        if fabric.buffer_bytes
        else None,
    )


def pause_thresholds(fabric: Fabric, tier: Tier) -> tuple[int, int]:
    """XOFF and XON, likewise."""
    return _scaled(fabric, tier, fabric.pfc_xoff_bytes), _scaled(fabric, tier, fabric.pfc_xon_bytes)


def _scale(fabric: Fabric[Given], tier: Tier) -> float:
    return fabric.rate_bps(tier) / fabric.link_rate_bps


def _scaled(fabric: Fabric, tier: Tier, size: int) -> int:
    """The size that takes as long to drain at that tier's rate."""
    return min(round(size * _scale(fabric, tier)), MAX_QUEUE_BYTES)


def _ends(given: dict[str, Any], low_key: str, high_key: str, low: int, high: int) -> dict[str, int]:
    """Two thresholds, from their defaults. When the file sets one, the other gives way."""
    low_name, high_name = f"{low_key}_bytes", f"{high_key}_bytes"
    high = given.get(high_name, max(high, given.get(low_name, 0)))
    low = given.get(low_name, min(low, high))
    if low > high:
        raise Invalid(f"must not be above {high_key}, which is {format_size(high)}", low_key)
    return {low_name: low, high_name: high}
