"""A PyTorch rank's collectives, run by the communicators of the host software."""

import errno
import json
from collections import deque
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from mrc_host.collectives import Card, CollectiveError, Communicator, Work
from mrc_host.verbs import QpAttributes, Status, WorkCompletion
from mrclab.programs.caller import Caller
from mrclab.programs.calls import Blocked, Fruitless, Refusal, Table, served
from mrclab.programs.connections import Connection, End

_POINT_TO_POINT = ("send", "recv")


@dataclass(eq=False)
class _Operation:
    asked: dict[str, Any]
    """As torch/group.py describes it."""
    array: np.ndarray
    link: "_Link"
    start_ns: int
    launched_ns: int
    work: Work | None = None
    finish_ns: int | None = None

    def start(self, communicator: Communicator) -> Work:
        kind, array = self.asked["kind"], self.array
        if kind in ("all_reduce", "reduce_scatter"):
            work: Work = getattr(communicator, kind)(array, reduction=getattr(np, self.asked["reduction"]))
            return work
        if kind == "all_gather":
            return communicator.all_gather(array)
        if kind == "broadcast":
            return communicator.broadcast(array, root=self.asked["root"])
        if kind in _POINT_TO_POINT:
            return (
                communicator.send_receive(array, to=1)
                if kind == "send"
                else communicator.send_receive(array, source=0)
            )
        return communicator.exchange(array, self.asked["sends"], self.asked["receives"])


class _Link:
    """A communicator. Like NCCL's, it is connected at its first use, by cards that travel out of band."""

    def __init__(self, caller: Caller, name: str, hosts: list[int], *, is_ring: bool) -> None:
        self._caller, self._machine, self._hosts = caller, caller.machine, hosts
        self._key = caller.program.group.id, name
        machine, services, torch = caller.machine, caller.machine.services, caller.program.torch
        assert torch
        rank, ranks = hosts.index(machine.number), len(hosts)
        self._peers = sorted(
            ({(rank - 1) % ranks, (rank + 1) % ranks} if is_ring else {*range(ranks)}) - {rank}
        )
        machine.reserve_completions(len(self._peers) * torch.pipeline.completions_per_peer)
        self.communicator = services.communicator(
            caller.program.group, name, hosts, self._peers, torch.pipeline
        )
        machine.host.count_payload(self.communicator.inbox_address)
        services.handlers.update({qp.qp_num: self._complete for qp in self.communicator.qps})
        self.operations: deque[_Operation] = deque()
        self.failure: str | None = None
        self._completions: list[WorkCompletion] = []
        self._connections: dict[int, Connection] = {}
        self._is_connected = self._is_ready = False
        self._post("card", self.communicator.card)

    @property
    def absent(self) -> list[int]:
        """The hosts of the peers that have not come to this communicator."""
        board = self._machine.world.board
        return [self._hosts[peer] for peer in self._peers if ("card", self._key, peer) not in board]

    async def progress(self) -> None:
        if not self._is_connected and (cards := self._gather("card")) is not None:
            await self._connect(cards)
        self._is_ready = self._is_ready or (self._is_connected and self._gather("ready") is not None)
        if self.failure or not self._is_ready:
            return
        completions, self._completions = self._completions, []
        before = self.communicator.received_bytes
        try:
            for operation in self.operations:
                if not operation.work and operation.launched_ns <= self._machine.now_ns:
                    operation.work = operation.start(self.communicator)
            await self.communicator.progress(completions)
        except CollectiveError as error:
            self.failure = str(error)
        self._caller.account.collected_bytes += self.communicator.received_bytes - before
        while self.operations and (work := self.operations[0].work) and work.done:
            operation = self.operations.popleft()
            operation.finish_ns = self._machine.now_ns
            self._caller.account.collectives.append(
                (operation.asked["name"], operation.start_ns, operation.finish_ns)
            )
            self._machine.achieve()

    async def _connect(self, cards: dict[int, Card]) -> None:
        machine, own = self._machine, self.communicator.card.mailboxes

        def attributes(peer: int, index: int, dest_qp_num: int) -> QpAttributes:
            ends = End(machine.number, own[peer][index].qp_num), End(self._hosts[peer], dest_qp_num)
            connection = self._connections[ends[0].qp] = machine.world.connections.between(
                self._caller.program, *ends
            )
            usual = machine.world.scenario.qp_attributes(connection.pair, machine.number, dest_qp_num)
            return machine.services.adopt(self._hosts[peer], usual)

        self.communicator.connect(cards, attributes)
        for qp in self.communicator.qps:
            machine.world.connections.opened(
                self._connections[qp.qp_num], End(machine.number, qp.qp_num), qp.peer_context
            )
        await machine.services.context.flush()
        self._is_connected = True
        self._post("ready", None)

    def _complete(self, completion: WorkCompletion) -> None:
        self._completions.append(completion)
        if completion.status is Status.SUCCESS and not completion.receive:
            self._caller.account.bytes += completion.byte_len
            self._caller.account.last_completion_ns = self._machine.now_ns

    def _post(self, what: str, value: object) -> None:
        world, now_ns = self._machine.world, self._machine.now_ns
        world.board[what, self._key, self.communicator.rank] = now_ns + world.latency_ns, value
        for peer in self._peers:
            world.tell(self._hosts[peer], now_ns)

    def _gather(self, what: str) -> dict[int, Any] | None:
        posted = {peer: self._machine.world.board.get((what, self._key, peer)) for peer in self._peers}
        arrived = {peer: each[1] for peer, each in posted.items() if each and each[0] <= self._machine.now_ns}
        return arrived if len(arrived) == len(posted) else None


class Collectives:
    def __init__(self, caller: Caller) -> None:
        self._caller, self._machine = caller, caller.machine
        self._links: dict[str, _Link] = {}
        self._operations = Table[_Operation]()

    async def progress(self) -> None:
        for link in self._links.values():
            await link.progress()

    async def take_stock(self) -> None:
        """Only at the end of the run: a peer may have to repeat its last packets to a rank that has left."""
        for qp in (qp for link in self._links.values() for qp in link.communicator.qps):
            qp.abort()
            self._caller.account.add(await qp.query())

    @served
    async def start_collective(self, description: int, length: int, address: int, size: int) -> int:
        caller, asked = self._caller, json.loads(self._caller.process.read(description, length))
        self._check_agreement(asked, size)
        hosts, kind, name = (
            [caller.program.hosts[rank] for rank in asked["members"]],
            asked["kind"],
            asked["group"],
        )
        is_ring = "sends" not in asked
        name += f"/{hosts}/{asked['tag']}" if kind in _POINT_TO_POINT else "/ring" if is_ring else "/mesh"
        if name not in self._links:
            self._links[name] = _Link(caller, name, hosts, is_ring=is_ring)
        import_module("ml_dtypes")  # it teaches NumPy bfloat16
        array = np.frombuffer(caller.process.read(address, size), asked.get("dtype", "uint8"))
        link, now_ns = self._links[name], self._machine.now_ns
        launch_ns = self._machine.world.scenario.hardware[self._machine.number].host.launch_ps // 1000
        link.operations.append(operation := _Operation(asked, array, link, now_ns, now_ns + launch_ns))
        if launch_ns:
            self._machine.wake_at(operation.launched_ns)
        if caller.account.first_post_ns is None:
            caller.account.first_post_ns = self._machine.now_ns
        await self.progress()
        return self._operations.add(operation)

    @served
    def finish_collective(self, handle: int, address: int, size: int, waits: int) -> int:
        """Returns when it ended."""
        operation = self._operations[handle]
        if operation.finish_ns is None:
            if operation.link.failure:
                raise Refusal(errno.EIO, operation.link.failure)
            what = f"in {operation.asked['name']} of {operation.array.nbytes:,} bytes"
            if absent := operation.link.absent:
                what += f", for {', '.join(f'h{host}' for host in absent[:8])} to come"
            raise Blocked(what) if waits else Fruitless(what, -errno.EAGAIN)
        assert operation.work
        self._caller.process.write(address, operation.work.result.tobytes()[:size])
        del self._operations[handle]
        return operation.finish_ns

    @served
    def tell_compute(self, total_ns: int) -> None:
        self._caller.account.compute_ns = total_ns

    def _check_agreement(self, asked: dict[str, Any], size: int) -> None:
        """Ranks that disagree would otherwise mix each other's bytes, or wait for ever."""
        if asked["kind"] in _POINT_TO_POINT:
            return
        board, key = (
            self._machine.world.board,
            ("collective", self._caller.program.group.id, asked["group"], asked["number"]),
        )
        details = [f"{size:,} bytes"] * ("sends" not in asked) + [
            f"{each} {asked[each]}" for each in ("dtype", "reduction", "root") if each in asked
        ]
        own = f"{asked['name']} ({', '.join(details)})" if details else asked["name"]
        first, host, count = board.pop(key, (own, self._machine.number, 0))
        if count + 1 < len(asked["members"]):
            board[key] = first, host, count + 1
        if own != first:
            raise Refusal(errno.EINVAL, f"this rank calls {own}, where that on h{host} has called {first}")
