"""The keys of `telemetry`, and of an entry under `actions`."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from mrc_rtl.config import MAX_EVS
from mrclab.scenario.fields import Section, choice, integer, time
from mrclab.scenario.schema.common import Flag, Name, Names, Probability, Time
from mrclab.scenario.schema.faults import Plane
from mrclab.scenario.units import US, S


class Telemetry(Section):
    """The sampling of a run, on the native backend."""

    enabled: Flag = True
    """Whether the run is sampled into `telemetry.npz`."""
    period_ps: Annotated[int, time(US, S)] | None = Field(None, alias="period")
    """The time between samples. A period that you give does not double until 20 million rows have been
    recorded. Default: half the base RTT, in whole us, doubling after every 256 samples.
    """


class ActionKind(StrEnum):
    DENY = "deny"
    ALLOW = "allow"
    WEIGHT = "weight"
    REBALANCE = "rebalance"
    DRAIN = "drain"
    RESTORE = "restore"


class ActionEntry(Section):
    """One action of an operator. Its place is a `link`, `switch` or `plane`, named as in a fault."""

    kind: Annotated[ActionKind, choice(ActionKind)]
    """`deny` takes the paths through a place out of use, and `allow` brings them back; the last action on a
    path holds. `weight` gives those paths a weight. `rebalance` forgets weights, which paths were assumed bad
    and which were preferred, but keeps denials. `drain` stops each NIC from sending on a `plane`, and
    `restore` ends that.
    """
    at_ps: Time = Field(0, alias="at")
    """When it happens. A run lasts at least until its last action."""
    host: Name | None = None
    """Only this host acts. Default: all hosts."""
    link: Names | None = None
    """The paths through this link."""
    switch: Name | None = None
    """The paths through this switch."""
    plane: Plane | None = None
    """The paths in this plane."""
    path: Annotated[int, integer(0, MAX_EVS - 1)] | None = None
    """With `plane`, only the path of this number. Each QP numbers its own from 0, as `mrclab stats` shows, so
    this is mostly for one `host`.
    """
    weight: Probability | None = None
    """From 6.25% to 100%, which is what all paths start with. A QP shares its load in these proportions,
    rounded to sixteenths.
    """
