"""The keys of `interconnect`."""

from typing import Annotated, Generic

from pydantic import Field

from mrclab.scenario.fields import Open, Section, derived, integer, rate, time
from mrclab.scenario.units import NS, US, S


class Interconnect(Section, Generic[Open]):
    """The links inside a server, for collectives, training, traces and PyTorch; never for flows or verbs."""

    gpus: Annotated[int | Open, integer(1, 1024)] = derived()
    """This many consecutive hosts are one server, and what goes between them passes no NIC. Default:
    `fabric.rails`.
    """
    rate_bps: Annotated[int, rate(high=10**15)] = Field(alias="rate")
    """The rate of each GPU, in each direction. A GPU sends one chunk at a time, to its peers in turn. Chunks
    for one receiver queue there, and hold up no other.
    """
    latency_ps: Annotated[int, time(NS, S)] = Field(US, alias="latency")
    """The latency of a chunk. In effect it is at least `host.reaction`."""
