"""Completion queues."""

from collections import deque
from dataclasses import dataclass

from mrc_host.driver import Driver
from mrc_host.errors import DeviceError, StateError
from mrc_host.verbs.handles import Handles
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


class Outstanding:
    """The work requests of one QP whose end the application has not yet seen, oldest first."""

    def __init__(self) -> None:
        self.wr_ids: deque[int] = deque()
        self.retired = 0

    def retire_through(self, index: int) -> int:
        """Drop the request with that index, and the unsignaled ones before it. Returns its `wr_id`."""
        count = (index - self.retired) % (1 << INDEX_BITS) + 1
        if count > len(self.wr_ids):
            raise DeviceError(f"the NIC completed request {index}, which is not outstanding")
        self.retired += count
        for _ in range(count - 1):
            self.wr_ids.popleft()
        return self.wr_ids.popleft()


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
        self._senders: dict[int, Outstanding] = {}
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
        if self._senders:
            raise StateError(f"{len(self._senders)} QPs still use the completion queue")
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
            sender = self._senders.get(cqe["qp_number"])
            if sender is None:
                raise DeviceError(f"the NIC completed a request of QP {cqe['qp_number']}, which is not open")
            before = sender.retired
            wr_id = sender.retire_through(cqe["index"])
            self._reserved -= sender.retired - before
            self._unread.append(WorkCompletion(wr_id, Status(cqe["status"]), cqe["qp_number"], cqe["length"]))

    # The rest is for QueuePair.

    def _attach(self, qp_num: int) -> Outstanding:
        self._senders[qp_num] = Outstanding()
        return self._senders[qp_num]

    def _reserve(self, entries: int) -> None:
        self._reserved += entries

    async def _detach(self, qp_num: int) -> None:
        """The QP's last completions stay here to be polled."""
        await self._collect()
        self._reserved -= len(self._senders.pop(qp_num).wr_ids)
