"""Entries whose ranks follow a script: what they do, and which of them need to be connected."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mrc_host.collectives import Algorithm, Collective
from mrc_host.fabric.topology import LeafSpine
from mrclab.errors import InputError
from mrclab.scenario.fields import Given
from mrclab.scenario.graphs.script import Script
from mrclab.scenario.invalid import Invalid, within
from mrclab.scenario.patterns import Pair, find_hosts
from mrclab.scenario.phases import Layout, Phase, layout_of, phases_of, ranks_of
from mrclab.scenario.schema.traces import Outline
from mrclab.scenario.schema.traffic import TrafficEntry
from mrclab.scenario.schema.training import Pass
from mrclab.scenario.servers import Servers
from mrclab.scenario.steps import Listed, Steps, call_of
from mrclab.scenario.traces.files import MAX_NODE_BYTES
from mrclab.scenario.traces.trace import Trace

MAX_LINKS = 250_000


@dataclass(frozen=True, kw_only=True)
class Team:
    """Ranks that have a communicator together. Within it, each is known by its position in `ranks`."""

    name: str | None
    """As calls have it. The team without one carries the sends."""
    ranks: tuple[int, ...]
    links: tuple[Pair, ...]
    """Each two that exchange data, once."""
    servers: tuple[tuple[int, ...], ...] = ()

    @property
    def members(self) -> Sequence[int]:
        """The ranks that need the communicator."""
        return self.ranks if self.name is not None else sorted({rank for link in self.links for rank in link})


@dataclass(frozen=True, kw_only=True)
class Training:
    """Or a lone collective."""

    phases: tuple[Phase, ...]
    layout: Layout
    steps: int

    @cached_property
    def _made(self) -> Steps:
        return Steps(self.phases, self.layout, self.steps)

    @property
    def script(self) -> Script:
        return self._made.script

    @property
    def listed(self) -> Sequence[Listed]:
        return self._made.listed

    @property
    def compute_ps(self) -> int:
        """Of a step, at each rank."""
        return sum(self.layout.times(each) * each.compute_ps for each in self.phases)

    @property
    def largest_bytes(self) -> int:
        return max(self.layout.activation_bytes, *(each.size_bytes for each in self.phases))

    @property
    def outstanding_bytes(self) -> int:
        """The most that a rank may have started at one time, roughly."""
        layout = self.layout
        return (
            sum(layout.times(each) * each.size_bytes for each in self.phases)
            + layout.microbatches * layout.activation_bytes
        )

    @property
    def moved_bytes(self) -> int:
        """The payload that its ranks receive, in all."""
        layout, passes = self.layout, len({each.in_pass for each in self.phases} & {*Pass})
        moved = (
            passes * layout.microbatches * (layout.stages - 1) * layout.stage_ranks * layout.activation_bytes
        )
        for phase in (each for each in self.phases if each.collective):
            ranks = layout.group_ranks(phase.over)
            groups = layout.stages * layout.stage_ranks // ranks
            moved += layout.times(phase) * groups * call_of(phase).moved_bytes(phase.size_bytes, ranks)
        return self.steps * moved


@dataclass(frozen=True, kw_only=True)
class Replay:
    trace: Trace
    outline: Outline
    size_scale: float
    time_scale: float

    @property
    def script(self) -> Script:
        """Only this needs the trace's files."""
        try:
            script, outline = self.trace.read()
        except Invalid as error:
            raise InputError(f"{self.trace.path}: {error}") from None
        if outline.digest != self.outline.digest:
            raise InputError(f"{self.trace.path}: the trace has changed since the scenario was read")
        return script

    @property
    def listed(self) -> Sequence[Listed]:
        return ()

    @property
    def largest_bytes(self) -> int:
        return round(self.outline.largest * self.size_scale)

    @property
    def outstanding_bytes(self) -> int:
        return max(1, self.largest_bytes, self.moved_bytes // self.outline.ranks)

    @property
    def moved_bytes(self) -> int:
        return round(self.outline.bytes * self.size_scale)


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """A job, as far as it is known before the NIC has been chosen."""

    hosts: tuple[int, ...]
    """By rank."""
    work: Training | Replay
    teams: tuple[Team, ...]
    servers: Servers

    def connected(self, team: Team) -> list[Pair]:
        """The hosts that need QPs between them for that team."""
        pairs = ((self.hosts[team.ranks[one]], self.hosts[team.ranks[other]]) for one, other in team.links)
        return [each for each in pairs if not self.servers.joins(*each)]


def assignment_of(entry: TrafficEntry[Given], topology: LeafSpine, servers: Servers) -> Assignment:
    work: Training | Replay
    if entry.trace:
        hosts, work = _replay(entry, topology)
        wanted = _groups_of_trace(work)
        pairs: Iterable[Pair] = work.outline.pairs
    else:
        hosts = tuple(ranks_of(entry, topology))
        layout = layout_of(entry, len(hosts))
        work = Training(phases=phases_of(entry, layout, topology), layout=layout, steps=entry.count)
        wanted = _groups_of_training(work)
        pairs = ((rank, rank + layout.stage_ranks) for rank in range(len(hosts) - layout.stage_ranks))

    teams = [Team(name=None, ranks=tuple(range(len(hosts))), links=tuple(pairs))]
    room = MAX_LINKS - len(teams[0].links)
    for name, ranks, kinds in wanted:
        divided = _divided(servers, [hosts[each] for each in ranks], kinds)
        links: list[Pair] = []
        for rank in range(len(ranks)):
            peers = {peer for kind, how in kinds for peer in kind.peers(rank, len(ranks), how, divided)}
            links += [(rank, peer) for peer in sorted(peers) if peer > rank]
            if len(links) > room:
                break
        teams.append(Team(name=name, ranks=ranks, links=tuple(links), servers=divided))
        if (room := room - len(links)) < 0:
            break
    if room < 0:
        raise Invalid(f"an entry can connect at most {MAX_LINKS:,} pairs of ranks", "ranks")
    return Assignment(hosts=hosts, work=work, teams=tuple(teams), servers=servers)


_Kinds = Collection[tuple[Collective, Algorithm]]
_Wanted = Iterator[tuple[str, tuple[int, ...], _Kinds]]


def _groups_of_training(work: Training) -> _Wanted:
    for over in dict.fromkeys(each.over for each in work.phases if each.collective):
        own = [each for each in work.phases if each.over == over and each.collective]
        kinds = {(call_of(each).like, each.algorithm) for each in own}
        yield from ((call_of(own[0]).team, ranks, kinds) for ranks in work.layout.groups(over))


def _groups_of_trace(work: Replay) -> _Wanted:
    for group in work.outline.groups:
        yield group.name, group.ranks, [(each, work.trace.algorithm) for each in group.collectives]


def _divided(servers: Servers, hosts: Sequence[int], kinds: _Kinds) -> tuple[tuple[int, ...], ...]:
    if (Collective.ALL_REDUCE, Algorithm.HIERARCHICAL) not in kinds:
        return ()
    if servers.gpus == 1 and not servers.interconnect:
        raise Invalid("a hierarchical all-reduce needs servers: give 'interconnect', or 'fabric.rails'")
    divided = servers.divide(hosts)
    if len(fewest := min(divided, key=len)) < len(most := max(divided, key=len)):
        raise Invalid(
            f"a hierarchical all-reduce needs equally many ranks in each server, but that of "
            f"h{hosts[most[0]]} has {len(most)}, and that of h{hosts[fewest[0]]} has {len(fewest)}"
        )
    return divided


def _replay(entry: TrafficEntry[Given], topology: LeafSpine) -> tuple[tuple[int, ...], Replay]:
    hosts = find_hosts(topology, entry.ranks, "ranks")
    trace = Trace(
        path=Path(entry.trace or "").absolute(),
        hosts=len(hosts),
        groups=entry.groups or (),
        algorithm=entry.algorithm or Algorithm.RING,
        tflops=entry.tflops,
    )
    with within("trace"):
        outline = entry.outline or trace.read()[1]
    if entry.ranks and outline.ranks != len(hosts):
        raise Invalid(f"it lists {len(hosts):,} host(s), but the trace has {outline.ranks:,} ranks", "ranks")
    if outline.ranks > len(hosts):
        raise Invalid(f"it has {outline.ranks:,} ranks, but the fabric has {len(hosts):,} hosts", "trace")
    named = (*(rank for each in outline.groups for rank in each.ranks), *map(max, outline.pairs))
    if max(named, default=0) >= outline.ranks:
        raise Invalid("it does not fit itself: delete this key", "outline")
    replay = Replay(trace=trace, outline=outline, size_scale=entry.size_scale, time_scale=entry.time_scale)
    if replay.largest_bytes > MAX_NODE_BYTES:
        raise Invalid(f"a node can move at most {MAX_NODE_BYTES >> 30}GiB; see 'size_scale'", "trace")
    return tuple(hosts[: outline.ranks]), replay
