"""Every key of a scenario file, with its unit, its range and its default."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from pydantic import Field, model_validator

from mrc_host.addressing import EvFormat
from mrc_host.fabric.topology import MAX_PLANES, MAX_SWITCH_PORTS
from mrc_host.verbs import Selection
from mrc_rtl.config import MAX_EVS, MAX_MESSAGE_BYTES, MTUS, PROFILES
from mrc_rtl.layouts.registers import MAX_TIMEOUT, RETRY_FOREVER, TICK_SHIFT, WINDOW_BITS
from mrclab.scenario import units
from mrclab.scenario.fields import (
    DERIVED,
    Section,
    choice,
    integer,
    number,
    parse_flag,
    parse_name,
    parse_names,
    rate,
    read_by,
    size,
    time,
)
from mrclab.scenario.invalid import Invalid, quoted
from mrclab.scenario.units import MS, NS, US, S

VERSION = 1
MAX_FLOWS = 250_000
MAX_QUEUE_BYTES = 1 << 30
MAX_WINDOW_BYTES = (1 << WINDOW_BITS) - 1
MAX_WAIT_PS = 2 * MS
"""Of the allowances and periods that follow from a round trip."""
MAX_RTT_PS = 8 * MS
TICK_PS = NS << TICK_SHIFT
TIMEOUTS_PS = tuple(1024 * NS << exponent for exponent in range(MAX_TIMEOUT + 1))
"""The timeouts that a QP can have: 1.024 us times a power of two."""


class Pattern(StrEnum):
    PERMUTATION = "permutation"
    INCAST = "incast"
    SHIFT = "shift"
    ALL_TO_ALL = "all_to_all"


class FaultKind(StrEnum):
    DOWN = "down"
    LOSS = "loss"
    CORRUPT = "corrupt"
    DUPLICATE = "duplicate"
    SLOW = "slow"
    DELAY = "delay"


def _parse_mtu(value: object) -> int:
    if (mtu := units.parse_size(value)) not in MTUS:
        raise Invalid(f"must be one of {', '.join(map(str, MTUS))} bytes of payload, not {quoted(value)}")
    return mtu


def _parse_clock(value: object) -> int:
    if not 10**6 <= (hertz := units.parse_frequency(value)) <= 10**10:
        raise Invalid(f"must be from 1MHz to 10GHz, not {quoted(value)}")
    return hertz


def _parse_ip_version(value: object) -> int:
    if (version := str(value).strip().lower().removeprefix("ip").removeprefix("v")) not in ("4", "6"):
        raise Invalid(f"must be 4 or 6, not {quoted(value)}")
    return int(version)


def _parse_directory(value: object) -> Path:
    if not isinstance(value, str) or not value or not value.isprintable():
        raise Invalid(f"expected the directory that 'mrclab p4 build' wrote, not {quoted(value)}")
    return Path(os.path.realpath(value))


def _parse_plane(value: object) -> int:
    return units.parse_integer(value.lower().removeprefix("p") if isinstance(value, str) else value)


Flag = Annotated[bool, read_by(parse_flag)]
Name = Annotated[str, read_by(parse_name)]
Names = Annotated[tuple[str, ...], read_by(parse_names, lambda names: list(names) if names[1:] else names[0])]
Time = Annotated[int, time()]
Rate = Annotated[int, rate()]
Probability = Annotated[float, read_by(units.parse_probability, units.format_probability)]
QueueSize = Annotated[int, size(0, MAX_QUEUE_BYTES)]
Offset = Annotated[int, size(0, 4095)]
NicSize = Annotated[int, integer(1, 1 << 16)]
"""`NicConfig` knows the exact ranges."""


class LinkWeight(Section):
    link: Names
    percent: Annotated[int, read_by(units.parse_percent, "{}%".format)] = Field(alias="weight")


class Fabric(Section):
    planes: Annotated[int, integer(1, MAX_PLANES)] = 1
    leaves: Annotated[int, integer(1, MAX_SWITCH_PORTS - 1)]
    spines: Annotated[int, integer(0, MAX_SWITCH_PORTS - 1)] = DERIVED
    hosts_per_leaf: Annotated[int, integer(1, MAX_SWITCH_PORTS - 1)]
    link_rate_bps: Rate = Field(100 * 10**9, alias="link_rate")
    link_delay_ps: Annotated[int, time(NS, S)] = Field(US, alias="link_delay")
    switch_latency_ps: Annotated[int, time(0, S)] = Field(0, alias="switch_latency")
    routing: Annotated[EvFormat, choice(EvFormat, later=["adaptive"])] = EvFormat.SRV6
    ip: Annotated[int, read_by(_parse_ip_version)] = 6
    decapsulate: Flag = False
    srh: Flag = False
    weights: tuple[LinkWeight, ...] = ()
    trimming: Flag = True
    queue_bytes: QueueSize = Field(DERIVED, alias="queue")
    control_queue_bytes: QueueSize = Field(DERIVED, alias="control_queue")
    trimmed_queue_bytes: QueueSize = Field(DERIVED, alias="trimmed_queue")
    ecn_min_bytes: QueueSize = Field(DERIVED, alias="ecn_min")
    ecn_max_bytes: QueueSize = Field(DERIVED, alias="ecn_max")
    ecn_last_hop: Flag = False
    program: Annotated[Path, read_by(_parse_directory, str)] | None = None
    """None is the program of `mrc_p4`."""


class Nic(Section):
    profile: Annotated[str, choice(PROFILES)] = ""
    clock_hz: Annotated[int, read_by(_parse_clock, units.format_frequency)] = Field(DERIVED, alias="clock")
    ports: NicSize = DERIVED
    qps: NicSize = DERIVED
    window: NicSize = DERIVED
    evs: NicSize = DERIVED
    requests: NicSize = DERIVED
    regions: NicSize = DERIVED
    mtu: Annotated[int, read_by(_parse_mtu)] = DERIVED


class Host(Section):
    memory_latency_ps: Annotated[int, time(0, MS)] = Field(500 * NS, alias="memory_latency")
    reaction_ps: Annotated[int, time(NS, S)] = Field(US, alias="reaction")


class Transport(Section):
    kind: Annotated[str, choice(["mrc"], later=["roce"])] = "mrc"
    mtu: Annotated[int, read_by(_parse_mtu)] = DERIVED
    paths: Annotated[int, integer(1, MAX_EVS)] = DERIVED
    """The most EVs of one QP."""
    selection: Annotated[Selection, choice(Selection)] = Selection.REPS
    ev_min_active: Annotated[int, integer(0, MAX_EVS)] = 1
    probe_period_ps: Annotated[int, time(TICK_PS, MAX_WAIT_PS)] = Field(DERIVED, alias="probe_period")
    scout_every: Annotated[int, integer(0, 255)] = 16

    timeout_ps: Annotated[int, time(1, TIMEOUTS_PS[-1])] = Field(DERIVED, alias="timeout")
    linear_retries: Annotated[int, integer(0, 7)] = 7
    exponential_retries: Annotated[int, integer(0, RETRY_FOREVER)] = 7
    reorder_ps: Annotated[int, time(0, MAX_WAIT_PS)] = Field(DERIVED, alias="reorder")
    """The extra time that a packet may lag before it counts as lost."""
    tail_probes: Annotated[int, integer(0, 3)] = 3
    sack_threshold_bytes: Annotated[int, size(0, (1 << 20) - 1)] = Field(DERIVED, alias="sack_threshold")
    timestamps: Flag = False
    service_time: Flag = False
    dynamic_mpr: Flag = False

    congestion: Annotated[str, choice(["nscc", "none"])] = "nscc"
    window_bytes: Annotated[int, size(1, MAX_WINDOW_BYTES)] = Field(DERIVED, alias="window")
    """The largest; without congestion control, the only one."""
    base_rtt_ps: Annotated[int, time(TICK_PS, MAX_RTT_PS)] = Field(DERIVED, alias="base_rtt")
    target_delay_ps: Annotated[int, time(0, MAX_RTT_PS)] = Field(DERIVED, alias="target_delay")
    gain: Annotated[float, number(0, 64)] = 1.0
    """Scales all of NSCC's increases."""
    gamma: Annotated[float, number(0, 1)] = 0.8
    max_md_jump: Annotated[float, number(0, 1)] = 0.5
    quick_adapt: Flag = True
    qa_gate: Annotated[int, integer(0, 7)] = 3
    backoff_ps: Annotated[int, time(0, MAX_WAIT_PS)] = Field(DERIVED, alias="backoff")

    initial_psn: Annotated[int, integer(0, (1 << 24) - 1)] | None = None
    """None is a random one for each QP; `QueuePair.initial_psn` has the outcome."""

    @property
    def timeout_exponent(self) -> int:
        """The n of a timeout of 1.024 us x 2^n."""
        return TIMEOUTS_PS.index(self.timeout_ps)


class TrafficEntry(Section):
    id: Name = ""
    pattern: Annotated[Pattern, choice(Pattern)] | None = None
    sources: Names | None = Field(None, alias="from")
    destination: Name | None = Field(None, alias="to")
    by: Annotated[int, integer(-(1 << 31), 1 << 31)] | None = None
    size_bytes: Annotated[int, size(0, MAX_MESSAGE_BYTES)] = Field(alias="size")
    at_ps: Time = Field(0, alias="at")
    count: Annotated[int, integer(1, MAX_FLOWS)] = 1
    source_offset: Offset = 0
    destination_offset: Offset = 0
    transport: Transport = Transport.model_construct()


class FaultEntry(Section):
    id: Name = ""
    kind: Annotated[FaultKind, choice(FaultKind)]
    link: Names | None = None
    switch: Name | None = None
    plane: Annotated[int, read_by(_parse_plane)] | None = None
    one_way: Flag | None = None
    at_ps: Time = Field(0, alias="at")
    until_ps: Time | None = Field(None, alias="until")
    probability: Probability | None = None
    rate_bps: Rate | None = Field(None, alias="rate")
    delay_ps: Annotated[int, time(1)] | None = Field(None, alias="delay")


class ScenarioFile(Section):
    version: Annotated[int, integer(VERSION, VERSION)] = VERSION
    seed: Annotated[int, integer(0, (1 << 64) - 1)] = 1
    fabric: Fabric
    nic: Nic = Nic.model_construct()
    host: Host = Host.model_construct()
    transport: Transport = Transport.model_construct()
    traffic: tuple[TrafficEntry, ...]
    faults: tuple[FaultEntry, ...] = ()
    stop_ps: Annotated[int, time(1)] | None = Field(None, alias="stop")

    @model_validator(mode="before")
    @classmethod
    def _check_version(cls, data: object) -> object:
        """Before the keys are checked, since a newer format will have keys that this one lacks."""
        version = str(data.get("version")) if isinstance(data, dict) else ""
        if version.isascii() and version.isdigit() and int(version[:9]) > VERSION:
            raise Invalid(
                f"this scenario is of version {version[:9]}, but this mrclab reads version {VERSION}: "
                "upgrade mrclab",
                "version",
            )
        return data
