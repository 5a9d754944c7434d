"""The program that each host runs: an ordinary application of the verbs."""

import heapq
from collections import deque
from dataclasses import dataclass, field
from random import Random

from mrc_host.driver import QpStatus
from mrc_host.verbs import Context, MemoryRegion, QpAttributes, QueuePair, Status, WriteRequest
from mrc_host.verbs.queue_pair import MAX_SEND_WR
from mrc_rtl.layouts.wire import MPR_UNIT
from mrclab import scenario as described
from mrclab.experiment.engine import LabDevice
from mrclab.kernel import Host, SimBuffer


@dataclass
class Transfer:
    """A flow, and what has become of it. Times are the kernel's."""

    flow: described.Flow
    key: int
    """Of its pattern of bytes."""
    source: MemoryRegion = field(init=False)
    destination: MemoryRegion = field(init=False)
    sink: SimBuffer = field(init=False)
    posted_ns: int | None = None
    completed_ns: int | None = None
    status: Status | None = None


@dataclass
class Connection:
    pair: described.QueuePair
    transfers: list[Transfer]
    sender: QueuePair = field(init=False)
    receiver: QueuePair = field(init=False)
    counts: QpStatus = field(init=False)


def connections_of(scenario: described.Scenario) -> list[Connection]:
    keys = Random(f"{scenario.seed}/patterns")
    return [
        Connection(pair, [Transfer(flow, keys.getrandbits(64)) for flow in pair.flows])
        for pair in scenario.queue_pairs()
    ]


class Application:
    """Its steps are run in order, each on all hosts before the next. What real hosts would exchange out of
    band (QP numbers, addresses and keys) passes through the shared `Connection`s.
    """

    def __init__(self, number: int, host: Host, device: LabDevice, scenario: described.Scenario) -> None:
        self.host = host
        self.outgoing: list[Connection] = []
        self.incoming: list[Connection] = []
        self.counters: dict[str, int] = {}
        self._number = number
        self._device = device
        self._scenario = scenario
        self._seed = Random(f"{scenario.seed}/nic/{number}").getrandbits(16)

    async def create(self) -> None:
        self._context = await Context.open(
            self._device, self._scenario.plan.endpoint(self._number), seed=self._seed
        )
        domain = self._context.alloc_pd()
        self._cq = self._context.create_cq(sum(len(each.transfers) for each in self.outgoing) or 1)
        for connection in self.outgoing:
            connection.sender = domain.create_qp(
                self._cq, max_send_wr=min(len(connection.transfers), MAX_SEND_WR)
            )
            for transfer in connection.transfers:
                flow = transfer.flow
                source = self.host.allocate_source(flow.size_bytes, transfer.key, offset=flow.source_offset)
                transfer.source = domain.reg_mr(source)
        for connection in self.incoming:
            connection.receiver = domain.create_qp(self._cq, max_send_wr=1)
            for transfer in connection.transfers:
                flow = transfer.flow
                transfer.sink = self.host.allocate_sink(
                    flow.size_bytes, transfer.key, offset=flow.destination_offset
                )
                transfer.destination = domain.reg_mr(transfer.sink, remote_write=True)

    async def connect(self) -> None:
        for each in self.outgoing:
            each.sender.connect(self._attributes(each.pair, each.pair.destination, each.receiver))
        for each in self.incoming:
            each.receiver.connect(self._attributes(each.pair, each.pair.source, each.sender))
        await self._context.flush()

    def _attributes(self, pair: described.QueuePair, peer: int, peer_qp: QueuePair) -> QpAttributes:
        transport, mpr = pair.transport, self._context.attributes.window // MPR_UNIT
        evs = self._scenario.plan.ev_set(self._number, peer, transport.paths)
        return QpAttributes(
            dest_qp_num=peer_qp.qp_num,
            evs=evs,
            sq_psn=pair.initial_psn,
            rq_psn=pair.initial_psn,
            mpr=mpr,
            peer_mpr=mpr,
            **self._scenario.qp_settings(pair, evs.ports * evs.paths),
        )

    async def transfer(self, origin_ns: int) -> None:
        """Post each flow when its time comes, and wait until all have ended."""
        waiting = [
            (connection, transfer) for connection in self.outgoing for transfer in connection.transfers
        ]
        due = [
            (origin_ns + -(-transfer.flow.start_ps // 1000), wr_id)
            for wr_id, (_, transfer) in enumerate(waiting)
        ]
        heapq.heapify(due)
        backlog: dict[int, deque[int]] = {each.sender.qp_num: deque() for each in self.outgoing}
        room = {each.sender.qp_num: each.sender.max_send_wr for each in self.outgoing}
        interrupts: deque[int] = deque()
        completed: deque[Transfer] = deque()

        def post(qp_num: int) -> None:
            while backlog[qp_num] and room[qp_num]:
                wr_id = backlog[qp_num].popleft()
                connection, transfer = waiting[wr_id]
                connection.sender.post_send(_request(wr_id, transfer))
                transfer.posted_ns = self._device.now_ns
                room[qp_num] -= 1

        unfinished = len(waiting)
        while unfinished:
            while due and due[0][0] <= self._device.now_ns:
                wr_id = heapq.heappop(due)[1]
                qp_num = waiting[wr_id][0].sender.qp_num
                backlog[qp_num].append(wr_id)
                post(qp_num)

            if not await self._context.get_cq_event(due[0][0] if due else None):
                continue
            interrupts.extend(self._device.interrupts_ns)
            for completion in await self._cq.poll():
                transfer = waiting[completion.wr_id][1]
                transfer.status = completion.status
                completed.append(transfer)
                room[completion.qp_num] += 1
                post(completion.qp_num)
            # Each completion has an interrupt, in order. Its time does not depend on when the host looks.
            while interrupts and completed:
                completed.popleft().completed_ns = interrupts.popleft()
                unfinished -= 1

    async def take_stock(self) -> None:
        """Stop whatever is still being sent, and read the NIC's counters."""
        for connection in self.outgoing:
            connection.sender.abort()
        for connection in self.outgoing:
            connection.counts = await connection.sender.query()
        self.counters = await self._context.counters()


def _request(wr_id: int, transfer: Transfer) -> WriteRequest:
    return WriteRequest(
        wr_id=wr_id,
        address=transfer.source.address,
        length=transfer.source.length,
        lkey=transfer.source.key,
        remote_address=transfer.destination.address,
        rkey=transfer.destination.key,
    )
