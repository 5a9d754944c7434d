"""Entries that run collectives. A lone collective is a job whose step has one phase, and no compute."""

from collections.abc import Sequence
from dataclasses import dataclass

from mrc_host.collectives import Algorithm, Collective
from mrc_host.fabric.topology import LeafSpine
from mrclab.scenario.fields import Given
from mrclab.scenario.invalid import Invalid, KeyPath, within
from mrclab.scenario.names import find_host
from mrclab.scenario.patterns import Pair, find_hosts
from mrclab.scenario.schema.traffic import PhaseEntry, TrafficEntry
from mrclab.scenario.units import format_size

ELEMENT_BYTES = 4
"""Arrays are of float32."""
MAX_COLLECTIVES = 10_000
MAX_ARRAY_BYTES = 8 << 30
"""Of one step, at all ranks together. Unlike the buffers of flows, they take this machine's memory."""
MAX_LINKS = 250_000

IN_BLOCKS = (Collective.REDUCE_SCATTER, Collective.ALL_GATHER, Collective.ALL_TO_ALL)


@dataclass(frozen=True, kw_only=True)
class Phase:
    """The GPU computes, and then starts a collective, if there is one."""

    compute_ps: int
    collective: Collective | None
    size_bytes: int
    """Of the whole array, as nccl-tests counts."""
    algorithm: Algorithm
    root: int
    """A rank."""
    blocking: bool


def ranks_of(entry: TrafficEntry[Given], topology: LeafSpine) -> Sequence[int]:
    hosts = find_hosts(topology, entry.ranks, "ranks")
    if len(hosts) < 2:
        raise Invalid("list at least two hosts, such as [h0, h1]; without 'ranks' all take part", "ranks")
    return hosts


def phases_of(entry: TrafficEntry[Given], topology: LeafSpine) -> tuple[Phase, ...]:
    """Those of one step."""
    hosts = ranks_of(entry, topology)
    phases: list[Phase] = []
    if entry.phases is None:
        keys = {key: getattr(entry, key) for key in ("collective", "size_bytes", "algorithm", "root")}
        phases.append(_phase(PhaseEntry.model_construct(**keys), hosts, topology))
    for index, each in enumerate(entry.phases or ()):
        with within("phases", index):
            phases += [_phase(each, hosts, topology)] * each.repeat
        if len(phases) > MAX_COLLECTIVES:
            break
    if not any(phase.collective for phase in phases):
        raise Invalid("a step needs at least one phase with a 'collective'", "phases")
    if len(phases) * entry.count > MAX_COLLECTIVES:
        raise Invalid(f"an entry can have at most {MAX_COLLECTIVES:,} collectives and phases in all")
    if (total := len(hosts) * sum(phase.size_bytes for phase in phases)) > MAX_ARRAY_BYTES:
        raise Invalid(
            f"the arrays of {len(hosts):,} ranks come to {total / 2**30:,.1f}GiB, and the limit is "
            f"{format_size(MAX_ARRAY_BYTES)}: they are held in this machine's memory",
            "size" if entry.phases is None else "phases",
        )
    return tuple(phases)


def refuse_empty_collectives(entry: TrafficEntry[Given], topology: LeafSpine) -> None:
    """One would be called verified without having moved a byte."""
    if not entry.is_job:
        return
    ranks = len(ranks_of(entry, topology))
    phases: list[tuple[KeyPath, TrafficEntry[Given] | PhaseEntry]] = [((), entry)]
    phases += [(("phases", index), each) for index, each in enumerate(entry.phases or ())]
    for path, each in phases:
        if each.collective and (each.size_bytes or 0) < (least := _unit_bytes(each.collective, ranks)):
            whom = f" for each of {ranks:,} ranks" if each.collective in IN_BLOCKS else ""
            raise Invalid(
                f"{each.collective} needs at least {least:,} bytes, one float32{whom}, not {each.size_bytes}",
                *path,
                "size",
            )


def _unit_bytes(collective: Collective | None, ranks: int) -> int:
    return ELEMENT_BYTES * (ranks if collective in IN_BLOCKS else 1)


def links_of(entry: TrafficEntry[Given], topology: LeafSpine) -> list[Pair]:
    """The hosts that need QPs between them, each two once."""
    hosts = ranks_of(entry, topology)
    kinds = {(phase.collective, phase.algorithm) for phase in phases_of(entry, topology)}
    links = []
    for rank, host in enumerate(hosts):
        peers = {peer for kind, how in kinds if kind for peer in kind.peers(rank, len(hosts), how)}
        links += [(host, hosts[peer]) for peer in sorted(peers) if peer > rank]
        if len(links) > MAX_LINKS:
            raise Invalid(f"an entry can connect at most {MAX_LINKS:,} pairs of ranks", "ranks")
    return links


def _phase(entry: PhaseEntry, hosts: Sequence[int], topology: LeafSpine) -> Phase:
    collective = entry.collective
    for key, value, takers in (
        ("size", entry.size_bytes, tuple(Collective)),
        ("blocking", entry.blocking, tuple(Collective)),
        ("algorithm", entry.algorithm, (Collective.ALL_REDUCE,)),
        ("root", entry.root, (Collective.BROADCAST,)),
    ):
        if value is not None and collective not in takers:
            raise Invalid(f"{collective or 'a phase without a collective'} takes no '{key}'", key)
    if collective and entry.size_bytes is None:
        raise Invalid("a collective needs 'size'")
    with within("root"):
        root = hosts[0] if entry.root is None else find_host(topology, entry.root)
        if root not in hosts:
            raise Invalid(f"h{root} is not among the ranks")
    unit = _unit_bytes(collective, len(hosts))
    return Phase(
        compute_ps=entry.compute_ps,
        collective=collective,
        size_bytes=(entry.size_bytes or 0) // unit * unit,
        algorithm=entry.algorithm or Algorithm.RING,
        root=hosts.index(root),
        blocking=bool(entry.blocking),
    )
