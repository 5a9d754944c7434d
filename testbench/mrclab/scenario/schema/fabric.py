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
    link: Names
    percent: Annotated[int, read_by(units.parse_percent, "{}%".format, forms.SHARE)] = Field(alias="weight")


class Fabric(Section, Generic[Open]):
    planes: Annotated[int, integer(1, MAX_PLANES)] = 1
    leaves: Annotated[int, integer(1, MAX_NUMBERED)]
    spines: Annotated[int | Open, integer(0, MAX_NUMBERED)] = derived()
    hosts_per_leaf: Ports
    pods: Ports = 1
    cores: Annotated[int | Open, integer(0, MAX_NUMBERED)] = derived()
    oversubscription: (
        Annotated[Fraction, read_by(_parse_ratio, _format_ratio, {"type": ["number", "string"]})] | None
    ) = None
    spine_links: Ports = 1
    core_links: Ports = 1
    rails: Ports = 1
    preset: Annotated[Chip, read_by(parse_chip, lambda chip: chip.name, forms.TEXT)] | None = None
    link_rate_bps: Rate = Field(100 * 10**9, alias="link_rate")
    spine_rate_bps: Rate[Open] = derived("spine_rate")
    core_rate_bps: Rate[Open] = derived("core_rate")
    link_delay_ps: Annotated[int, time(NS, S)] = Field(US, alias="link_delay")
    switch_latency_ps: Annotated[int, time(0, S)] = Field(0, alias="switch_latency")
    routing: Annotated[Routing, choice(Routing)] = Routing.SRV6
    ip: Annotated[int, read_by(_parse_ip_version, form=forms.WORD)] = 6
    decapsulate: Flag = False
    srh: Flag = False
    udp_port: Annotated[int, integer(1, 0xFFFF)] = ROCE_UDP_PORT
    p_key: Annotated[int, read_by(_parse_p_key, "{:#06x}".format, forms.WORD)] = DEFAULT_PARTITION
    weights: tuple[LinkWeight, ...] = ()
    trimming: Flag = True
    queue_bytes: QueueSize[Open] = derived("queue")
    control_queue_bytes: QueueSize[Open] = derived("control_queue")
    trimmed_queue_bytes: QueueSize[Open] = derived("trimmed_queue")
    ecn_min_bytes: QueueSize[Open] = derived("ecn_min")
    ecn_max_bytes: QueueSize[Open] = derived("ecn_max")
    ecn_last_hop: Flag = False
    buffer_bytes: QueueSize | None = Field(None, alias="buffer")
    buffer_alpha: Annotated[float, number(1 / 256, 255)] = 1.0
    lossless_ecn_min_bytes: QueueSize[Open] = derived("lossless_ecn_min")
    lossless_ecn_max_bytes: QueueSize[Open] = derived("lossless_ecn_max")
    lossless_ecn_probability: Probability = 0.05
    lossless_queue_bytes: QueueSize[Open] = derived("lossless_queue")
    pfc: Flag = True
    pfc_xoff_bytes: QueueSize[Open] = derived("pfc_xoff")
    pfc_xon_bytes: QueueSize[Open] = derived("pfc_xon")
    program: Annotated[Path, read_by(_parse_directory, str, forms.TEXT)] | None = None
    """None is the program of `mrc_p4`."""

    @property
    def host_rate_bps(self) -> int:
        """Of all a host's links together."""
        return self.planes * self.link_rate_bps

    def rate_bps(self: "Fabric[Given]", tier: Tier) -> int:
        """Of the links that come up to a tier. By default it is that of the links below."""
        spine_rate = self.spine_rate_bps or self.link_rate_bps
        rates = (self.link_rate_bps, spine_rate, self.core_rate_bps or spine_rate)
        return rates[list(Tier).index(tier)]
