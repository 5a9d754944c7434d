"""Gives a program a host's place under Mininet: a namespace with a port in each plane, and a socket."""

import base64
import json
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from mrclab.backends.mininet.engine import MininetEngine
from mrclab.backends.mininet.network import Network
from mrclab.backends.mininet.veth import MAX_FRAME_BYTES, interface
from mrclab.errors import InputError
from mrclab.experiment.engine import Program
from mrclab.experiment.experiment import run_on
from mrclab.experiment.options import RunOptions
from mrclab.foreign.guest import Guest
from mrclab.kernel import Host
from mrclab.progress import Progress
from mrclab.results import Results, names
from mrclab.scenario import Scenario

VARIABLE = "MRCLAB_SOCKET"
VERSION = 1
_READY_S = 60
_EXIT_S = 2
_CHUNK_BYTES = 1 << 20
_TAIL_LINES = 10


def run(scenario: Scenario, options: RunOptions, progress: Progress) -> Results:
    try:
        command = shlex.split(options.endpoint or "")
    except ValueError as error:
        raise InputError(f"--endpoint: {error}") from None
    if not command or not shutil.which(command[0]):
        raise InputError(f"--endpoint: there is no program {(command or [''])[0]!r}")
    guest = Guest(scenario, options.dut)
    with Network() as network, closing(Endpoint(guest, network, command, scenario, options.out)) as endpoint:
        engine = MininetEngine(guest.scenario, options, progress, {options.dut: endpoint})
        return run_on(engine, progress, options.captures, {options.dut: guest})


class Endpoint:
    """An `Outsider`. It and the program exchange lines of JSON (docs/cocotb.md)."""

    def __init__(
        self, guest: Guest, network: Network, command: list[str], scenario: Scenario, out: Path
    ) -> None:
        self._guest, self._network, self._command = guest, network, command
        self._planes = scenario.fabric.planes
        self._log = out / names.ENDPOINT_LOG(guest.number)
        self._sockets = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self._line: socket.socket | None = None
        self._unread, self._unsent = b"", b""
        self._offered = self._ready = self._started = False
        guest.released = True

    @property
    def running(self) -> bool:
        return self._guest.running

    def start(self, program: Program) -> None:
        self._guest.start(program)

    def cancel(self) -> None:
        self._guest.cancel()

    def shell_counters(self) -> dict[str, int]:
        return {}

    def attach(self, engine: MininetEngine, capture: Path | None) -> tuple[Host, Any]:
        network, guest = self._network, self._guest
        self._slowdown = round(1e12 / engine.clock.span_ps(1), 3)
        node, lab = network.add_host(guest.name), network.add_host("lab")
        self._wires = [network.plug(node, port, lab, port) for port in range(self._planes)]
        for port in range(self._planes):
            node.run(f"ip link set {interface(port)} address {_mac(guest.endpoint.mac)}")
        path = network.directory / "endpoint.sock"
        self._listener = self._sockets.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.bind(str(path))
        self._listener.listen(1)
        self._listener.setblocking(False)
        self._process = network.start(node, ["env", f"{VARIABLE}={path}", *self._command], self._log)
        self._give_up_at = time.monotonic() + _READY_S
        return guest.join(engine.kernel, capture), None

    def exchange(self) -> None:
        """What the program has said comes before its frames, so that bytes are placed before their ACK."""
        guest = self._guest
        assert self._process
        status = self._process.poll()
        frames = [
            (port, frame)
            for port, wire in enumerate(self._wires)
            for frame in _waiting(wire, MAX_FRAME_BYTES)
        ]
        guest.step()
        self._talk()
        for port, frame in frames:
            guest.send(port, frame)
        for arrived in iter(guest.ports.take, None):
            self._wires[arrived.port].send(arrived.data)

        if status or (status is not None and not self._ready):
            raise self._failure(f"ended with status {status}{'' if self._ready else ' before it was ready'}")
        if not self._ready and time.monotonic() > self._give_up_at:
            raise self._failure(f"did not say 'ready' on ${VARIABLE} within {_READY_S} s")

    def close(self) -> None:
        """The end of its input asks the program to exit. The network kills one that does not."""
        self._sockets.close()
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_S)

    def _talk(self) -> None:
        guest = self._guest
        if self._line is None:
            try:
                self._line = self._sockets.enter_context(self._listener.accept()[0])
            except BlockingIOError:
                return
        if guest.connections is not None and not self._offered:
            self._offered = True
            self._say(self._offer())
        if guest.origin_ns is not None and not self._started:
            self._started = True
            self._say({"event": "start"})
        if self._unsent:
            with suppress(BlockingIOError, ConnectionError):
                self._unsent = self._unsent[self._line.send(self._unsent, socket.MSG_DONTWAIT) :]

        *lines, self._unread = (self._unread + b"".join(_waiting(self._line, _CHUNK_BYTES))).split(b"\n")
        for line in filter(bytes.strip, lines):
            try:
                self._hear(json.loads(line))
            except (InputError, ValueError, TypeError) as error:
                raise self._failure(f"said {line[:100].decode(errors='replace')!r}: {error}") from None

    def _say(self, message: dict[str, Any]) -> None:
        self._unsent += json.dumps(message, default=str).encode() + b"\n"

    def _offer(self) -> dict[str, Any]:
        guest, connections, numbers = self._guest, [], count()
        for connection in guest.connections or ():
            connections.append({key: value for key, value in asdict(connection).items() if key != "ev_set"})
            for flow in connections[-1]["flows"] if connection.sends else ():
                flow["file"] = self._network.directory / f"payload{next(numbers)}"
                with flow["file"].open("wb") as file:
                    for offset in range(0, flow["size"], _CHUNK_BYTES):
                        file.write(guest.payload(flow["id"], offset, _CHUNK_BYTES))
        own = guest.endpoint
        return {
            "event": "offer",
            "version": VERSION,
            "interfaces": [interface(port) for port in range(self._planes)],
            "slowdown": self._slowdown,
            "endpoint": asdict(own) | {"mac": _mac(own.mac), "gateway_mac": _mac(own.gateway_mac)},
            "connections": connections,
        }

    def _hear(self, message: object) -> None:
        guest = self._guest
        match message:
            case {"event": "ready", **rest} if self._offered and not self._ready:
                self._take_changes(rest.get("connections"))
                guest.accept()
                self._ready = True
            case {"event": "placed", "flow": str(name), "offset": offset, "data": str(data)} if self._ready:
                guest.placed(name, offset, base64.b64decode(data, validate=True))
            case {"event": "posted", "flow": str(name)} if self._started:
                guest.posted(name)
            case {"event": "completed", "flow": str(name), "ok": bool(ok)}:
                guest.completed(name, ok=ok)
            case _:
                raise ValueError("that is no event, lacks a key, or comes at the wrong time")

    def _take_changes(self, changed: Any) -> None:
        if changed is None:
            return
        for connection, theirs in zip(self._guest.connections or (), changed, strict=True):
            theirs = dict(theirs)
            connection.qp_number = theirs.get("qp_number", connection.qp_number)
            connection.mpr = theirs.get("mpr", connection.mpr)
            if "flows" in theirs:
                for flow, own in zip(connection.flows, map(dict, theirs["flows"]), strict=True):
                    flow.address, flow.key = own.get("address", flow.address), own.get("key", flow.key)

    def _failure(self, what: str) -> InputError:
        tail = self._log.read_text(errors="replace").splitlines()[-_TAIL_LINES:]
        return InputError("\n".join([f"--endpoint: the program {what}", *tail]))


def _waiting(source: socket.socket, size: int) -> Iterator[bytes]:
    with suppress(BlockingIOError, ConnectionError):
        yield from iter(lambda: source.recv(size, socket.MSG_DONTWAIT), b"")


def _mac(number: int) -> str:
    return number.to_bytes(6).hex(":")
