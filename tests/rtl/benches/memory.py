"""Host memory that knows what it should hold, and can be made to fail."""

from dataclasses import dataclass

from mrc_host.verbs import MemoryRegion
from mrclab.cosim.memory import StoredMemory
from mrclab.kernel import SimBuffer

GUARD_BYTES = 256
"""On each side of a region: two of the widest beats."""


@dataclass(frozen=True)
class Region:
    address: int
    size: int
    key: int
    mr: MemoryRegion


class Guards:
    """Goes before a class that has `allocate`, `read_memory`, `write_memory` and `strays`."""

    def __init__(self, *arguments) -> None:
        super().__init__(*arguments)
        self._expected: dict[int, bytearray] = {}

    def guarded(self, contents: bytes, offset: int) -> SimBuffer:
        """A buffer at `offset` in a page, between guards. `contents` fills all three."""
        whole = self.allocate(len(contents), offset=(offset - GUARD_BYTES) % 4096)
        self.write_memory(whole.address, contents)
        self._expected[whole.address] = bytearray(contents)
        return SimBuffer(whole.address + GUARD_BYTES, whole.size - 2 * GUARD_BYTES)

    def expect(self, address: int, data: bytes) -> None:
        """The NIC should write this. Whatever else changes in a guarded buffer fails `check`."""
        start = max(start for start in self._expected if start <= address)
        self._expected[start][address - start : address - start + len(data)] = data

    def check(self) -> None:
        assert not self.strays
        for start, expected in self._expected.items():
            actual = self.read_memory(start, len(expected))
            if actual != expected:
                wrong = [at - GUARD_BYTES for at, byte in enumerate(actual) if byte != expected[at]]
                raise AssertionError(
                    f"{len(wrong)} bytes are wrong, from offset {wrong[0]} to {wrong[-1]} of the region "
                    f"at {start + GUARD_BYTES:#x}"
                )


class GuardedMemory(Guards, StoredMemory):
    def __init__(self, base: int) -> None:
        super().__init__()
        self.allocate(1, offset=base)  # all else comes after it
        self.broken = range(0)
        """Addresses at which the bus answers with an error."""

    def bus_read(self, address: int, size: int) -> bytes | None:
        return None if self._fails(address, size) else super().bus_read(address, size)

    def bus_write(self, time_ps: int, address: int, data: bytes) -> bool:
        return not self._fails(address, len(data)) and super().bus_write(time_ps, address, data)

    def _fails(self, address: int, size: int) -> bool:
        return address < self.broken.stop and self.broken.start < address + size
