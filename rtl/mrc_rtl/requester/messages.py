"""What the requester's blocks tell each other."""

from amaranth import Value
from amaranth.lib import data, enum

from ..config import NicConfig
from ..ethernet.packets import ev_layout
from ..layouts import wire
from ..lib.bits import index_bits
from ..serial import AGE_BITS
from .state import slot_bits

_OVERHEAD = wire.PAYLOAD_AT + wire.ICRC_BYTES - wire.UDP_AT + wire.NOMINAL_OVERHEAD


def nominal_size(length: Value) -> Value:
    """What a packet with that much payload counts for in the window (8.3.1)."""
    return ((length + 3)[2:] << 2) + _OVERHEAD


def nominal_sizes(config: NicConfig) -> range:
    return range(config.mtu + _OVERHEAD + 1)


def segment_layout(config: NicConfig) -> data.StructLayout:
    """A packet that is certain to be sent, before its payload is read and its path chosen."""
    return data.StructLayout(
        {
            "qp": index_bits(config.qps),
            "slot": slot_bits(config),
            "opcode": 8,
            "psn": wire.PSN_BITS,
            "ack_request": 1,
            "rtx": 1,
            "msn": 16,
            "remote_address": 64,
            "rkey": 32,
            "message_length": 32,
            "bus_address": config.address_bits,
            "length": range(config.mtu + 1),
        }
    )


def departure_layout(config: NicConfig) -> data.StructLayout:
    """A packet that is leaving the NIC."""
    return data.StructLayout(
        {
            "qp": index_bits(config.qps),
            "slot": slot_bits(config),
            "psn": wire.PSN_BITS,
            "rtx": 1,
            "ev": ev_layout(config),
            "size": nominal_sizes(config),
            "spoiled": 1,
        }
    )


def resend_layout(config: NicConfig) -> data.StructLayout:
    """The scoreboard's answer when the sender asks what to resend."""
    return data.StructLayout({"found": 1, "psn": wire.PSN_BITS, "slot": slot_bits(config)})


def feedback_layout(config: NicConfig) -> data.StructLayout:
    """An ACK, SACK or NACK."""
    return data.StructLayout(
        {
            "qp": index_bits(config.qps),
            "opcode": 8,
            "psn": wire.PSN_BITS,
            "rtx": 1,
            "extension": wire.EXTENSION_BITS,
        }
    )


class Fate(enum.Enum, shape=2):
    DELIVERED = 0
    REJECTED = 1  # trimmed on the way, or NACKed for another reason
    LOST = 2


def report_layout(config: NicConfig) -> data.StructLayout:
    """What became of a packet that was sent on `ev`, `age` ticks ago."""
    return data.StructLayout(
        {"qp": index_bits(config.qps), "ev": ev_layout(config), "fate": Fate, "age": AGE_BITS}
    )


def pick_layout(config: NicConfig) -> data.StructLayout:
    """Asks for the EV of the next packet."""
    return data.StructLayout({"qp": index_bits(config.qps), "rtx": 1})
