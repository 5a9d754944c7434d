"""How many packets each flow sent, and sent again."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mrc_host.fabric import Plan
from mrc_host.verbs import Status
from mrc_rtl.layouts.wire import PSN_BITS
from mrclab.experiment.flows import Connection, Transfer, Turns
from mrclab.experiment.workload import Workload
from mrclab.kernel import Responder

_PSNS = 1 << PSN_BITS


class Counts(NamedTuple):
    packets: int | None
    """First transmissions."""
    retransmits: int
    timeouts: int | None


def flow_counts(
    workload: Workload, plan: Plan, resends: Mapping[Responder, Mapping[int, int]]
) -> dict[Transfer, Counts]:
    """The NIC counts for a QP. Where flows share one, their resends are told apart on the wire, by PSN."""
    counts: dict[Transfer, Counts] = {}
    for first in workload.connections.values():
        if first.pair.part or not first.counts:
            continue
        connections = workload.connections_of(first.transfers[0])
        if len(first.transfers) == 1:
            totals = (sum(each.count(name) for each in connections) for name in Counts._fields)
            counts[first.transfers[0]] = Counts(*totals)
        elif not first.pair.group.reconnect_by and sum(each.packets for each in first.pair.flows) <= _PSNS:
            address = plan.address(first.pair.destination)
            seen = [resends.get(Responder.at(address, each.receiver.qp_num), {}) for each in connections]
            counts.update(_shares(connections, seen))
    return counts


def _shares(
    connections: Sequence[Connection], resends: Sequence[Mapping[int, int]]
) -> Iterator[tuple[Transfer, Counts]]:
    turns, psns = Turns(len(connections)), [each.pair.initial_psn for each in connections]
    for transfer in connections[0].transfers:
        resent, timeouts = 0, 0
        for turn, part in turns.split(transfer.flow):
            first, psns[turn] = psns[turn], psns[turn] + max(1, -(-len(part) // transfer.flow.transport.mtu))
            if resends[turn]:
                resent += sum(resends[turn].get(psn % _PSNS, 0) for psn in range(first, psns[turn]))
            timeouts += connections[turn].count("timeouts")
        # A timeout leads to a resend, so a flow without one has had none. Otherwise only its QP knows.
        packets = transfer.flow.packets if transfer.status is Status.SUCCESS else None
        yield transfer, Counts(packets, resent, None if timeouts and resent else 0)
