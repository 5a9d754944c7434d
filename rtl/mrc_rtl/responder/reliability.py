"""When a SACK is due and what it covers; and those fields of SACKs and NACKs that the tracker knows."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value

from ..ethernet.packets import Kind
from ..layouts import wire
from ..layouts.wire import NackReason
from ..lib.bits import assign, copy, minus
from ..serial import before, psn

_PENALTY_SHIFT = 8
_PATIENCE = 2
_GREATEST_PENALTY = 64


def window_penalty(m: Module, backlogged: Value) -> Value:
    """7.5.1. The core cannot see how much waits in the shell, but it can see for how long frames have come
    without a gap. A burst is soon over. After that the penalty grows by one in 256 cycles.
    """
    cycles = Signal(range(_PATIENCE + _GREATEST_PENALTY << _PENALTY_SHIFT), name="backlog_cycles")
    steps = Signal(len(cycles) - _PENALTY_SHIFT, name="backlog_steps")
    m.d.comb += steps.eq(cycles[_PENALTY_SHIFT:])
    m.d.sync += cycles.eq(Mux(backlogged, cycles + (steps != _PATIENCE + _GREATEST_PENALTY), 0))
    return minus(steps, Const(_PATIENCE))


def sack_is_due(packet: Any, state: Any, settings: Any, owed: Value) -> Value:
    """7.5.2, with `state` as the packet has left it."""
    enough = state.trigger_count > settings.sack_threshold
    # A SACK names its trigger by a 16-bit offset. Cut to that, a very old PSN would name another.
    excess = psn(packet.psn - state.cack)[wire.SETH["ack_psn_offset"].width - 1 :]
    nameable = ~excess.any() | excess.all()
    triggered = owed | enough | packet.ack_request | packet.marked | packet.rtx
    return (packet.kind == Kind.PROBE) | (nameable & triggered)


def lowest_unsacked(state: Any) -> Value:
    """Never below the cumulative ACK, which the pseudocode of 7.5.2.2 can overlook."""
    return Mux(before(state.lowest_unsacked, state.cack), state.cack, state.lowest_unsacked)


def newest_base(state: Any) -> Value:
    """A bitmap starts at the lowest arrival that no SACK has told of, or here if earlier (7.5.2.2)."""
    return psn(
        Mux(psn(state.max_rcv - state.cack) > wire.SACK_BITS, state.max_rcv - wire.SACK_BITS, state.cack)
    )


def sack(
    m: Module, packet: Any, state: Any, settings: Any, base: Value, bitmap: Value, penalty: Value
) -> Value:
    """The SACK that `packet` has caused (7.5.2.3)."""
    seth: Any = Signal(wire.SETH)
    is_probe = packet.kind == Kind.PROBE
    m.d.comb += assign(
        seth,
        m=packet.marked,  # 1 asks the requester to skip the EV once
        probe_reply=is_probe,
        ack_psn_offset=Mux(is_probe, packet.probe_id, packet.psn - state.cack),
        entropy=packet.entropy,
        cack_psn=state.cack,
        mpr=Mux(settings.dynamic_mpr, settings.mpr, 0),  # 7.5.4
        sack_offset=base - state.cack,
        # The bit of the cumulative ACK itself has been cleared, or belongs to the next lap by now.
        bitmap=bitmap | (base == state.cack),
        ooo_count=state.ooo_count,
        cwnd_penalty=penalty,
        rcvd_bytes=state.rcvd_bytes[wire.RCVD_BYTES_SHIFT :]
        + state.rcvd_bytes[: wire.RCVD_BYTES_SHIFT].any(),
    )
    return wire.encode(seth)


def nack(m: Module, packet: Any) -> Value:
    """The NACK for a packet that was trimmed, or found no room for its payload or its immediate (7.5.3)."""
    neth: Any = Signal(wire.NETH)
    trim = Mux(packet.last_hop, NackReason.TRIMMED_LAST_HOP, NackReason.TRIMMED)
    lack = Mux(packet.overflowed, NackReason.NO_PACKET_BUFFER, NackReason.NO_RESOURCE)
    m.d.comb += copy(neth, packet, "entropy", "psn")
    m.d.comb += assign(
        neth,
        reason=Mux(packet.kind == Kind.TRIMMED, trim, lack),
        cc_type=wire.CC_TYPE_TIMESTAMP,
    )
    return wire.encode(neth)
