"""A responder's reliability state and its SACKs, after 7.5.2 of the specification."""

from dataclasses import replace

from tests.rtl.benches.codec import Packet
from tests.rtl.benches.headers import CE, PSNS, Op, Sack

MIN_ACK_PACKET_SIZE = 1024


def distance(psn: int, origin: int) -> int:
    """How far `psn` is ahead of `origin`, or behind it if negative."""
    return (psn - origin + PSNS // 2) % PSNS - PSNS // 2


def _is_marked(packet: Packet) -> bool:
    return any(header and header.ecn == CE for header in (packet.outer, packet.inner))


class ResponderModel:
    """Its PSNs are plain integers that never wrap, so it shares no modular arithmetic with the NIC."""

    def __init__(self, first_psn: int, sack_threshold: int) -> None:
        self.cack = self.max_rcv = self.lowest_unsacked = first_psn - 1
        self.msn = 0
        self.rcvd_bytes = 0
        self._threshold = sack_threshold
        self._early: dict[int, bool] = {}  # whether each packet above `cack` ends a message
        self._trigger_count = 0
        self._prev_ar = False

    def receive(self, packet: Packet) -> Sack | None:
        """Take a valid, untrimmed packet. Returns the SACK that is due, without its QP numbers."""
        psn, cack_before = self.cack + distance(packet.psn, self.cack), self.cack
        duplicate = self._has(psn)
        if not duplicate:
            self._record(psn, packet)

        holes_filled = self._prev_ar and self.cack == self.max_rcv
        self._prev_ar = (self._prev_ar or packet.bth.ar) and self.cack != self.max_rcv
        asked = packet.bth.ar or packet.bth.rtx or _is_marked(packet) or holes_filled or duplicate
        if not asked and self._trigger_count <= self._threshold:
            if self.cack != cack_before:
                self.lowest_unsacked = max(self.lowest_unsacked, self.cack)
            else:
                self.lowest_unsacked = min(self.lowest_unsacked, psn)
            return None
        return replace(self._sack(packet), ack_psn_offset=psn - self.cack)

    def probe(self, packet: Packet) -> Sack:
        """The answer to a reliability probe (7.4.6)."""
        probe_id = packet.body.probe_id
        return replace(self._sack(packet), pr=1, ack_psn_offset=probe_id - (probe_id >> 15 << 16))

    def _sack(self, packet: Packet) -> Sack:
        # The pseudocode of 7.5.2.2 can fall below `cack`, which the note after it forbids.
        base = max(self.lowest_unsacked, self.cack)
        if base + 64 >= self.max_rcv:
            base = max(self.max_rcv - 64, self.cack)
        self.lowest_unsacked, self._trigger_count = base + 64, 0
        return Sack(
            m=int(_is_marked(packet)),
            entropy=packet.entropy,
            cack_psn=self.cack % PSNS,
            sack_offset=base - self.cack,
            bitmap=sum(self._has(base + bit) << bit for bit in range(64)),
            tx_timestamp=packet.timestamp,
            ooo_count=len(self._early),
            rcvd_bytes=-(-self.rcvd_bytes // 256) % (1 << 24),
        )

    def _has(self, psn: int) -> bool:
        return psn <= self.cack or psn in self._early

    def _record(self, psn: int, packet: Packet) -> None:
        self._early[psn] = packet.bth.opcode not in (Op.FIRST, Op.MIDDLE)
        self.max_rcv = max(self.max_rcv, psn)
        self.rcvd_bytes += packet.nominal_size
        self._trigger_count += max(len(packet.payload), MIN_ACK_PACKET_SIZE)
        while self.cack + 1 in self._early:
            self.cack += 1
            self.msn += self._early.pop(self.cack)
