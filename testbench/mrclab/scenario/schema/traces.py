"""What a trace's files say of the QPs that it needs. Results keep it, and so open without those files."""

from typing import Annotated

from mrc_host.collectives import Collective
from mrclab.scenario import units
from mrclab.scenario.fields import Section, choice, integer, read_by
from mrclab.scenario.invalid import Invalid, quoted, within

Groups = tuple[tuple[str, tuple[int, ...]], ...]
"""Names, each with ranks."""
_Count = Annotated[int, integer(0, 1 << 100)]


def _parse_groups(value: object) -> Groups:
    if not isinstance(value, dict):
        raise Invalid(
            f"expected ranks for each name, such as {{'1': [0, 1]}}, or a file of them, not {quoted(value)}"
        )
    groups = []
    for name, ranks in value.items():
        with within(name):
            if not isinstance(ranks, list | tuple) or not ranks:
                raise Invalid(f"expected a list of ranks, such as [0, 1], not {quoted(ranks)}")
            groups.append((str(name), tuple(map(units.parse_integer, ranks))))
    return tuple(groups)


def _format_groups(groups: Groups) -> dict[str, list[int]]:
    return {name: [*ranks] for name, ranks in groups}


GivenGroups = Annotated[
    Groups,
    read_by(_parse_groups, _format_groups, {"type": ["object", "string"]}),
]


class ProcessGroup(Section):
    name: str
    ranks: tuple[_Count, ...]
    collectives: tuple[Annotated[Collective, choice(Collective)], ...]


class Outline(Section):
    digest: str
    ranks: _Count
    nodes: _Count
    bytes: _Count
    """The bytes that the ranks receive, roughly."""
    largest: _Count
    """The bytes of one node, with an all-gather's for all ranks."""
    groups: tuple[ProcessGroup, ...]
    pairs: tuple[tuple[_Count, _Count], ...]
    """The ranks between which there are sends."""
    notes: tuple[str, ...]
