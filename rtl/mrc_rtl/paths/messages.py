"""What the transport and the blocks that choose paths tell each other."""

from amaranth.lib import data, enum

from ..config import MAX_PORTS, NicConfig
from ..ethernet.packets import PATH_BITS, STAMP, ev_layout
from ..layouts import wire
from ..layouts.registers import DISCOUNT_BITS
from ..lib.bits import index_bits
from ..serial import AGE_BITS, TIMESTAMP_BITS
from ..tables import subject_fields

PROBE_ID = data.StructLayout({"path": PATH_BITS, "port": index_bits(MAX_PORTS), "sequence": 3, "tail": 1})
"""A reliability probe's identifier names its EV, so that no probe needs a record."""
TAIL_PROBE_ID = data.StructLayout({"sent": TIMESTAMP_BITS - 1, "tail": 1})
"""That of a tail probe holds the time at which it left instead, in units of two ticks."""
NEWS = data.StructLayout(
    {**dict.fromkeys(("sent", "answered", "marked", "trimmed", "lost"), 1), "round_trip": AGE_BITS}
)
"""What to add to an EV's counts. News with none of it tells that the EV's state may have changed."""


class Fate(enum.Enum, shape=3):
    DELIVERED = 0
    MARKED = 1
    TRIMMED = 2  # before the last hop
    REJECTED = 3  # NACKed for a reason that is not the path's
    LOST = 4
    CONDEMNED = 5  # the responder says that the path is bad


def report_layout(config: NicConfig) -> data.StructLayout:
    """What became of a packet that was sent on `ev`, `age` ticks ago.

    An answered probe's age is what its echoed timestamp tells, or 0 if there was none.
    """
    return data.StructLayout(
        {
            **subject_fields(config),
            "ev": ev_layout(config),
            "fate": Fate,
            "age": AGE_BITS,
            "probe": 1,
            "restores": 1,  # set by `Health`: the EV was ASSUMED_BAD until this report
            "slow": 1,  # it was trimmed, even on the last hop; or `Balancer` has found it overtaken
            "queued": 1,  # set by `Balancer`: other paths of its port are faster by a whole base RTT
        }
    )


def pick_layout(config: NicConfig) -> data.StructLayout:
    """Asks for the EV of the next data packet."""
    return data.StructLayout({**subject_fields(config), "rtx": 1, "roce": 1})


def choice_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout({**subject_fields(config), "ev": ev_layout(config), "pathless": 1})


def order_layout(config: NicConfig) -> data.StructLayout:
    """The host denies an EV, or allows it."""
    return data.StructLayout({**subject_fields(config), "ev": ev_layout(config), "deny": 1})


def steering_layout(config: NicConfig) -> data.StructLayout:
    """The host gives an EV a discount, or has the QP's selector `restart`."""
    return data.StructLayout(
        {**subject_fields(config), "ev": ev_layout(config), "discount": DISCOUNT_BITS, "restart": 1}
    )


def news_layout(config: NicConfig) -> data.StructLayout:
    """For telemetry."""
    return data.StructLayout({**subject_fields(config), "ev": ev_layout(config), "what": NEWS})


def peer_status_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout({**subject_fields(config), "ports": config.ports})


def traffic_layout(config: NicConfig) -> data.StructLayout:
    """A packet that has just been sent. A SACK that `repeats` suggests that an earlier answer was lost."""
    return data.StructLayout(
        {"qp": index_bits(config.qps), "ev": ev_layout(config), "is_sack": 1, "repeats": 1}
    )


def usage_layout(config: NicConfig) -> data.StructLayout:
    """A data packet has been given that port."""
    return data.StructLayout({**subject_fields(config), "port": index_bits(config.ports)})


class Way(enum.Enum, shape=2):
    """What the EV of a control packet stands for."""

    PREFERRED = 0  # take it if it is active
    ANY = 1  # ignore it, and take a random active one
    EXACT = 2  # take it, whatever its state
    FENCE = 3  # no packet: it follows them, to tell when they have all been framed


def dispatch_layout(config: NicConfig) -> data.StructLayout:
    """A control packet that still lacks its path, its QP numbers and its timestamp."""
    return data.StructLayout(
        {
            "qp": index_bits(config.qps),
            "ev": ev_layout(config),
            "way": Way,
            "opcode": 8,
            "psn": wire.PSN_BITS,  # of a probe, its sequence number
            "ack_request": 1,  # a probe with it is a tail probe
            "rtx": 1,
            "data_class": 1,
            "udp_length": 16,
            "stamp": STAMP,
            "extension": wire.EXTENSION_BITS,
        }
    )
