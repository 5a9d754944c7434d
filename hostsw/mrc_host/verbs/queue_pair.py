"""Queue pairs."""

from dataclasses import dataclass
from enum import Enum, auto

from mrc_host.checks import within
from mrc_host.driver import Driver, Event, QpStatus
from mrc_host.errors import StateError, TransitionError
from mrc_host.events import EventQueue, Mailbox
from mrc_host.handles import Handles
from mrc_host.verbs.async_events import AsyncEvent, NoMpr, QpRefused
from mrc_host.verbs.attributes import QpAttributes
from mrc_host.verbs.completions import CompletionQueue, Outstanding
from mrc_host.verbs.connection import Connection
from mrc_host.verbs.peer_contexts import PeerContexts
from mrc_host.verbs.requests import WriteRequest, entry_of
from mrc_rtl.layouts.queues import INDEX_BITS, WQE_BYTES, Status
from mrc_rtl.layouts.registers import EventKind
from mrc_rtl.layouts.wire import Syndrome

MAX_SEND_WR = MAX_RECV_WR = 1 << INDEX_BITS - 1


class QpState(Enum):
    RESET = auto()
    INIT = auto()
    """Receives may be posted."""
    RTR = auto()
    """Ready to receive."""
    RTS = auto()
    """And to send."""
    ERROR = auto()
    """What has been posted, and what is posted later, completes as FLUSHED."""


_REACHED_FROM = {
    QpState.RESET: set(QpState),
    QpState.INIT: {QpState.RESET, QpState.INIT},
    QpState.RTR: {QpState.INIT},
    QpState.RTS: {QpState.RTR, QpState.RTS},
    QpState.ERROR: set(QpState),
}
_REFUSALS: dict[int, Status] = {
    Syndrome.INVALID_REQUEST: Status.REMOTE_INVALID_REQUEST,
    Syndrome.REMOTE_ACCESS: Status.REMOTE_ACCESS_ERROR,
}
_EVENTS = (EventKind.QP_REFUSED, EventKind.NO_MPR)


@dataclass(frozen=True)
class QpServices:
    """What all the QPs of a context share."""

    driver: Driver
    numbers: Handles
    contexts: PeerContexts
    events: EventQueue
    mailbox: Mailbox[AsyncEvent]


class QueuePair:
    def __init__(
        self,
        services: QpServices,
        domain: dict[str, int],
        send_cq: CompletionQueue,
        recv_cq: CompletionQueue,
        max_send_wr: int,
    ) -> None:
        log_entries = (within("max_send_wr", max_send_wr, 1, MAX_SEND_WR) - 1).bit_length()
        self.max_send_wr = 1 << log_entries
        self._services = services
        self._driver = services.driver
        self._queues = {**domain, "cq": send_cq.row, "receive_cq": recv_cq.row, "log_sq_entries": log_entries}
        self._ring = self._driver.allocate(self.max_send_wr * WQE_BYTES)
        self._queues["sq_address"] = self._ring.address
        self.qp_num = services.numbers.take()
        self._row = services.numbers.row(self.qp_num)
        self._sends = Outstanding(send_cq, self.qp_num, self.max_send_wr, receive=False)
        self._receives = Outstanding(recv_cq, self.qp_num, MAX_RECV_WR, receive=True)
        self._state: QpState | None = QpState.RESET
        self._connection: Connection | None = None
        services.events.subscribe(self._row, self._notice, *_EVENTS)

    @property
    def state(self) -> QpState:
        """As far as the host knows. A failure shows once a completion, an event or `query` has told of it."""
        if self._state is None:
            raise StateError(f"QP {self.qp_num} has been destroyed")
        return QpState.ERROR if self._sends.failed or self._receives.failed else self._state

    @property
    def attributes(self) -> QpAttributes | None:
        """From RTR until RESET."""
        return self._connection.attributes if self._connection else None

    @property
    def peer_context(self) -> int | None:
        """From RTR until RESET: a number that it has in common with the QPs that share its context."""
        return self._connection.context.row if self._connection else None

    def connect(self, attributes: QpAttributes) -> None:
        """Go from RESET or INIT to RTS in one step, which is posted."""
        self._expect("connect", QpState.RESET, QpState.INIT)
        self._open(attributes).start(self._receives.posted)
        self._state = QpState.RTS

    def abort(self) -> None:
        """Go to ERROR, which is posted."""
        self._expect("abort", *QpState)
        self._state = QpState.ERROR
        if self._connection:
            self._connection.abort()
        else:
            self._flush_unopened()

    async def modify(self, state: QpState, attributes: QpAttributes | None = None) -> None:
        """Take one step, which is in force when this returns. RTR needs attributes; RTS may change some."""
        if state is QpState.RTS:
            await self.query()
        if self.state not in _REACHED_FROM[state]:
            raise TransitionError(f"QP {self.qp_num} cannot go from {self.state.name} to {state.name}")
        if state is QpState.RTR:
            if attributes is None:
                raise ValueError("the step to RTR needs attributes")
            self._open(attributes)
        elif state is QpState.RTS:
            assert self._connection
            self._connection.change(attributes or self._connection.attributes)
            if self.state is QpState.RTR:
                self._connection.start(self._receives.posted)
        elif attributes is not None:
            raise ValueError(f"the step to {state.name} takes no attributes")
        elif state is QpState.ERROR:
            self.abort()
        elif state is QpState.RESET:
            await self._reset()
        self._state = state
        await self._driver.flush()

    async def query(self) -> QpStatus:
        """What the NIC has counted since RTR. It also brings `state` up to date."""
        if self._connection is None:
            return QpStatus(failed=self.state is QpState.ERROR)
        status = await self._driver.qp_status(self._row)
        if status.failed:
            self._state = QpState.ERROR
        return status

    def post_send(self, *requests: WriteRequest) -> None:
        """Post all of the requests or, on an error, none. They complete in this order."""
        self._expect("send", QpState.RTS, QpState.ERROR)
        no_immediates = self.attributes and not self.attributes.peer_immediates
        if no_immediates and any(request.immediate is not None for request in requests):
            raise ValueError("the peer takes no Write with Immediate: peer_immediates is 0")
        entries, first = [entry_of(request) for request in requests], self._sends.posted
        self._sends.add([request.wr_id for request in requests])
        if self._connection is None:
            self._flush_unopened()
            return
        for index, entry in enumerate(entries, first):
            self._driver.device.write_memory(self._ring.address + index % self.max_send_wr * WQE_BYTES, entry)
        self._driver.ring(self._row, self._sends.posted)

    def post_recv(self, *wr_ids: int) -> None:
        """Post a receive for each, or none. It has no buffer: a Write with Immediate names its own."""
        self._expect("take receives", QpState.INIT, QpState.RTR, QpState.RTS, QpState.ERROR)
        self._receives.add(list(wr_ids))
        if self._connection:
            self._driver.ring_receives(self._row, self._receives.posted)
        elif self.state is QpState.ERROR:
            self._flush_unopened()

    async def destroy(self) -> None:
        """Abort and close. When this returns the NIC touches no memory for the QP any more."""
        self._expect("be destroyed", *QpState)
        await self._reset()
        self._state = None
        self._sends.detach()
        self._receives.detach()
        self._services.events.unsubscribe(self._row, *_EVENTS)
        self._services.numbers.give_back(self.qp_num)

    def _open(self, attributes: QpAttributes) -> Connection:
        self._connection = Connection(
            self._driver,
            self._services.contexts,
            self.qp_num,
            self._row,
            self._queues,
            attributes,
            self._receives.posted,
        )
        return self._connection

    async def _reset(self) -> None:
        if self._connection:
            await self._connection.close(self._services.events, self._sends.posted, self._receives.posted)
            self._connection = None
        else:
            self._flush_unopened()
        await self._sends.reset()
        await self._receives.reset()

    def _flush_unopened(self) -> None:
        if self._sends.flush() | self._receives.flush():
            self._services.events.owe_wake()

    def _notice(self, event: Event) -> None:
        if event.kind is EventKind.NO_MPR:
            self._services.mailbox.put(NoMpr(self.qp_num))
            return
        self._state = QpState.ERROR
        self._services.mailbox.put(
            QpRefused(self.qp_num, _REFUSALS.get(event.value, Status.REMOTE_OPERATION_ERROR))
        )

    def _expect(self, action: str, *states: QpState) -> None:
        if self.state not in states:
            error = TransitionError if action == "connect" else StateError
            raise error(f"QP {self.qp_num} cannot {action} in {self.state.name}")
