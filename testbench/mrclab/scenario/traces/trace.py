"""From a trace's files to its script and its outline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from mrc_host.collectives import Algorithm, Collective
from mrclab.scenario.graphs.script import Kind, Script
from mrclab.scenario.invalid import Invalid, quoted
from mrclab.scenario.schema.traces import Groups, Outline, ProcessGroup
from mrclab.scenario.traces import chakra
from mrclab.scenario.traces.files import MAX_NODES, digest_of, files_of, is_chakra
from mrclab.scenario.traces.goal import read_goal
from mrclab.scenario.traces.groups import Members, groups_of, repeated_groups
from mrclab.scenario.traces.messages import pairs_of
from mrclab.scenario.traces.rehearsal import rehearse


@dataclass(frozen=True, kw_only=True)
class Trace:
    path: Path
    hosts: int
    """For which the trace of one rank stands."""
    groups: Groups
    algorithm: Algorithm
    tflops: float

    def read(self) -> tuple[Script, Outline]:
        """A run and its variants resolve their scenario several times, so the last few are kept."""
        files = files_of(self.path)
        try:
            stamps = tuple((each.stat().st_mtime_ns, each.stat().st_size) for each in files.values())
        except OSError as error:
            raise Invalid(f"cannot read {error.filename}: {error.strerror}") from None
        return _read(self, tuple(files.items()), stamps)


@lru_cache(maxsize=2)
def _read(trace: Trace, listed: tuple[tuple[int, Path], ...], _stamps: object) -> tuple[Script, Outline]:
    files, given = dict(listed), dict(trace.groups)
    groups: list[Members] = []
    notes: list[str] = []
    if not is_chakra(listed[0][1]):
        script = read_goal(listed[0][1])
    else:
        chakra.count_nodes(files)
        reader = chakra.Reader(len(files) if len(files) > 1 else trace.hosts, trace.algorithm, trace.tflops)
        roles = [reader.read(path, rank) for rank, path in listed]
        script = Script(
            roles=roles if roles[1:] else roles * trace.hosts, names=[*reader.names], form=chakra.FORM
        )
        notes += reader.notes
        if roles[1:]:
            groups += groups_of(script, given, reader.groups)
        else:
            groups += repeated_groups(script, listed[0][0], given, reader.groups)
            notes.append(f"the trace of rank {listed[0][0]} stands for all {trace.hosts:,}")
    if not any(script.roles):
        raise Invalid(f"{trace.path} has no nodes")
    if unused := given.keys() - {name for name, _ in groups}:
        notes.append(f"no collective is in the group {quoted(min(unused))}")

    first, pairs = script.roles[0], []
    if all(role is first for role in script.roles) and max(first.kinds) < Kind.SEND:  # then none can differ
        alone = rehearse(replace(script, roles=[first]), [(name, (0,)) for name in first.collectives])
        orders = alone * len(script.roles)
    elif sum(map(len, script.roles)) > MAX_NODES:
        raise Invalid(f"for {len(script.roles):,} ranks that comes to more than {MAX_NODES:,} nodes")
    else:
        pairs, orders = pairs_of(script), rehearse(script, groups)
    outline = _outline(script, groups, pairs, notes, digest_of(files))
    return replace(script, orders=orders), outline


def _outline(
    script: Script,
    groups: Sequence[Members],
    pairs: Sequence[tuple[int, int]],
    notes: Sequence[str],
    digest: str,
) -> Outline:
    moved = largest = 0.0
    for role in script.roles:
        sizes = np.asarray(role.amounts)[np.asarray(role.kinds) == Kind.SEND]
        moved, largest = moved + sizes.sum(dtype=float), max(largest, sizes.max(initial=0))
    described = []
    for name, ranks in groups:
        role, kinds = script.roles[ranks[0]], set()
        for node in role.collectives[name]:
            call = role.calls[role.targets[node]]
            size = role.amounts[node] * (len(ranks) if call.like is Collective.ALL_GATHER else 1)
            moved += call.moved_bytes(size, len(ranks))
            largest = max(largest, size)
            kinds.add(call.like)
        described.append(
            ProcessGroup.model_construct(name=name, ranks=ranks, collectives=tuple(sorted(kinds)))
        )
    return Outline.model_construct(
        digest=digest,
        ranks=len(script.roles),
        nodes=sum(map(len, script.roles)),
        bytes=round(moved),
        largest=int(largest),
        groups=tuple(described),
        pairs=tuple(pairs),
        notes=tuple(notes),
    )
