"""What the requester's blocks tell each other."""

from typing import Any

from amaranth import Value
from amaranth.lib import data

from ..config import NicConfig
from ..ethernet.packets import ev_layout
from ..layouts import wire
from ..lib.bits import index_bits
from ..serial import short_bits
from ..tables import subject_fields
from .state import slot_bits

_OVERHEAD = wire.size(wire.TRANSPORT) + wire.ICRC_BYTES + wire.NOMINAL_OVERHEAD


def header_bytes(segment: Any) -> Value:
    """Between its BTH and its payload, as MRC sends it."""
    return wire.write_header_bytes(segment.timestamped, segment.opcode.matches(*wire.IMMEDIATES))


def nominal_size(length: Value, headers: Value) -> Value:
    """What a packet counts for in the window (8.3.1). `headers` are those after its BTH."""
    return ((length + (headers + _OVERHEAD + 3))[2:]) << 2


def nominal_sizes(config: NicConfig) -> range:
    return range(config.mtu + wire.size(wire.TIMESTAMPED_WRITE) + _OVERHEAD + 1)


def grant_layout(config: NicConfig) -> data.StructLayout:
    """A packet that is certain to be sent: a PSN of the request in `slot`."""
    return data.StructLayout(
        {
            **subject_fields(config),
            "slot": slot_bits(config),
            "psn": wire.PSN_BITS,
            "ack_request": 1,
            "rtx": 1,
            "is_last": 1,  # of its request
            "length": range(config.mtu + 1),
            "roce": 1,
            "framing": wire.Framing,
            "timestamped": 1,
            "mtu": 3,
            "tenant": index_bits(config.tenants),
        }
    )


def segment_layout(config: NicConfig) -> data.StructLayout:
    """The same with its headers, before its payload is read and its path chosen."""
    return data.StructLayout(
        {
            **subject_fields(config),
            "slot": slot_bits(config),
            "opcode": 8,
            "psn": wire.PSN_BITS,
            "ack_request": 1,
            "solicited": 1,
            "rtx": 1,
            "roce": 1,
            "framing": wire.Framing,
            "timestamped": 1,
            "msn": 16,
            "rqmsn": 16,
            "immediate": 32,
            "remote_address": 64,
            "rkey": 32,
            "message_length": 32,
            "bus_address": config.address_bits,
            "length": range(config.mtu + 1),
        }
    )


def charge_layout(config: NicConfig) -> data.StructLayout:
    """A packet that is about to be issued, as those that limit rates see it."""
    return data.StructLayout(
        {**subject_fields(config), "tenant": index_bits(config.tenants), "length": range(config.mtu + 1)}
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
            "unreadable": 1,
        }
    )


def resend_request_layout(config: NicConfig) -> data.StructLayout:
    """The scheduler asks the scoreboard what to resend. `next_psn` is the first that it has not granted."""
    return data.StructLayout({"qp": index_bits(config.qps), "next_psn": short_bits(config)})


def resend_layout(config: NicConfig) -> data.StructLayout:
    """The answer."""
    return data.StructLayout({"found": 1, "psn": short_bits(config), "slot": slot_bits(config)})
