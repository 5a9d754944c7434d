"""Host memory, and the AXI4 slave in front of it."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar, Protocol

import cocotb
from cocotb.queue import Queue
from cocotbext.axi import AxiBurstType, AxiBus, AxiResp
from cocotbext.axi import axi_channels as channels

from mrclab.cosim.clock import SimClock
from mrclab.errors import LabError
from mrclab.kernel import SimBuffer

_PAGE = 4096


class HostMemory(Protocol):
    """What software and the NIC see of it. A kernel's `ExternalHost` is one, and `StoredMemory` another."""

    def allocate(self, size: int, *, offset: int = 0) -> SimBuffer:
        """Zeroed bytes that start `offset` after a 4 KiB boundary."""

    def read_memory(self, address: int, size: int) -> bytes: ...

    def write_memory(self, address: int, data: bytes) -> None: ...

    def bus_read(self, address: int, size: int) -> bytes | None:
        """One beat for the NIC. None is a bus error."""

    def bus_write(self, time_ps: int, address: int, data: bytes) -> bool:
        """One run of strobed bytes from the NIC. False is a bus error."""


class StoredMemory:
    """Memory for a bench: plain buffers with an unmapped page between them."""

    def __init__(self) -> None:
        self.strays: list[int] = []
        """The address of each read that touched no buffer, and of each write that did not lie in one."""
        self._buffers: dict[int, bytearray] = {}
        self._unused = _PAGE

    def allocate(self, size: int, *, offset: int = 0) -> SimBuffer:
        address = self._unused + offset
        self._buffers[address] = bytearray(size)
        self._unused = -(-(address + size) // _PAGE) * _PAGE + _PAGE
        return SimBuffer(address, size)

    def read_memory(self, address: int, size: int) -> bytes:
        return bytes(self._view(address, size))

    def write_memory(self, address: int, data: bytes) -> None:
        self._view(address, len(data))[:] = data

    def bus_read(self, address: int, size: int) -> bytes | None:
        for start, buffer in self._buffers.items():
            if start < address + size and address < start + len(buffer):
                inside = buffer[max(0, address - start) : address + size - start]
                return (bytes(max(0, start - address)) + inside).ljust(size, b"\0")
        self.strays.append(address)
        return None

    def bus_write(self, time_ps: int, address: int, data: bytes) -> bool:
        try:
            self.write_memory(address, data)
        except LabError:
            self.strays.append(address)
            return False
        return True

    def _view(self, address: int, size: int) -> memoryview:
        for start, buffer in self._buffers.items():
            if start <= address and address + size <= start + len(buffer):
                return memoryview(buffer)[address - start : address + size - start]
        raise LabError(f"{size} bytes at {address:#x} are not in one buffer")


# The library insists on AXI4's three bits of size, and a bus of 2048 bits needs four.
class _ReadAddresses(channels.AxiARSink):
    _signal_widths: ClassVar[dict[str, int]] = {}


class _WriteAddresses(channels.AxiAWSink):
    _signal_widths: ClassVar[dict[str, int]] = {}


class MemorySlave:
    """Answers after a fixed latency, and holds the NIC to the bursts of docs/nic-interface.md.

    It is made of cocotbext-axi's channel models. That library's whole slave serves one burst at a time, so a
    latency would limit its throughput.
    """

    def __init__(self, bus: AxiBus, clock: SimClock, memory: HostMemory, latency_ps: int) -> None:
        self.ar = _ReadAddresses(bus.read.ar, clock.signal)
        self.r = channels.AxiRSource(bus.read.r, clock.signal)
        self.aw = _WriteAddresses(bus.write.aw, clock.signal)
        self.w = channels.AxiWSink(bus.write.w, clock.signal)
        self.b = channels.AxiBSource(bus.write.b, clock.signal)
        # A beat is read from memory only just before its turn on the bus.
        self.r.queue_occupancy_limit = 2
        self.latency_ps = latency_ps
        self._clock = clock
        self._memory = memory
        self._beat_bytes = len(bus.read.r.rdata) // 8
        self._reads: Queue[tuple[int, range]] = Queue()
        self._responses: Queue[tuple[int, AxiResp]] = Queue()
        for process in self._accept_reads, self._answer_reads, self._accept_writes, self._answer_writes:
            cocotb.start_soon(process())

    async def _accept_reads(self) -> None:
        while True:
            beats = self._beats(await self.ar.recv(), "ar")
            self._reads.put_nowait((self._due_ps(), beats))

    async def _answer_reads(self) -> None:
        while True:
            due_ps, beats = await self._reads.get()
            await self._clock.until(due_ps)
            for address in beats:
                data = self._memory.bus_read(address, self._beat_bytes)
                beat = channels.AxiRTransaction(
                    rdata=int.from_bytes(data or b"", "little"),
                    rresp=AxiResp.SLVERR if data is None else AxiResp.OKAY,
                    rlast=address == beats[-1],
                )
                await self.r.send(beat)

    async def _accept_writes(self) -> None:
        while True:
            beats = self._beats(await self.aw.recv(), "aw")
            response = AxiResp.OKAY
            for address in beats:
                beat = await self.w.recv()
                if bool(beat.wlast) != (address == beats[-1]):
                    raise LabError(f"The NIC's wlast disagrees with its awlen at {address:#x}")
                data = int(beat.wdata).to_bytes(self._beat_bytes, "little")
                for begin, end in _runs_of_ones(int(beat.wstrb)):
                    if not self._memory.bus_write(self._clock.time_ps, address + begin, data[begin:end]):
                        response = AxiResp.SLVERR
            self._responses.put_nowait((self._due_ps(), response))

    async def _answer_writes(self) -> None:
        while True:
            due_ps, response = await self._responses.get()
            await self._clock.until(due_ps)
            await self.b.send(channels.AxiBTransaction(bresp=response))

    def _due_ps(self) -> int:
        """When to queue an answer. A source drives it at the next edge, and the NIC sees it one later."""
        return self._clock.time_ps + self.latency_ps - self._clock.period_ps - 1

    def _beats(self, request: Any, channel: str) -> range:
        """The address of each beat of a burst."""
        fields = ("addr", "len", "size", "burst", "id")
        address, length, size, kind, tag = (int(getattr(request, channel + field)) for field in fields)
        total = (length + 1) * self._beat_bytes
        whole_beats = 1 << size == self._beat_bytes and address % self._beat_bytes == 0
        if not whole_beats or kind != AxiBurstType.INCR or tag or address % _PAGE + total > _PAGE:
            raise LabError(f"The NIC's burst is not INCR, of whole beats, with ID 0, in one page: {request}")
        return range(address, address + total, self._beat_bytes)


def _runs_of_ones(bits: int) -> Iterator[tuple[int, int]]:
    return (run.span() for run in re.finditer("1+", f"{bits:b}"[::-1]))
