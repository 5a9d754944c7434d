"""The register map, and the commands that fill the NIC's tables.

To give a command, write its arguments from `ARGUMENTS` on and then write `COMMAND`. That write is answered
only when the command has been carried out, so whatever the host does next comes after it.
"""

from amaranth.lib import data, enum

from .queues import INDEX_BITS
from .wire import PSN_BITS

ADDRESS_BITS = 12
IDENTITY = 0x4D524301
"""'MRC' and the version of this map."""

TICK_SHIFT = 7
"""The NIC counts time in ticks of 128 ns, the unit of MRC's timestamps (6.2.2.3)."""
USID_SLOTS = 6
"""16-bit uSIDs after the 32-bit block (format F3216, 11.4)."""
RETRY_FOREVER = 25
MAX_TIMEOUT = 24


class Register(enum.IntEnum):
    """Byte offsets."""

    IDENTITY = 0x000  # read
    CAPABILITIES = 0x004  # read, two words
    PORT_UP = 0x00C  # read
    DOORBELL = 0x010  # write
    COMMAND = 0x014  # write
    QP_STATUS = 0x020  # read, four words: what the last QUERY_QP found
    ARGUMENTS = 0x100  # write
    COUNTERS = 0x200  # read, a word for each Counter


class Command(enum.IntEnum, shape=8):
    SET_ENDPOINT = 1  # arguments: ENDPOINT
    SET_REGION = 2  # arguments: REGION
    OPEN_CQ = 3  # arguments: CQ_CONTEXT
    OPEN_QP = 4  # arguments: QP_CONTEXT; the QP must be closed
    ABORT_QP = 5  # stop sending, and flush every request
    CLOSE_QP = 6  # arguments: QP_NUMBER, for its last replies; every request must have ended
    QUERY_QP = 7
    FENCE = 8  # wait until the packets accepted so far, and the completions made, are in host memory


class Counter(enum.IntEnum):
    """Each is 32 bits wide and wraps. A dropped frame is counted once, under the first reason found."""

    DATA_SENT = 0
    CONTROL_SENT = enum.auto()
    FRAMES_RECEIVED = enum.auto()
    PACKETS_PLACED = enum.auto()
    DUPLICATES = enum.auto()
    TRIMMED_RECEIVED = enum.auto()
    PATHS_LEFT_OUT = enum.auto()
    DROP_NOT_MRC = enum.auto()  # another protocol, or another UDP port
    DROP_NOT_OURS = enum.auto()  # another MAC or IP address
    DROP_MALFORMED = enum.auto()  # too short, too long, or at odds with its own lengths
    DROP_BAD_ICRC = enum.auto()
    DROP_UNSUPPORTED = enum.auto()  # an opcode or header that this NIC lacks
    DROP_UNKNOWN_QP = enum.auto()
    DROP_WRONG_PEER = enum.auto()
    DROP_OUT_OF_WINDOW = enum.auto()
    DROP_NO_BUFFER = enum.auto()
    DROP_REFUSED = enum.auto()  # a key, bounds or length error, or a packet after one
    DROP_BAD_FEEDBACK = enum.auto()  # it acknowledges what was never sent, or is an unknown NAK


CAPABILITIES = data.StructLayout(
    {
        "ports": 8,
        "log_qps": 8,
        "log_window": 8,
        "log_evs": 8,
        "log_mtu": 8,
        "log_regions": 8,
        "log_cqs": 8,
        "address_bits": 8,
    }
)
DOORBELL = data.StructLayout({"posted": INDEX_BITS, "qp": 16})
COMMAND = data.StructLayout({"command": 8, "reserved": 8, "index": 16})
QP_STATUS = data.StructLayout(
    {
        "packets": 32,  # first transmissions
        "retransmits": 32,
        "timeouts": 32,
        "completed": INDEX_BITS,
        "failed": 1,
    }
)

CODE_POINTS = data.StructLayout(
    dict.fromkeys(("no_trim", "trimmable", "retransmit", "trimmed", "trimmed_last_hop", "control"), 6)
)
ENDPOINT = data.StructLayout(
    {
        "address": 128,
        "mac": 48,
        "gateway_mac": 48,
        "udp_port": 16,
        "seed": 16,  # makes NICs differ in their choice of paths
        "dscp": CODE_POINTS,
    }
)
REGION = data.StructLayout(
    {
        "key": 32,  # its low bits are the region's index
        "pd": 16,
        "valid": 1,
        "remote_write": 1,
        "start": 64,  # requests use bus addresses; any translation is the IOMMU's
        "end": 64,  # one past the last byte
    }
)
CQ_CONTEXT = data.StructLayout({"address": 64, "log_entries": 5})

QP_PEER = data.StructLayout({"address": 128, "qp_number": 24})
QP_ROUTE = data.StructLayout(
    {
        # An EV is (port, path). Its address is the template, with port << port_shift ORed into the uSIDs
        # in port_slots, and path added to those in path_slots.
        "template": 128,
        "port_slots": USID_SLOTS,
        "path_slots": USID_SLOTS,
        "port_shift": 4,
        "ports": 5,
        "log_ports": 3,  # rounded up
        "paths": 9,  # on each port
        "trimmable": 1,
    }
)
QP_SETTINGS = data.StructLayout(
    {
        "pd": 16,
        "cq": 8,
        "sq_address": 64,
        "log_sq_entries": 4,
        "mtu": 3,  # 256 << mtu bytes
        "mpr": 6,  # how far ahead of its oldest hole this end accepts PSNs, in MPR_UNITs
        "peer_mpr": 6,  # and how far it sends them
        "window": 30,  # bytes in flight
        "timeout": 5,  # 1.024 us << timeout
        "linear_retries": 3,
        "exponential_retries": 5,
        "reorder": 14,  # ticks by which a packet may trail the slowest before it counts as lost
        "path_hold": 16,  # ticks for which a path that lost a packet is first left out
        "sack_threshold": 20,  # bytes
    }
)
QP_NUMBER = data.StructLayout({"qp_number": 24})
"""Its low bits are the QP's index."""
QP_CONTEXT = data.StructLayout(
    {
        **QP_NUMBER.members,
        "sq_psn": PSN_BITS,
        "rq_psn": PSN_BITS,
        "peer": QP_PEER,
        "route": QP_ROUTE,
        "settings": QP_SETTINGS,
    }
)


def words(layout: data.Layout) -> int:
    """How many registers it takes."""
    return -(-layout.size // 32)


ARGUMENT_WORDS = max(words(layout) for layout in (ENDPOINT, REGION, CQ_CONTEXT, QP_CONTEXT))
