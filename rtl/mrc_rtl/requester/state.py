"""The requester's state of QPs and peer contexts. A table has one writer; others read it and are woken."""

from typing import Any

from amaranth import Module, Mux, Value
from amaranth.lib import data

from ..config import NicConfig
from ..layouts.queues import INDEX_BITS, Status
from ..layouts.registers import WINDOW_BITS
from ..layouts.wire import MPR_UNIT, PSN_BITS
from ..lib.bits import index_bits
from ..lib.block import Block
from ..lib.table import Table
from ..serial import AGE_BITS, TICK_BITS, before, psn

BYTE_COUNT_BITS = 32
RTT_FRACTION_BITS = 8

INTAKE = data.StructLayout({"fetched": INDEX_BITS, "next_psn": PSN_BITS, "rqmsn": 16})
SENDER = data.StructLayout(
    {
        "index": INDEX_BITS,  # of the request being sent
        "next_psn": PSN_BITS,
        "charged": BYTE_COUNT_BITS,  # bytes ever sent; less the scoreboard's `settled`, the bytes in flight
        "stopped": 1,  # it will send no new packet again
        "in_line": 1,
        "burst": 3,  # packets sent, modulo those of a turn in its line
        "asked_at": AGE_BITS,  # for a SACK
    }
)
COMPLETER = data.StructLayout(
    {
        "completed": INDEX_BITS,
        "rqmsn": 16,  # of the last of them
        "flushing": 1,  # a request has not succeeded, so no later one may
        "blamed": 1,  # a completion has told why
    }
)
SHARED = data.StructLayout(
    {
        "released": BYTE_COUNT_BITS,  # the sum of its QPs'; what it lacks of `charged` is in flight
        "slowest": AGE_BITS + RTT_FRACTION_BITS,  # a fading maximum of the round trip, in ticks
    }
)
"""The scoreboard's row for a peer context."""


def line_layout(config: NicConfig) -> data.StructLayout:
    """Of the QPs that have something to send through one peer context."""
    return data.StructLayout({"filled": 1, "head": index_bits(config.qps)})


def request_layout(config: NicConfig) -> data.StructLayout:
    """A work request, which the intake keeps until it completes, so that any packet can be made again."""
    return data.StructLayout(
        {
            "status": Status,  # a request that fails its checks has no packets
            "signaled": 1,
            "msn": 16,
            "rqmsn": 16,  # Writes with Immediate up to and including this request
            "has_immediate": 1,
            "immediate": 32,
            "first_psn": PSN_BITS,
            "last_psn": PSN_BITS,
            "length": 32,
            "bus_address": config.address_bits,
            "remote_address": 64,
            "rkey": 32,
        }
    )


def scoreboard_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout(
        {
            "next_psn": PSN_BITS,  # the first that has not left the NIC
            "cack": PSN_BITS,  # everything up to here has arrived
            "acked": PSN_BITS,  # and up to here, a transport ACK says that it is in memory
            "arrived": 16,  # the initial PSN - 1, plus the number of packets known to have arrived
            "judged": PSN_BITS,  # loss detection has dealt with all before this
            "unshown": 3,  # holes given up in a row that only the cumulative ACK showed; it stops at 7
            "losses": range(config.window + 1),  # packets that wait to be resent
            "resend_from": PSN_BITS,  # none of them is before this
            "remind": 1,  # a timeout wants one packet sent: the oldest that is lost, or else the newest
            "staged": range(config.window + 1),  # resends that are being read from host memory
            "settled": BYTE_COUNT_BITS,  # bytes ever delivered, and those that wait to be resent
            "released": BYTE_COUNT_BITS,  # bytes that no longer count against its context's window
            "rcvd_bytes": 24,  # the newest count in a SACK
            "deadline": TICK_BITS,
            "retries": 6,
            "retry_due": TICK_BITS,  # the present retry's timeout ends; no resend puts this off
            "probe_at": TICK_BITS,  # when the last packet will have met with silence
            "probes": 2,  # sent since then
            "mpr": 6,  # from the newest SACK, with dynamic MPR; 0 until there is one
            "told_no_mpr": 1,
            "nacked": 1,  # a NACK has come since the last advance, or the last retry that a timeout used
            "backing_off": 1,  # the timer is as long as the present retry, and not as the first
            "stretch": 2,  # of the timer, while timeouts since the last advance suggest a slow link
            "failure": Status,
            "unreadable": slot_bits(config),  # with a LOCAL_PROTECTION_ERROR, the request that had it
            "packets": 32,
            "retransmits": 32,
            "timeouts": 32,
        }
    )


def has_failed(scoreboard: Any) -> Value:
    return scoreboard.failure != Status.SUCCESS


def peer_mpr(scoreboard: Any, settings: Any) -> Value:
    return Mux(scoreboard.mpr == 0, settings.peer_mpr, scoreboard.mpr)


def last_in_range(scoreboard: Any, settings: Any) -> Value:
    """No later PSN may be sent, nor resent (7.4.4, 7.5.4)."""
    return psn(scoreboard.cack + peer_mpr(scoreboard, settings) * MPR_UNIT)


def has_resends(scoreboard: Any, limit: Value) -> Value:
    return (scoreboard.losses != 0) & ~before(limit, scoreboard.resend_from)


def oldest_is_lost(scoreboard: Any) -> Value:
    """It may also be so just after that resend, until the next packet that waits has been taken."""
    return (scoreboard.losses != 0) & ~before(scoreboard.cack + 1, scoreboard.resend_from)


def must_resend_now(scoreboard: Any) -> Value:
    """Whatever the window says, for it may be full of packets that only the answer will show to be lost.

    After a NACK it is more likely full because the path is.
    """
    return scoreboard.remind | (oldest_is_lost(scoreboard) & ~scoreboard.nacked)


def slot_bits(config: NicConfig) -> int:
    return index_bits(config.requests)


class RequesterTables(Block):
    def __init__(self, config: NicConfig) -> None:
        super().__init__({})
        self._config = config
        self.intake = Table(INTAKE, config.qps)
        self.requests = Table(request_layout(config), config.qps * config.requests, collisions=False)
        self.sender = Table(SENDER, config.qps)
        self.scoreboard = Table(scoreboard_layout(config), config.qps)
        self.completer = Table(COMPLETER, config.qps)
        self.failed = Table(1, config.qps)
        """The scoreboard's too: the QP is in ERROR, which stops its responder as well."""
        self.lines = Table(line_layout(config), config.qps)
        self.charged = Table(BYTE_COUNT_BITS, config.qps)
        """These two are the sender's. From here on, a row is a peer context."""
        self.shared = Table(SHARED, config.qps)
        self.windows = Table(WINDOW_BITS, config.qps)
        self.paused = Table(1, config.qps)
        """These two are the gate's."""

    def request_row(self, qp: Value, index: Value) -> Value:
        """Where the request with that index in the QP's send queue is kept."""
        return qp << slot_bits(self._config) | index[: slot_bits(self._config)]

    def build(self, m: Module) -> None:
        of_qps = ("intake", "requests", "sender", "scoreboard", "completer", "failed")
        for name in (*of_qps, "lines", "charged", "shared", "windows", "paused"):
            self.add(m, name, getattr(self, name))
