"""What host software needs from the machine under it. Every backend provides this and nothing more.

Host software is `async` and awaits only these calls. It uses neither asyncio nor a wall clock, so the
same code runs in simulated time and against a board.
"""

from typing import Protocol


class Buffer(Protocol):
    """A contiguous piece of host memory that the NIC can reach."""

    @property
    def address(self) -> int:
        """Where it starts on the NIC's memory bus."""

    @property
    def size(self) -> int: ...


class Device(Protocol):
    """One NIC and its host's memory. Writes of both kinds are posted, and take effect in order."""

    @property
    def now_ns(self) -> int: ...

    def write(self, register: int, value: int) -> None:
        """Write 32 bits at a byte offset of the register map."""

    async def read(self, register: int) -> int:
        """Read 32 bits, after all earlier writes."""

    def allocate(self, size: int) -> Buffer:
        """Zeroed memory that starts on a 4 KiB boundary."""

    def write_memory(self, address: int, data: bytes) -> None: ...

    async def read_memory(self, address: int, size: int) -> bytes: ...

    async def wait(self, deadline_ns: int | None = None) -> bool:
        """Sleep until an interrupt (True) or the deadline (False).

        An interrupt that came since the last `wait` returned is not lost: it ends this one.
        """
