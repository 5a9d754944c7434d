"""Host software's view of a NIC under cocotb."""

from collections import deque
from typing import Any, NamedTuple

import cocotb
from cocotb.task import Task
from cocotb.triggers import select
from cocotbext.axi import AxiResp

from mrclab.cosim.harness import NicHarness
from mrclab.errors import LabError
from mrclab.kernel import SimBuffer
from mrclab.kernel.device import check_access


class _Store(NamedTuple):
    address: int
    data: bytes


class CocotbDevice:
    """Implements `mrc_host.device.Device`, with the timing of the kernel's hosts (docs/kernel.md).

    Software resumes `reaction_ps` after an interrupt or a register's answer.
    """

    def __init__(self, harness: NicHarness, *, reaction_ps: int = 0) -> None:
        self.interrupts_ns: list[int] = []
        """When the NIC raised each interrupt that the last `wait` answered, oldest first."""
        self._harness = harness
        self._clock = harness.clock
        self._memory = harness.memory
        self._reaction_ps = reaction_ps
        self._answered = 0
        self._posted: deque[_Store | tuple[int, int]] = deque()
        self._poster: Task[None] | None = None

    @property
    def now_ns(self) -> int:
        return self._harness.now_ns

    @property
    def busy(self) -> bool:
        """Some posted writes have not taken effect yet."""
        return bool(self._posted)

    def write(self, register: int, value: int) -> None:
        check_access(register, value)
        if not self._posted:
            self._poster = cocotb.start_soon(self._post())
        self._posted.append((register, value))

    async def read(self, register: int) -> int:
        check_access(register)
        while self._poster and self._posted:
            await self._poster.complete
        answer = _checked(await self._harness.registers.read(register, 4))
        await self._clock.until(self._clock.time_ps + self._reaction_ps)
        return int.from_bytes(answer.data, "little")

    def allocate(self, size: int) -> SimBuffer:
        return self._memory.allocate(size)

    def write_memory(self, address: int, data: bytes) -> None:
        if self._posted:
            self._posted.append(_Store(address, bytes(data)))
        else:
            self._memory.write_memory(address, data)

    async def read_memory(self, address: int, size: int) -> bytes:
        data = bytearray(self._memory.read_memory(address, size))
        # Software sees its own stores at once, even those that wait behind a register write.
        for store in self._posted:
            if isinstance(store, _Store):
                begin, end = max(address, store.address), min(address + size, store.address + len(store.data))
                if begin < end:
                    data[begin - address : end - address] = store.data[begin - store.address :][: end - begin]
        return bytes(data)

    async def wait(self, deadline_ns: int | None = None) -> bool:
        harness = self._harness
        deadline_ps = None if deadline_ns is None else max(deadline_ns * 1000, self._clock.time_ps)
        self.interrupts_ns = []
        if len(harness.interrupts_ps) == self._answered:
            harness.interrupted.clear()
            if deadline_ps is None:
                await harness.interrupted.wait()
            else:
                await select(harness.interrupted.wait(), self._clock.until(deadline_ps))
        if len(harness.interrupts_ps) == self._answered:
            return False
        noticed_ps = harness.interrupts_ps[self._answered] + self._reaction_ps
        if deadline_ps is not None and deadline_ps < noticed_ps:
            await self._clock.until(deadline_ps)
            return False
        await self._clock.until(noticed_ps)
        self.interrupts_ns = [time // 1000 for time in harness.interrupts_ps[self._answered :]]
        self._answered = len(harness.interrupts_ps)
        return True

    async def _post(self) -> None:
        """Each write waits for the response to the one before it."""
        while self._posted:
            match self._posted[0]:
                case _Store(address, data):
                    self._memory.write_memory(address, data)
                case (register, value):
                    _checked(await self._harness.registers.write(register, value.to_bytes(4, "little")))
            self._posted.popleft()


def _checked(answer: Any) -> Any:
    if answer.resp != AxiResp.OKAY:
        raise LabError(f"The NIC answered {answer.resp.name} for register {answer.address:#x}")
    return answer
