"""Runs `async` host programs in simulated time. The C++ loop says whose turn it is."""

import ctypes
import heapq
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import count
from typing import Any

from mrclab.errors import LabError
from mrclab.kernel.device import NicHost, SimDevice
from mrclab.kernel.native import Native, Pause

Programs = Mapping[NicHost, Coroutine[Any, Any, Any]]
Progress = Callable[[int, int], None]
"""Called with the time in picoseconds and the bytes placed in all sinks."""
Follower = Callable[[int], int | None]
"""Brings something outside the kernel to its state at a time, and returns when that next changes.

The time is that of the kernel's next event, so that the changes in an idle stretch cost nothing.
"""

_SLICE_NS = 100_000_000
"""Wall-clock time between two chances for the progress bar and for Ctrl-C."""


class Ending(Enum):
    DONE = Pause.DONE
    """Every program has returned."""
    STOP_TIME = Pause.LIMIT
    QUIET = Pause.QUIET
    """Programs are waiting, but nothing can ever happen again."""


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    results: dict[NicHost, Any]
    """What the programs returned. One that did not finish has no entry."""


class Scheduler:
    def __init__(self, native: Native) -> None:
        self.unflushed: set[SimDevice] = set()
        self.results: dict[NicHost, Any] = {}
        self._native = native
        self._running: dict[int, tuple[NicHost, Coroutine[Any, Any, Any]]] = {}
        self._fresh: set[int] = set()
        self._pause = Pause()
        self._calls: list[tuple[int, int, Follower]] = []
        self._order = count()

    @property
    def running(self) -> int:
        return len(self._running)

    def start(self, programs: Programs) -> None:
        for host in programs:
            if host.native is not self._native or host.index in self._running:
                raise LabError(f"Host {host.index} belongs to another kernel, or runs a program already")
        for host, program in programs.items():
            self._native.call("start_program", host.index)
            self._running[host.index] = host, program
            self._fresh.add(host.index)
            self.results.pop(host, None)

    def follow(self, time_ps: int, follower: Follower) -> None:
        heapq.heappush(self._calls, (time_ps, next(self._order), follower))

    def advance(self, limit_ps: int, until_done: bool, progress: Progress | None) -> Ending:
        while self._calls and self._calls[0][0] < limit_ps:
            if (ending := self._advance(self._calls[0][0], until_done, progress)) is not Ending.STOP_TIME:
                return ending
            time_ps, _, follower = heapq.heappop(self._calls)
            time_ps = max(time_ps, min(self._native.call("next_due"), limit_ps - 1))
            if (change_ps := follower(time_ps)) is not None:
                self.follow(change_ps, follower)
        return self._advance(limit_ps, until_done, progress)

    def _advance(self, limit_ps: int, until_done: bool, progress: Progress | None) -> Ending:
        pause, pointer = self._pause, ctypes.byref(self._pause)
        report_at = time.monotonic_ns() + _SLICE_NS
        try:
            self._flush()
            while True:
                self._native.call("run", limit_ps, until_done, _SLICE_NS, pointer)
                ended = pause.reason not in (Pause.RESUME, Pause.SLICE)
                if pause.reason == Pause.RESUME:
                    self._resume(pause.host, pause.value)
                if progress and (ended or time.monotonic_ns() >= report_at):
                    progress(pause.time, self._native.call("bytes_placed"))
                    report_at = time.monotonic_ns() + _SLICE_NS
                if ended:
                    return Ending(pause.reason)
        except BaseException:
            self.cancel()
            raise

    def cancel(self) -> None:
        """End the programs that have not returned. What they had already posted still takes effect."""
        programs = [program for _, program in self._running.values()]
        for index in list(self._running):
            self._end(index)
        for program in programs:
            program.close()

    def _resume(self, index: int, value: int) -> None:
        host, program = self._running[index]
        fresh = index in self._fresh
        self._fresh.discard(index)
        try:
            awaited = program.send(None if fresh else value)
        except StopIteration as stop:
            self._flush()
            self.results[host] = stop.value
            self._end(index)
        else:
            self._flush()
            if awaited is not host.device:
                raise LabError(f"The program of host {index} awaited {awaited!r}, and not its own device")

    def _end(self, index: int) -> None:
        del self._running[index]
        self._native.call("end_program", index)

    def _flush(self) -> None:
        while self.unflushed:
            self.unflushed.pop().flush()
