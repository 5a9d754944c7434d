"""Flows: their buffers, and the part of a host's program that posts them."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from mrc_host.device import Device
from mrc_host.driver import QpStatus
from mrc_host.verbs import QueuePair, Status, WorkCompletion, WriteRequest
from mrc_host.verbs.queue_pair import MAX_SEND_WR
from mrclab import scenario as described
from mrclab.experiment.agenda import Agenda, Gate, whole_ns
from mrclab.experiment.polling import Stamp
from mrclab.kernel import SimBuffer


class Place(NamedTuple):
    address: int
    key: int
    """Of the memory region."""


class End(NamedTuple):
    """What one end of a connection tells the other."""

    qp_num: int
    mpr: int
    immediates: int = 0


@dataclass(eq=False)
class Transfer:
    """A flow, and what has become of it. Times are the kernel's."""

    flow: described.Flow
    key: int
    """Of its pattern of bytes."""
    gate: Gate | None = None
    """What it waits for."""
    awaited_by: list[Gate] = field(default_factory=list)
    source: Place = field(init=False)
    destination: Place = field(init=False)
    sink: SimBuffer = field(init=False)
    due_ns: int | None = None
    posted_ns: int | None = None
    completed_ns: int | None = None
    status: Status | None = None
    receives_owed: int = 0
    """Completions that its receiver has yet to get."""
    finding: str | None = None
    """The first thing that was wrong with its completions."""
    spare: SimBuffer | None = None
    """A second sink, if its QPs will be torn down. When it is `reposted` the two change places."""
    reposted: bool = False
    closed_ns: int | None = None
    """When its receiver had torn its QPs down."""

    def blame(self, finding: str) -> None:
        self.finding = self.finding or finding

    def immediate_of(self, part: range) -> int:
        return (self.key + part.start) % (1 << 32)


@dataclass(eq=False)
class Connection:
    pair: described.QueuePair
    transfers: list[Transfer]
    """The same list for all the QPs that they are split over."""
    most_parts: int
    """That fall to this one."""
    most_immediates: int
    sender: End = field(init=False)
    receiver: End = field(init=False)
    counts: QpStatus | None = None
    """The sender's."""
    earlier_counts: QpStatus | None = None
    """Those before a reconnection."""

    def count(self, name: str) -> int:
        return sum(getattr(each, name) for each in (self.earlier_counts, self.counts) if each)


class Turns:
    """Deals flows out to the QPs of their entry. The sender and the receiver each do so, and agree."""

    def __init__(self, qps: int) -> None:
        self._qps = qps
        self._next = 0

    def split(self, flow: described.Flow) -> list[tuple[int, range]]:
        """Each part's QP and bytes. They are whole packets, so that splitting a flow adds none."""
        mtu, packets, whole = flow.transport.mtu, flow.packets, range(flow.size_bytes)
        parts = min(self._qps, packets)
        first, self._next = self._next, (self._next + parts) % self._qps
        return [
            ((first + n) % self._qps, whole[packets * n // parts * mtu : packets * (n + 1) // parts * mtu])
            for n in range(parts)
        ]


class Stream:
    """Posts the flows of one entry to one peer, in order, each split over the QPs.

    Every request is signaled, so each must have one completion, in the order of its QP (MRC 1.0, 6.2.1).
    """

    def __init__(self, transfers: Sequence[Transfer], qps: Sequence[QueuePair], device: Device) -> None:
        self.unfinished = len(transfers)
        self._transfers = transfers
        self._device = device
        self._backlog: deque[int] = deque()
        self._under_way: dict[int, list[Status | None]] = {}
        """How each part of a flow has ended. The flow's position is the id of its requests."""
        self.resume(qps)

    @property
    def outstanding(self) -> bool:
        return any(self._posted.values())

    def begin(self, agenda: Agenda) -> None:
        def opened(since_ns: int) -> None:
            for index, transfer in enumerate(self._transfers):
                transfer.due_ns = since_ns + whole_ns(transfer.flow.start_ps)
                agenda.at(transfer.due_ns, partial(self._submit, index))

        def failed() -> None:
            for transfer in self._transfers:
                self._end(transfer, ok=False)

        agenda.after(self._transfers[0].gate, opened, failed)

    def complete(self, completion: WorkCompletion) -> Stamp | None:
        """There is a stamp if this has ended a flow."""
        posted, transfer = self._posted[completion.qp_num], self._transfers[completion.wr_id]
        index, length = posted.popleft()
        while index != completion.wr_id:  # the driver took these for unsignaled
            self._transfers[index].blame(f"it had no completion before that of {transfer.flow.id}")
            self._end_part(index, completion.status)
            index, length = posted.popleft()
        if completion.status is Status.SUCCESS and completion.byte_len != length:
            transfer.blame(f"its completion told of {completion.byte_len:,} bytes, and not {length:,}")
        return (
            partial(setattr, transfer, "completed_ns") if self._end_part(index, completion.status) else None
        )

    def suspend(self) -> None:
        """Its QPs are about to be torn down. What that flushes has not failed."""
        self._suspended = True

    def take_back(self) -> list[Transfer]:
        """The flows that are left. Those that were flushed go first, and each to a sink that is empty."""
        for index in reversed(self._under_way):
            transfer = self._transfers[index]
            assert transfer.spare
            transfer.sink, transfer.spare, transfer.reposted = transfer.spare, transfer.sink, True
            transfer.destination = transfer.destination._replace(address=transfer.sink.address)
            self._backlog.appendleft(index)
        self._under_way.clear()
        return [each for each in self._transfers if each.status is None]

    def resume(self, qps: Sequence[QueuePair]) -> None:
        self._qps, self._turns, self._suspended = qps, Turns(len(qps)), False
        self._posted: dict[int, deque[tuple[int, int]]] = {qp.qp_num: deque() for qp in qps}
        """The id and the length of each request that has yet to complete."""
        # A queue that is shorter than the longest has room for all that its QP will get.
        room = len(self._transfers) if qps[0].max_send_wr < MAX_SEND_WR else MAX_SEND_WR
        self._depth = min(room, self._transfers[0].flow.group.depth or room)
        self._post()

    def _end_part(self, index: int, status: Status) -> bool:
        """True if that has ended the flow."""
        parts, transfer = self._under_way[index], self._transfers[index]
        parts[parts.index(None)] = status
        failures = [part for part in parts if part is not Status.SUCCESS]
        if None in parts or (self._suspended and {*failures} == {Status.FLUSHED}):
            return False
        del self._under_way[index]
        transfer.status = failures[0] if failures else Status.SUCCESS
        self._end(transfer, ok=not failures)
        self._post()
        return True

    def _submit(self, index: int) -> None:
        self._backlog.append(index)
        self._post()

    def _post(self) -> None:
        while self._backlog and len(self._under_way) < self._depth and not self._suspended:
            index = self._backlog.popleft()
            transfer = self._transfers[index]
            parts = self._turns.split(transfer.flow)
            for turn, part in parts:
                self._qps[turn].post_send(_request(index, transfer, part))
                self._posted[self._qps[turn].qp_num].append((index, len(part)))
            self._under_way[index] = [None] * len(parts)
            if not transfer.reposted:
                transfer.posted_ns = self._device.now_ns

    def _end(self, transfer: Transfer, *, ok: bool) -> None:
        self.unfinished -= 1
        for gate in transfer.awaited_by:
            gate.tell(transfer.flow.source, self._device.now_ns, None if ok else transfer.flow.id)


def _request(wr_id: int, transfer: Transfer, part: range) -> WriteRequest:
    return WriteRequest(
        wr_id=wr_id,
        address=transfer.source.address + part.start,
        length=len(part),
        lkey=transfer.source.key,
        remote_address=transfer.destination.address + part.start,
        rkey=transfer.destination.key,
        immediate=transfer.immediate_of(part) if transfer.flow.immediate else None,
    )
