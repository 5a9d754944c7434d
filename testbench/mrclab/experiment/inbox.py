"""The part of a host's program that takes Writes with Immediate, and checks what their completions say."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from mrc_host.verbs import QueuePair, Status, WorkCompletion
from mrc_host.verbs.queue_pair import MAX_RECV_WR
from mrclab.experiment.flows import Transfer, Turns
from mrclab.experiment.polling import Stamp
from mrclab.kernel import Host, SimBuffer

_Written = list[tuple[Transfer, SimBuffer]]


class _Receive(NamedTuple):
    transfer: Transfer
    sink: SimBuffer
    part: range
    earlier: _Written
    """The flows that its QP has carried whole since the receive before it."""


@dataclass
class _Queue:
    qp: QueuePair
    receives: list[_Receive] = field(default_factory=list)
    """The position of each is its id."""
    outstanding: deque[int] = field(default_factory=deque)
    posted: int = 0

    def fill(self) -> None:
        ids = range(self.posted, len(self.receives))[: MAX_RECV_WR - len(self.outstanding)]
        if ids:
            self.qp.post_recv(*ids)
            self.outstanding += ids
            self.posted = ids.stop


class Inbox:
    """For the flows of one entry from one peer."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._queues: dict[int, _Queue] = {}
        self._suspended = False

    @property
    def unfinished(self) -> bool:
        return any(queue.outstanding for queue in self._queues.values())

    def open(self, qps: Sequence[QueuePair], transfers: Iterable[Transfer]) -> None:
        """Post the receives that these flows will use."""
        queues, turns = [_Queue(qp) for qp in qps], Turns(len(qps))
        earlier: list[_Written] = [[] for _ in qps]
        for transfer in transfers:
            parts = turns.split(transfer.flow)
            if transfer.flow.immediate:
                transfer.receives_owed = len(parts)
                for turn, part in parts:
                    queues[turn].receives.append(_Receive(transfer, transfer.sink, part, earlier[turn]))
                    earlier[turn] = []
            elif len(parts) == 1:
                earlier[parts[0][0]].append((transfer, transfer.sink))
        self._queues, self._suspended = {queue.qp.qp_num: queue for queue in queues}, False
        for queue in queues:
            queue.fill()

    def suspend(self) -> None:
        """Its QPs are about to be torn down."""
        self._suspended = True

    def complete(self, completion: WorkCompletion) -> Stamp | None:
        queue = self._queues[completion.qp_num]
        while (oldest := queue.outstanding.popleft()) != completion.wr_id:
            queue.receives[oldest].transfer.blame("a later receive completed, and its own had not")
        if completion.status is not Status.SUCCESS:
            return None
        if not self._suspended:
            queue.fill()

        transfer, sink, part, earlier = queue.receives[oldest]
        told, sent = (completion.immediate, completion.byte_len), (transfer.immediate_of(part), len(part))
        if told != sent:
            transfer.blame(f"its receive told of the immediate and length {told}, and not {sent}")
        transfer.receives_owed -= 1
        own = [] if transfer.receives_owed else [(transfer, sink)]
        return partial(self._check_placed, transfer, earlier + own)

    def _check_placed(self, transfer: Transfer, written: _Written, time_ns: int) -> None:
        """MRC 1.0, 6.3.2."""
        for each, sink in written:
            report = self._host.sink_report(sink)
            if report.holes or (report.last_placed_ps or 0) // 1000 > time_ns:
                transfer.blame(f"its receive completed before all of {each.flow.id} was placed")
