"""What the kernel observed. Times are the kernel's, in picoseconds."""

from dataclasses import dataclass
from enum import IntEnum
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple, Self

AXI_CHANNELS = ("ar", "r", "aw", "w", "b")


class Mishap(IntEnum):
    """What can happen to a data packet. The numbers are those of the ledger's notes."""

    LOST = 2
    CORRUPTED = 3
    DROPPED = 4
    TRIMMED = 5
    MARKED = 6
    OVERRUN = 7


@dataclass(frozen=True)
class Totals:
    """MRC data packets. One transmission counts at most once under each heading."""

    lost: int
    """To faults."""
    corrupted: int
    dropped: int
    """By switches."""
    trimmed: int
    ecn_marked: int
    overrun: int
    """Dropped by a NIC's full receive FIFO."""


@dataclass(frozen=True)
class FaultReport:
    """The data packets that met one fault."""

    lost: int
    corrupted: int
    matched: int | None = None
    """For a directed fault: the packets, of any kind, that its selection has counted."""
    hit: int | None = None
    """And those of them that it has acted on."""


class Responder(NamedTuple):
    """The receiving end of a connection."""

    address: bytes
    """One of IPv4 is followed by zeros."""
    qp: int

    @classmethod
    def at(cls, address: IPv4Address | IPv6Address, qp: int) -> Self:
        return cls(address.packed.ljust(16, b"\0"), qp)


class CutPacket(NamedTuple):
    """A data packet that went into a link that was down."""

    responder: Responder
    entered_ps: int
    """Never before `period_ps`."""
    lost: bool
    """False if another cut of the same link is charged with it."""
    recovered_ps: int | None
    """When an intact copy reached its NIC; `period_ps` if none was needed. None if it is missing."""
    period_ps: int
    """The start of the fault, or of that period of one that repeats."""


@dataclass(frozen=True)
class PauseReport:
    """PFC on one port of a switch. Frames that only end a pause are not counted."""

    sent: int
    received: int
    paused_ps: int
    """For how long it has obeyed those that it received."""


@dataclass(frozen=True)
class SinkReport:
    """What has been written to a sink. Counts are bytes, and offsets are from its start."""

    placed: int
    """Each byte counted once."""
    placed_twice: int
    wrong: int
    first_wrong: int | None
    holes: int
    """Runs of bytes that were never placed."""
    first_hole: int | None
    last_placed_ps: int | None

    @property
    def verified(self) -> bool:
        """Every byte was placed, once, with the right value."""
        return not (self.holes or self.wrong or self.placed_twice)


@dataclass(frozen=True)
class HostReport:
    cycles: int
    """Evaluated, not skipped, and without the reset."""
    control_dropped: int
    """Frames that found their port's control queue full."""
    receive_dropped: int
    """Frames that found their port's receive FIFO full."""
    uncabled: int
    """Frames sent to a port without a link."""
    stray_reads: int
    """Beats that touched no buffer."""
    first_stray_read: int | None
    stray_writes: int
    """Runs of strobed bytes outside every buffer, or in a source."""
    first_stray_write: int | None
    stalled: dict[str, int]
    """For each channel of the memory bus, the cycles in which a stall held something up."""
