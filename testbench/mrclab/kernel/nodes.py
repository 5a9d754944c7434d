"""Handles on the kernel's nodes: their memory, their reports, and the ports of those that run outside it."""

import ctypes
from dataclasses import dataclass
from typing import NamedTuple

from mrclab.kernel.native import MAX_TIME_PS, NEVER, Native, PfcConfig, check_range
from mrclab.kernel.reports import AXI_CHANNELS, HostReport, PauseReport, SinkReport

_PAGE = 4096
_PRIORITIES = 8
_MAX_BUFFER_BYTES = 1 << 48
_MAX_FRAME_BYTES = 65535
_STORED, _SOURCE, _SINK = range(3)


@dataclass(frozen=True, kw_only=True)
class PortLimits:
    """The FIFOs of the shell around a NIC, for each of its ports."""

    room_bytes: int = 8192
    """`port_room` is high while less data than this waits for the wire."""
    control_bytes: int = 16384
    receive_bytes: int = 65536


@dataclass(frozen=True)
class SimBuffer:
    address: int
    size: int


class ReceivedFrame(NamedTuple):
    time_ps: int
    """When its last bit arrived."""
    port: int
    data: bytes


class Node:
    """A host or a switch. Nodes are numbered as they are added."""

    def __init__(self, native: Native, index: int) -> None:
        self.native = native
        self.index = index


class Switch(Node):
    """The queues around a P4 pipeline. They start in strict priority, and obey any PFC frame."""

    def share_links(self, priorities: int) -> None:
        """Make so many of the lowest priorities equals: those that have frames get equally many bytes."""
        check_range("priorities", priorities, 0, _PRIORITIES)
        self.native.call("share_links", self.index, priorities)

    def enable_pfc(self, port: int, *, priority: int, xoff_bytes: int, xon_bytes: int, mac: int) -> None:
        """Pause the neighbour on a cabled port once the switch holds more than `xoff_bytes` of its frames
        of that priority, and until it holds no more than `xon_bytes`.
        """
        check_range("port", port, 0, (1 << 32) - 1)
        check_range("priority", priority, 0, _PRIORITIES - 1)
        check_range("xoff_bytes", xoff_bytes, 0, _MAX_BUFFER_BYTES)
        check_range("xon_bytes", xon_bytes, 0, xoff_bytes)
        check_range("mac", mac, 0, (1 << 48) - 1)
        config = PfcConfig(priority, xoff_bytes, xon_bytes, mac)
        self.native.call("enable_pfc", self.index, port, ctypes.byref(config))

    def pause_report(self, port: int) -> PauseReport:
        check_range("port", port, 0, (1 << 32) - 1)
        return PauseReport(*self.native.fetch("pause_report", 3, self.index, port))


class Host(Node):
    """What every host has, wherever its NIC runs. A buffer starts `offset` bytes after a 4 KiB boundary."""

    def allocate(self, size: int, *, offset: int = 0) -> SimBuffer:
        """Ordinary zeroed memory."""
        return self._allocate(_STORED, size, offset, 0)

    def allocate_source(self, size: int, key: int, *, offset: int = 0) -> SimBuffer:
        """Read-only memory whose bytes are a hash of `key` and their place in the buffer."""
        return self._allocate(_SOURCE, size, offset, key)

    def allocate_sink(self, size: int, key: int, *, offset: int = 0) -> SimBuffer:
        """Memory that keeps nothing, but checks what is written against a source with the same key."""
        return self._allocate(_SINK, size, offset, key)

    def count_payload(self, address: int) -> None:
        """What the NIC writes into the ordinary memory at that address counts in `Kernel.bytes_stored`."""
        self.native.call("count_payload", self.index, address)

    def read_memory(self, address: int, size: int) -> bytes:
        check_range("size", size, 0, _MAX_BUFFER_BYTES)
        data = ctypes.create_string_buffer(size)
        self.native.call("load", self.index, address, data, size)
        return data.raw

    def write_memory(self, address: int, data: bytes) -> None:
        data = bytes(data)
        self.native.call("store", self.index, address, data, len(data))

    def sink_report(self, sink: SimBuffer) -> SinkReport:
        values = self.native.fetch("sink_report", 7, self.index, sink.address)
        placed, twice, wrong, first_wrong, holes, first_hole, last = values
        return SinkReport(
            placed=placed,
            placed_twice=twice,
            wrong=wrong,
            first_wrong=first_wrong if wrong else None,
            holes=holes,
            first_hole=first_hole if holes else None,
            last_placed_ps=None if last == NEVER else last,
        )

    def report(self) -> HostReport:
        values = self.native.fetch("host_report", 8 + len(AXI_CHANNELS), self.index)
        cycles, control, receive, uncabled, reads, first_read, writes, first_write, *stalled = values
        return HostReport(
            cycles=cycles,
            control_dropped=control,
            receive_dropped=receive,
            uncabled=uncabled,
            stray_reads=reads,
            first_stray_read=first_read % (1 << 64) if reads else None,
            stray_writes=writes,
            first_stray_write=first_write % (1 << 64) if writes else None,
            stalled=dict(zip(AXI_CHANNELS, stalled, strict=True)),
        )

    def _allocate(self, kind: int, size: int, offset: int, key: int) -> SimBuffer:
        check_range("size", size, 0, _MAX_BUFFER_BYTES)
        check_range("offset", offset, 0, _PAGE - 1)
        check_range("key", key, 0, (1 << 64) - 1)
        return SimBuffer(self.native.call("allocate", self.index, kind, size, offset, key), size)


class _External(Node):
    """Its owner calls its methods between steps of `Kernel.run_until`."""

    def __init__(self, native: Native, index: int) -> None:
        super().__init__(native, index)
        self._frame = ctypes.create_string_buffer(_MAX_FRAME_BYTES)
        self._arrival = (ctypes.c_int64 * 2)()

    def _take(self, function: str) -> ReceivedFrame | None:
        length = self.native.call(function, self.index, self._frame, _MAX_FRAME_BYTES, self._arrival)
        if not length:
            return None
        return ReceivedFrame(self._arrival[0], self._arrival[1], ctypes.string_at(self._frame, length))


class ExternalSwitch(_External):
    """A switch whose pipeline and queues run outside the kernel."""

    def take(self) -> ReceivedFrame | None:
        """The oldest frame that has arrived, and has waited out the switch's latency."""
        return self._take("switch_take")

    def inject(self, port: int, frame: bytes) -> None:
        """The first bit of `frame` leaves now, or when 7/8 of the last frame on that port have left."""
        check_range("port", port, 0, (1 << 32) - 1)
        check_range("a frame's length", len(frame), 1, _MAX_FRAME_BYTES)
        self.native.call("switch_inject", self.index, bytes(frame), len(frame), port)

    def rate_bps(self, port: int) -> int:
        """The rate at which that port should send now, with any fault that slows its link."""
        return self.native.call("switch_rate", self.index, port)


class ExternalHost(Host, _External):
    """A host whose NIC runs outside the kernel."""

    @property
    def port_up(self) -> int:
        return self.native.call("port_up", self.index)

    @property
    def port_room(self) -> int:
        return self.native.call("port_room", self.index)

    def inject(self, time_ps: int, port: int, frame: bytes, *, control: bool = False) -> None:
        """The NIC hands over the last beat of `frame` at `time_ps`, which is now or later."""
        frame = bytes(frame)
        check_range("time_ps", time_ps, 0, MAX_TIME_PS)
        check_range("port", port, 0, (1 << 32) - 1)
        check_range("a frame's length", len(frame), 1, _MAX_FRAME_BYTES)
        self.native.call("inject", self.index, frame, len(frame), port, control, time_ps)

    def take(self) -> ReceivedFrame | None:
        """The oldest frame that has arrived. Until it is taken, it fills its port's receive FIFO."""
        return self._take("take")

    def bus_read(self, address: int, size: int) -> bytes | None:
        """Read as the NIC does, usually a beat. None is a bus error: it touched no buffer."""
        check_range("size", size, 1, _PAGE)
        data = ctypes.create_string_buffer(size)
        return data.raw if self.native.call("bus_read", self.index, address, data, size) else None

    def bus_write(self, time_ps: int, address: int, data: bytes) -> bool:
        """Write one run of strobed bytes as the NIC does. False is a bus error: some of them were stray."""
        data = bytes(data)
        check_range("size", len(data), 1, _PAGE)
        return bool(self.native.call("bus_write", self.index, address, data, len(data), time_ps))
