"""What the transport and the Ethernet side hand each other."""

from amaranth.lib import data, enum

from ..config import NicConfig
from ..layouts import wire
from ..lib.bits import index_bits

PATH_BITS = 8


def beat_layout(config: NicConfig) -> data.StructLayout:
    """Part of a frame: `count` bytes from lane 0, then zeros. All but the last beat are full."""
    return data.StructLayout(
        {
            "data": config.width,
            "count": range(config.beat_bytes + 1),
            "last": 1,
            "port": index_bits(config.ports),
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
            "rtx": 1,
            "extension": wire.EXTENSION_BITS,  # the headers after the BTH, encoded, then zeros
            "length": range(config.mtu + 1),  # of the payload
            "udp_length": 16,  # if not 0, sent in place of the true one
            "spoiled": 1,  # its payload could not be read
        }
    )


class Kind(enum.Enum, shape=3):
    DISCARD = 0  # dropped, but its beats must still be freed, in their turn
    WRITE = 1
    TRIMMED = 2
    FEEDBACK = 3  # an ACK, SACK or NACK
    FENCE = 4  # not a packet: it follows them to host memory, to tell when they are all there


def arrival_layout(config: NicConfig) -> data.StructLayout:
    """A packet that has been received."""
    return data.StructLayout(
        {
            "kind": Kind,
            "qp": index_bits(config.qps),
            "port": index_bits(config.ports),
            "entropy": 32,
            "marked": 1,
            "last_hop": 1,  # where it was trimmed
            "opcode": 8,
            "psn": wire.PSN_BITS,
            "ack_request": 1,
            "rtx": 1,
            "udp_length": 16,
            "extension": wire.EXTENSION_BITS,
            "length": range(config.mtu + 1),
            "beats": stored_beats(config),  # that it takes in the receive buffer
            "overflowed": 1,  # not all of them fitted
        }
    )


def stored_beats(config: NicConfig) -> range:
    """A payload, with the end of the headers before it and the iCRC after it."""
    return range(config.mtu // config.beat_bytes + 3)
