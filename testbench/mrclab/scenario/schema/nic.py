"""The keys of `nic` and `host`, and of an entry under `hosts`."""

from typing import Annotated, Generic

from pydantic import Field

from mrc_rtl.config import MAX_TENANTS, PROFILES
from mrclab.scenario import forms, units
from mrclab.scenario.fields import Given, Open, Section, choice, derived, integer, rate, read_by, size, time
from mrclab.scenario.invalid import Invalid, quoted
from mrclab.scenario.schema.common import Flag, Mtu, Time
from mrclab.scenario.schema.plugins import Parameters, Source
from mrclab.scenario.units import MS, NS, US, S

_MOST_STALLS = 0.95

NicSize = Annotated[int | Open, integer(1, 1 << 16)]
"""`NicConfig` knows the exact ranges."""
BufferSize = Annotated[int | Open, size(1024, 1 << 20)]


def _parse_clock(value: object) -> int:
    if not 10**6 <= (hertz := units.parse_frequency(value)) <= 10**10:
        raise Invalid(f"must be from 1MHz to 10GHz, not {quoted(value)}")
    return hertz


def _parse_stalls(value: object) -> float:
    if (share := units.parse_probability(value)) > _MOST_STALLS:
        raise Invalid(f"must be at most {units.format_probability(_MOST_STALLS)}, not {quoted(value)}")
    return share


Clock = Annotated[int | Open, read_by(_parse_clock, units.format_frequency, forms.FREQUENCY)]


class Nic(Section, Generic[Open]):
    profile: Annotated[str | Open, choice(PROFILES)] = derived()
    clock_hz: Clock[Open] = derived("clock")
    width: NicSize[Open] = derived()
    ports: NicSize[Open] = derived()
    qps: NicSize[Open] = derived()
    contexts: NicSize[Open] = derived()
    window: NicSize[Open] = derived()
    evs: NicSize[Open] = derived()
    requests: NicSize[Open] = derived()
    immediates: NicSize[Open] = derived()
    packet_pool: NicSize[Open] = derived()
    request_pool: NicSize[Open] = derived()
    immediate_pool: NicSize[Open] = derived()
    explicit_evs: Annotated[int | Open, integer(0, 1 << 16)] = derived()
    tx_buffer: BufferSize[Open] = derived()
    rx_buffer: BufferSize[Open] = derived()
    regions: NicSize[Open] = derived()
    cqs: NicSize[Open] = derived()
    address_bits: NicSize[Open] = derived()
    mtu: Mtu[Open] = derived()
    roce: Flag[Open] = derived()
    tenants: Annotated[int | Open, integer(0, MAX_TENANTS)] = derived()
    telemetry: Flag[Open] = derived()
    steering: Flag[Open] = derived()
    selector: Source | None = None
    selector_parameters: Parameters = ()
    congestion: Source | None = None
    congestion_parameters: Parameters = ()


class Host(Section):
    memory_latency_ps: Annotated[int, time(0, MS)] = Field(500 * NS, alias="memory_latency")
    memory_stalls: Annotated[float, read_by(_parse_stalls, units.format_probability, forms.SHARE)] = 0.0
    memory_stall_ps: Annotated[int, time(NS, MS)] = Field(100 * NS, alias="memory_stall_time")
    uptime_ps: Time = Field(0, alias="uptime")
    reaction_ps: Annotated[int, time(NS, S)] = Field(US, alias="reaction")
    launch_ps: Annotated[int, time(0, S)] = Field(0, alias="launch")
    reduction_bps: Annotated[int, rate(high=10**15)] | None = Field(None, alias="reduction_rate")


class HostsEntry(Section):
    """Only the keys that it gives count."""

    nic: Nic[Given] = Nic.model_construct()
    host: Host = Host.model_construct()
