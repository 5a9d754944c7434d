"""The keys of `fabric`."""

import os
import re
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Generic

from pydantic import Field

from mrc_host.fabric import Routing, Tier
from mrc_host.fabric.topology import MAX_NUMBERED, MAX_PLANES, MAX_SWITCH_PORTS
from mrc_rtl.layouts.wire import DEFAULT_PARTITION, ROCE_UDP_PORT
from mrclab.scenario import forms, units
from mrclab.scenario.fields import Given, Open, Section, choice, derived, integer, number, read_by, size, time
from mrclab.scenario.invalid import Invalid, quoted
from mrclab.scenario.schema.chips import Chip, parse_chip
from mrclab.scenario.schema.common import Flag, Names, Probability, Rate
from mrclab.scenario.units import NS, US, S

MAX_QUEUE_BYTES = 1 << 30

QueueSize = Annotated[int | Open, size(0, MAX_QUEUE_BYTES)]
Ports = Annotated[int, integer(1, MAX_SWITCH_PORTS)]


def _parse_ip_version(value: object) -> int:
    if (version := str(value).strip().lower().removeprefix("ip").removeprefix("v")) not in ("4", "6"):
        raise Invalid(f"must be 4 or 6, not {quoted(value)}")
    return int(version)


def _parse_p_key(value: object) -> int:
    """Every NIC gets the same, and two limited members of a partition cannot talk to each other."""
    if not 0x8000 < (key := units.parse_integer(value)) <= 0xFFFF:
        raise Invalid(f"must be a full member's key, from 0x8001 to 0xffff, not {quoted(value)}")
    return key


def _parse_directory(value: object) -> Path:
    if not isinstance(value, str) or not value or not value.isprintable():
        raise Invalid(f"expected the directory that 'mrclab p4 build' wrote, not {quoted(value)}")
    return Path(os.path.realpath(value))


def _parse_ratio(value: object) -> Fraction:
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,6})?)(?: *[:/] *([1-9][0-9]{0,5}))?", str(value).strip())
    ratio = Fraction(match[1]) / int(match[2] or 1) if match else Fraction(0)
    if not 0 < ratio <= MAX_SWITCH_PORTS:
        raise Invalid(f"expected a ratio such as 2, 1.5 or '3:2', not {quoted(value)}")
    return ratio


def _format_ratio(ratio: Fraction) -> str:
    return f"{ratio.numerator}:{ratio.denominator}"


class LinkWeight(Section):
    """The weight of one link between a leaf and a spine."""

    link: Names
    """The link's two ends, such as `[p0.leaf0, p0.spine1]`."""
    percent: Annotated[int, read_by(units.parse_percent, "{}%".format, forms.SHARE)] = Field(alias="weight")
    """Its weight, where other links have 100%; 0% drains it. A weight steers hashes and changes no rate."""


class Fabric(Section, Generic[Open]):
    """The network. Queue sizes are for a port of `link_rate`. A port of another rate gets them in proportion,
    but scaling takes no queue below 40kB. `buffer`, and `lossless_queue` with `pfc`, are not scaled.
    """

    planes: Annotated[int, integer(1, MAX_PLANES)] = 1
    """Identical, separate fabrics. Each NIC has a port in each."""
    leaves: Annotated[int, integer(1, MAX_NUMBERED)]
    """Leaf switches in each plane."""
    spines: Annotated[int | Open, integer(0, MAX_NUMBERED)] = derived()
    """Spine switches in each plane. Default: enough for all that a leaf's hosts can send; 0 with one leaf."""
    hosts_per_leaf: Ports
    """Hosts on each leaf."""
    pods: Ports = 1
    """Groups of leaves and spines. More than one needs a third tier."""
    cores: Annotated[int | Open, integer(0, MAX_NUMBERED)] = derived()
    """Core switches in each plane: a multiple of a pod's spines. Fewer than the default oversubscribe the
    spines. Default: enough for all that the spines can receive; 0 with one pod.
    """
    oversubscription: (
        Annotated[Fraction, read_by(_parse_ratio, _format_ratio, {"type": ["number", "string"]})] | None
    ) = None
    """Another way to give `spines`: a leaf's downlink capacity over its uplink capacity, such as `2` or
    `3:2`.
    """
    spine_links: Ports = 1
    """Parallel cables from a leaf to each of its spines."""
    core_links: Ports = 1
    """Parallel cables from a spine to each of its cores."""
    rails: Ports = 1
    """NICs in a server. `leaves` must be a multiple of it."""
    preset: Annotated[Chip, read_by(parse_chip, lambda chip: chip.name, forms.TEXT)] | None = None
    """A switch chip, which sets `buffer`, and refuses a fabric whose switches would not fit. The only one is
    `spectrum4`: 51.2 Tb/s, in up to 256 ports of up to 800G; one shared buffer (TechInsights, "Nvidia Reveals
    51Tbps Ethernet Switch", 2022); a buffer of 158,229,504 bytes, which is the largest pool in SONiC's
    defaults for the SN5600 (`sonic-buildimage`, `ACS-SN5600/buffers_defaults_t1.j2`).
    """
    link_rate_bps: Rate = Field(100 * 10**9, alias="link_rate")
    """The rate of each of a host's links."""
    spine_rate_bps: Rate[Open] = derived("spine_rate")
    """The rate of the links between leaves and spines. Default: `link_rate`."""
    core_rate_bps: Rate[Open] = derived("core_rate")
    """The rate of the links between spines and cores. Default: `spine_rate`."""
    link_delay_ps: Annotated[int, time(NS, S)] = Field(US, alias="link_delay")
    """The one-way delay of each link."""
    switch_latency_ps: Annotated[int, time(0, S)] = Field(0, alias="switch_latency")
    """The latency that each switch adds."""
    routing: Annotated[Routing, choice(Routing)] = Routing.SRV6
    """How switches choose the path of an MRC packet. RoCE is always hashed."""
    ip: Annotated[int, read_by(_parse_ip_version, form=forms.WORD)] = 6
    """The IP version, 4 or 6. SRv6 needs 6."""
    decapsulate: Flag = False
    """With `srv6`, the last leaf removes the outer header."""
    srh: Flag = False
    """With `srv6`, NICs copy the path into an SRH, where a capture can read it."""
    udp_port: Annotated[int, integer(1, 0xFFFF)] = ROCE_UDP_PORT
    """MRC's UDP destination port. Some implementations use 4971, as the specification's text does. RoCE
    always uses 4791.
    """
    p_key: Annotated[int, read_by(_parse_p_key, "{:#06x}".format, forms.WORD)] = DEFAULT_PARTITION
    """The partition key that every NIC sends and checks, from 0x8001 to 0xffff."""
    weights: tuple[LinkWeight, ...] = ()
    """With `ecmp`, a list of weights for links between leaves and spines."""
    trimming: Flag = True
    """Switches trim MRC data that does not fit its queue, instead of dropping it."""
    queue_bytes: QueueSize[Open] = derived("queue")
    """The size of the data queue, and of the urgent queue. Default: 1 plane BDP; without trimming 5, or all
    of a `buffer`; at least 4 frames.
    """
    control_queue_bytes: QueueSize[Open] = derived("control_queue")
    """The size of the control queue. Default: 1 plane BDP."""
    trimmed_queue_bytes: QueueSize[Open] = derived("trimmed_queue")
    """The size of the queue for trimmed packets. Default: 1 plane BDP."""
    ecn_min_bytes: QueueSize[Open] = derived("ecn_min")
    """The queue depth from which the chance of an ECN mark rises from 0. Default: 0.2 plane BDP."""
    ecn_max_bytes: QueueSize[Open] = derived("ecn_max")
    """The queue depth at which that chance reaches 1. Default: 0.8 plane BDP."""
    ecn_last_hop: Flag = False
    """Switches also mark MRC data on ports that lead to hosts."""
    buffer_bytes: QueueSize | None = Field(None, alias="buffer")
    """Memory that the data queues of all a switch's ports share, as a second limit."""
    buffer_alpha: Annotated[float, number(1 / 256, 255)] = 1.0
    """A queue may hold this many times the free part of `buffer`."""
    lossless_ecn_min_bytes: QueueSize[Open] = derived("lossless_ecn_min")
    """DCQCN's Kmin, for the lossless queue, which carries RoCE's data and marks on every hop. Default: a
    tenth of the default of `lossless_ecn_max`.
    """
    lossless_ecn_max_bytes: QueueSize[Open] = derived("lossless_ecn_max")
    """DCQCN's Kmax: every packet is marked from this depth on. Default: 128 us of the link, from 20 frames to
    2MB; with `buffer` and `pfc`, at most a port's share of the buffer.
    """
    lossless_ecn_probability: Probability = 0.05
    """DCQCN's Pmax: the chance of a mark just below Kmax."""
    lossless_queue_bytes: QueueSize[Open] = derived("lossless_queue")
    """The size of the lossless queue. A link's headroom is its round trip, 4 us for the sender to react, and
    8 frames. So with `pfc` nothing is dropped unless a sender ignores pauses or a fault loses one. Default:
    with `pfc`, `pfc_xoff` plus headroom for every port of the largest switch; without, for two ports, or all
    of a `buffer`.
    """
    pfc: Flag = True
    """Switches pause a neighbour instead of dropping RoCE's data."""
    pfc_xoff_bytes: QueueSize[Open] = derived("pfc_xoff")
    """A switch pauses a neighbour when it holds this much of that neighbour's data. Default:
    `lossless_ecn_max`, so that DCQCN acts first.
    """
    pfc_xon_bytes: QueueSize[Open] = derived("pfc_xon")
    """The level at which the pause ends. Default: two frames below `pfc_xoff`."""
    program: Annotated[Path, read_by(_parse_directory, str, forms.TEXT)] | None = None
    """A directory that `mrclab p4 build` wrote, relative to the scenario file. Default: mrclab's own program.
    """

    @property
    def host_rate_bps(self) -> int:
        """Of all a host's links together."""
        return self.planes * self.link_rate_bps

    def rate_bps(self: "Fabric[Given]", tier: Tier) -> int:
        """Of the links that come up to a tier. By default it is that of the links below."""
        spine_rate = self.spine_rate_bps or self.link_rate_bps
        rates = (self.link_rate_bps, spine_rate, self.core_rate_bps or spine_rate)
        return rates[list(Tier).index(tier)]
