"""A switch's process: BMv2, or the embedded switch behind the same ports and the same P4Runtime."""

import signal
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Self, TypeVar

from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TException, TMessageType, TType
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport

from mrc_host.fabric import Entry, Priority
from mrc_host.fabric.p4runtime import Client, P4RuntimeError
from mrc_host.fabric.p4runtime.client import DEVICE_ID
from mrc_p4 import CompiledProgram
from mrclab.backends.mininet.network import Namespace, Network
from mrclab.backends.mininet.pace import Pace
from mrclab.backends.mininet.requirements import BMV2
from mrclab.backends.mininet.veth import interface
from mrclab.errors import InputError, LabError, MissingToolError

_START_PATIENCE_S = 60
_LOG_LINES = 10
_LONGEST_SOCKET_PATH = 107

_T = TypeVar("_T")


class SwitchProcess(ABC):
    """Started in its namespace, whose ports must exist. As a context, it is a P4Runtime session with it.

    `wires` has a socket at the far end of each port's veth. P4Runtime is on a Unix socket in the network's
    directory, so only this user of this machine can reach it.
    """

    def __init__(self, network: Network, node: Namespace, wires: Sequence[socket.socket], seed: int) -> None:
        self.name: str = node.name
        self.wires = wires
        self._node = node
        self._socket, self._log = (network.directory / f"{self.name}.{kind}" for kind in ("sock", "log"))
        if len(bytes(self._socket)) > _LONGEST_SOCKET_PATH:
            raise InputError(f"{self._socket} is too long for a Unix socket. Set TMPDIR to a shorter path.")
        self.address = f"unix:{self._socket}"
        self._process = network.start(node, self._command(len(wires), seed), self._log)
        self.pid = self._process.pid
        self._session = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as self._session:
            self._await(self._probe)
            with self._supervised():
                self._client = self._session.enter_context(Client(self.address))
            self._session = self._session.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.close()

    def load(self, program: CompiledProgram) -> None:
        try:
            self._client.load(program)
        except P4RuntimeError as error:
            self.check(grace_s=1)
            raise InputError(f"{self.name} refused the program: {error}{self._last_words()}") from None

    def install(self, entries: Iterable[Entry]) -> None:
        with self._supervised():
            self._client.install(entries)

    def remove(self, entries: Iterable[Entry]) -> None:
        with self._supervised():
            self._client.remove(entries)

    def read_counter(self, name: str, cells: int) -> list[tuple[int, int]]:
        with self._supervised():
            return self._client.read_counter(name, cells)

    @abstractmethod
    def set_rate(self, port: int, rate_bps: int, pace: Pace) -> None:
        """Make a port as slow as its link, so that queues build where the program sees them."""

    def check(self, grace_s: float = 0) -> None:
        """Raise LabError if the process has ended, or does so within that time."""
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(grace_s)
            how = f"with status {status}" if status >= 0 else f"by signal: {signal.strsignal(-status)}"
            raise LabError(f"The switch {self.name} ended {how}{self._last_words()}")

    @abstractmethod
    def _command(self, ports: int, seed: int) -> list[str]: ...

    def _probe(self) -> None:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.connect(str(self._socket))

    def _await(self, attempt: Callable[[], _T], patience_s: float = _START_PATIENCE_S) -> _T:
        deadline = time.monotonic() + patience_s
        while True:
            try:
                return attempt()
            except (OSError, TException) as error:
                self.check(grace_s=0.02)
                if time.monotonic() > deadline:
                    raise _Silent(f"The switch {self.name} does not answer: {error}") from None

    @contextmanager
    def _supervised(self) -> Iterator[None]:
        try:
            yield
        except (P4RuntimeError, OSError, TException) as error:
            self.check(grace_s=1)  # which would be the better explanation
            raise LabError(f"The switch {self.name} failed: {error}") from None

    def _last_words(self) -> str:
        lines = self._log.read_text(errors="replace").splitlines()[-_LOG_LINES:]
        return "".join(f"\n  {line}" for line in lines)


class _Silent(LabError):
    pass


class Embedded(SwitchProcess):
    def set_rate(self, port: int, rate_bps: int, pace: Pace) -> None:
        assert self._process.stdin
        with self._supervised():
            self._process.stdin.write(f"{port} {rate_bps / pace.slowdown}\n".encode())

    def _command(self, ports: int, seed: int) -> list[str]:
        return [sys.executable, "-P", "-m", f"{__package__}.embedded", self.address, str(ports), str(seed)]


class Bmv2(SwitchProcess):
    """Its queues are set over Thrift. That listens on every address, but the namespace has only loopback."""

    _THRIFT_PORT = 9090
    _QUEUE_PACKETS = 1 << 30
    """Only the program may drop, or its account of the queues goes wrong."""

    @staticmethod
    def version() -> str:
        return subprocess.run([BMV2, "--version"], capture_output=True, text=True).stdout.strip()

    def load(self, program: CompiledProgram) -> None:
        super().load(program)
        try:
            self._await(self._open_thrift, patience_s=10)
        except _Silent as error:
            raise MissingToolError(
                f"{error}\nIts queues need a {BMV2} that was built with Thrift, as that of p4lang-bmv2 is."
            ) from None

    def set_rate(self, port: int, rate_bps: int, pace: Pace) -> None:
        # BMv2 counts packets, and has a rate for each priority but none for the port.
        with self._supervised():
            self._call("set_egress_queue_rate", port, pps=pace.control_pps(rate_bps))
            for priority in Priority.DATA, Priority.LOSSLESS, Priority.URGENT:
                self._call("set_egress_priority_queue_rate", port, priority, pps=pace.data_pps(rate_bps))

    def _command(self, ports: int, seed: int) -> list[str]:
        return [
            *(BMV2, "--no-p4", "--device-id", str(DEVICE_ID), "--log-console", "--log-level", "warn"),
            *(f"--interface={port}@{interface(port)}" for port in range(ports)),
            *("--", "--grpc-server-addr", self.address, "--priority-queues", "8"),
        ]

    def _open_thrift(self) -> None:
        with self._node.entered():
            connection = socket.create_connection(("127.0.0.1", self._THRIFT_PORT), _START_PATIENCE_S)
        transport = TSocket()
        transport.setHandle(self._session.enter_context(connection))
        self._thrift = TBinaryProtocol(TBufferedTransport(transport))
        self._call("set_all_egress_queue_depths", self._QUEUE_PACKETS)

    def _call(self, method: str, *numbers: int, pps: int | None = None) -> None:
        """BMv2's stubs for these calls are not on PyPI. Each takes i32s, and perhaps a rate as an i64."""
        thrift = self._thrift
        thrift.writeMessageBegin(f"simple_switch:{method}", TMessageType.CALL, 0)
        for field, number in enumerate(numbers, start=1):
            thrift.writeFieldBegin("", TType.I32, field)
            thrift.writeI32(number)
        if pps is not None:
            thrift.writeFieldBegin("", TType.I64, len(numbers) + 1)
            thrift.writeI64(pps)
        thrift.writeFieldStop()
        thrift.trans.flush()
        _, kind, _ = thrift.readMessageBegin()
        thrift.skip(TType.STRUCT)
        if kind != TMessageType.REPLY:
            raise TException(f"it does not know {method}")
