"""Host software's view of a NIC in the kernel."""

import types
from array import array
from collections.abc import Generator

from mrc_rtl.layouts.registers import ADDRESS_BITS
from mrclab.errors import LabError
from mrclab.kernel.native import MAX_TIME_PS, NEVER, Native
from mrclab.kernel.nodes import Host, SimBuffer


class NicHost(Host):
    """A host whose NIC the kernel clocks."""

    def __init__(self, native: Native, index: int, unflushed: set["SimDevice"]) -> None:
        super().__init__(native, index)
        self.device = SimDevice(self, unflushed)

    def rouse(self, time_ns: int) -> None:
        """End its program's `wait` by then. Another host's program may ask, a reaction time ahead."""
        self.native.call("rouse", self.index, min(time_ns * 1000, MAX_TIME_PS))


class SimDevice:
    """Implements `mrc_host.device.Device`. Software takes no simulated time between two awaits."""

    def __init__(self, host: NicHost, unflushed: set["SimDevice"]) -> None:
        self.interrupts_ns: list[int] = []
        """When the NIC raised each interrupt that the last `wait` answered, oldest first."""
        self._host = host
        self._native = host.native
        self._unflushed = unflushed
        self._writes = array("I")

    @property
    def now_ns(self) -> int:
        return self._native.call("now") // 1000

    def write(self, register: int, value: int) -> None:
        check_access(register, value)
        self._writes.extend((register, value))
        self._unflushed.add(self)

    async def read(self, register: int) -> int:
        check_access(register)
        self.flush()
        self._native.call("await_register", self._host.index, register)
        return await _suspend(self)

    def allocate(self, size: int) -> SimBuffer:
        return self._host.allocate(size)

    def write_memory(self, address: int, data: bytes) -> None:
        self.flush()
        self._host.write_memory(address, data)

    async def read_memory(self, address: int, size: int) -> bytes:
        return self._host.read_memory(address, size)

    async def wait(self, deadline_ns: int | None = None) -> bool:
        deadline = NEVER if deadline_ns is None else max(0, min(deadline_ns * 1000, MAX_TIME_PS))
        self._native.call("await_interrupt", self._host.index, deadline)
        count = await _suspend(self)
        times = self._native.fetch("woken_by", count, self._host.index) if count else []
        self.interrupts_ns = [time // 1000 for time in times]
        return bool(count)

    def flush(self) -> None:
        """Hand the batched register writes to the kernel. The scheduler does so before time moves on."""
        if self._writes:
            writes, self._writes = self._writes, array("I")
            address, length = writes.buffer_info()
            self._native.call("write_registers", self._host.index, address, length // 2)


def check_access(register: int, value: int = 0) -> None:
    if not 0 <= register < 1 << ADDRESS_BITS or register % 4:
        raise LabError(f"{register:#x} is not the offset of a register")
    if not 0 <= value < 1 << 32:
        raise LabError(f"{value:#x} does not fit register {register:#x}")


@types.coroutine
def _suspend(device: SimDevice) -> Generator[SimDevice, int, int]:
    return (yield device)
