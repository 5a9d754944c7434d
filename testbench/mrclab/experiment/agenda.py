"""What a host's software has yet to do, and when: at a time, or once other traffic has ended."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

Action = Callable[[], None]


class Gate:
    """Holds back a group until what it waits for has ended, or too much of it has failed.

    News from another host travels out of band, and takes `notice_ns`.
    """

    def __init__(self, not_before_ns: int, notice_ns: int, enough: int | None = None) -> None:
        """It opens when all have ended well, or `enough` of them."""
        self.not_before_ns = not_before_ns
        """From the scenario's time 0."""
        self.notice_ns = notice_ns
        self.hosts: set[int] = set()
        """Those that have something to tell."""
        self.failed: str | None = None
        """The id of what it waited for in vain."""
        self._enough = enough
        self._expected = self._succeeded = self._failures = 0
        self._told_ns: dict[int, int] = {}
        self._waiting: list[tuple[int, Callable[[int], None]]] = []

    @property
    def settled(self) -> bool:
        return self.failed is not None or self._succeeded == self._needed

    @property
    def _needed(self) -> int:
        return self._enough or self._expected

    def expect(self, host: int) -> None:
        self._expected += 1
        self.hosts.add(host)

    def subscribe(self, host: int, told: Callable[[int], None]) -> None:
        """`told` gets the time at which that host learns that the gate has settled."""
        self._waiting.append((host, told))

    def tell(self, host: int, now_ns: int, failed: str | None = None) -> None:
        if self.settled:
            return
        if failed is None:
            self._succeeded += 1
        else:
            self._failures += 1
            if self._expected - self._failures >= self._needed:
                return
        self._told_ns[host] = now_ns
        self.failed = failed
        if self.settled:
            last = heapq.nlargest(2, self._told_ns.items(), key=lambda told: told[1])
            for waiter, told in self._waiting:
                told(max(ns + (teller != waiter) * self.notice_ns for teller, ns in last))


@dataclass
class Horizon:
    """The latest time for which any host has planned something. Until then, silence is no stall."""

    ns: int = 0


class Agenda:
    def __init__(
        self, host: int, origin_ns: int, horizon: Horizon, rouse: Callable[[int], None] | None
    ) -> None:
        """With `rouse`, another host can end this one's wait at a given time."""
        self._rouse = rouse
        self._horizon = horizon
        self._host = host
        self.origin_ns = origin_ns
        self._order = count()
        self._timers: list[tuple[int, int, Action]] = []
        self._distant: list[tuple[int, int, Gate]] = []

    def at(self, time_ns: int, action: Action) -> None:
        """Actions for the same time run in the order of these calls."""
        heapq.heappush(self._timers, (time_ns, next(self._order), action))
        self._horizon.ns = max(self._horizon.ns, time_ns)

    def after(self, gate: Gate | None, opened: Callable[[int], None], failed: Action) -> None:
        """`opened` gets the time from which the group's own times count. Call it before time 0."""
        if gate is None:
            opened(self.origin_ns)
            return

        def told(time_ns: int) -> None:
            self.at(time_ns, failed if gate.failed else lambda: opened(time_ns))
            if self._rouse and gate.hosts != {self._host}:
                self._rouse(time_ns)

        gate.subscribe(self._host, told)
        if not self._rouse and gate.hosts != {self._host}:
            heapq.heappush(self._distant, (self.origin_ns + gate.not_before_ns, next(self._order), gate))

    def run_due(self, now_ns: int) -> None:
        while self._timers and self._timers[0][0] <= now_ns:
            heapq.heappop(self._timers)[2]()

    def deadline_ns(self, now_ns: int) -> int | None:
        deadlines = [self._timers[0][0]] if self._timers else []
        while self._distant and self._distant[0][2].settled:
            heapq.heappop(self._distant)
        if self._distant:
            # Only its own NIC can wake this host. So it looks in as often as news takes, and is never late.
            not_before_ns, _, gate = self._distant[0]
            deadlines.append(max(now_ns, not_before_ns) + gate.notice_ns)
        return min(deadlines, default=None)


def whole_ns(time_ps: int) -> int:
    return -(-time_ps // 1000)
