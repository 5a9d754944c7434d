"""Host software's view of a NIC in the kernel."""

import types
from array import array
from collections.abc import Generator

from mrclab.errors import LabError
from mrclab.kernel.native import MAX_TIME_PS, NEVER, Native
from mrclab.kernel.nodes import Host, SimBuffer

_REGISTER_BYTES = 1 << 12


class NicHost(Host):
    """A host whose NIC the kernel clocks."""

    def __init__(self, native: Native, index: int, unflushed: set["SimDevice"]) -> None:
        super().__init__(native, index)
        self.device = SimDevice(self, unflushed)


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

    @property
    def interrupt_ns(self) -> int | None:
        """When the NIC raised the interrupt that ended the last `wait`. None after a deadline."""
        return self.interrupts_ns[0] if self.interrupts_ns else None

    def write(self, register: int, value: int) -> None:
        _check_register(register)
        if not 0 <= value < 1 << 32:
            raise LabError(f"{value:#x} does not fit register {register:#x}")
        self._writes.extend((register, value))
        self._unflushed.add(self)

    async def read(self, register: int) -> int:
        _check_register(register)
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


def _check_register(register: int) -> None:
    if not 0 <= register < _REGISTER_BYTES or register % 4:
        raise LabError(f"{register:#x} is not the offset of a register")


@types.coroutine
def _suspend(device: SimDevice) -> Generator[SimDevice, int, int]:
    return (yield device)
