"""What the kernel observed. Times are the kernel's, in picoseconds."""

from dataclasses import dataclass
from enum import IntEnum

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
    last_entered_ps: int | None
    """When the last one went into it. Never before the fault's start."""
    recovered_ps: int | None
    """When an intact copy of the last missing one reached its NIC; the fault's start if it lost only
    packets that had arrived before. None if it lost nothing, or something is still missing."""
    matched: int | None = None
    """For a directed fault: the packets, of any kind, that its selection has counted."""
    hit: int | None = None
    """And those of them that it has acted on."""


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
