"""A program's completion queues and channels. The NIC writes to the host's one queue, which feeds them."""

import errno
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from mrc_host.control import EvEvent
from mrc_host.verbs import Status
from mrclab.programs.caller import Caller
from mrclab.programs.calls import ABSENT, Refusal, Table, served
from mrclab.programs.files import Files, Mailbox
from mrclab.programs.machine import COMPLETIONS

_IBV_WC_STATUS = {
    Status.SUCCESS: 0,
    Status.LOCAL_LENGTH_ERROR: 1,
    Status.LOCAL_OPERATION_ERROR: 2,
    Status.LOCAL_PROTECTION_ERROR: 4,
    Status.FLUSHED: 5,
    Status.REMOTE_INVALID_REQUEST: 9,
    Status.REMOTE_ACCESS_ERROR: 10,
    Status.REMOTE_OPERATION_ERROR: 11,
    Status.RETRIES_EXCEEDED: 12,
}


class Entry(NamedTuple):
    wr_id: int
    status: Status
    qp_num: int
    byte_len: int
    receive: bool
    immediate: int | None


@dataclass(eq=False)
class Queue:
    address: int
    """Of its `ibv_cq`."""
    flag: int
    """Where the process sees whether it has entries."""
    channel: Mailbox[int] | None
    entries: deque[Entry] = field(default_factory=deque)
    ev_events: deque[EvEvent] | None = None
    """Of one that is for those."""
    wants_all: bool | None = None
    """While it is armed: whether any entry makes an event, or only a solicited one."""
    shown: bool = False
    users: int = 0

    def notify(self, *, solicited: bool) -> None:
        if self.channel and self.wants_all is not None and (self.wants_all or solicited):
            self.channel.items.append(self.address)
            self.wants_all = None


class Completions:
    def __init__(self, caller: Caller, files: Files) -> None:
        self._caller, self._files = caller, files
        self.queues = Table[Queue]()
        self._changed: set[Queue] = set()

    def add(self, queue: Queue, entry: Entry, *, solicited: bool) -> None:
        queue.entries.append(entry)
        queue.notify(solicited=solicited or entry.status is not Status.SUCCESS)
        self._changed.add(queue)
        self._caller.news += 1

    def forget(self, queue: Queue, qp_num: int) -> None:
        queue.entries = deque(each for each in queue.entries if each.qp_num != qp_num)
        self._changed.add(queue)

    def show(self) -> None:
        """Before the process runs."""
        while self._changed:
            queue = self._changed.pop()
            if queue.shown != bool(queue.entries):
                queue.shown = not queue.shown
                self._caller.process.pack("q", queue.flag, queue.shown)

    @served
    def create_comp_channel(self) -> int:
        return self._files.add(Mailbox[int]())

    @served
    def create_cq(self, address: int, flag: int, entries: int, channel: int) -> int:
        if not 1 <= entries <= COMPLETIONS:
            raise Refusal(
                errno.EINVAL, f"a completion queue has 1 to {COMPLETIONS:,} entries, not {entries:,}"
            )
        return self.queues.add(
            Queue(address, flag, None if channel == ABSENT else self._files.get(channel, Mailbox))
        )

    @served
    def destroy_cq(self, handle: int) -> None:
        if (queue := self.queues[handle]).users:
            raise Refusal(errno.EBUSY)
        if queue.channel:
            queue.channel.items = deque(each for each in queue.channel.items if each != queue.address)
        self._changed.discard(self.queues.pop(handle))

    @served
    def poll_cq(self, handle: int, room: int, address: int) -> int:
        queue, values = self.queues[handle], []
        count = min(room, len(queue.entries))
        for _ in range(count):
            wr_id, status, *rest, immediate = queue.entries.popleft()
            values += [wr_id, _IBV_WC_STATUS[status], *rest, ABSENT if immediate is None else immediate]
        self._caller.process.pack(f"{len(values)}q", address, *values)
        self._changed.add(queue)
        return count

    @served
    def arm_cq(self, handle: int, solicited_only: int) -> None:
        queue = self.queues[handle]
        queue.wants_all = queue.wants_all or not solicited_only

    @served
    async def get_cq_event(self, channel: int) -> object:
        return await self._files.take(channel, "for an event on a completion channel")
