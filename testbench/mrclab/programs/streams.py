"""TCP between programs. It travels out of band: it takes half a base RTT, and no fault touches it."""

import errno
import math
import select
import signal
import socket
from collections import deque
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from itertools import count
from typing import NamedTuple

from mrclab.programs.caller import Caller
from mrclab.programs.calls import Refusal
from mrclab.programs.files import File
from mrclab.scenario.programs import host_at, side_address

_BUFFER_BYTES = 16 << 20
_FIRST_FREE_PORT = 49152
_LOOPBACK = IPv4Address("127.0.0.1")


class Address(NamedTuple):
    ip: IPv4Address
    port: int


@dataclass(eq=False)
class _Way:
    """One direction of a connection."""

    sent: deque[tuple[int, bytes]] = field(default_factory=deque)
    """With the times of arrival."""
    arrived: bytearray = field(default_factory=bytearray)
    held: int = 0
    end_ns: int | None = None
    is_abandoned: bool = False

    def catch_up(self, now_ns: int) -> bool:
        """Whether its end has arrived."""
        while self.sent and self.sent[0][0] <= now_ns:
            self.arrived += self.sent.popleft()[1]
        return self.end_ns is not None and self.end_ns <= now_ns


class Stream(File):
    NAME = "a socket"

    def __init__(self, caller: Caller, family: int) -> None:
        self.family = family
        self.own: Address | None = None
        self.peer: Address | None = None
        self.timeout_ns = 0
        """Of a receive."""
        self.error = 0
        self._caller, self._machine, self._world = caller, caller.machine, caller.machine.world
        self._backlog: deque[tuple[int, Stream]] | None = None
        self._peer_host = -1
        self._ways: tuple[_Way, _Way] | None = None
        self._connected_ns = 0
        self._reset_ns = math.inf
        self._is_bound = False

    def bind(self, wanted: Address) -> None:
        if self.own:
            raise Refusal(errno.EINVAL)
        if not (wanted.ip.is_unspecified or self._host_of(wanted.ip) == self._machine.number):
            raise Refusal(errno.EADDRNOTAVAIL, f"bind: h{self._machine.number} does not have {wanted.ip}")
        port = wanted.port or next(
            each for each in count(_FIRST_FREE_PORT) if not self._at(self._machine.number, each)
        )
        if self._at(self._machine.number, port):
            raise Refusal(errno.EADDRINUSE)
        self.own, self._is_bound = Address(wanted.ip, port), True
        self._world.board["port", self._machine.number, port] = self

    def listen(self) -> None:
        if self.peer:
            raise Refusal(errno.EINVAL)
        if not self.own:
            self.bind(Address(IPv4Address(0), 0))
        self._backlog = self._backlog or deque()
        wake_dialers(self._caller)

    def accept(self) -> "Stream":
        if self._backlog is None or not self.own:
            raise Refusal(errno.EINVAL)
        if not self.readiness():
            self._wait_or_time_out(f"in accept, on port {self.own.port}")
        return self._backlog.popleft()[1]

    def connect(self, peer: Address) -> None:
        """Programs start together, so one that comes too early waits for as long as the other may listen."""
        if not self.peer:
            host = self._host_of(peer.ip)
            if host is None:
                raise Refusal(errno.ENETUNREACH, f"connect: {peer.ip} is none of the scenario's hosts")
            if not self.own:
                self.bind(Address(IPv4Address(0), 0))
            self.peer, self._peer_host = peer, host
            if not self.blocking:
                self._dial()
                raise Refusal(errno.EINPROGRESS)
        elif not self.blocking and self.readiness() & select.POLLOUT and not self.error:
            raise Refusal(errno.EISCONN)
        if self.readiness() & select.POLLOUT:
            error, self.error = self.error, 0
            if error:
                self.peer = None
                raise Refusal(error, f"connect: no program on h{self._peer_host} listens on port {peer.port}")
        elif self.blocking:
            self.wait(f"in connect, for h{self._peer_host} to listen on port {peer.port}")
        else:
            raise Refusal(errno.EALREADY)

    def readiness(self) -> int:
        now_ns = self._machine.now_ns
        if self._backlog is not None:
            return select.POLLIN if self._backlog and self._backlog[0][0] <= now_ns else 0
        if self.peer and not self._ways and not self.error:
            self._dial()
        if self.error or not self.peer:
            return select.POLLOUT | (select.POLLERR if self.error else select.POLLHUP)
        if not self._ways or now_ns < self._connected_ns:
            return 0
        incoming, outgoing = self._ways
        ended = incoming.catch_up(now_ns)
        readable = select.POLLIN * bool(ended or incoming.arrived) | select.POLLRDHUP * ended
        return readable | select.POLLOUT * (outgoing.held < _BUFFER_BYTES or outgoing.is_abandoned)

    def waiting_bytes(self) -> int:
        self.readiness()
        return len(self._ways[0].arrived) if self._ways else 0

    def receive(self, size: int, flags: int) -> bytes:
        incoming, _ = self._connected()
        ended = incoming.catch_up(self._machine.now_ns)
        blocking = self.blocking and not flags & socket.MSG_DONTWAIT
        needed = min(size, _BUFFER_BYTES if flags & socket.MSG_WAITALL and blocking else 1)
        if len(incoming.arrived) < needed and not ended:
            self._wait_or_time_out(f"for data on its socket to h{self._peer_host}", blocking=blocking)
        data = bytes(incoming.arrived[:size])
        if not flags & socket.MSG_PEEK:
            if incoming.held >= _BUFFER_BYTES:
                self._tell_peer()
            del incoming.arrived[:size]
            incoming.held -= len(data)
        return data

    def send(self, data: bytes, flags: int) -> int:
        _, outgoing = self._connected()
        # As in TCP, only the answer to a write tells that nobody reads.
        if outgoing.end_ns is not None or self._reset_ns <= self._machine.now_ns:
            self._caller.signal = 0 if flags & socket.MSG_NOSIGNAL else signal.SIGPIPE
            raise Refusal(errno.EPIPE)
        if outgoing.is_abandoned:
            self._reset_ns = min(self._reset_ns, self._machine.now_ns + 2 * self._world.latency_ns)
            return len(data)
        if outgoing.held >= _BUFFER_BYTES:
            what = f"for h{self._peer_host} to read from its socket"
            self.wait(what, blocking=not flags & socket.MSG_DONTWAIT)
        outgoing.sent.append((self._tell_peer(), data))
        outgoing.held += len(data)
        self._machine.achieve()
        return len(data)

    def shut_down(self) -> None:
        _, outgoing = self._connected()
        if outgoing.end_ns is None:
            outgoing.end_ns = self._tell_peer()

    def close(self) -> None:
        if self._ways:
            self._ways[0].is_abandoned = True
            self.shut_down()
        for _, unaccepted in self._backlog or ():
            unaccepted.close()
        if self._is_bound and self.own:
            del self._world.board["port", self._machine.number, self.own.port]

    def _dial(self) -> None:
        assert self.own and self.peer
        machine, listener = self._machine, self._at(self._peer_host, self.peer.port)
        if listener is None or listener._backlog is None:
            theirs = self._world.machines.get(self._peer_host)
            if theirs and theirs.running > (theirs is machine):
                self._world.board.setdefault(("dialers", self._peer_host), {})[machine.number] = None
            else:
                self.error = errno.ECONNREFUSED
            return
        self.own = Address(
            _LOOPBACK if self.peer.ip.is_loopback else side_address(machine.number), self.own.port
        )
        accepted = Stream(listener._caller, listener.family)
        accepted.own, accepted.peer, accepted._peer_host = self.peer, self.own, machine.number
        self._ways = _Way(), _Way()
        accepted._ways = self._ways[1], self._ways[0]
        listener._backlog.append((arrival_ns := self._tell_peer(), accepted))
        self._connected_ns = self._world.tell(machine.number, arrival_ns)
        machine.achieve()

    def _connected(self) -> tuple[_Way, _Way]:
        if not self._ways:
            raise Refusal(errno.ENOTCONN)
        return self._ways

    def _wait_or_time_out(self, what: str, *, blocking: bool = True) -> None:
        end_ns = self._caller.called_ns + self.timeout_ns if self.timeout_ns else None
        if end_ns is not None and end_ns <= self._machine.now_ns:
            raise Refusal(errno.EAGAIN)
        self.wait(what, end_ns, blocking=blocking)

    def _tell_peer(self) -> int:
        return self._world.tell(self._peer_host, self._machine.now_ns)

    def _at(self, host: int, port: int) -> "Stream | None":
        found: Stream | None = self._world.board.get(("port", host, port))
        return found

    def _host_of(self, ip: IPv4Address) -> int | None:
        if ip.is_loopback or ip.is_unspecified:
            return self._machine.number
        return host_at(ip, self._world.scenario.topology.hosts)


def wake_dialers(caller: Caller) -> None:
    """Its host has a new listener, or one program fewer that could become one."""
    machine = caller.machine
    for host in machine.world.board.pop(("dialers", machine.number), ()):
        machine.world.tell(host, machine.now_ns)
