"""A switch's raw counter arrays as named figures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mrc_host.fabric.queues import TRIMMED_DATAGRAM_BYTES, DropReason

CounterReader = Callable[[str, int], Sequence[tuple[int, int]]]
"""Given a counter's P4Info name and a count, returns (packets, bytes) of that many cells from index 0."""

# By the switch program's enum Framing: other, IPv4, IPv6, SRv6, with an SRH, with a long one, and two spare.
# Of trimmed packets, the last counts those again that have a VLAN tag.
_TUNNEL_BYTES = np.array([0, 0, 0, 40, 40 + 24, 40 + 40, 0, 0])
_IP_HEADER_BYTES = np.array([0, 20, 40, 40, 40, 40, 0, 0])
_FRAMINGS = len(_TUNNEL_BYTES)
_TRIMMED_BYTES = 14 + _TUNNEL_BYTES + _IP_HEADER_BYTES + TRIMMED_DATAGRAM_BYTES
_TRIMMED_BYTES[-1] = 4

PORT_ARRAYS = {
    "ingress.filter.received": 1,
    "egress.departure.sent_whole": _FRAMINGS,
    "egress.departure.sent_trimmed": _FRAMINGS,
    "egress.marking.marked": 1,
    "ingress.admission.refused": 1,
}
"""The counters that are indexed by port, and their cells for each."""


@dataclass(frozen=True)
class PortCounters:
    """Bytes are those of frames without FCS. All but the first two are about what leaves by the port."""

    rx_packets: int
    rx_bytes: int
    tx_packets: int
    tx_bytes: int
    trimmed: int
    """Packets that this switch trimmed and sent."""
    ecn_marked: int
    """Packets that this switch was the first to mark."""
    queue_drops: int


@dataclass(frozen=True)
class SwitchCounters:
    ports: tuple[PortCounters, ...]
    drops: dict[str, int]
    """Packets by `DropReason`, in lower case."""


def read_counters(read: CounterReader, ports: int) -> SwitchCounters:
    """Read a switch with that many ports."""
    arrays = {
        name: np.array(read(name, ports * cells), np.int64).reshape(ports, cells, 2)
        for name, cells in PORT_ARRAYS.items()
    }
    columns = [column.tolist() for column in port_counts(arrays).values()]
    drops = read("ingress.discard.dropped", max(DropReason) + 1)
    return SwitchCounters(
        ports=tuple(map(PortCounters, *columns)),
        drops={reason.name.lower(): drops[reason][0] for reason in DropReason},
    )


def port_counts(arrays: Mapping[str, NDArray[np.int64]]) -> dict[str, NDArray[np.int64]]:
    """The fields of `PortCounters`, from each of `PORT_ARRAYS` as [port, cell, packets or bytes]."""
    received, whole, trimmed, marked, refused = (arrays[name] for name in PORT_ARRAYS)
    sent, arrived_bytes, cut = whole[..., 0], whole[..., 1], trimmed[..., 0]
    cut_packets = cut[:, :-1].sum(axis=1)
    return {
        "rx_packets": received[:, 0, 0],
        "rx_bytes": received[:, 0, 1],
        "tx_packets": sent.sum(axis=1) + cut_packets,
        # v1model counts the bytes that arrived, so those that left are worked out for each framing.
        "tx_bytes": (arrived_bytes - sent * _TUNNEL_BYTES + cut * _TRIMMED_BYTES).sum(axis=1),
        "trimmed": cut_packets,
        "ecn_marked": marked[:, 0, 0],
        "queue_drops": refused[:, 0, 0],
    }
