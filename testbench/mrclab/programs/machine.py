"""A host, as its programs share it, and the world of all hosts that have programs."""

import errno
import heapq
from collections.abc import Awaitable, Callable, Hashable, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv6Address
from typing import Any

from mrc_host.addressing import EvSet
from mrc_host.collectives import Communicator, Pipeline
from mrc_host.control import EvEvent, EvProfile
from mrc_host.verbs import (
    AsyncEvent,
    CompletionQueue,
    Context,
    ProtectionDomain,
    QpAttributes,
    WorkCompletion,
)
from mrclab.kernel import NicHost
from mrclab.programs.calls import Refusal
from mrclab.programs.connections import Connections
from mrclab.scenario import Group, Scenario

COMPLETIONS = 1 << 20
"""Entries of the host's one completion queue that are for programs. Their own queues are in software."""
_EVENT_PERIOD_NS = 10_000


class World:
    """Hosts' software runs in the order of simulated time, so one may look at what another has left here."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.connections = Connections(scenario)
        self.machines: dict[int, Machine] = {}
        self.latency_ns = -(-max(scenario.base_rtt_ps // 2, scenario.host.reaction_ps) // 1000)
        """Of whatever travels out of band."""
        self.board: dict[Hashable, Any] = {}
        """Where listening sockets and ranks' cards are found."""
        self.achievements = 0
        """It rises while programs get somewhere."""
        self.meanwhile: Callable[[], None] = lambda: None
        """Called now and then while a program computes."""
        self.notes: dict[str, None] = {}

    @cached_property
    def gids(self) -> list[IPv6Address]:
        addresses = map(self.scenario.plan.address, range(self.scenario.topology.hosts))
        return [
            each if isinstance(each, IPv6Address) else IPv6Address(f"::ffff:{each}") for each in addresses
        ]

    @cached_property
    def _hosts(self) -> dict[bytes, int]:
        return {gid.packed: host for host, gid in enumerate(self.gids)}

    def host_of(self, gid: bytes) -> int:
        if gid not in self._hosts:
            raise Refusal(errno.ENETUNREACH, f"no host has the GID {IPv6Address(gid)}")
        return self._hosts[gid]

    def tell(self, host: int, now_ns: int) -> int:
        """Wake a host when news that leaves now gets there. Returns that time."""
        arrival_ns = now_ns + self.latency_ns
        if machine := self.machines.get(host):
            machine.wake_at(arrival_ns)
        return arrival_ns


@dataclass(frozen=True)
class Services:
    """What programs share with their host's other traffic."""

    context: Context
    cq: CompletionQueue
    handlers: MutableMapping[int, Callable[[WorkCompletion], Any]]
    """By QP number."""
    poll: Callable[[int], Awaitable[None]]
    """Hands out completions now. Those of that QP are the driver's own, and have no interrupt."""
    domain: Callable[[Group], ProtectionDomain]
    communicator: Callable[[Group, Hashable, Sequence[int], Sequence[int], Pipeline], Communicator]
    """From a name for it, its ranks' hosts, and this rank's peers."""
    adopt: Callable[[int, QpAttributes], QpAttributes]
    """Puts a QP to that peer within reach of the scenario's actions."""
    profile: Callable[[int, EvSet], EvProfile]
    """By which `adopt` does so."""
    profiles: Callable[[], list[EvProfile]]
    """All that have been asked for."""


@dataclass(eq=False)
class Machine:
    """Times are the scenario's, in nanoseconds."""

    number: int
    host: NicHost
    world: World
    services: Services
    origin_ns: int = 0
    running: int = 0
    """Programs that have yet to end."""
    free_completions: int = COMPLETIONS
    listeners: list[Callable[[AsyncEvent | EvEvent], None]] = field(default_factory=list)
    _wakes: list[int] = field(default_factory=list)
    _active_ns: int = 0
    _looked_ns: int = -_EVENT_PERIOD_NS

    @property
    def now_ns(self) -> int:
        return self.host.device.now_ns - self.origin_ns

    def wake_at(self, time_ns: int) -> None:
        heapq.heappush(self._wakes, time_ns)
        self.host.rouse(self.origin_ns + time_ns)

    def next_wake_ns(self, served_ns: int) -> int | None:
        """After the time at which all its programs were last looked at."""
        while self._wakes and self._wakes[0] <= served_ns:
            heapq.heappop(self._wakes)
        return self._wakes[0] if self._wakes else None

    def achieve(self) -> None:
        self.world.achievements += 1
        self._active_ns = self.now_ns

    def reserve_completions(self, count: int) -> None:
        if count > self.free_completions:
            raise Refusal(errno.ENOMEM, f"the QPs of a host's programs hold {COMPLETIONS:,} requests in all")
        self.free_completions -= count

    async def collect_events(self, *, at_once: bool = False) -> int:
        """Returns when to ask again. An interrupt for events could not be told from one for a completion."""

        def due_ns() -> int:
            return self._looked_ns + max(_EVENT_PERIOD_NS, (self._looked_ns - self._active_ns) // 8)

        if at_once or self.now_ns >= due_ns():
            context = self.services.context
            for event in [*await context.poll_async_events(), *await context.controller.poll_ev_events()]:
                for listener in self.listeners:
                    listener(event)
            self._looked_ns = self.now_ns
        return due_ns()
