"""A switch's raw counter arrays as named figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mrc_host.fabric.entries import TRIMMED_FRAME_BYTES, DropReason

CounterReader = Callable[[str, int], Sequence[tuple[int, int]]]
"""Given a counter's P4Info name and a count, returns (packets, bytes) of that many cells from index 0."""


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

    def packets(name: str, count: int = ports) -> list[int]:
        return [cell[0] for cell in read(name, count)]

    received = read("ingress.filter.received", ports)
    whole = read("egress.departure.sent_whole", ports)
    trimmed = packets("egress.departure.sent_trimmed")
    marked = packets("egress.marking.marked")
    refused = packets("ingress.admission.refused")
    drops = packets("ingress.discard.dropped", max(DropReason) + 1)
    return SwitchCounters(
        ports=tuple(
            PortCounters(
                rx_packets=received[port][0],
                rx_bytes=received[port][1],
                tx_packets=whole[port][0] + trimmed[port],
                # v1model counts the bytes that arrived, so those of trimmed frames are added here.
                tx_bytes=whole[port][1] + trimmed[port] * TRIMMED_FRAME_BYTES,
                trimmed=trimmed[port],
                ecn_marked=marked[port],
                queue_drops=refused[port],
            )
            for port in range(ports)
        ),
        drops={reason.name.lower(): drops[reason] for reason in DropReason},
    )
