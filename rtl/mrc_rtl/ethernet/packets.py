"""What the transport and the Ethernet side hand each other."""

from typing import Any

from amaranth import Mux, Value
from amaranth.lib import data, enum

from ..config import NicConfig
from ..layouts import wire
from ..lib.bits import index_bits
from ..lib.buffers import Fifo, Registers
from ..serial import TIMESTAMP_BITS

PATH_BITS = 8
EXTENSION_SIZES = range(wire.EXTENSION_BITS // 8 + 1)

STAMP = data.StructLayout({"value": TIMESTAMP_BITS, "running": 1})
"""What an answer's timestamp field will hold: `value`, plus the time at which it leaves if `running`.

A request's timestamp less the time of its arrival thus comes out adjusted for the service time. So does a
missing one, taken as zero: the answer then reports the service time itself (7.5.5.8).
"""


def timestamp_of(stamp: Any, now: Value) -> Value:
    return (stamp.value + Mux(stamp.running, now, 0))[:TIMESTAMP_BITS]


def packet_queue(config: NicConfig, shape: Any, depth: int, *, narrow: int) -> Fifo | Registers:
    """For an entry a packet. On a narrow datapath they come slowly, and so few registers are enough."""
    return Registers(shape, narrow) if config.narrow else Fifo(shape, depth)


def beat_layout(config: NicConfig) -> data.StructLayout:
    """Part of a frame: `count` bytes from lane 0, then zeros. All but the last beat are full."""
    return data.StructLayout(
        {
            "data": config.width,
            "count": range(config.beat_bytes + 1),
            "last": 1,
            "port": index_bits(config.ports),
            "framing": wire.Framing,  # as far as the frame has shown it up to this beat's end
        }
    )


def ev_layout(config: NicConfig) -> data.StructLayout:
    """An entropy value: one of a QP's paths."""
    return data.StructLayout({"port": index_bits(config.ports), "path": PATH_BITS})


def outbound_layout(config: NicConfig) -> data.StructLayout:
    """A packet to be framed."""
    return data.StructLayout(
        {
            "qp": index_bits(config.qps),
            "ev": ev_layout(config),
            "opcode": 8,
            "psn": wire.PSN_BITS,
            "ack_request": 1,
            "solicited": 1,
            "rtx": 1,
            "timestamped": 1,
            "control_class": 1,
            "extension": wire.EXTENSION_BITS,  # the headers after the BTH, encoded, then zeros
            "extension_bytes": EXTENSION_SIZES,
            "length": range(config.mtu + 1),  # of the payload
            "udp_length": 16,  # if not 0, sent in place of the true one
            "unreadable": 1,  # memory answered the read of its payload with an error, so it is not sent
            "pathless": 1,  # no EV may be used, so it is lost at once
        }
    )


def endpoint_layout(config: NicConfig) -> data.StructLayout:
    """An endpoint request or response that has been received, or a response to be sent (7.3)."""
    return data.StructLayout(
        {
            "address": 128,  # of the other end
            "port": index_bits(config.ports),
            "entropy": 32,
            "is_response": 1,
            "identifier": 16,
            "operation": 2,
            "port_status": config.ports,
            "stamp": STAMP,
        }
    )


class Kind(enum.Enum, shape=4):
    DISCARD = 0  # dropped, but its beats must still be freed, in their turn
    WRITE = 1
    TRIMMED = 2
    FEEDBACK = 3  # an ACK, SACK or NACK
    FENCE = 4  # not a packet: it follows them to host memory, to tell when they are all there
    PROBE = 5
    ENDPOINT = 6
    INVALID = 7  # a request that MRC does not have
    CNP = 8
    REJECTED = 9  # by the sequencer; its extension starts with the syndrome of the NAK


def arrival_layout(config: NicConfig) -> data.StructLayout:
    """A packet that has been received."""
    return data.StructLayout(
        {
            "kind": Kind,
            "roce": 1,
            "qp": index_bits(config.qps),
            "port": index_bits(config.ports),
            "entropy": 32,
            "marked": 1,
            "last_hop": 1,  # where it was trimmed
            "opcode": 8,
            "psn": wire.PSN_BITS,
            "ack_request": 1,
            "solicited": 1,
            "rtx": 1,
            "udp_length": 16,
            "extension": wire.EXTENSION_BITS,  # a write's without its TSETH
            "timestamp": TIMESTAMP_BITS,  # of a request; 0 if it has none
            "private_unit": 1,
            "arrived": TIMESTAMP_BITS,
            "length": range(config.mtu + 1),
            "lane": range(config.beat_bytes),  # in which the payload starts
            "beats": stored_beats(config),  # that it takes in the receive buffer
            "overflowed": 1,  # not all of them fitted
        }
    )


def stored_beats(config: NicConfig) -> range:
    """A payload, with the end of the headers before it and the iCRC after it."""
    return range(config.mtu // config.beat_bytes + 3)
