"""Scenarios: a file goes in, and a checked `Scenario` with every default filled in comes out."""

from mrclab.scenario.entries import Group
from mrclab.scenario.faults import LinkFault
from mrclab.scenario.jobs import Replay, Team, Training
from mrclab.scenario.loader import load, parse
from mrclab.scenario.programs import Program
from mrclab.scenario.scenario import Scenario
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.schema.faults import FaultKind
from mrclab.scenario.schema.nic import Host
from mrclab.scenario.schema.transport import Transport
from mrclab.scenario.traffic import Flow, Job, QueuePair

__all__ = [
    "Fabric",
    "FaultKind",
    "Flow",
    "Group",
    "Host",
    "Job",
    "LinkFault",
    "Program",
    "QueuePair",
    "Replay",
    "Scenario",
    "Team",
    "Training",
    "Transport",
    "load",
    "parse",
]
