"""The requester's per-QP state. Each table is named for its one writer; others read it and are woken."""

from typing import Any

from amaranth import Module, Value
from amaranth.lib import data

from ..config import NicConfig
from ..layouts.queues import INDEX_BITS, Status
from ..layouts.wire import PSN_BITS
from ..lib.bits import index_bits
from ..lib.block import Block
from ..lib.table import Table
from ..serial import AGE_BITS, TICK_BITS, before

BYTE_COUNT_BITS = 32
RTT_FRACTION_BITS = 6
MAX_TRIMS = 7
"""Trims of its oldest packet, without progress, after which a QP resends only when its timer says so.

Trimmed headers overtake data. Senders that answered every trim at once could fill a link with them for ever.
"""

INTAKE = data.StructLayout({"fetched": INDEX_BITS, "next_psn": PSN_BITS})
SENDER = data.StructLayout(
    {
        "index": INDEX_BITS,  # of the request being sent
        "next_psn": PSN_BITS,
        "charged": BYTE_COUNT_BITS,  # bytes ever sent; less the scoreboard's `settled`, the bytes in flight
        "stopped": 1,  # it will send no new packet again
    }
)
COMPLETER = data.StructLayout(
    {
        "completed": INDEX_BITS,
        "flushing": 1,  # a request has not succeeded, so no later one may
        "blamed": 1,  # a completion has told why
    }
)


def request_layout(config: NicConfig) -> data.StructLayout:
    """A work request, which the intake keeps until it completes, so that any packet can be made again."""
    return data.StructLayout(
        {
            "status": Status,  # a request that fails its checks has no packets
            "signaled": 1,
            "msn": 16,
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
            "losses": range(config.window + 1),  # packets that wait to be resent
            "resend_from": PSN_BITS,  # none of them is before this
            "remind": 1,  # a timeout wants one packet sent: the oldest that is lost, or else the newest
            "staged": range(config.window + 1),  # resends that are being read from host memory
            "settled": BYTE_COUNT_BITS,  # bytes ever delivered, and those that wait to be resent
            "rcvd_bytes": 24,  # the newest count in a SACK
            "slowest": AGE_BITS + RTT_FRACTION_BITS,  # a fading maximum of the round trip, in ticks
            "deadline": TICK_BITS,
            "retries": 6,
            "trims": range(MAX_TRIMS + 1),
            "backing_off": 1,  # the oldest packet's last loss was a timeout
            "failure": Status,
            "unreadable": slot_bits(config),  # with a LOCAL_PROTECTION_ERROR, the request that had it
            "packets": 32,
            "retransmits": 32,
            "timeouts": 32,
        }
    )


def has_failed(scoreboard: Any) -> Value:
    return scoreboard.failure != Status.SUCCESS


def has_resends(scoreboard: Any) -> Value:
    return (scoreboard.losses != 0) & (scoreboard.trims != MAX_TRIMS)


def oldest_must_be_resent(scoreboard: Any) -> Value:
    """It may also be so just after that resend, until the next packet that waits has been taken."""
    return scoreboard.remind | (
        has_resends(scoreboard) & ~before(scoreboard.cack + 1, scoreboard.resend_from)
    )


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

    def request_row(self, qp: Value, index: Value) -> Value:
        """Where the request with that index in the QP's send queue is kept."""
        return qp << slot_bits(self._config) | index[: slot_bits(self._config)]

    def build(self, m: Module) -> None:
        for name in ("intake", "requests", "sender", "scoreboard", "completer"):
            self.add(m, name, getattr(self, name))
