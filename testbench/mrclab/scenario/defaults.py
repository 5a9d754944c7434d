"""What follows from the `fabric` section for a run: its topology, its round trip and its defaults."""

from fractions import Fraction
from functools import cache

from mrc_host.fabric import LeafSpine, Tier
from mrc_host.fabric.entries import DROP_PORT
from mrc_host.routes import framing_of
from mrc_rtl.layouts import wire
from mrclab.scenario.buffers import with_sizes
from mrclab.scenario.fields import Given
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.units import S
from mrclab.scenario.wiring import wiring_of

MAX_HOSTS = 16_384

WIRE_OVERHEAD = 24
"""FCS, preamble and gap."""
_ONLY_PLANNED = "'mrclab topo' can still plan this fabric"


def frame_overheads(fabric: Fabric[Given]) -> tuple[int, int]:
    """The bytes of a plain write's frame besides its payload, and those of a SACK's."""
    return _overheads(framing_of(fabric.routing.ev_format, fabric.ip, fabric.srh))


@cache
def _overheads(framing: wire.Framing) -> tuple[int, int]:
    common = wire.EXTENSION_AT[framing] + wire.ICRC_BYTES
    return common + wire.write_header_bytes(0, 0), common + wire.size(wire.SETH)


def topology_of(fabric: Fabric[Given]) -> LeafSpine:
    topology = wiring_of(fabric)
    if not 2 <= topology.hosts <= MAX_HOSTS:
        hint = f"; {_ONLY_PLANNED}" if topology.hosts > MAX_HOSTS else ""
        raise Invalid(
            f"leaves x hosts_per_leaf must be from 2 to {MAX_HOSTS}, not {topology.hosts}{hint}",
            "hosts_per_leaf",
        )
    for tier, key in zip(topology.tiers, ("hosts_per_leaf", "leaves", "pods"), strict=False):
        if (ports := topology.numbered(0, tier, 0).ports) > DROP_PORT:
            raise Invalid(
                f"a {tier} needs {ports} ports, but one that runs has at most {DROP_PORT}; {_ONLY_PLANNED}",
                key,
            )
    return topology


def base_rtt_ps(fabric: Fabric[Given], links: int, mtu: int) -> int:
    """A full packet out and its SACK back over so many links."""
    return round_trip_ps(fabric, links, mtu + sum(frame_overheads(fabric)) + 2 * WIRE_OVERHEAD)


def round_trip_ps(fabric: Fabric[Given], links: int, wire_bytes: int) -> int:
    """Of a frame and its answer, which together have that size, stored and forwarded at every hop."""
    bits = 8 * wire_bytes
    delays = links * fabric.link_delay_ps + (links - 1) * fabric.switch_latency_ps
    on_the_way_up = sum(Fraction(bits * S, fabric.rate_bps(tier)) for tier in list(Tier)[: links // 2])
    return 2 * delays + int(2 * on_the_way_up)


def completed_fabric(
    fabric: Fabric[Given], topology: LeafSpine, base_rtt: int, mtu: int, timestamps: bool
) -> Fabric:
    overhead, sack = frame_overheads(fabric)
    frame = mtu + overhead + timestamps * wire.size(wire.TSETH)
    shape = {
        "spines": topology.spines,
        "cores": topology.cores,
        "spine_rate_bps": fabric.rate_bps(Tier.SPINE),
        "core_rate_bps": fabric.rate_bps(Tier.CORE),
    }
    return with_sizes(fabric.model_copy(update=shape), topology, base_rtt, frame, sack)
