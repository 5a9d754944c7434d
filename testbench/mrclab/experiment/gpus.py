"""A model of what collectives meet besides the NIC: a GPU's costs, and its server's interconnect.

Each GPU has one port into a switch that never blocks, and sends and receives one chunk at a time.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from mrc_host.collectives import Link, Reducer
from mrc_host.device import Device
from mrclab.experiment.agenda import Action, Agenda, whole_ns
from mrclab.scenario import Scenario


@dataclass
class _Pipe:
    """One way."""

    room: int
    arrived: deque[bytes] = field(default_factory=deque)

    def free(self) -> None:
        self.room += 1


@dataclass
class Board:
    """What the GPUs share. Hosts' software runs in the order of simulated time, so each may change it."""

    gpus: dict[int, "Gpu"] = field(default_factory=dict)
    pipes: dict[Hashable, _Pipe] = field(default_factory=dict)


class _Port:
    def __init__(self, rate_bps: int) -> None:
        self._rate_bps, self._free_ns = rate_bps, 0.0

    def take(self, size: int, since_ns: float) -> float:
        """When those bytes have passed."""
        self._free_ns = max(self._free_ns, since_ns) + 8e9 * size / self._rate_bps
        return self._free_ns


class Gpu:
    def __init__(self, number: int, device: Device, scenario: Scenario, board: Board) -> None:
        settings, interconnect = scenario.hardware[number].host, scenario.servers.interconnect
        self.launch_ns = whole_ns(settings.launch_ps)
        self.reducer: Reducer | None = None
        self._number, self._device, self._servers, self._board = number, device, scenario.servers, board
        if settings.reduction_bps:
            self.reducer, self._adder = self._reduce, _Port(settings.reduction_bps)
        if interconnect:
            self._out, self._in = _Port(interconnect.rate_bps), _Port(interconnect.rate_bps)
            self._latency_ns = whole_ns(max(interconnect.latency_ps, settings.reaction_ps))
        self._queues: dict[int, deque[tuple[int, Action, Action]]] = {}
        """By the host that their chunks go to."""
        self._is_sending = False
        board.gpus[number] = self

    def begin(self, agenda: Agenda, rouse: Callable[[int], None] | None) -> None:
        self._agenda, self._rouse = agenda, rouse

    def links(self, key: Hashable, hosts: Sequence[int], peers: Iterable[int], depth: int) -> dict[int, Link]:
        """To those of the peers that are in this server. `key` names their communicator."""

        def pipe(source: int, destination: int) -> _Pipe:
            return self._board.pipes.setdefault((key, source, destination), _Pipe(depth))

        return {
            peer: _LocalLink(
                self, hosts[peer], pipe(self._number, hosts[peer]), pipe(hosts[peer], self._number)
            )
            for peer in peers
            if self._servers.joins(self._number, hosts[peer])
        }

    def send(self, host: int, size: int, arrived: Action, completed: Action) -> None:
        self._queues.setdefault(host, deque()).append((size, arrived, completed))
        if not self._is_sending:
            self._send_next(self._device.now_ns)

    def tell(self, host: int, told: Action) -> None:
        peer = self._board.gpus[host]
        peer._wake(self._device.now_ns + peer._latency_ns, told)

    def _send_next(self, start_ns: float) -> None:
        """Peers take turns. The receiver's port is taken only now, or others could not use it meanwhile."""
        self._is_sending = bool(self._queues)
        if (host := next(iter(self._queues), None)) is None:
            return
        queue, peer = self._queues.pop(host), self._board.gpus[host]
        size, arrived, completed = queue.popleft()
        if queue:
            self._queues[host] = queue
        time_ns = round(peer._in.take(size, start_ns)) + peer._latency_ns
        peer._wake(time_ns, arrived)
        self._agenda.at(time_ns, completed)
        free_ns = self._out.take(size, start_ns)
        self._agenda.at(math.ceil(free_ns), lambda: self._send_next(free_ns))

    def _wake(self, time_ns: int, action: Action) -> None:
        assert self._rouse
        self._agenda.at(time_ns, action)
        self._rouse(time_ns)

    def _reduce(self, size: int, reduced: Action) -> None:
        self._agenda.at(round(self._adder.take(size, self._device.now_ns)), reduced)


@dataclass
class _LocalLink:
    gpu: Gpu
    peer: int
    """A host."""
    outgoing: _Pipe
    incoming: _Pipe

    @property
    def can_send(self) -> bool:
        return self.outgoing.room > 0

    @property
    def can_receive(self) -> bool:
        return bool(self.incoming.arrived)

    def send(self, data: bytes, on_completion: Action) -> None:
        self.outgoing.room -= 1
        self.gpu.send(self.peer, len(data), lambda: self.outgoing.arrived.append(data), on_completion)

    async def receive(self) -> bytes:
        self.gpu.tell(self.peer, self.incoming.free)
        return self.incoming.arrived.popleft()

    def give_credit(self) -> None:
        """Each chunk has already given its own."""
