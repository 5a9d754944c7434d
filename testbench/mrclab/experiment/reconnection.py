"""`reconnect_at`: both ends tear their QPs down in mid-flight, connect anew, and send what was flushed.

The sender tells the receiver which flows are left, and the receiver tells the sender when it is ready.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from random import Random

from mrc_host.errors import DeviceError
from mrc_host.verbs import Context
from mrc_rtl.layouts.wire import PSN_BITS
from mrclab.experiment.agenda import Agenda, Gate, whole_ns
from mrclab.experiment.ends import Ends
from mrclab.experiment.engine import LabDevice
from mrclab.experiment.flows import Connection, Stream, Transfer
from mrclab.experiment.inbox import Inbox
from mrclab.experiment.polling import Poller
from mrclab.scenario import QueuePair, Scenario
from mrclab.scenario.schema.traffic import Teardown


class Handover:
    """What the two hosts share, for the QPs of one entry between them."""

    def __init__(self, connections: Sequence[Connection], scenario: Scenario, notice_ns: int) -> None:
        self.connections = connections
        self.pair = pair = connections[0].pair
        assert pair.group.reconnect_ps is not None
        self.at_ns = whole_ns(pair.group.reconnect_ps)
        self.psns = [_next_psn(each.pair, scenario) for each in connections]
        self.left: list[Transfer] = []
        self.torn_down, self.ready = Gate(self.at_ns, notice_ns), Gate(self.at_ns, notice_ns)
        self.torn_down.expect(pair.source)
        self.torn_down.expect(pair.destination)
        self.ready.expect(pair.destination)


class Reconnection:
    """One host's part in a handover."""

    def __init__(
        self,
        handover: Handover,
        user: Stream | Inbox,
        ends: Ends,
        poller: Poller,
        context: Context,
        device: LabDevice,
    ) -> None:
        self.unfinished = True
        self._handover, self._user = handover, user
        self._ends, self._poller, self._context, self._device = ends, poller, context, device
        self._sending = isinstance(user, Stream)
        self._host = handover.pair.source if self._sending else handover.pair.destination
        self._steps: deque[Callable[[], Awaitable[None]]] = deque()
        self._trouble: str | None = None

    @property
    def problem(self) -> str | None:
        if not self._trouble:
            return None
        return f"the reconnection of {self._handover.pair.group.id} at h{self._host}: {self._trouble}"

    def begin(self, agenda: Agenda) -> None:
        handover = self._handover

        def opened(since_ns: int) -> None:
            agenda.at(since_ns + handover.at_ns, lambda: self._steps.append(self._tear_down))

        agenda.after(None, opened, lambda: None)
        news = handover.ready if self._sending else handover.torn_down
        agenda.after(news, lambda _: self._steps.append(self._connect), lambda: None)

    async def progress(self) -> None:
        while self._steps:
            try:
                await self._steps.popleft()()
            except DeviceError as error:
                self._trouble = str(error)

    async def _tear_down(self) -> None:
        handover, user = self._handover, self._user
        self._trouble = "the run ended while its QPs were being torn down"
        user.suspend()
        for connection in handover.connections:
            if self._sending:
                self._ends.qps[connection].abort()
                connection.earlier_counts = await self._ends.qps[connection].query()
            await self._ends.renew(connection, sending=self._sending)
        await self._poller.poll()

        if isinstance(user, Stream):
            self._trouble = "a request never completed" if user.outstanding else None
            handover.left = user.take_back()
        else:
            self._trouble = "a receive never completed" if user.unfinished else None
            for transfer in handover.connections[0].transfers:
                transfer.closed_ns = self._device.now_ns
        handover.torn_down.tell(self._host, self._device.now_ns)

    async def _connect(self) -> None:
        handover, user = self._handover, self._user
        for connection, psn in zip(handover.connections, handover.psns, strict=True):
            self._ends.connect(connection, psn, sending=self._sending)
        qps = [self._ends.qps[each] for each in handover.connections]
        self._poller.handlers |= {qp.qp_num: user.complete for qp in qps}
        if isinstance(user, Stream):
            user.resume(qps)
        else:
            user.open(qps, handover.left)
            await self._context.flush()
            handover.ready.tell(self._host, self._device.now_ns)
        self.unfinished = False


def _next_psn(pair: QueuePair, scenario: Scenario) -> int:
    """As like the old PSNs as is allowed, so that a NIC that takes an old packet for a new one is found out.

    A QP with a new number may use the same again. One that keeps its number must leave their window: it
    goes a power of two away, where a comparison that lacks some bits would see no difference.
    """
    if pair.group.reconnect_by is Teardown.DESTROY:
        return pair.initial_psn
    window = max(scenario.hardware[host].nic.window for host in (pair.source, pair.destination))
    span = sum(flow.packets for flow in pair.flows) + window
    bits = range(min(span.bit_length(), PSN_BITS - 1), PSN_BITS)
    steps = [sign << bit for bit in bits for sign in (1, -1)]
    chance = Random(f"{scenario.seed}/reconnect/{pair.group.id}/{pair.part}").random()
    return (pair.initial_psn + steps[int(chance * len(steps))]) % (1 << PSN_BITS)
