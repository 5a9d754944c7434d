"""What the responder's blocks tell each other."""

from amaranth.lib import data, enum

from ..config import NicConfig
from ..ethernet.packets import arrival_layout, ev_layout, stored_beats
from ..layouts import wire
from ..lib.bits import index_bits


def checked_layout(config: NicConfig) -> data.StructLayout:
    """A request packet, with what its QP's settings and its memory region have to say about it."""
    arrival = arrival_layout(config).members
    return data.StructLayout(
        {
            **{name: shape for name, shape in arrival.items() if name not in ("opcode", "extension")},
            "ends_message": 1,
            "syndrome": 8,  # ACK, or why it must be refused
            "bus_address": config.address_bits,
        }
    )


def way_back_layout(config: NicConfig) -> data.StructLayout:
    """The EV on which the packet to be answered came, and whether it had come before."""
    return data.StructLayout({"ev": ev_layout(config), "repeated": 1})


class Answer(enum.Enum, shape=2):
    """What follows a placement."""

    NOTHING = 0
    ACK = 1  # or NAK
    FENCE = 2


def acknowledgement_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout(
        {
            "answer": Answer,
            "qp": index_bits(config.qps),
            "way": way_back_layout(config),
            "psn": wire.PSN_BITS,
            "syndrome": 8,
            "msn": 24,
        }
    )


def placement_layout(config: NicConfig) -> data.StructLayout:
    """Put `length` bytes of the oldest packet in the buffer at `address`, free its `beats`, then answer."""
    return data.StructLayout(
        {
            "address": config.address_bits,
            "length": range(config.mtu + 1),
            "beats": stored_beats(config),
            "then": acknowledgement_layout(config),
        }
    )


def reply_layout(config: NicConfig) -> data.StructLayout:
    """A control packet that still lacks its path and its QP numbers."""
    return data.StructLayout(
        {
            "qp": index_bits(config.qps),
            "way": way_back_layout(config),
            "opcode": 8,
            "psn": wire.PSN_BITS,
            "rtx": 1,
            "udp_length": 16,
            "extension": wire.EXTENSION_BITS,
        }
    )
