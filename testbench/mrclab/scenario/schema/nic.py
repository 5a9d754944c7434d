"""The keys of `nic` and `host`, and of an entry under `hosts`."""

from typing import Annotated, Generic

from pydantic import Field, WithJsonSchema

from mrc_rtl.config import MAX_TENANTS, PROFILES
from mrclab.scenario import forms, units
from mrclab.scenario.fields import Given, Open, Section, choice, derived, integer, rate, read_by, size, time
from mrclab.scenario.invalid import Invalid, quoted
from mrclab.scenario.schema.common import Flag, Mtu, Time
from mrclab.scenario.schema.plugins import Parameters, Source
from mrclab.scenario.units import MS, NS, US, S

_MOST_STALLS = 0.95

NicSize = Annotated[int | Open, integer(1, 1 << 16), WithJsonSchema(forms.within(forms.INTEGER, 1, 1 << 16))]
"""`NicConfig` knows the exact ranges, so the JSON Schema describes none."""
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
    """The NIC's build parameters. Sizes other than `ports` and `address_bits` are powers of two. Each
    distinct set of them is built once.
    """

    profile: Annotated[str | Open, choice(PROFILES)] = derived()
    """The base for the other keys. A profile that you name keeps its `window`, `requests`, `tx_buffer` and
    pools, and may be slower than its links. Default: the smallest that carries `planes` x `link_rate`, with
    enough ports and MTU.
    """
    clock_hz: Clock[Open] = derived("clock")
    """Such as `250MHz`. It is a setting of the simulation, not a timing result. Default: the profile's."""
    width: NicSize[Open] = derived()
    """The bits of the datapath, 64 to 2048. Default: the profile's."""
    ports: NicSize[Open] = derived()
    """Ethernet ports. Default: the profile's, grown to `planes`."""
    qps: NicSize[Open] = derived()
    """Queue pairs. A connection takes one at each end, and so does a random arrival. Default: the profile's,
    grown to fit.
    """
    contexts: NicSize[Open] = derived()
    """Peer contexts: one for each destination, and one for each QP that shares none. Default: the profile's,
    grown to fit; without traffic, at least `qps`.
    """
    window: NicSize[Open] = derived()
    """The packets that a QP can track beyond its oldest missing one, up to 4096. Default: the profile's,
    grown to what a QP sends in two loaded RTTs, the second to repair a loss.
    """
    evs: NicSize[Open] = derived()
    """The paths that a QP can hold. Default: the profile's."""
    requests: NicSize[Open] = derived()
    """The work requests of one QP that can be outstanding, up to 4096. Default: the profile's, grown to the
    flows or chunks that a QP sends in a loaded RTT and one more `memory_latency`.
    """
    immediates: NicSize[Open] = derived()
    """The Writes with Immediate that can be outstanding towards one QP, up to 256. Default: the profile's."""
    packet_pool: NicSize[Open] = derived()
    """The packet log that all QPs share, in multiples of `window`, 2 to 256. Default: the profile's, grown as
    `window` is, for all the NIC's QPs together.
    """
    request_pool: NicSize[Open] = derived()
    """The work requests that all QPs share, in multiples of `requests`, 2 to 256. Default: the profile's,
    grown as `requests` is, for all QPs together; and to four requests for each QP, so that short messages
    share their ACKs.
    """
    immediate_pool: NicSize[Open] = derived()
    """The immediates that all QPs share, in multiples of `immediates`, 2 to 256. Default: the profile's."""
    explicit_evs: Annotated[int | Open, integer(0, 1 << 16)] = derived()
    """Rows for EVs that the host lists one by one, or 0. Default: the profile's."""
    tx_buffer: BufferSize[Open] = derived()
    """The payload that is prefetched from host memory before the wire needs it. Default: the profile's, grown
    to the packets that the NIC sends in one `memory_latency`, and two more.
    """
    rx_buffer: BufferSize[Open] = derived()
    """The received payload that can wait for host memory. Default: the profile's."""
    regions: NicSize[Open] = derived()
    """Memory regions. A flow takes one at each end, unless its entry shares them. Default: the profile's,
    grown to fit.
    """
    cqs: NicSize[Open] = derived()
    """Completion queues. Default: the profile's."""
    address_bits: NicSize[Open] = derived()
    """The bits of a bus address, 16 to 64. Default: the profile's."""
    mtu: Mtu[Open] = derived()
    """The largest payload. Default: the profile's, or 8192 if a transport asks for that."""
    roce: Flag[Open] = derived()
    """Builds RoCEv2 in. Default: true if the scenario has RoCE, tenants or urgent traffic."""
    tenants: Annotated[int | Open, integer(0, MAX_TENANTS)] = derived()
    """Protection domains that get a turn and a rate limit of their own. Default: 16 if the scenario has RoCE,
    tenants or urgent traffic, or 32 if needed; otherwise 0.
    """
    telemetry: Flag[Open] = derived()
    """Builds in the counters for each EV. Default: the profile's."""
    steering: Flag[Open] = derived()
    """Builds in path weights and rebalancing. Default: the profile's."""
    selector: Source | None = None
    """Your path selector, as `file.py:Class` or `file.v:module`. Its code is run. Default: mrclab's own."""
    selector_parameters: Parameters = ()
    """A mapping of that block's parameters."""
    congestion: Source | None = None
    """Your congestion controller, named like `selector`. Its code is run. Default: mrclab's NSCC."""
    congestion_parameters: Parameters = ()
    """A mapping of that block's parameters."""


class Host(Section):
    """The timing of a host's memory and software."""

    memory_latency_ps: Annotated[int, time(0, MS)] = Field(500 * NS, alias="memory_latency")
    """The latency of the NIC's accesses to host memory."""
    memory_stalls: Annotated[float, read_by(_parse_stalls, units.format_probability, forms.SHARE)] = 0.0
    """The share of the time for which each of the memory bus's five AXI channels stalls, up to 95%. The
    cocotb and board backends refuse it.
    """
    memory_stall_ps: Annotated[int, time(NS, MS)] = Field(100 * NS, alias="memory_stall_time")
    """Time is cut into slots of this length, and each channel stalls in a random choice of them."""
    uptime_ps: Time = Field(0, alias="uptime")
    """What the NIC's clock shows when set-up starts. Timestamps wrap at 2^23 ns, and the clock at 2^40 ns.
    The cocotb and board backends refuse it.
    """
    reaction_ps: Annotated[int, time(NS, S)] = Field(US, alias="reaction")
    """The time from an event until software acts on it."""
    launch_ps: Annotated[int, time(0, S)] = Field(0, alias="launch")
    """The time from when a collective is due until it starts."""
    reduction_bps: Annotated[int, rate(high=10**15)] | None = Field(None, alias="reduction_rate")
    """The rate at which a rank adds received data to its own. Default: no limit."""


class HostsEntry(Section):
    """The settings of some hosts. They take every key that it does not give from the top level."""

    nic: Nic[Given] = Nic.model_construct()
    """Keys that replace those of the top-level `nic`."""
    host: Host = Host.model_construct()
    """Keys that replace those of the top-level `host`."""
