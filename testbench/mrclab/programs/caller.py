"""A program, as those who serve its calls see it."""

from dataclasses import dataclass, field

from mrc_host.verbs import QpStatus
from mrclab.kernel.mapping import ProcessMapping
from mrclab.programs.machine import Machine
from mrclab.programs.process import Process
from mrclab.scenario import Program


@dataclass
class Account:
    """What a program has sent."""

    bytes: int = 0
    """Of the requests that have succeeded."""
    first_post_ns: int | None = None
    last_completion_ns: int | None = None
    packets: int = 0
    retransmits: int = 0
    timeouts: int = 0
    compute_ns: int | None = None
    """Of a PyTorch rank."""
    collected_bytes: int = 0
    """What its collectives have received."""
    collectives: list[tuple[str, int, int]] = field(default_factory=list)
    """The name, start and end of each."""

    def add(self, status: QpStatus) -> None:
        self.packets += status.packets
        self.retransmits += status.retransmits
        self.timeouts += status.timeouts


@dataclass(eq=False)
class Caller:
    program: Program
    machine: Machine
    process: Process
    account: Account = field(default_factory=Account)
    mapping: ProcessMapping = field(init=False)
    called_ns: int = 0
    """When it made the call that is being served."""
    news: int = 0
    """Completions and writes to its memory, since it last ran."""
    alarm_ns: int | None = None
    alarm_period_ns: int = 0
    signal: int = 0
    """To be raised as the call returns."""

    @property
    def alarm_is_due(self) -> bool:
        return self.alarm_ns is not None and self.alarm_ns <= self.machine.now_ns
