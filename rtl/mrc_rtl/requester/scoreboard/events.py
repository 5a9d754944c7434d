"""An event, as each stage of the scoreboard hands it to the next."""

from typing import Any

from amaranth import Module
from amaranth.lib import data, enum

from ...config import NicConfig
from ...ethernet import packets
from ...ethernet.packets import ev_layout
from ...layouts import wire
from ...layouts.queues import Status
from ...layouts.registers import WINDOW_BITS
from ...layouts.wire import PSN_BITS, SACK_BITS, NackReason, Opcode, Syndrome
from ...lib.bits import assign, copy, index_bits, look_up, smaller
from ...serial import AGE_BITS, STAMP_BITS, TICK_BITS, TIMESTAMP_BITS, short_bits
from ...tables import is_roce, subject_fields
from ..congestion.messages import signal_layout
from ..messages import nominal_sizes
from ..state import BYTE_COUNT_BITS, page_bits, slot_bits


class Kind(enum.Enum, shape=4):
    NOTHING = 0  # feedback that is not to be believed, or for a QP in ERROR
    OPENING = 1
    ABORT = 2
    DEPARTURE = 3
    RESEND = 4  # the scheduler asks what to resend
    EXPIRY = 5  # a timer may have run out
    TIMEOUT = 6  # it has: the timer's stage sends this round again
    ACK = 7  # or NAK
    SACK = 8
    NACK = 9
    LOSS = 10  # one of the holes that the SACK before it has shown to be overdue
    FENCE = 11  # waits at the entrance until all feedback before it has been dealt with


_NAK_STATUS = {
    Syndrome.INVALID_REQUEST: Status.REMOTE_INVALID_REQUEST,
    Syndrome.REMOTE_ACCESS: Status.REMOTE_ACCESS_ERROR,
    Syndrome.REMOTE_OPERATION: Status.REMOTE_OPERATION_ERROR,
}


def _flags(*names: str) -> dict[str, int]:
    return dict.fromkeys(names, 1)


_ECHO = {
    "offset": 16,  # of a SACK's trigger, or else its probe's identifier
    "timestamp": TIMESTAMP_BITS,
    "mark": 2,
    "penalty": 7,
    **_flags("restore", "probe", "trimmed", "last_hop"),
}


def feedback_layout(config: NicConfig) -> data.StructLayout:
    """An ACK, SACK or NACK."""
    return data.StructLayout(
        {
            "kind": Kind,
            "qp": index_bits(config.qps),
            "psn": PSN_BITS,  # all up to here has arrived; of a NACK, the packet that it names
            "failure": Status,
            "base_offset": 16,
            "bitmap": SACK_BITS,
            "mpr": 6,
            "ooo_count": short_bits(config),
            "rcvd_bytes": 24,
            **_flags("rtx", "is_nak", "is_gap", "is_unknown"),
            **_ECHO,
        }
    )


def decode(m: Module, config: NicConfig, feedback: Any, packet: Any) -> None:
    """From a packet that has been admitted."""
    sack, nack = wire.decode(wire.SETH, packet.extension), wire.decode(wire.NETH, packet.extension)
    syndrome, roce = wire.decode(wire.AETH, packet.extension).syndrome, is_roce(config, packet)
    m.d.comb += [
        copy(feedback, packet, "qp", "rtx"),
        copy(feedback, sack, "bitmap", "ooo_count", "rcvd_bytes"),
    ]
    m.d.comb += assign(
        feedback,
        base_offset=sack.sack_offset,
        offset=sack.ack_psn_offset,
        mpr=smaller(sack.mpr, config.window // wire.MPR_UNIT),
        timestamp=sack.timestamp,
        mark=sack.m,
        penalty=sack.cwnd_penalty,
        restore=sack.restore_cwnd,
    )
    with m.If(packet.opcode == Opcode.SACK):
        m.d.comb += assign(feedback, kind=Kind.SACK, psn=sack.cack_psn, probe=sack.probe_reply)
    with m.Elif(packet.opcode == Opcode.NACK):  # Table 7-3
        last_hop = nack.reason == NackReason.TRIMMED_LAST_HOP
        m.d.comb += assign(feedback, kind=Kind.NACK, psn=nack.psn, last_hop=last_hop)
        m.d.comb += feedback.trimmed.eq(last_hop | (nack.reason == NackReason.TRIMMED))
        with m.If(nack.reason == NackReason.UNEXPECTED_EVENT):
            m.d.comb += feedback.failure.eq(Status.REMOTE_OPERATION_ERROR)
    with m.Else():
        is_nak, is_gap = syndrome[5:] != 0, roce & (syndrome == Syndrome.SEQUENCE)
        # After an RNR NAK, RoCE goes back when its timer says so.
        is_known = (
            syndrome.matches(*_NAK_STATUS) | is_gap | (roce & (syndrome[5:] == Syndrome.NOT_READY >> 5))
        )
        m.d.comb += assign(
            feedback,
            kind=Kind.ACK,
            psn=packet.psn - is_nak,  # a NAK acknowledges everything before its PSN
            is_nak=is_nak,
            is_gap=is_gap,
            is_unknown=is_nak & ~is_known,
            failure=look_up(syndrome, _NAK_STATUS),
        )
    with m.If(packet.kind == packets.Kind.FENCE):
        m.d.comb += feedback.kind.eq(Kind.FENCE)


def _departure(config: NicConfig) -> dict[str, Any]:
    return {"ev": ev_layout(config), "size": nominal_sizes(config), "slot": slot_bits(config)}


def entered_layout(config: NicConfig) -> data.StructLayout:
    """Any event. An opening's `psn` is the one before its first, and a resend's the scheduler's next."""
    others = _flags("unreadable", "fresh", "new_window", "declares_loss")
    return data.StructLayout({**feedback_layout(config).members, **_departure(config), **others})


def _common(config: NicConfig) -> dict[str, Any]:
    return {
        "kind": Kind,
        **subject_fields(config),
        "slot": slot_bits(config),
        "peer_mpr": 6,
        "failure": Status,  # that the event brings; after the timer's stage, the QP's
        **_flags("roce", "rtx", "fresh", "new_window", "lacks_mpr"),
        "progress": 1,  # an acknowledgement has advanced
        "completes": 1,  # a request may be able to end
        "all_acked": 1,
    }


def _delivery(config: NicConfig) -> dict[str, Any]:
    return {
        "cack": short_bits(config),  # everything up to here has arrived
        "is_credible": 1,  # the SACK tells of more than its probe
        "delivered": WINDOW_BITS,  # bytes since the last SACK
        "counts_all": 1,  # those of every packet that has left
        **_ECHO,
    }


def sequenced_layout(config: NicConfig) -> data.StructLayout:
    """Its PSNs have been checked against those that were sent, and are short from here on."""
    return data.StructLayout(
        {
            **_common(config),
            **_delivery(config),
            **_departure(config),
            "acked": PSN_BITS,
            **dict.fromkeys(("previous_cack", "newest"), short_bits(config)),
            "subject": short_bits(config),  # the packet whose entry in the log is wanted
            "is_recent": 1,  # it has left, at most a window ago; of a probe's SACK, its `cack` has
            "named": short_bits(config),  # the event's own `psn`
            "total": short_bits(config),  # that, plus the packets beyond it that the responder has
            "base": short_bits(config),
            "bitmap": SACK_BITS,
            "overlaps": 1,  # the bitmap lies about the outstanding packets
            "shows_more": 1,  # than the cumulative PSN
            **_flags("has_failed", "goes_back", "declares_loss"),
        }
    )


def transmission_layout(config: NicConfig) -> data.StructLayout:
    """The log's entry for a packet's latest transmission, which is `again` after its first resend."""
    return data.StructLayout({"sent": STAMP_BITS, **_flags("rtx", "again"), **_departure(config)})


def _recovery(config: NicConfig) -> dict[str, Any]:
    return {
        **dict.fromkeys(("subject", "limit"), short_bits(config)),
        "floor_page": page_bits(config),
        **_flags("floor_moved", "all_arrived", "has_losses", "has_resends", "oldest_is_lost", "is_resending"),
        "reminds": 1,  # a timeout wants one packet sent: the oldest that is lost, or else the newest
        "is_oldest": 1,  # the subject is not beyond the oldest hole
        "is_nacked": 1,  # its latest transmission is
        "found": 1,  # it is to be resent
    }


def recovered_layout(config: NicConfig) -> data.StructLayout:
    """The bitmap and the log have been consulted."""
    return data.StructLayout(
        {
            **_common(config),
            **_delivery(config),
            **_recovery(config),
            "logged": transmission_layout(config),
            "is_logged": 1,  # that is the entry of a SACK's trigger
            "is_latest": 1,  # and of the transmission that arrived (8.4)
            "lost": 1,  # the subject has been declared lost
            "taken": 1,  # it no longer waits to be resent
            "unanswered": 1,  # the last reminder on its path has drawn no ACK
            "forgets": 1,  # a timeout has left the round trip in doubt
        }
    )


def _bytes(config: NicConfig) -> dict[str, Any]:
    counts = dict.fromkeys(("settled", "charged"), BYTE_COUNT_BITS)
    return {**counts, "is_idle": 1, "signal": signal_layout(config)}


def measured_layout(config: NicConfig) -> data.StructLayout:
    """Its round trip and its bytes have been counted."""
    flags = _flags("has_none_in_flight", "sacks_were_lost", "trimmed")
    return data.StructLayout(
        {**_common(config), **_recovery(config), **_bytes(config), **flags, "slowest": AGE_BITS}
    )


def timed_layout(config: NicConfig) -> data.StructLayout:
    """The QP's timer has been set."""
    times = dict.fromkeys(("deadline", "probe_at"), TICK_BITS)
    flags = _flags("may_probe", "timed_out", "backing_off", "nacked")
    return data.StructLayout(
        {
            **_common(config),
            **_recovery(config),
            **_bytes(config),
            **times,
            **flags,
            "unreadable": slot_bits(config),
        }
    )


def timeout_layout(config: NicConfig) -> data.StructLayout:
    """Without `declares_loss`, the oldest packet is lost already, and has waited for the window."""
    return data.StructLayout({"qp": index_bits(config.qps), "declares_loss": 1})


def is_any(kind: Any, *kinds: Kind) -> Any:
    return kind.as_value().matches(*kinds)
