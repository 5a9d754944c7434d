"""What has become of a job, and what its ranks would exchange out of band."""

from array import array
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from mrc_host.collectives import Card
from mrclab.experiment.agenda import Gate
from mrclab.experiment.reference import Reference
from mrclab.scenario import Job, QueuePair, Replay, Team
from mrclab.scenario.steps import Listed


@dataclass(eq=False)
class Operation:
    """A row of the results' collectives. Times are the kernel's."""

    id: str
    listed: Listed
    ranks: int = 0
    """That take part, in all its groups."""
    reference: Reference | None = None
    """Only while it is under way: the arrays are large."""
    started_ns: int | None = None
    finished_ns: int | None = None
    """At the last rank so far."""
    finished: int = 0
    """Ranks."""
    wrong: dict[int, int] = field(default_factory=dict)
    """Elements, for each host that has such."""

    @property
    def ended_ns(self) -> int | None:
        return self.finished_ns if self.finished == self.ranks else None


class Envelope(NamedTuple):
    source: int
    node: int
    """The send."""


@dataclass(eq=False)
class Meeting:
    """Of a team. Its ranks are known by their positions."""

    team: Team
    number: int
    hosts: list[int]
    peers: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    pairs: dict[tuple[frozenset[int], int], QueuePair] = field(default_factory=dict)
    """By their hosts, and their part."""
    cards: dict[int, Card] = field(default_factory=dict)


class Busy:
    """The spells in which at least one of something is under way."""

    def __init__(self) -> None:
        self.edges_ns = array("q")
        """Starts and ends, in turn."""
        self._count = 0

    def change(self, by: int, now_ns: int) -> None:
        self._count += by
        if self._count == max(by, 0):
            self.edges_ns.append(now_ns)

    @property
    def total_ns(self) -> int:
        """Of those that have ended."""
        return sum(end - start for start, end in zip(self.edges_ns[::2], self.edges_ns[1::2], strict=False))


class JobRun:
    def __init__(self, job: Job, seed: int) -> None:
        self.job, self.seed, self.script = job, seed, job.work.script
        self.size_scale = job.work.size_scale if isinstance(job.work, Replay) else 1.0
        self.time_scale = job.work.time_scale if isinstance(job.work, Replay) else 1.0
        self.gate: Gate | None = None
        self.awaited_by: list[Gate] = []
        self.memberships: list[list[tuple[Meeting, int]]] = [[] for _ in job.hosts]
        """Each rank's teams, with its position in them."""
        self._meet()
        self.envelopes: defaultdict[int, deque[Envelope]] = defaultdict(deque)
        """By the rank that they go to. It looks at them when their first bytes wake it."""
        self.operations = [Operation(job.id_of(each), each) for each in job.work.listed]
        for role in self.script.roles:
            for row in role.rows.values():
                self.operations[row].ranks += 1

        self.started_ns: int | None = None
        self.step_ends_ns: defaultdict[int, list[int]] = defaultdict(list)
        """Of the ranks that have got so far."""
        self.ends_ns: list[int] = []
        """Of the ranks that have done all."""
        self.under_way: list[dict[int, int]] = [{} for _ in job.hosts]
        """Each rank's nodes, with their starts."""
        self.computing = [Busy() for _ in job.hosts]
        self.sending = Busy()
        self.spans = array("q")
        """Five numbers for each node that has ended: its host, name, kind, start and end."""
        self.failure: str | None = None
        self.corruption: str | None = None
        self.placed_bytes = 0
        self.last_placed_ns: int | None = None
        self.retransmits = 0

    def size_of(self, rank: int, node: int) -> int:
        """A write of no bytes is a credit to the collectives, so a message has at least one."""
        return max(1, round(self.script.roles[rank].amounts[node] * self.size_scale))

    def _meet(self) -> None:
        job, pairs = self.job, iter(self.job.queue_pairs)
        for number, team in enumerate(job.teams):
            meeting = Meeting(team, number, [job.hosts[rank] for rank in team.ranks])
            for one, other in team.links:
                meeting.peers[one].append(other)
                meeting.peers[other].append(one)
            for hosts in job.connected(team):
                meeting.pairs |= {(frozenset(hosts), part): next(pairs) for part in range(job.group.qps)}
            positions = {rank: position for position, rank in enumerate(team.ranks)}
            for rank in team.members:
                self.memberships[rank].append((meeting, positions[rank]))
