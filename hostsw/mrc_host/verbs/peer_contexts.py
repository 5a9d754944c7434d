"""Which QPs share a congestion window and what is known of their paths (8.3)."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mrc_host.control import EvProfile
from mrc_host.errors import ResourceError
from mrc_host.verbs.attributes import QpAttributes

if TYPE_CHECKING:
    from mrc_host.verbs.connection import Connection

SHARED = (
    "congestion",
    "hint",
    "selection",
    "balance_planes",
    "ev_min_active",
    "probe_period_ns",
    "scout_every",
)
"""The attributes that can change while a QP is open, and that belong to its context."""
_FIXED = ("evs", "urgent", "path_mtu", "trim_nack_dest")


@dataclass
class PeerContext:
    row: int
    key: Hashable = None
    """What its QPs have in common; None if no other may join."""
    members: list["Connection"] = field(default_factory=list)
    orders: int = 0
    """How many its EV profile had given when the last member left."""


class PeerContexts:
    """One whose QPs have all closed keeps its paths' states for the next, until its row is needed."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self._unused = [PeerContext(row) for row in reversed(range(rows))]
        self._idle: dict[int, PeerContext] = {}
        self._by_key: dict[Hashable, PeerContext] = {}

    def find(self, pd: int, wanted: QpAttributes) -> tuple[PeerContext, bool]:
        """The context for a new QP, and whether it knows the QP's paths already. Nothing changes yet."""
        known = self._by_key.get(_key(pd, wanted))
        if known:
            return known, bool(known.members) or known.orders == _orders(wanted)
        if not self._unused and not self._idle:
            raise ResourceError(f"all {self._rows} peer contexts are in use; the NIC needs more 'contexts'")
        return self._unused[-1] if self._unused else next(iter(self._idle.values())), False

    def join(self, context: PeerContext, pd: int, member: "Connection") -> None:
        if not context.members and not self._idle.pop(context.row, None):
            self._unused.pop()
        context.members.append(member)
        self.describe(context, pd, member.attributes)

    def describe(self, context: PeerContext, pd: int, attributes: QpAttributes) -> None:
        """From now on it is the one that QPs with these attributes join, unless there is one already."""
        self._by_key.pop(context.key, None)
        key = _key(pd, attributes)
        context.key = None if key in self._by_key else key
        if context.key is not None:
            self._by_key[key] = context

    def leave(self, context: PeerContext, member: "Connection") -> None:
        context.members.remove(member)
        if context.members:
            return
        context.orders = _orders(member.attributes)
        if context.key is None:
            self._unused.append(context)
        else:
            self._idle[context.row] = context


def _key(pd: int, wanted: QpAttributes) -> Hashable:
    if wanted.own_context or wanted.roce:
        return None
    return pd, *(getattr(wanted, name) for name in (*_FIXED, *SHARED))


def _orders(attributes: QpAttributes) -> int:
    return attributes.evs._orders if isinstance(attributes.evs, EvProfile) else 0
