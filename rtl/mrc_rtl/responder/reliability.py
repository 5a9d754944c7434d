"""The headers of SACKs and NACKs, encoded. The replier adds their QP numbers."""

from typing import Any

from amaranth import Module, Mux, Signal, Value

from ..ethernet.packets import Kind
from ..layouts import wire
from ..layouts.wire import NackReason
from ..lib.bits import assign, copy
from ..serial import WORD_SHIFT


def sack(m: Module, packet: Any, state: Any, base: Value, words: Value) -> Value:
    """The SACK that `packet` has caused (7.5.2.3). `words` is the bitmap, from the word that holds `base`."""
    seth: Any = Signal(wire.SETH)
    m.d.comb += assign(
        seth,
        m=packet.marked,  # 1 asks the requester to skip the EV once
        ack_psn_offset=packet.psn - state.cack,
        entropy=packet.entropy,
        cack_psn=state.cack,
        sack_offset=base - state.cack,
        # The bit of the cumulative ACK itself has been cleared, or belongs to the next lap by now.
        bitmap=words >> base[:WORD_SHIFT] | (base == state.cack),
        ooo_count=state.ooo_count,
        rcvd_bytes=state.rcvd_bytes[wire.RCVD_BYTES_SHIFT :]
        + state.rcvd_bytes[: wire.RCVD_BYTES_SHIFT].any(),
    )
    return wire.encode(seth)


def nack(m: Module, packet: Any) -> Value:
    """The NACK for a packet that was trimmed, or else found no room in the receive buffer (7.5.3)."""
    neth: Any = Signal(wire.NETH)
    trim = Mux(packet.last_hop, NackReason.TRIMMED_LAST_HOP, NackReason.TRIMMED)
    m.d.comb += copy(neth, packet, "entropy", "psn")
    m.d.comb += assign(
        neth,
        reason=Mux(packet.kind == Kind.TRIMMED, trim, NackReason.NO_PACKET_BUFFER),
        cc_type=wire.CC_TYPE_TIMESTAMP,
    )
    return wire.encode(neth)
