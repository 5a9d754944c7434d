"""An ordered stream of chunks each way between two ranks, over one QP or several.

Each QP has a ring of slots at both ends. A chunk is a Write with Immediate into the peer's next slot. Every
immediate says how many slots its sender has emptied so far, and a write of no bytes says only that. So a
rank may run ahead of its peer, even into the next collective, and never overwrites what has not been read.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from mrc_host.checks import within
from mrc_host.device import Device
from mrc_host.errors import MrcError
from mrc_host.verbs import CompletionQueue, ProtectionDomain, Status, WorkCompletion, WriteRequest

_IMMEDIATES = 1 << 32
_LEAST_SLOTS = 4
_CREDITS_PER_LAP = 4


class CollectiveError(MrcError):
    """A QP failed, or the ranks disagree. The communicator is of no more use."""


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """How data flows between two ranks. It must be the same at both."""

    qps: int = 1
    """To each peer. Chunks take them in turn."""
    chunk_bytes: int = 128 << 10
    depth: int = 64
    """Chunks under way to one peer. They must outlast the repair of a loss, which holds up all behind it."""

    def __post_init__(self) -> None:
        within("qps", self.qps, 1, 256)
        within("chunk_bytes", self.chunk_bytes, 16, 1 << 30)
        within("depth", self.depth, 1, 4096)

    @property
    def slots(self) -> int:
        """Of each QP."""
        return max(-(-self.depth // self.qps), min(self.depth, _LEAST_SLOTS))

    @property
    def bytes_per_peer(self) -> int:
        """Of the rings, both ways."""
        return 2 * self.qps * self.slots * self.chunk_bytes

    @property
    def completions_per_peer(self) -> int:
        """Entries of the completion queue: for each slot a chunk and a credit, sent and received."""
        return 4 * self.qps * self.slots


class Mailbox(NamedTuple):
    """Where the chunks of one QP go."""

    qp_num: int
    address: int
    rkey: int


class Lane:
    """One QP, and its two rings."""

    def __init__(
        self, device: Device, pd: ProtectionDomain, cq: CompletionQueue, pipeline: Pipeline, rings: "Rings"
    ) -> None:
        self._slots, self._slot_bytes = pipeline.slots, pipeline.chunk_bytes
        self._device = device
        self.qp = pd.create_qp(cq, max_send_wr=2 * self._slots)
        self._outbox, inbox = rings.take(self._slots * self._slot_bytes)
        self._lkey = rings.outboxes.key
        self.mailbox = Mailbox(self.qp.qp_num, inbox, rings.inboxes.key)
        self._peer = self.mailbox
        self._chunks: deque[Callable[[], None]] = deque()
        """For each that is posted, what to call when it completes."""
        self._credits = 0
        """Posted."""
        self._arrived: deque[int] = deque()
        """The lengths of the chunks that have not been read."""
        self._sent = self._freed = self._emptied = self._told = 0
        self._failure: Status | None = None
        self._sends_failed = False

    def open(self, peer: Mailbox) -> None:
        self._peer = peer
        # A credit frees at least one slot, so the peer cannot have more of them under way than of chunks.
        self.qp.post_recv(*[0] * 2 * self._slots)

    @property
    def can_send(self) -> bool:
        return max(len(self._chunks), (self._sent - self._freed) % _IMMEDIATES) < self._slots

    @property
    def can_receive(self) -> bool:
        return bool(self._arrived)

    @property
    def failure(self) -> Status | None:
        """Receives may be flushed before the request that knows why has completed, so it waits for that."""
        return self._failure if self._sends_failed or not (self._chunks or self._credits) else None

    def send(self, data: bytes, on_completion: Callable[[], None]) -> None:
        offset = self._sent % self._slots * self._slot_bytes
        self._device.write_memory(self._outbox + offset, data)
        self._post(offset, len(data))
        self._chunks.append(on_completion)
        self._sent += 1

    async def receive(self) -> bytes:
        offset = self._emptied % self._slots * self._slot_bytes
        data = await self._device.read_memory(self.mailbox.address + offset, self._arrived.popleft())
        self._emptied += 1
        return data

    def give_credit(self) -> None:
        """If enough has been emptied that no chunk has told the peer of."""
        if _CREDITS_PER_LAP * (self._emptied - self._told) >= self._slots > self._credits:
            self._post(0, 0)
            self._credits += 1

    def complete(self, completion: WorkCompletion) -> None:
        if completion.status is not Status.SUCCESS:
            if self._failure in (None, Status.FLUSHED):
                self._failure = completion.status
            self._sends_failed |= not completion.receive
        elif completion.receive:
            assert completion.immediate is not None
            self._freed = completion.immediate
            if completion.byte_len:
                self._arrived.append(completion.byte_len)
            self.qp.post_recv(0)
        elif completion.wr_id:
            self._chunks.popleft()()
        else:
            self._credits -= 1

    def _post(self, offset: int, length: int) -> None:
        self._told = self._emptied
        self.qp.post_send(
            WriteRequest(
                wr_id=length,
                address=self._outbox + offset,
                length=length,
                lkey=self._lkey,
                remote_address=self._peer.address + offset,
                rkey=self._peer.rkey,
                immediate=self._told % _IMMEDIATES,
            )
        )


class Rings:
    """The memory of all a communicator's lanes. It takes two regions, however many peers there are."""

    def __init__(self, device: Device, pd: ProtectionDomain, bytes_each_way: int) -> None:
        self.outboxes = pd.reg_mr(device.allocate(bytes_each_way))
        self.inboxes = pd.reg_mr(device.allocate(bytes_each_way), remote_write=True)
        self._taken = 0

    def take(self, size: int) -> tuple[int, int]:
        """The addresses of an outbox and an inbox."""
        offset, self._taken = self._taken, self._taken + size
        return self.outboxes.address + offset, self.inboxes.address + offset


class Link(Protocol):
    """Chunks to and from one peer, in order."""

    @property
    def can_send(self) -> bool: ...

    @property
    def can_receive(self) -> bool: ...

    def send(self, data: bytes, on_completion: Callable[[], None]) -> None: ...

    async def receive(self) -> bytes: ...

    def give_credit(self) -> None:
        """Called when all that can be sent and received has been."""


class Channel:
    """A `Link` over the NIC. Both ends count chunks alike, and so agree on the lane of each."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self.lanes = lanes
        self._sending, self._receiving = deque(lanes), deque(lanes)

    @property
    def can_send(self) -> bool:
        return self._sending[0].can_send

    @property
    def can_receive(self) -> bool:
        return self._receiving[0].can_receive

    def send(self, data: bytes, on_completion: Callable[[], None]) -> None:
        self._sending[0].send(data, on_completion)
        self._sending.rotate(-1)

    async def receive(self) -> bytes:
        self._receiving.rotate(-1)
        return await self._receiving[-1].receive()

    def give_credit(self) -> None:
        for lane in self.lanes:
            lane.give_credit()
