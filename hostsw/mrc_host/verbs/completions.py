"""Completion queues."""

from collections import deque
from dataclasses import dataclass

from mrc_host.driver import Driver
from mrc_host.errors import BusyError, DeviceError, ResourceError, StateError
from mrc_host.handles import Handles
from mrc_rtl.layouts.codec import Codec
from mrc_rtl.layouts.queues import CQE, CQE_BYTES, INDEX_BITS, Status
from mrc_rtl.layouts.registers import Command

MAX_ENTRIES = 1 << 24

_CQE = Codec(CQE)


@dataclass(frozen=True)
class WorkCompletion:
    wr_id: int
    status: Status
    qp_num: int
    byte_len: int
    receive: bool = False
    immediate: int | None = None
    """Of a receive that succeeded."""
    solicited: bool = False
    """Of a receive over RoCE, as the peer's request was."""


class CompletionQueue:
    """It cannot overflow: any request may fail and so complete, and posting one needs a free entry here."""

    def __init__(self, driver: Driver, handles: Handles, entries: int) -> None:
        if not 1 <= entries <= MAX_ENTRIES:
            raise ValueError(f"a completion queue has 1 to {MAX_ENTRIES} entries, not {entries}")
        log_entries = (entries - 1).bit_length()
        self.entries = 1 << log_entries
        self._ring = driver.allocate(self.entries * CQE_BYTES)
        self._driver = driver
        self._handles = handles
        self._handle: int | None = handles.take()
        self._consumed = 0
        self._reserved = 0
        self._sources: dict[tuple[int, bool], Outstanding] = {}
        self._unread: list[WorkCompletion] = []
        driver.command(Command.OPEN_CQ, self.row, address=self._ring.address, log_entries=log_entries)

    @property
    def row(self) -> int:
        if self._handle is None:
            raise StateError("the completion queue has been destroyed")
        return self._handles.row(self._handle)

    @property
    def free_entries(self) -> int:
        return self.entries - self._reserved

    async def poll(self) -> list[WorkCompletion]:
        """All the completions that have come since the last call. It does not wait for one."""
        await self._collect()
        completions, self._unread = self._unread, []
        return completions

    def destroy(self) -> None:
        if self._sources:
            raise BusyError(f"{len({qp for qp, _ in self._sources})} QPs still use the completion queue")
        if self._handle is None:
            raise StateError("the completion queue has been destroyed")
        self._handles.give_back(self._handle)
        self._handle = None

    async def _collect(self) -> None:
        while True:
            lap, entry = divmod(self._consumed, self.entries)
            raw = await self._driver.device.read_memory(self._ring.address + entry * CQE_BYTES, CQE_BYTES)
            cqe = _CQE.unpack(int.from_bytes(raw, "little"))
            if cqe["phase"] == lap % 2:
                return
            self._consumed += 1
            source = self._sources.get((cqe["qp_number"], bool(cqe["receive"])))
            if source is None:
                raise DeviceError(f"the NIC completed a request of QP {cqe['qp_number']}, which is not open")
            source.complete(
                cqe["index"], Status(cqe["status"]), cqe["length"], cqe["immediate"], bool(cqe["solicited"])
            )


class Outstanding:
    """The requests of one send or receive queue whose end the application has not yet seen, oldest first.

    Each holds an entry of the completion queue.
    """

    def __init__(self, cq: CompletionQueue, qp_num: int, capacity: int, *, receive: bool) -> None:
        self.failed = False
        self._cq = cq
        self._qp_num = qp_num
        self._capacity = capacity
        self._receive = receive
        self._wr_ids: deque[int] = deque()
        self._retired = 0
        cq._sources[qp_num, receive] = self

    @property
    def posted(self) -> int:
        """As the NIC counts."""
        return (self._retired + len(self._wr_ids)) % (1 << INDEX_BITS)

    def add(self, wr_ids: list[int]) -> None:
        """All or none."""
        rooms = {
            "receive" if self._receive else "send": self._capacity - len(self._wr_ids),
            "completion": self._cq.free_entries,
        }
        for queue, room in rooms.items():
            if len(wr_ids) > room:
                raise ResourceError(f"the {queue} queue has room for {room} requests, not {len(wr_ids)}")
        self._wr_ids.extend(wr_ids)
        self._cq._reserved += len(wr_ids)

    def complete(
        self, index: int, status: Status, length: int = 0, immediate: int = 0, solicited: bool = False
    ) -> None:
        """End the request with that index, and the unsignaled ones before it."""
        count = (index - self._retired) % (1 << INDEX_BITS) + 1
        if count > len(self._wr_ids):
            raise DeviceError(f"the NIC completed request {index}, which is not outstanding")
        *_, wr_id = (self._wr_ids.popleft() for _ in range(count))
        self._retired += count
        self._cq._reserved -= count
        self.failed |= status is not Status.SUCCESS
        carried = immediate if self._receive and status is Status.SUCCESS else None
        self._cq._unread.append(
            WorkCompletion(wr_id, status, self._qp_num, length, self._receive, carried, solicited)
        )

    def flush(self) -> bool:
        """End the requests of a QP that the NIC has never heard of. True if there were any."""
        count = len(self._wr_ids)
        for _ in range(count):
            self.complete(self._retired, Status.FLUSHED)
        return count > 0

    async def reset(self) -> None:
        """Start again from 0, once the NIC has done. The last completions stay to be polled."""
        await self._cq._collect()
        self._cq._reserved -= len(self._wr_ids)
        self._wr_ids.clear()
        self._retired, self.failed = 0, False

    def detach(self) -> None:
        del self._cq._sources[self._qp_num, self._receive]
