"""The keys of `nic` and `host`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from mrc_rtl.config import MAX_TENANTS, PROFILES
from mrclab.scenario import forms, units
from mrclab.scenario.fields import (
    DERIVED,
    Section,
    choice,
    integer,
    read_by,
    size,
    time,
)
from mrclab.scenario.invalid import Invalid, quoted
from mrclab.scenario.schema.common import Flag, Mtu, Time
from mrclab.scenario.schema.plugins import Parameters, Source
from mrclab.scenario.units import MS, NS, US, S

_MOST_STALLS = 0.95

NicSize = Annotated[int, integer(1, 1 << 16)]
"""`NicConfig` knows the exact ranges."""


def _parse_clock(value: object) -> int:
    if not 10**6 <= (hertz := units.parse_frequency(value)) <= 10**10:
        raise Invalid(f"must be from 1MHz to 10GHz, not {quoted(value)}")
    return hertz


def _parse_stalls(value: object) -> float:
    if (share := units.parse_probability(value)) > _MOST_STALLS:
        raise Invalid(f"must be at most {units.format_probability(_MOST_STALLS)}, not {quoted(value)}")
    return share


class Nic(Section):
    profile: Annotated[str, choice(PROFILES)] = ""
    clock_hz: Annotated[int, read_by(_parse_clock, units.format_frequency, forms.FREQUENCY)] = Field(
        DERIVED, alias="clock"
    )
    ports: NicSize = DERIVED
    qps: NicSize = DERIVED
    window: NicSize = DERIVED
    evs: NicSize = DERIVED
    requests: NicSize = DERIVED
    tx_buffer: Annotated[int, size(1024, 1 << 20)] = DERIVED
    regions: NicSize = DERIVED
    mtu: Mtu = DERIVED
    roce: Flag = False
    tenants: Annotated[int, integer(0, MAX_TENANTS)] = DERIVED
    selector: Source | None = None
    selector_parameters: Parameters = ()
    congestion: Source | None = None
    congestion_parameters: Parameters = ()

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        for key in ("selector", "congestion"):
            if getattr(self, f"{key}_parameters") and getattr(self, key) is None:
                raise Invalid(f"these are for a plug-in, but nic.{key} names none", f"{key}_parameters")
        return self


class Host(Section):
    memory_latency_ps: Annotated[int, time(0, MS)] = Field(500 * NS, alias="memory_latency")
    memory_stalls: Annotated[float, read_by(_parse_stalls, units.format_probability, forms.SHARE)] = 0.0
    memory_stall_ps: Annotated[int, time(NS, MS)] = Field(100 * NS, alias="memory_stall_time")
    uptime_ps: Time = Field(0, alias="uptime")
    reaction_ps: Annotated[int, time(NS, S)] = Field(US, alias="reaction")
