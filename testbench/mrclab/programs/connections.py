"""The connections that programs make. Unlike those of flows, they are not known before the run."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from mrclab.scenario import Program, QueuePair, Scenario
from mrclab.scenario.programs import pair_of


class End(NamedTuple):
    host: int
    qp: int


class Connection(NamedTuple):
    position: int
    """It follows the scenario's own `queue_pairs`."""
    pair: QueuePair
    ends: tuple[End, End]
    """That of the pair's source, which was the first to be ready, and that of its destination."""


class Connections:
    def __init__(self, scenario: Scenario) -> None:
        self.on_new: Callable[[Connection], None] = lambda connection: None
        self.on_open: Callable[[Connection, int, int], None] = lambda connection, side, context: None
        """Told which end of one the NIC has just opened, and in which peer context."""
        self._first = len(scenario.queue_pairs())
        pairs = scenario.queue_pairs() if scenario.programs() else ()
        self._between = Counter(frozenset((each.source, each.destination)) for each in pairs)
        self._by_ends: dict[frozenset[End], Connection] = {}

    @property
    def all(self) -> list[Connection]:
        return list(self._by_ends.values())

    def between(self, program: Program, own: End, peer: End) -> Connection:
        """Both ends get the same one."""
        if (key := frozenset((own, peer))) not in self._by_ends:
            hosts = frozenset((own.host, peer.host))
            pair = pair_of(program, own.host, peer.host, self._between[hosts])
            self._by_ends[key] = Connection(self._first + len(self._by_ends), pair, (own, peer))
            self._between[hosts] += 1
            self.on_new(self._by_ends[key])
        return self._by_ends[key]

    def opened(self, connection: Connection, own: End, context: int | None) -> None:
        assert context is not None
        self.on_open(connection, connection.ends.index(own), context)
