"""The phases of a step, and how a job's ranks share the work. A lone collective is a step of one phase."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from mrc_host.collectives import Algorithm, Collective
from mrc_host.fabric.topology import LeafSpine
from mrclab.scenario.fields import Given
from mrclab.scenario.graphs.calls import ELEMENT_BYTES
from mrclab.scenario.invalid import Invalid, KeyPath, within
from mrclab.scenario.names import find_host
from mrclab.scenario.patterns import find_hosts
from mrclab.scenario.schema.traffic import TrafficEntry
from mrclab.scenario.schema.training import Dimension, Pass, PhaseEntry, Schedule
from mrclab.scenario.units import format_size

MAX_PHASES = 10_000
"""That one rank goes through."""
MAX_STAGE_PHASES = 250_000
"""At all stages of a pipeline together."""
MAX_ARRAY_BYTES = 8 << 30
"""Of a lone collective, at all ranks together. Unlike all other payload, they take this machine's memory."""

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
    over: tuple[Dimension, ...]
    """The ranks of one collective differ only in these."""
    in_pass: Pass | None
    """It then comes once for each microbatch."""
    weights: tuple[float, ...]
    combines: bool


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Ranks count through the dimensions in their order, so that neighbours share a tensor."""

    degrees: tuple[int, ...]
    microbatches: int
    activation_bytes: int
    schedule: Schedule

    @property
    def stages(self) -> int:
        return self.degrees[-1]

    @property
    def stage_ranks(self) -> int:
        return math.prod(self.degrees[:-1])

    def group_ranks(self, over: Collection[Dimension]) -> int:
        return math.prod(degree for each, degree in zip(Dimension, self.degrees, strict=True) if each in over)

    def groups(self, over: Collection[Dimension]) -> list[tuple[int, ...]]:
        firsts, offsets, stride = [0], [0], 1
        for each, degree in zip(Dimension, self.degrees, strict=True):
            grown = offsets if each in over else firsts
            grown[:] = [index * stride + rank for index in range(degree) for rank in grown]
            stride *= degree
        return [tuple(first + offset for offset in offsets) for first in firsts]

    def times(self, phase: Phase) -> int:
        """In one step."""
        return self.microbatches if phase.in_pass else 1


def ranks_of(entry: TrafficEntry[Given], topology: LeafSpine) -> Sequence[int]:
    hosts = find_hosts(topology, entry.ranks, "ranks")
    if len(hosts) < 2:
        raise Invalid("list at least two hosts, such as [h0, h1]; without 'ranks' all take part", "ranks")
    return hosts


def layout_of(entry: TrafficEntry[Given], ranks: int) -> Layout:
    given: Mapping[str, int] = entry.parallel.given() if entry.parallel else {}
    product = math.prod(given.values())
    if ranks % product or ("data" in given and ranks != product):
        fit = "is not" if "data" in given else "does not divide"
        raise Invalid(
            f"the product of the degrees, {product:,}, {fit} the number of ranks, {ranks:,}", "parallel"
        )
    degrees = tuple(given.get(each, ranks // product if each is Dimension.DATA else 1) for each in Dimension)
    passes = {phase.in_pass for phase in entry.phases or ()}
    if Pass.FORWARD not in passes:
        if degrees[-1] > 1 or Pass.BACKWARD in passes:
            raise Invalid("a pipeline or a backward pass needs phases with 'pass: forward'", "phases")
        for key in {"microbatches", "activations", "schedule"}.intersection(entry.given_keys()):
            raise Invalid("has no effect unless phases have 'pass: forward'", key)
    if degrees[-1] > 1 and entry.activation_bytes is None:
        raise Invalid("a pipeline needs 'activations', the size that a rank sends to the next stage")
    return Layout(
        degrees=degrees,
        microbatches=entry.microbatches or degrees[-1],
        activation_bytes=entry.activation_bytes or 0,
        schedule=entry.schedule or Schedule.ONE_F_ONE_B,
    )


def phases_of(entry: TrafficEntry[Given], layout: Layout, topology: LeafSpine) -> tuple[Phase, ...]:
    """Those of one step."""
    hosts = ranks_of(entry, topology)
    phases: list[Phase] = []
    for path, each in _listed(entry):
        with within(*path):
            phases += [_phase(each, entry, layout, hosts, topology)] * each.repeat
        if len(phases) > MAX_PHASES:
            break
    if layout.stages == 1 and not any(phase.collective for phase in phases):
        raise Invalid("a step needs at least one phase with a 'collective', over two ranks or more", "phases")
    if (count := sum(map(layout.times, phases)) * entry.count) > MAX_PHASES:
        raise Invalid(f"an entry can have at most {MAX_PHASES:,} collectives and phases in all")
    if count * layout.stages > MAX_STAGE_PHASES:
        raise Invalid(f"the stages of a pipeline can have at most {MAX_STAGE_PHASES:,} phases together")
    turns = [each for each, _ in groupby(phase.in_pass for phase in phases)]
    if None in turns[1:-1] or [*filter(None, turns)] not in (
        [],
        [Pass.FORWARD],
        [*Pass],
    ):
        raise Invalid(
            "list the forward pass and then the backward pass, with no other phase among them", "phases"
        )
    if entry.phases is None and (total := len(hosts) * phases[0].size_bytes) > MAX_ARRAY_BYTES:
        raise Invalid(
            f"the arrays of {len(hosts):,} ranks come to {total / 2**30:,.1f}GiB, and the limit is "
            f"{format_size(MAX_ARRAY_BYTES)}: they are held in this machine's memory",
            "size",
        )
    return tuple(phases)


def refuse_empty_collectives(entry: TrafficEntry[Given], topology: LeafSpine) -> None:
    """One would be called verified without having moved a byte."""
    if not entry.is_job or entry.trace:
        return
    layout = layout_of(entry, len(ranks_of(entry, topology)))
    for path, each in _listed(entry):
        ranks = layout.group_ranks(each.over or [*Dimension])
        if each.collective and (each.size_bytes or 0) < (least := _unit_bytes(each.collective, ranks)):
            whom = f" for each of {ranks:,} ranks" if each.collective in IN_BLOCKS else ""
            raise Invalid(
                f"{each.collective} needs at least {least:,} bytes, one float32{whom}, not {each.size_bytes}",
                *path,
                "size",
            )


def _listed(entry: TrafficEntry[Given]) -> list[tuple[KeyPath, PhaseEntry]]:
    if entry.phases is not None:
        return [(("phases", index), each) for index, each in enumerate(entry.phases)]
    keys = {key: getattr(entry, key) for key in ("collective", "size_bytes", "algorithm", "root")}
    return [((), PhaseEntry.model_construct(**keys))]


def _unit_bytes(collective: Collective | None, ranks: int) -> int:
    return ELEMENT_BYTES * (ranks if collective in IN_BLOCKS else 1)


def _phase(
    entry: PhaseEntry, job: TrafficEntry[Given], layout: Layout, hosts: Sequence[int], topology: LeafSpine
) -> Phase:
    collective = entry.collective
    for key, value, takers in (
        ("size", entry.size_bytes, tuple(Collective)),
        ("blocking", entry.blocking, tuple(Collective)),
        ("over", entry.over, tuple(Collective)),
        ("algorithm", entry.algorithm, (Collective.ALL_REDUCE,)),
        ("root", entry.root, (Collective.BROADCAST,)),
        ("weights", entry.weights, (Collective.ALL_TO_ALL,)),
        ("combine", entry.combine, (Collective.ALL_TO_ALL,)),
    ):
        if value is not None and collective not in takers:
            raise Invalid(f"{collective or 'a phase without a collective'} takes no '{key}'", key)
    if collective and entry.size_bytes is None:
        raise Invalid("a collective needs 'size'")
    over = _dimensions(entry, job, layout)
    ranks, weights = layout.group_ranks(over), entry.weights or ()
    if len(weights) > ranks > 1:
        raise Invalid(f"it has {len(weights):,} weights for a group of {ranks:,} ranks", "weights")
    weights += (1,) * (ranks - len(weights)) * bool(weights)
    if weights and not any(weights):
        raise Invalid("at least one must be above 0", "weights")
    with within("root"):
        root = hosts[0] if entry.root is None else find_host(topology, entry.root)
        if root not in hosts:
            raise Invalid(f"h{root} is not among the ranks")
    unit = _unit_bytes(collective, ranks)
    return Phase(
        compute_ps=entry.compute_ps,
        collective=collective if ranks > 1 else None,  # so that a sweep can take a degree down to 1
        size_bytes=(entry.size_bytes or 0) // unit * unit,
        algorithm=entry.algorithm or Algorithm.RING,
        root=hosts.index(root),
        blocking=bool(entry.blocking),
        over=over,
        in_pass=entry.in_pass,
        weights=weights,
        combines=bool(entry.combine),
    )


def _dimensions(entry: PhaseEntry, job: TrafficEntry[Given], layout: Layout) -> tuple[Dimension, ...]:
    if job.parallel is None:
        if entry.over:
            raise Invalid("the entry needs 'parallel', which gives the degree of each dimension", "over")
        return tuple(Dimension)
    if entry.collective and not entry.over:
        raise Invalid(f"with 'parallel', a collective needs 'over': some of {', '.join(Dimension)}")
    if entry.root:
        raise Invalid("with 'parallel', a broadcast starts from the first rank of each group", "root")
    if entry.in_pass and Dimension.PIPELINE in (entry.over or ()) and layout.stages > 1:
        raise Invalid(
            "the stages work on a microbatch at different times, so they cannot meet in a pass", "over"
        )
    return tuple(each for each in Dimension if each in (entry.over or ()))
