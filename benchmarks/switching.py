"""Packets per second through the same program and entries: embedded, and on BMv2.

The figures are per second of processor time, which other work on the machine changes least.
"""

import ctypes
import socket
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from scapy.utils import RawPcapNgReader

import mrc_p4
from benchmarks.figure import Figure, run
from mrclab import scenario
from mrclab.backends.mininet import switch_set
from mrclab.backends.mininet.requirements import obstacle
from mrclab.backends.mininet.veth import MAX_FRAME_BYTES
from mrclab.experiment.engine import Engine, SwitchSource
from mrclab.experiment.fabric import Fabric
from mrclab.experiment.options import SwitchKind
from mrclab.kernel import ExternalHost, Node, PortLimits
from mrclab.translator import SwitchProgram

DATA = {
    "fabric": {"leaves": 1, "hosts_per_leaf": 2, "queue": "1MB"},
    "traffic": [{"from": "h0", "to": "h1", "size": "256KiB"}],
}
SCENARIO = scenario.parse(DATA)
REPEATS = 5
PACKETS = 50_000
IN_FLIGHT = 64
"""Enough to keep a switch busy, and few enough for the ring that BMv2 receives into."""
TARGET = 20


class Speed(NamedTuple):
    per_processor_s: float
    per_wall_s: float


class _Bench(Engine):
    """Hosts without NICs, so that only the switch and its links take time."""

    def __init__(self, switches: SwitchSource) -> None:
        super().__init__(SCENARIO, 1, None)
        self.switches, self._embedded = switches, isinstance(switches, SwitchProgram)
        self.ends: list[ExternalHost] = []
        self.fabric = Fabric(self)

    def add_host(self, number: int, capture: Path | None) -> Any:
        self.ends.append(self.kernel.add_external_host(ports=1, limits=PortLimits(receive_bytes=1 << 20)))
        return self.ends[-1], None

    def add_switch(self, switch: Any, latency_ps: int) -> Node:
        return super().add_switch(switch, latency_ps) if self._embedded else self.kernel.add_external_switch()


def measure() -> Iterator[Figure]:
    frames = _data_frames()
    in_kernel = _median([_in_kernel(frames) for _ in range(REPEATS)])
    yield _figure("embedded, in the kernel", in_kernel)
    on_veth = {}
    for kind in SwitchKind:
        if reason := obstacle(kind):
            yield Figure(f"{kind}, on veth", f"not measured: it {reason}")
        else:
            on_veth[kind] = _on_veth(kind, frames)
            yield _figure(f"{kind}, on veth", on_veth[kind])
    if bmv2 := on_veth.get(SwitchKind.BMV2):
        ratio = in_kernel.per_processor_s / bmv2.per_processor_s
        yield Figure(
            "embedded in the kernel over BMv2", f"{ratio:.0f} times", f"{TARGET} times", ratio >= TARGET
        )


def _data_frames() -> list[bytes]:
    """The full frames that a NIC sent for a write."""
    with TemporaryDirectory() as directory:
        run(DATA, captures=Path(directory))
        with RawPcapNgReader(f"{directory}/h0.pcapng") as capture:
            return [frame for frame, _ in capture if len(frame) > 4096][:IN_FLIGHT]


def _in_kernel(frames: list[bytes]) -> Speed:
    """Times the kernel alone: the switch, both links, the hosts' FIFOs and the ledger."""
    bench = _Bench(SwitchProgram.load())
    sender, receiver = bench.ends
    processor_s = wall_s = 0.0
    delivered = 0
    with bench.kernel as kernel:
        while delivered < PACKETS:
            for frame in frames:
                sender.inject(kernel.now_ps, 0, frame)
            processor_s, wall_s = processor_s - time.process_time(), wall_s - time.perf_counter()
            kernel.run_until(kernel.now_ps + 10**9)
            processor_s, wall_s = processor_s + time.process_time(), wall_s + time.perf_counter()
            for frame in frames:
                _require_whole(received.data if (received := receiver.take()) else b"", frame)
            delivered += len(frames)
    return Speed(delivered / processor_s, delivered / wall_s)


def _on_veth(kind: SwitchKind, frames: list[bytes]) -> Speed:
    with (
        switch_set.SwitchSet(SCENARIO, kind, mrc_p4.load()).started() as switches,
        closing(_Bench(switches).kernel),
    ):
        (switch,) = switches.processes
        into, out_of = switch.wires
        return _median([_pump(switch.pid, into, out_of, frames) for _ in range(REPEATS)])


def _pump(pid: int, into: socket.socket, out_of: socket.socket, frames: list[bytes]) -> Speed:
    """Counts the processor time of the switch's process, with all its threads and its system calls."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise RuntimeError("The switch has ended")
    out_of.settimeout(10)
    processor_s, wall_s = time.clock_gettime(clock.value), time.perf_counter()
    for number in range(PACKETS + IN_FLIGHT):
        if number >= IN_FLIGHT:
            _require_whole(out_of.recv(MAX_FRAME_BYTES), frames[(number - IN_FLIGHT) % len(frames)])
        if number < PACKETS:
            into.send(frames[number % len(frames)])
    processor_s, wall_s = time.clock_gettime(clock.value) - processor_s, time.perf_counter() - wall_s
    return Speed(PACKETS / processor_s, PACKETS / wall_s)


def _require_whole(received: bytes, sent: bytes) -> None:
    if len(received) != len(sent) or received[-4:] != sent[-4:]:
        raise RuntimeError("A frame was lost, trimmed or overtaken")


def _median(speeds: list[Speed]) -> Speed:
    return Speed(*map(median, zip(*speeds, strict=True)))


def _figure(what: str, speed: Speed) -> Figure:
    processor, wall = (f"{float(f'{each:.3g}'):,.0f}" for each in speed)
    return Figure(
        f"{what}, median of {REPEATS}", f"{processor} packets per processor second; {wall} per second"
    )
