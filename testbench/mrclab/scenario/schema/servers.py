"""The keys of `interconnect`."""

from typing import Annotated, Generic

from pydantic import Field

from mrclab.scenario.fields import Open, Section, derived, integer, rate, time
from mrclab.scenario.units import NS, US, S


class Interconnect(Section, Generic[Open]):
    gpus: Annotated[int | Open, integer(1, 1024)] = derived()
    rate_bps: Annotated[int, rate(high=10**15)] = Field(alias="rate")
    latency_ps: Annotated[int, time(NS, S)] = Field(US, alias="latency")
