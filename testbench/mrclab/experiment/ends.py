"""One host's ends of the connections that carry flows: their QPs, buffers and memory regions."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from mrc_host.errors import ResourceError
from mrc_host.verbs import CompletionQueue, Context, ProtectionDomain, QpAttributes, QpState, QueuePair
from mrc_host.verbs.queue_pair import MAX_RECV_WR, MAX_SEND_WR
from mrclab.experiment.flows import Connection, End, Place, Transfer
from mrclab.kernel import Host, SimBuffer
from mrclab.scenario import Group
from mrclab.scenario import QueuePair as Pair
from mrclab.scenario.schema.traffic import Teardown


class Ends:
    def __init__(
        self,
        host: Host,
        context: Context,
        cq: CompletionQueue,
        domain: Callable[[Group], ProtectionDomain],
        attributes: Callable[[Pair, int], QpAttributes],
    ) -> None:
        """`attributes` gets the number of the QP at the other end."""
        self.qps: dict[Connection, QueuePair] = {}
        self._host, self._context, self._cq = host, context, cq
        self._domain, self._attributes = domain, attributes

    def create(self, connections: Iterable[Connection], *, sending: bool) -> None:
        sharing: defaultdict[Group, list[Transfer]] = defaultdict(list)
        for connection in connections:
            group, transfers = connection.pair.group, connection.transfers
            self._create_qp(connection, sending=sending)
            if connection.pair.part:
                continue
            if group.shares_regions:
                sharing[group] += transfers
            else:
                for transfer in transfers:
                    self._register(group, [transfer], sending=sending)
        for group, transfers in sharing.items():
            self._register(group, transfers, sending=sending)

    def connect(self, connection: Connection, psn: int, *, sending: bool) -> None:
        own, peer = (connection.sender, connection.receiver)[:: 1 if sending else -1]
        attributes = self._attributes(connection.pair, peer.qp_num)
        if most_received(connection):
            attributes = replace(attributes, peer_immediates=peer.immediates)
        self.qps[connection].connect(
            replace(attributes, mpr=own.mpr, peer_mpr=peer.mpr, sq_psn=psn, rq_psn=psn)
        )

    async def renew(self, connection: Connection, *, sending: bool) -> None:
        """Leave a QP in RESET where this one was, in the same row of the NIC's tables."""
        group, qp = connection.pair.group, self.qps[connection]
        if group.reconnect_by is Teardown.RESET:
            await qp.modify(QpState.RESET)
            return
        # The driver gives out the row that has been free the longest, so no other may be free.
        with suppress(ResourceError):
            while True:
                self._domain(group).create_qp(self._cq, max_send_wr=1)
        await qp.destroy()
        self._create_qp(connection, sending=sending)

    def _create_qp(self, connection: Connection, *, sending: bool) -> None:
        requests = most_posted(connection) if sending else 1
        qp = self._domain(connection.pair.group).create_qp(self._cq, max_send_wr=requests)
        self.qps[connection] = qp
        end = End(qp.qp_num, self._context.attributes.max_mpr, self._context.attributes.immediates)
        if sending:
            connection.sender = end
        else:
            connection.receiver = end

    def _register(self, group: Group, transfers: list[Transfer], *, sending: bool) -> None:
        """One region, over a buffer for each flow and the unmapped pages between them."""

        def allocate(transfer: Transfer) -> SimBuffer:
            flow = transfer.flow
            if sending:
                return self._host.allocate_source(flow.size_bytes, transfer.key, offset=flow.source_offset)
            return self._host.allocate_sink(flow.size_bytes, transfer.key, offset=flow.destination_offset)

        buffers = list(map(allocate, transfers))
        spares = list(map(allocate, transfers)) if group.reconnect_by and not sending else []
        start = min(each.address for each in buffers)
        end = max(each.address + each.size for each in (*buffers, *spares))
        region = self._domain(group).reg_mr(SimBuffer(start, end - start), remote_write=not sending)
        for transfer, buffer in zip(transfers, buffers, strict=True):
            if sending:
                transfer.source = Place(buffer.address, region.key)
            else:
                transfer.destination, transfer.sink = Place(buffer.address, region.key), buffer
        for transfer, spare in zip(transfers, spares, strict=False):
            transfer.spare = spare


def most_posted(connection: Connection) -> int:
    return min(connection.most_parts, connection.pair.group.depth or MAX_SEND_WR)


def most_received(connection: Connection) -> int:
    return min(connection.most_immediates, MAX_RECV_WR)
