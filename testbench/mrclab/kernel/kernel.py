"""The kernel as Python sees it: add nodes, links and faults, run host programs, read what happened."""

import ctypes
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mrc_rtl.config import MAX_PORTS
from mrclab.build.cache import OnBuild
from mrclab.errors import LabError
from mrclab.kernel import faults
from mrclab.kernel.device import NicHost
from mrclab.kernel.native import (
    MAX_TIME_PS,
    NEVER,
    HostConfig,
    KernelConfig,
    Native,
    NicTiming,
    StallConfig,
    check_range,
)
from mrclab.kernel.nic_model import NicModel
from mrclab.kernel.nodes import ExternalHost, ExternalSwitch, Node, PortLimits, Switch
from mrclab.kernel.reports import CutPacket, FaultReport, Responder, Totals
from mrclab.kernel.scheduler import Ending, Follower, Outcome, Programs, Progress, Scheduler

_DEFAULT_LIMITS = PortLimits()


class Link(NamedTuple):
    """The two directions of a cable, as `add_fault` takes them."""

    a_to_b: int
    b_to_a: int


class Kernel:
    """One simulated fabric. Nodes and links are added before it first runs. Times are picoseconds from 0.

    Neither `threads` nor `skip_idle` changes any result but the count of evaluated cycles.
    """

    def __init__(
        self,
        *,
        seed: int = 1,
        threads: int = 1,
        reaction_ps: int = 1_000_000,
        skip_idle: bool = True,
        on_build: OnBuild | None = None,
    ) -> None:
        check_range("seed", seed, 0, (1 << 64) - 1)
        check_range("threads", threads, 1, 1024)
        check_range("reaction_ps", reaction_ps, 1, MAX_TIME_PS)
        self._native = Native(KernelConfig(seed, threads, reaction_ps, skip_idle), on_build)
        self._scheduler = Scheduler(self._native)
        self._switch_owners: list[object] = []
        self._faults = 0
        self._seed, self._reaction_ps = seed, reaction_ps
        self._stall_streams = count(2 << 32)  # those below are the links' and the directed faults'

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Complete the captures and free everything."""
        if self._native.close.alive:
            try:
                self._scheduler.cancel()
                self._native.call("flush_captures")
            finally:
                self._native.close()

    def add_host(
        self,
        model: NicModel,
        *,
        clock_hz: int,
        memory_latency_ps: int = 500_000,
        reaction_ps: int | None = None,
        stall_share: float = 0.0,
        stall_ps: int = 100_000,
        now_offset_ns: int = 0,
        limits: PortLimits = _DEFAULT_LIMITS,
        capture: Path | None = None,
    ) -> NicHost:
        """The clock's period is rounded to a picosecond. The NIC's `now` input starts at `now_offset_ns`.

        Each channel of its memory bus stalls for `stall_share` of the time, in slots of `stall_ps`. Its
        software may react more slowly than the kernel's `reaction_ps`, but not faster.
        """
        check_range("stall_share", stall_share, 0, 1)
        check_range("stall_ps", stall_ps, 1, MAX_TIME_PS)
        check_range("clock_hz", clock_hz, 1, 10**12)
        check_range("memory_latency_ps", memory_latency_ps, 0, MAX_TIME_PS)
        config = _host_config(model.config.ports, model.config.address_bits, limits, capture)
        stalls = StallConfig(stall_share, stall_ps, self._seed, next(self._stall_streams))
        reaction_ps = reaction_ps or self._reaction_ps
        timing = NicTiming(
            round(10**12 / clock_hz), memory_latency_ps, reaction_ps, now_offset_ns % (1 << 40), stalls
        )
        index = self._native.call("add_nic_host", ctypes.byref(config), model.ops, ctypes.byref(timing))
        return NicHost(self._native, index, self._scheduler.unflushed)

    def add_external_host(
        self,
        *,
        ports: int,
        address_bits: int = 64,
        limits: PortLimits = _DEFAULT_LIMITS,
        capture: Path | None = None,
    ) -> ExternalHost:
        config = _host_config(ports, address_bits, limits, capture)
        return ExternalHost(self._native, self._native.call("add_external_host", ctypes.byref(config)))

    def add_switch(self, ops: Any, handle: Any, *, latency_ps: int = 0, owner: object = None) -> Switch:
        """`ops` points to a `SwitchOps` and `handle` is its `self`, as integers or ctypes pointers.

        `owner` is kept alive with the kernel: pass whatever would free `handle` if it were collected.
        """
        check_range("latency_ps", latency_ps, 0, MAX_TIME_PS)
        if not ops:
            raise LabError("A switch needs its SwitchOps")
        self._switch_owners.append((ops, handle, owner))
        return Switch(self._native, self._native.call("add_switch", ops, handle, latency_ps))

    def add_external_switch(self, *, latency_ps: int = 0) -> ExternalSwitch:
        check_range("latency_ps", latency_ps, 0, MAX_TIME_PS)
        return ExternalSwitch(self._native, self._native.call("add_external_switch", latency_ps))

    def add_link(self, a: Node, port_a: int, b: Node, port_b: int, *, rate_bps: int, delay_ps: int) -> Link:
        for node, port in (a, port_a), (b, port_b):
            check_range("port", port, 0, (1 << 32) - 1)
            if node.native is not self._native:
                raise LabError(f"Node {node.index} belongs to another kernel")
        check_range("rate_bps", rate_bps, faults.MIN_RATE_BPS, faults.MAX_RATE_BPS)
        check_range("delay_ps", delay_ps, 1, MAX_TIME_PS)
        first = self._native.call("add_link", a.index, port_a, b.index, port_b, rate_bps, delay_ps)
        return Link(first, first + 1)

    def add_fault(
        self,
        fault: faults.Fault,
        directions: Iterable[int],
        *,
        start_ps: int,
        until_ps: int | None = None,
        every_ps: int | None = None,
    ) -> int:
        """Apply one fault to any number of link directions, from now or later. Returns its id."""
        encoded = faults.encode(fault, start_ps, until_ps, every_ps)
        unique = sorted(set(directions))
        links = (ctypes.c_uint32 * len(unique))(*unique)
        fault_id = self._native.call("add_fault", ctypes.byref(encoded), links, len(links))
        self._faults += 1
        return fault_id

    def follow(self, time_ps: int, follower: Follower) -> None:
        """Call it when time gets there, before anything happens at it. This alone keeps no run going."""
        self._scheduler.follow(time_ps, follower)

    @property
    def now_ps(self) -> int:
        return self._native.call("now")

    def run(
        self, programs: Programs, *, stop_ps: int | None = None, progress: Progress | None = None
    ) -> Outcome:
        """Run a coroutine on each of these hosts until all have returned, `stop_ps`, or quiescence.

        Those that have not returned are closed. Time stops at the end of a window, so up to one window
        after the last return. An exception in a program ends them all, and is raised here.
        """
        if stop_ps is not None:
            check_range("stop_ps", stop_ps, 0, MAX_TIME_PS)
        self.start(programs)
        try:
            ending = self._scheduler.advance(MAX_TIME_PS if stop_ps is None else stop_ps, True, progress)
        finally:
            self._scheduler.cancel()
            self._native.call("flush_captures")
        return Outcome(ending, {host: result for host, result in self.results.items() if host in programs})

    def drain(self, duration_ps: int, progress: Progress | None = None) -> None:
        """Let that much time pass."""
        self.run_until(self.now_ps + duration_ps, progress)
        self._native.call("flush_captures")

    def start(self, programs: Programs) -> None:
        """Start programs now, for a caller that moves time itself with `run_until`."""
        self._scheduler.start(programs)

    def run_until(self, time_ps: int, progress: Progress | None = None) -> None:
        """Do everything that happens before `time_ps`. The size of the steps changes no result."""
        check_range("time_ps", time_ps, 0, MAX_TIME_PS)
        self._scheduler.advance(time_ps, False, progress)

    def advance(self, limit_ps: int, progress: Progress | None = None) -> Ending:
        """Like `run`, for programs that have been started, and without closing them."""
        check_range("limit_ps", limit_ps, 0, MAX_TIME_PS)
        return self._scheduler.advance(limit_ps, True, progress)

    def cancel(self) -> None:
        """Close the started programs that have not returned."""
        self._scheduler.cancel()

    @property
    def running(self) -> int:
        """How many started programs have not returned."""
        return self._scheduler.running

    @property
    def results(self) -> dict[NicHost, Any]:
        """What each host's latest program returned, if it has."""
        return self._scheduler.results

    @property
    def bytes_placed(self) -> int:
        return self._native.call("bytes_placed")

    @property
    def bytes_stored(self) -> int:
        """See `Host.count_payload`."""
        return self._native.call("bytes_stored")

    @property
    def nic_cycles(self) -> int:
        """Evaluated, not skipped."""
        return self._native.call("nic_cycles")

    @property
    def next_due_ps(self) -> int | None:
        """Between two runs: when something next happens, if ever."""
        due = self._native.call("next_due")
        return None if due == NEVER else due

    def sample(self, register: int, words: int, pending: int) -> None:
        """Have each NIC's records read, as time goes on.

        A record is so many words from `register`, and a first word of 0 ends them. One of `pending` is
        read again. A NIC that has long had nothing to do is left alone.
        """
        self._native.call("sample", register, words, pending)

    @property
    def sampling(self) -> bool:
        return bool(self._native.call("sampling"))

    def records(self, words: int) -> NDArray[np.int64]:
        """Those read since the last call. A row is a node's index and the words."""
        return self._native.table("records", 1 + words)

    def queues(self) -> NDArray[np.int64]:
        """A row for each port of a switch that has been busy since the last call: the node's index, the port,
        the bytes that wait now, the most that have, and the picoseconds for which it has been paused.
        """
        return self._native.table("queues", 5)

    def mishaps(self) -> NDArray[np.int64]:
        """A row for each kind of harm that a connection's data has met on a direction of a link.

        It holds the responder's address as 16 bytes and its QP number, the direction, a `Mishap`, the count,
        the first and the last time, and the PSNs at those times.
        """
        return self._native.table("mishaps", 10)

    def totals(self) -> Totals:
        return Totals(*self._native.fetch("totals", 6))

    def fault_report(self, fault_id: int) -> FaultReport:
        check_range("fault_id", fault_id, 0, self._faults - 1)
        lost, corrupted = self._native.fetch("fault_report", 2, fault_id)
        matched, hit = (None if n < 0 else n for n in self._native.fetch("fault_hits", 2, fault_id))
        return FaultReport(lost, corrupted, matched, hit)

    def cut_packets(self) -> defaultdict[int, list[CutPacket]]:
        """By the id of a `Down` fault."""
        found = defaultdict(list)
        for responder, (fault, entered, lost, recovered, period) in self._by_responder("cut_packets", 5):
            found[fault].append(
                CutPacket(responder, entered, bool(lost), None if recovered == NEVER else recovered, period)
            )
        return found

    def resends(self) -> defaultdict[Responder, dict[int, int]]:
        """How often each PSN has left its NIC again."""
        found: defaultdict[Responder, dict[int, int]] = defaultdict(dict)
        for responder, (psn, times) in self._by_responder("resends", 2):
            found[responder][psn] = times
        return found

    def _by_responder(self, table: str, columns: int) -> Iterator[tuple[Responder, list[int]]]:
        for row in self._native.table(table, 3 + columns):
            yield Responder(row[:2].tobytes(), int(row[2])), row[3:].tolist()


def _host_config(ports: int, address_bits: int, limits: PortLimits, capture: Path | None) -> HostConfig:
    check_range("ports", ports, 1, MAX_PORTS)
    check_range("address_bits", address_bits, 16, 64)
    for name, value in vars(limits).items():
        check_range(name, value, 1, 1 << 48)
    # The file is opened anew for each write, by when the working directory may be another.
    path = os.fsencode(capture.absolute()) if capture else None
    return HostConfig(
        ports, address_bits, limits.room_bytes, limits.control_bytes, limits.receive_bytes, path
    )
