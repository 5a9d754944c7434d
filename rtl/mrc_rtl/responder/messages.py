"""What the responder's blocks tell each other."""

from amaranth.lib import data, enum

from ..config import NicConfig
from ..ethernet.packets import STAMP, arrival_layout, ev_layout, stored_beats
from ..layouts import wire
from ..lib.bits import index_bits
from ..paths.messages import Way
from .state import IMMEDIATE, stash_count_bits


def checked_layout(config: NicConfig) -> data.StructLayout:
    """A request packet, with what its QP's settings and its memory region have to say about it."""
    used_up = ("opcode", "solicited", "extension", "port", "timestamp", "private_unit", "arrived")
    return data.StructLayout(
        {
            **{name: shape for name, shape in arrival_layout(config).members.items() if name not in used_up},
            "reverse_path": ev_layout(config),
            "stamp": STAMP,
            "ends_message": 1,
            "immediate": IMMEDIATE,
            "probe_id": 16,
            "syndrome": 8,  # ACK, or why it must be refused
            "bus_address": config.address_bits,
        }
    )


class Answer(enum.Enum, shape=2):
    """What follows a placement."""

    NOTHING = 0
    ACK = 1  # or NAK
    FENCE = 2
    REFUSAL = 3  # the QP is in ERROR, so it repeats the NAK or NACK that ended it, if there was one


def acknowledgement_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout(
        {
            "answer": Answer,
            "qp": index_bits(config.qps),
            "ev": ev_layout(config),
            "way": Way,
            "psn": wire.PSN_BITS,  # unless the answer is ACK, one that UNEXP_EVENT can name
            "syndrome": 8,
            "msn": 24,
            "stashed": stash_count_bits(config),  # immediates so far
        }
    )


def placement_layout(config: NicConfig) -> data.StructLayout:
    """Put `length` bytes of the oldest packet in the buffer at `address`, free its `beats`, then answer."""
    return data.StructLayout(
        {
            "address": config.address_bits,
            "length": range(config.mtu + 1),
            "lane": range(config.beat_bytes),
            "beats": stored_beats(config),
            "then": acknowledgement_layout(config),
        }
    )


def placed_layout(config: NicConfig) -> data.StructLayout:
    """Memory has answered a placement and all before it; with an error, if `failed`."""
    return data.StructLayout({"then": acknowledgement_layout(config), "failed": 1})
