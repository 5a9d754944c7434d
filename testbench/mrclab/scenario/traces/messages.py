"""The sends and receives of a whole trace: whether they pair up, and whom they connect."""

from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from mrclab.scenario.graphs.script import ANY, Kind, Script
from mrclab.scenario.invalid import Invalid

_SOURCE, _DESTINATION, _TAG, _SIZE, _NODE = range(5)


def pairs_of(script: Script) -> list[tuple[int, int]]:
    """Each two ranks once. A message that no receive can take is refused, and a receive without one."""
    sends, receives = _listed(script, Kind.SEND), _listed(script, Kind.RECEIVE)
    # Where a rank takes any message, times decide which, so its messages can only be counted.
    vague = np.unique(receives[(receives[:, _SOURCE] == ANY) | (receives[:, _TAG] == ANY), _DESTINATION])
    _check_pairs(script, *(rows[~np.isin(rows[:, _DESTINATION], vague)] for rows in (sends, receives)))
    sent, taken = (
        np.bincount(rows[:, _DESTINATION], minlength=len(script.roles)) for rows in (sends, receives)
    )
    for rank in np.flatnonzero(sent != taken).tolist():
        last = receives[receives[:, _DESTINATION] == rank, _NODE].max()
        raise Invalid(
            f"{script.named(rank, last)} is the last of {taken[rank]:,} receive(s) there, but "
            f"{sent[rank]:,} message(s) are sent to that rank"
        )
    ranks, ends = len(script.roles), np.sort(sends[:, :2], axis=1)
    pairs = (divmod(each, ranks) for each in np.unique(ends[:, 0] * ranks + ends[:, 1]).tolist())
    return [(one, other) for one, other in pairs if one != other]


def _listed(script: Script, kind: Kind) -> NDArray[np.int64]:
    """A row for each, in the order of the columns' values."""
    parts = []
    for rank, role in enumerate(script.roles):
        nodes = np.flatnonzero(np.asarray(role.kinds) == kind)
        distances, tags, sizes = (np.asarray(each)[nodes] for each in (role.targets, role.tags, role.amounts))
        ends = (
            np.full(len(nodes), rank),
            np.where(distances == ANY, ANY, (rank + distances) % len(script.roles)),
        )
        parts.append(np.column_stack([*(ends if kind == Kind.SEND else ends[::-1]), tags, sizes, nodes]))
    rows: NDArray[np.int64] = np.concatenate(parts).astype(np.int64, copy=False)
    return rows[np.lexsort(rows.T[::-1])]


def _check_pairs(script: Script, sends: NDArray[np.int64], receives: NDArray[np.int64]) -> None:
    """As in MPI, a receive may have room for more than it gets."""
    both = min(len(sends), len(receives))
    same = (sends[:both, :_SIZE] == receives[:both, :_SIZE]).all(axis=1)
    first = both if same.all() else int(same.argmin())
    for send, receive in zip_longest(sends[first:][:1].tolist(), receives[first:][:1].tolist()):
        if send and (not receive or send < receive):
            raise Invalid(f"{_described(script, send, _SOURCE)}, but that rank has no receive left for it")
        raise Invalid(f"{_described(script, receive, _DESTINATION)}, but that rank has no send left for it")
    for row in np.flatnonzero(sends[:, _SIZE] > receives[:, _SIZE]):
        send, receive = sends[row].tolist(), receives[row].tolist()
        raise Invalid(f"{_described(script, send, _SOURCE)}, but {_described(script, receive, _DESTINATION)}")


def _described(script: Script, row: list[int], end: int) -> str:
    return f"{script.named(row[end], row[_NODE])} is {script.doing(row[end], row[_NODE])}"
