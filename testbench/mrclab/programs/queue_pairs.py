"""A program's QPs, with their states and their requests."""

import errno
from collections import deque
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from mrc_host.device import Buffer
from mrc_host.errors import ResourceError
from mrc_host.verbs import QpAttributes, QpHint, QpState, QueuePair, Status, WorkCompletion, WriteRequest
from mrc_rtl.config import MAX_MESSAGE_BYTES
from mrclab.programs.caller import Caller
from mrclab.programs.calls import ABSENT, Refusal, Table, served, unsigned, unsupported
from mrclab.programs.completions import Completions, Entry, Queue
from mrclab.programs.connections import End
from mrclab.programs.profiles import Profiles
from mrclab.programs.regions import Domain, Regions

MOST_PIECES, MOST_INLINE_BYTES = 32, 1024

_IBV_STATES = {0: QpState.RESET, 1: QpState.INIT, 2: QpState.RTR, 3: QpState.RTS, 6: QpState.ERROR}
_COUNTS = (
    "mpr",
    "peer_mpr",
    "immediates",
    "peer_immediates",
    "timeout",
    "linear_retries",
    "exponential_retries",
)
_FLAGS = ("dynamic_mpr", "trim_nack_dest", "service_time")
_HINT = ("qps_per_peer", "send_peers", "remote_recv_peers")
_WISHES = (*_COUNTS, *_FLAGS, *_HINT, "ev_profile", "cc_profile")
"""As `MrcAttributes` in cpp/objects.h."""
_NO_KEY = 0
_NO_RECEIVE = "the peer may have had no receive posted for an immediate. MRC has no RNR retry"


class _Posted(NamedTuple):
    number: int
    """The driver's `wr_id`. It tells the requests of this connection from those of the last."""
    wr_id: int
    length: int = 0
    copy: Buffer | None = None


@dataclass(eq=False)
class Qp:
    address: int
    """Of its `ibv_qp`."""
    qp: QueuePair
    domain: Domain
    send_cq: Queue
    recv_cq: Queue
    max_recv_wr: int
    max_inline_bytes: int
    peer: int = -1
    wishes: dict[str, int] = field(default_factory=dict)
    sends: deque[_Posted] = field(default_factory=deque)
    receives: deque[_Posted] = field(default_factory=deque)

    @property
    def completions(self) -> int:
        return self.qp.max_send_wr + self.max_recv_wr


class QueuePairs:
    def __init__(
        self, caller: Caller, regions: Regions, completions: Completions, profiles: Profiles
    ) -> None:
        self._caller, self._machine = caller, caller.machine
        self._regions, self._completions, self._profiles = regions, completions, profiles
        self._numbers = count()
        self.qps = Table[Qp]()

    @served
    async def create_qp(
        self,
        address: int,
        pd: int,
        send_cq: int,
        recv_cq: int,
        sends: int,
        receives: int,
        pieces: int,
        inline: int,
    ) -> int:
        for name, wanted, most in (
            ("max_send_sge", pieces, MOST_PIECES),
            ("max_inline_data", inline, MOST_INLINE_BYTES),
        ):
            if wanted > most:
                raise Refusal(errno.EINVAL, f"a QP's {name} is at most {most:,}, not {wanted:,}")
        domain, queues = (
            self._regions.domains[pd],
            [self._completions.queues[each] for each in (send_cq, recv_cq)],
        )
        qp = domain.pd.create_qp(self._machine.services.cq, max_send_wr=max(1, sends))
        own = Qp(address, qp, domain, queues[0], queues[1], receives, inline)
        try:
            self._machine.reserve_completions(own.completions)
        except Refusal:
            await qp.destroy()
            raise
        self._count_users(own, 1)
        self._machine.services.handlers[qp.qp_num] = lambda completion: self._complete(own, completion)
        self.qps[qp.qp_num] = own
        return qp.qp_num

    @served
    async def destroy_qp(self, number: int) -> None:
        own = self.qps[number]
        await self._reset(own)
        await own.qp.destroy()
        self._count_users(own, -1)
        self._machine.free_completions += own.completions
        del self.qps[number]

    @served
    async def modify_qp(
        self,
        number: int,
        state: int,
        gid: int,
        dest_qp_num: int,
        mtu: int,
        rq_psn: int,
        sq_psn: int,
        more: int,
    ) -> None:
        own, process = self.qps[number], self._caller.process
        if state not in _IBV_STATES:
            raise unsupported("a QP's state SQD or SQE", errno.EINVAL)
        wanted, given = _IBV_STATES[state], process.unpack(f"{len(_WISHES)}q", more) if more else ()
        wishes = own.wishes | {
            name: value for name, value in zip(_WISHES, given, strict=False) if value != ABSENT
        }
        if wanted is QpState.RESET:
            await self._reset(own)
            wishes = {}
        elif wanted is QpState.RTR and own.qp.state is QpState.INIT:
            if ABSENT in (gid, dest_qp_num, mtu, rq_psn):
                raise Refusal(
                    errno.EINVAL, "RTR needs IBV_QP_AV, IBV_QP_DEST_QPN, IBV_QP_PATH_MTU and IBV_QP_RQ_PSN"
                )
            peer = End(self._machine.world.host_of(process.read(gid, 16)), dest_qp_num)
            await self._open(own, peer, wishes, path_mtu=mtu, rq_psn=rq_psn)
        elif wanted is QpState.RTS and (attributes := own.qp.attributes):
            if sq_psn == ABSENT and own.qp.state is QpState.RTR:
                raise Refusal(errno.EINVAL, "RTS needs IBV_QP_SQ_PSN")
            attributes = replace(attributes, sq_psn=attributes.sq_psn if sq_psn == ABSENT else sq_psn)
            await own.qp.modify(wanted, self._wished(attributes, wishes))
        else:
            await own.qp.modify(wanted)
            await self._take_flushes(own)
        own.wishes = wishes

    @served
    async def query_qp(self, number: int, more: int) -> int:
        own = self.qps[number]
        await own.qp.query()
        if more:
            known = dict.fromkeys(_WISHES, 0) | {"trim_nack_dest": 1} | own.wishes
            known |= {
                name: getattr(own.qp.attributes, name) for name in (*_COUNTS, *_FLAGS) if own.qp.attributes
            }
            self._caller.process.pack(f"{len(known)}q", more, *known.values())
        return next(code for code, state in _IBV_STATES.items() if state is own.qp.state)

    @served
    async def post_send(
        self,
        number: int,
        wr_id: int,
        pieces: int,
        piece_count: int,
        remote_address: int,
        rkey: int,
        immediate: int,
        signaled: int,
        solicited: int,
        inline: int,
    ) -> None:
        own = self.qps[number]
        if not 0 <= piece_count <= MOST_PIECES:
            raise Refusal(
                errno.EINVAL, f"a request has at most {MOST_PIECES} scatter entries, not {piece_count}"
            )
        listed = self._caller.process.unpack_each("QII", pieces, piece_count)
        address, length, lkey, copy = self._source(own, listed, inline=bool(inline))
        posted = _Posted(next(self._numbers), wr_id, length, copy)
        request = WriteRequest(
            wr_id=posted.number,
            address=address,
            length=length,
            lkey=lkey,
            remote_address=unsigned(remote_address),
            rkey=rkey,
            immediate=None if immediate == ABSENT else immediate,
            signaled=bool(signaled),
            solicited=bool(solicited),
        )
        try:
            own.qp.post_send(request)
        except Exception as error:
            self._release(posted)
            raise Refusal(errno.ENOMEM) if isinstance(error, ResourceError) else error from None
        own.sends.append(posted)
        if self._caller.account.first_post_ns is None:
            self._caller.account.first_post_ns = self._machine.now_ns
        await self._take_flushes(own)

    @served
    async def post_recv(self, number: int, wr_id: int) -> None:
        own, posted = self.qps[number], _Posted(next(self._numbers), wr_id)
        if len(own.receives) >= own.max_recv_wr:
            raise Refusal(errno.ENOMEM)
        own.qp.post_recv(posted.number)
        own.receives.append(posted)
        await self._take_flushes(own)

    async def close(self) -> None:
        for number in list(self.qps):
            await self.destroy_qp(number)

    async def _open(self, own: Qp, peer: End, wishes: dict[str, int], *, path_mtu: int, rq_psn: int) -> None:
        machine, world = self._machine, self._machine.world
        if peer.host == machine.number:
            raise unsupported("a QP to its own host", errno.EINVAL)
        connection = world.connections.between(
            self._caller.program, end := End(machine.number, own.qp.qp_num), peer
        )
        most, peers = (world.scenario.hardware[host].nic.immediates for host in (machine.number, peer.host))
        usual = world.scenario.qp_attributes(connection.pair, machine.number, peer.qp)
        attributes = replace(usual, path_mtu=path_mtu, rq_psn=rq_psn, immediates=most, peer_immediates=peers)
        if not attributes.roce:
            attributes = replace(
                attributes, evs=self._profiles.paths(wishes.get("ev_profile", 0), peer.host, usual.evs)
            )
        await own.qp.modify(QpState.RTR, self._wished(attributes, wishes))
        own.peer = peer.host
        world.connections.opened(connection, end, own.qp.peer_context)

    def _wished(self, attributes: QpAttributes, wishes: dict[str, int]) -> QpAttributes:
        changes: dict[str, object] = {name: wishes[name] for name in _COUNTS if name in wishes}
        changes |= {name: bool(wishes[name]) for name in _FLAGS if name in wishes}
        if "qps_per_peer" in wishes:
            changes["hint"] = QpHint(**{name: max(1, wishes.get(name, 1)) for name in _HINT})
        if wishes.get("cc_profile"):
            changes["congestion"] = self._profiles.congestion(wishes["cc_profile"])
        return replace(attributes, **changes)  # type: ignore[arg-type]

    def _source(
        self, own: Qp, pieces: list[tuple[int, int, int]], *, inline: bool
    ) -> tuple[int, int, int, Buffer | None]:
        """A request of the NIC has one buffer, so anything else is copied."""
        length = sum(size for _, size, _ in pieces)
        if length > (most := own.max_inline_bytes if inline else MAX_MESSAGE_BYTES):
            kind = "inline request of this QP" if inline else "request"
            raise Refusal(errno.EINVAL, f"the longest {kind} has {most:,} bytes, not {length:,}")
        if not length:
            return 0, 0, _NO_KEY, None
        if len(pieces) == 1 and not inline:
            return *pieces[0], None
        read = self._caller.process.read
        parts = [read(*piece[:2]) if inline else self._regions.read(own.domain, *piece) for piece in pieces]
        if None in parts:
            return 0, length, _NO_KEY, None  # the NIC fails it in its turn
        key, copy = own.domain.whole_bus.key, self._regions.copy(b"".join(filter(None, parts)))
        return copy.address, length, key, copy

    def _complete(self, own: Qp, completion: WorkCompletion) -> None:
        posted, account = own.receives if completion.receive else own.sends, self._caller.account
        if not posted or posted[0].number > completion.wr_id:
            return
        while posted and posted[0].number <= completion.wr_id:  # the unsignaled ones end with it
            self._release(last := posted.popleft())
            account.bytes += last.length * (
                completion.status is Status.SUCCESS or last.number != completion.wr_id
            )
        if not completion.receive:
            account.last_completion_ns = self._machine.now_ns
        entry = Entry(
            last.wr_id,
            completion.status,
            completion.qp_num,
            completion.byte_len,
            completion.receive,
            completion.immediate,
        )
        # MRC cannot carry the flag, and a program that waits for it must not sleep for ever.
        is_roce = bool(own.qp.attributes and own.qp.attributes.roce)
        if completion.status is Status.REMOTE_OPERATION_ERROR and not is_roce:
            self._caller.process.complain(_NO_RECEIVE)
        solicited = completion.receive and (completion.solicited or not is_roce)
        self._completions.add(own.recv_cq if completion.receive else own.send_cq, entry, solicited=solicited)
        self._machine.achieve()

    async def _reset(self, own: Qp) -> None:
        was_open = own.qp.attributes is not None
        if was_open:
            own.qp.abort()
            self._caller.account.add(await own.qp.query())
        await own.qp.modify(QpState.RESET)
        while own.sends:
            self._release(own.sends.pop())
        own.receives.clear()
        if not was_open:
            await self._machine.services.poll(own.qp.qp_num)
        for queue in (own.send_cq, own.recv_cq):
            self._completions.forget(queue, own.qp.qp_num)

    async def _take_flushes(self, own: Qp) -> None:
        if own.qp.attributes is None and own.qp.state is QpState.ERROR:
            await self._machine.services.poll(own.qp.qp_num)

    def _release(self, posted: _Posted) -> None:
        if posted.copy:
            self._regions.release(posted.copy)

    @staticmethod
    def _count_users(own: Qp, change: int) -> None:
        for used in (own.domain, own.send_cq, own.recv_cq):
            used.users += change
