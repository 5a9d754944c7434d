"""The table entries that make one switch part of a planned fabric."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum

from mrc_host.addressing import CodePoints
from mrc_host.fabric.forwarding import forwarding_entries
from mrc_host.fabric.p4info import Entry, Match, Range
from mrc_host.fabric.plan import Plan
from mrc_host.fabric.topology import Switch

TRIMMED_DATAGRAM_BYTES = 8 + 12 + 4 + 4
"""UDP, BTH, METH and TSETH: what MRC 1.0, 7.5.3 asks a trim to keep behind the IP headers."""

_DROP_PORT = 511
# The switch's byte counts wrap at 2^32, so a depth plus a frame must stay well below that.
_MAX_QUEUE_BYTES = 1 << 31


class DropReason(IntEnum):
    """The switch program's enum of the same name."""

    NOT_IP = 1
    MALFORMED = 2
    WRONG_MAC = 3
    LAST_USID = 4
    NO_ROUTE = 5
    HOP_LIMIT = 6
    NO_NEIGHBOUR = 7
    DATA_QUEUE_FULL = 8
    TRIMMED_QUEUE_FULL = 9
    CONTROL_QUEUE_FULL = 10
    BAD_CHECKSUM = 11
    IPV4_OPTIONS = 12
    BAD_TUNNEL = 13


class _Priority(IntEnum):
    DATA = 0  # also what the switch gives a DSCP that has no entry
    TRIMMED = 1
    CONTROL = 2


@dataclass(frozen=True)
class QueuePolicy:
    """The three queues of every port, in bytes. A frame is admitted if it fits whole."""

    queue_bytes: int
    """Data that does not fit is trimmed if `trimming` is on and its DSCP allows it, and else dropped."""
    ecn_min_bytes: int
    ecn_max_bytes: int
    """The chance of a mark rises from 0 at `ecn_min_bytes` to 1 here."""
    ecn_last_hop: bool
    """Whether ports that lead to hosts mark too."""
    trimming: bool
    control_queue_bytes: int
    trimmed_queue_bytes: int
    code_points: CodePoints = field(default_factory=CodePoints)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_bytes") and not 0 <= value <= _MAX_QUEUE_BYTES:
                raise ValueError(f"{name} must be from 0 to {_MAX_QUEUE_BYTES}, not {value}")
        if self.ecn_min_bytes > self.ecn_max_bytes:
            raise ValueError(
                f"ecn_min_bytes ({self.ecn_min_bytes}) is above ecn_max_bytes ({self.ecn_max_bytes})"
            )


def switch_entries(plan: Plan, switch_name: str, policy: QueuePolicy) -> list[Entry]:
    """Everything that the switch needs. The entries are static: no failure changes them."""
    switch = plan.topology.switch(switch_name)
    if switch.ports > _DROP_PORT:
        raise ValueError(
            f"{switch_name} has {switch.ports} ports, but v1model drops what is sent to port {_DROP_PORT}: "
            f"a switch that runs can have at most {_DROP_PORT}"
        )
    return [*forwarding_entries(plan, switch), *_classes(policy.code_points), *_queues(plan, switch, policy)]


def _classes(points: CodePoints) -> Iterator[Entry]:
    # A set, because an operator may give two classes one code point if the switch treats them alike.
    classes = {
        (points.no_trim, _Priority.DATA, False),
        (points.trimmable, _Priority.DATA, True),
        (points.retransmit, _Priority.DATA, True),
        (points.trimmed, _Priority.TRIMMED, False),
        (points.trimmed_last_hop, _Priority.TRIMMED, False),
        (points.control, _Priority.CONTROL, False),
    }
    for dscp, priority, trimmable in sorted(classes):
        params = {"priority": int(priority), "trimmable": int(trimmable)}
        yield Entry("ingress.classifier.classes", {"dscp": dscp}, "ingress.classifier.set_class", params)


def _queues(plan: Plan, switch: Switch, policy: QueuePolicy) -> Iterator[Entry]:
    def rule(table: str, ports: range, priority: _Priority, action: str, params: dict[str, int]) -> Entry:
        control = table.rpartition(".")[0]
        match: dict[str, Match] = {"port": Range(ports[0], ports[-1]), "priority": int(priority)}
        return Entry(table, match, f"{control}.{action}", params, priority=1)

    every_port = range(switch.ports)
    to_hosts = plan.topology.host_ports(switch)
    to_switches = every_port[len(to_hosts) :]

    for priority, limit, reason in (
        (_Priority.DATA, policy.queue_bytes, DropReason.DATA_QUEUE_FULL),
        (_Priority.TRIMMED, policy.trimmed_queue_bytes, DropReason.TRIMMED_QUEUE_FULL),
        (_Priority.CONTROL, policy.control_queue_bytes, DropReason.CONTROL_QUEUE_FULL),
    ):
        params = {"limit_bytes": limit, "reason": int(reason)}
        yield rule("ingress.admission.limits", every_port, priority, "drop_above", params)

    points = policy.code_points
    for ports, dscp in (to_hosts, points.trimmed_last_hop), (to_switches, points.trimmed):
        if policy.trimming and ports:
            params = {
                "limit_bytes": policy.queue_bytes,
                "keep_bytes": TRIMMED_DATAGRAM_BYTES,
                "dscp": dscp,
                "priority": int(_Priority.TRIMMED),
            }
            yield rule("ingress.trimming.limits", ports, _Priority.DATA, "trim_above", params)

    if marking := every_port if policy.ecn_last_hop else to_switches:
        params = {"min_bytes": policy.ecn_min_bytes, "max_bytes": policy.ecn_max_bytes}
        yield rule("egress.marking.ramps", marking, _Priority.DATA, "set_ramp", params)
