"""The native discrete-event kernel: time, links, faults, switch queues and host memory (docs/kernel.md)."""

from mrclab.kernel.device import NicHost, SimDevice
from mrclab.kernel.faults import Corrupt, Delay, Down, Duplicate, Fault, Loss, Slow
from mrclab.kernel.kernel import Kernel, Link
from mrclab.kernel.nic_model import NicModel
from mrclab.kernel.nodes import (
    ExternalHost,
    ExternalSwitch,
    Host,
    Node,
    PortLimits,
    ReceivedFrame,
    SimBuffer,
    Switch,
)
from mrclab.kernel.reports import (
    CutPacket,
    FaultReport,
    HostReport,
    PauseReport,
    Responder,
    SinkReport,
    Totals,
)
from mrclab.kernel.scheduler import Ending, Outcome

__all__ = [
    "Corrupt",
    "CutPacket",
    "Delay",
    "Down",
    "Duplicate",
    "Ending",
    "ExternalHost",
    "ExternalSwitch",
    "Fault",
    "FaultReport",
    "Host",
    "HostReport",
    "Kernel",
    "Link",
    "Loss",
    "NicHost",
    "NicModel",
    "Node",
    "Outcome",
    "PauseReport",
    "PortLimits",
    "ReceivedFrame",
    "Responder",
    "SimBuffer",
    "SimDevice",
    "SinkReport",
    "Slow",
    "Switch",
    "Totals",
]
