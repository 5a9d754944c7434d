"""Which ranks make up each process group of a trace, and whether they agree on its collectives."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from mrclab.scenario.graphs.script import Script
from mrclab.scenario.invalid import Invalid, quoted

Members = tuple[str, tuple[int, ...]]
"""A group's name and ranks. Where one rank stands for all, several have the same name."""
Known = Mapping[str, Sequence[int]]


def groups_of(script: Script, given: Known, recorded: Known) -> Iterator[Members]:
    """A group that is neither given nor recorded has the ranks that name it."""
    users: defaultdict[str, list[int]] = defaultdict(list)
    for rank, role in enumerate(script.roles):
        for name in role.collectives:
            users[name].append(rank)
    everyone = range(len(script.roles))
    for name, ranks in users.items():
        members = given.get(name) or recorded.get(name, ranks if name else ()) or everyone
        _check_range(name, members, len(everyone))
        if strangers := set(ranks) - set(members):
            first = script.roles[min(strangers)].collectives[name][0]
            raise Invalid(
                f"{script.named(min(strangers), first)}: this rank is not in the group {quoted(name)}"
            )
        _check_agreement(script, name, members)
        yield name, tuple(members)


def repeated_groups(script: Script, own: int, given: Known, recorded: Known) -> Iterator[Members]:
    """One rank stands for all, so each of its groups is repeated, with its ranks equally far apart."""
    ranks, names = len(script.roles), script.roles[0].collectives
    for name in names:
        members = given.get(name) or recorded.get(name)
        if members is None and name and len(names) > 1:
            raise Invalid(
                f"it has only rank {own}, which does not tell who else is in the group {quoted(name)}. Give "
                f"that rank's groups, as in groups: {{{quoted(name)}: [0, 1]}}"
            )
        members = members or range(ranks)
        _check_range(name, members, ranks)
        free, lowest = set(range(ranks)), min(members)
        for first in range(ranks):
            if first in free:
                copy = tuple(first + each - lowest for each in members)
                if not free.issuperset(copy):
                    raise Invalid(
                        f"copies of the group {quoted(name)}, of {len(members):,} ranks, do not make up "
                        f"the {ranks:,} ranks of the job"
                    )
                free.difference_update(copy)
                yield name, copy


def _check_range(name: str, members: Sequence[int], ranks: int) -> None:
    if beyond := [each for each in members if not 0 <= each < ranks]:
        raise Invalid(f"the group {quoted(name)} has rank {beyond[0]}, but the job has {ranks:,} ranks")
    if len(set(members)) < len(members):
        raise Invalid(f"the group {quoted(name)} has a rank twice")


def _check_agreement(script: Script, name: str, members: Sequence[int]) -> None:
    def listed(rank: int) -> list[tuple[str, int]]:
        role = script.roles[rank]
        calls = (
            (role.calls[role.targets[node]], role.amounts[node]) for node in role.collectives.get(name, ())
        )
        return [(call.name, size * call.is_even) for call, size in calls]

    def described(rank: int, position: int) -> str:
        node = script.roles[rank].collectives[name][position]
        return f"{script.named(rank, node)} is {script.doing(rank, node)}"

    first, theirs = members[0], listed(members[0])
    for rank in members[1:]:
        own = listed(rank)
        for position, (one, other) in enumerate(zip(own, theirs, strict=False)):
            if one != other:
                raise Invalid(f"{described(rank, position)}, where {described(first, position)}")
        if len(own) != len(theirs):
            (count, fewer), (_, more) = sorted([(len(own), rank), (len(theirs), first)])
            raise Invalid(f"{described(more, count)}, which rank {fewer} lacks: it has only {count:,} there")
