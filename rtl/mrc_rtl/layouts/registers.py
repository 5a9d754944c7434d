"""The register map, and the commands that fill the NIC's tables.

To give a command, write its arguments from `ARGUMENTS` on and then write `COMMAND`. That write is answered
only when the command has been carried out, so whatever the host does next comes after it.
"""

from amaranth.lib import data, enum

from .queues import INDEX_BITS
from .wire import PSN_BITS, Framing

ADDRESS_BITS = 12
IDENTITY = 0x4D524307
"""'MRC' and the version of this map."""

TICK_SHIFT = 7
"""The NIC counts time in ticks of 128 ns, the unit of MRC's timestamps (6.2.2.3)."""
USID_SLOTS = 6
"""16-bit uSIDs after the 32-bit block (format F3216, 11.4)."""
RETRY_FOREVER = 25
MAX_TIMEOUT = 24
WINDOW_BITS = 26
"""Of a congestion window in bytes: more than the largest PSN window can hold."""
FRACTION_BITS = 12
"""Of NSCC's factors."""
ALPHA_FRACTION_BITS = 8
RATE_BITS = 20
"""Of a rate in Mb/s."""
BYTE_TIME_BITS = 28
BYTE_TIME_FRACTION_BITS = 24
"""Of a rate as pacing needs it: in ticks for each byte."""
BYTE_TIME_AT_1_MBPS = 8000 << BYTE_TIME_FRACTION_BITS - TICK_SHIFT
QUANTUM_FRACTION_BITS = 16
DISCOUNT_BITS = 4
"""Of the share of its turns that an EV passes up: that is in sixteenths."""
ANNOUNCEMENT = 0x8000
"""The identifiers of the NIC's own endpoint requests have this bit. The host's must not."""


class Register(enum.IntEnum):
    """Byte offsets."""

    IDENTITY = 0x000  # read
    PORT_UP = 0x004  # read: the links that are up
    SWITCHES = 0x008  # read and write: SWITCHES
    EV_STATE = 0x00C  # read: the EvState that the last QUERY_EV found
    DOORBELL = 0x010  # write: DOORBELL, for a send queue
    COMMAND = 0x014  # write
    RECEIVE_DOORBELL = 0x018  # write: DOORBELL, for a receive queue
    EVENT = 0x020  # read, three words: the oldest EVENT. Unless its kind is NONE, the last removes it
    CAPABILITIES = 0x030  # read, four words
    QP_STATUS = 0x040  # read, seven words: what the last QUERY_QP found
    TELEMETRY = 0x060  # read, four words: an EV_RECORD or a QP_RECORD. Reading the first asks for the next
    ARGUMENTS = 0x100  # write
    COUNTERS = 0x200  # read, a word for each Counter


class Command(enum.IntEnum, shape=8):
    """A QP needs its route, settings and congestion control before it is opened. The last two may be set
    again at any time, but for the domain, the queues, the MTU and the choice of timestamps.
    """

    SET_ENDPOINT = 1
    SET_REGION = 2
    OPEN_CQ = 3
    SET_ROUTE = 4  # the QP must be closed
    SET_SETTINGS = 5
    SET_CONGESTION = 6
    OPEN_QP = 7  # to RTR; the QP must be closed
    START_QP = 8  # to RTS, with the settings as they are now; nothing may have been posted to send
    ABORT_QP = 9  # to ERROR: stop sending and receiving, and flush both queues
    CLOSE_QP = 10  # out of line, with every request and receive ended. The number is for its last replies
    QUERY_QP = 11
    FENCE = 12  # wait until the packets accepted so far, and the completions made, are in host memory
    SET_EV_ENTRY = 13  # the index is a row of the table of explicit EVs
    DENY_EV = 14  # of an open QP, and so of all that share its peer context
    ALLOW_EV = 15  # make it GOOD, whatever it was; it must be one of the route's
    QUERY_EV = 16
    SEND_ENDPOINT_REQUEST = 17  # by the route of a QP, which need not be open
    SET_DCQCN = 18  # of a RoCE QP, before it is opened
    SET_PFC = 19
    SET_LIMIT = 20  # the index is a tenant
    SET_EV_DISCOUNT = 21  # of an open QP, whose EVs start with none
    RESTART_SELECTOR = 22  # the QP forgets which EVs it has come to prefer, but not their states
    SET_PORT = 23  # the index is a port. SET_ENDPOINT gives every port the same addresses, so it comes first
    SET_PARTITION = 24  # until then the P_Key is 0xFFFF


class Selection(enum.IntEnum, shape=2):
    """How a QP chooses among its active EVs."""

    OBLIVIOUS = 0  # in shuffled turns, whatever congestion they meet
    SKIP = 1  # the same, but an EV that met congestion misses a turn (11.2.2)
    REPS = 2  # the same few over and over; one that met congestion is replaced


class EvState(enum.IntEnum, shape=2):
    """Table 9-3, without SKIP, which lasts one turn and which the host does not see."""

    GOOD = 0
    ASSUMED_BAD = 1
    DENIED = 2


class EventKind(enum.IntEnum, shape=8):
    NONE = 0
    EV_GOOD = 1  # index: the QP; port; value: the path
    EV_ASSUMED_BAD = 2  # the same
    QP_REFUSED = 3  # the responder ended the QP. index: the QP; value: the NAK's syndrome, 0 for a bus error
    NO_MPR = 4  # dynamic MPR is on, and a SACK had none (7.5.4); told once. index: the QP
    ENDPOINT_RESPONSE = (
        5  # index: the request's identifier; port: of its arrival; value: ticks there and back
    )
    PORTS_CHANGED = 6  # value: the ports that are now up and enabled


class RecordKind(enum.IntEnum, shape=2):
    END = 0  # of a pass over all QPs; there is no need to read on. A NIC without telemetry has no others
    EV = 1
    QP = 2
    PENDING = 3  # the next record is being looked for: read again


class Counter(enum.IntEnum):
    """Each is 32 bits wide and wraps. A dropped frame is counted once, under the first reason found."""

    DATA_SENT = 0
    CONTROL_SENT = enum.auto()
    FRAMES_RECEIVED = enum.auto()
    PACKETS_PLACED = enum.auto()
    DUPLICATES = enum.auto()
    TRIMMED_RECEIVED = enum.auto()
    PROBES_SENT = enum.auto()
    EVS_SKIPPED = enum.auto()
    EVS_ASSUMED_BAD = enum.auto()
    EVS_RESTORED = enum.auto()
    PORT_UPDATES_RECEIVED = enum.auto()
    CNPS_SENT = enum.auto()
    CNPS_RECEIVED = enum.auto()
    PAUSES_RECEIVED = enum.auto()  # PFC frames, those that end a pause too
    DROP_NOT_MRC = enum.auto()  # another protocol, or another UDP port
    DROP_NOT_OURS = enum.auto()  # another MAC or IP address
    DROP_MALFORMED = enum.auto()  # too short, too long, or at odds with its own lengths
    DROP_BAD_ICRC = enum.auto()
    DROP_UNSUPPORTED = enum.auto()  # an opcode or header that this NIC lacks
    DROP_UNKNOWN_QP = enum.auto()
    DROP_WRONG_PEER = enum.auto()
    DROP_OUT_OF_WINDOW = enum.auto()
    DROP_OUT_OF_SEQUENCE = enum.auto()  # a RoCE packet behind a gap
    DROP_NO_BUFFER = enum.auto()
    DROP_REFUSED = enum.auto()  # a request that earns a NAK, a packet after one, or one for a QP in ERROR
    DROP_BAD_FEEDBACK = enum.auto()  # it acknowledges what was never sent, or is an unknown NAK
    DROP_NO_PATH = enum.auto()  # not sent: every EV is denied or on a port that is down
    DROP_WRONG_PARTITION = enum.auto()  # a write or an ACK whose P_Key does not match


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
        "log_immediates": 8,
        "explicit_evs": 17,
        "roce": 1,
        "tenants": 6,
        "telemetry": 1,
        "steering": 1,
        "log_contexts": 8,
    }
)
SWITCHES = data.StructLayout(
    {
        "disabled_ports": 16,  # they send nothing, and peers are told so; what still arrives is taken
        "event_interrupts": 1,
        "respond_on_evs": 1,  # an endpoint response takes an EV of a QP to that peer, if there is one (7.4.7)
    }
)
DOORBELL = data.StructLayout({"posted": INDEX_BITS, "qp": 16})
COMMAND = data.StructLayout({"command": 8, "reserved": 8, "index": 16})
EVENT = data.StructLayout(
    {
        "kind": 8,
        "port": 8,
        "index": 16,
        "value": 32,
        "dropped": 32,  # events that found the queue full, from reset until this one was queued; it wraps
    }
)
QP_STATUS = data.StructLayout(
    {
        "packets": 32,  # first transmissions
        "retransmits": 32,
        "timeouts": 32,
        "window": 32,  # what congestion control allows in flight, in bytes
        "completed": INDEX_BITS,
        "received": INDEX_BITS,
        "active_evs": 16,  # neither ASSUMED_BAD nor DENIED
        "peer_ports": 16,  # those that the peer is taken to have up
        "peer_mpr": 8,  # as dynamic MPR has left it
        "failed": 1,  # it is in ERROR
        "in_line": 1,  # it waits for its peer context's window, or has the turn
    }
)
EV_COUNTS = data.StructLayout(
    {
        # Data packets since the EV's last record. The counts stop at 65,535.
        "sent": 16,  # resends too
        "answered": 16,  # those that a SACK was sent for; the rest are acknowledged with them
        "marked": 16,  # of these, the ones that met congestion
        "trimmed": 16,  # or NACKed for another reason
        "lost": 16,  # or taken to be
        "round_trip": 16,  # ticks, of the latest answer, or answered probe; 0 if there was none
    }
)
EV_RECORD = data.StructLayout(
    {"kind": RecordKind, "state": EvState, "port": 4, "path": 8, "qp": 16, "counts": EV_COUNTS}
)
QP_RECORD = data.StructLayout(
    {
        "kind": RecordKind,
        "failed": 1,
        "active_evs": 13,
        "qp": 16,
        "window": 32,
        "retransmits": 32,
        "timeouts": 32,
    }
)
"""As in QP_STATUS. Those of a pass follow all its EVs' records."""

CODE_POINTS = data.StructLayout(
    dict.fromkeys(("no_trim", "trimmable", "retransmit", "trimmed", "trimmed_last_hop", "control"), 6)
)
ENDPOINT = data.StructLayout(
    {
        "address": 128,  # an IPv4 address is in the low bits
        "ipv4": 1,
        "mac": 48,
        "gateway_mac": 48,
        "udp_port": 16,  # MRC's, and not 0. RoCE's is always 4791
        "seed": 16,  # makes NICs differ in their choice of paths
        "dscp": CODE_POINTS,
        "announce_period": 16,  # ticks until a port status update is repeated; 0 sends none at all
    }
)
PORT_MACS = data.StructLayout({"mac": 48, "gateway_mac": 48})
PORT = data.StructLayout({"reserved": ENDPOINT["mac"].offset, **PORT_MACS.members})
"""A port's own addresses (11.5). They stand where ENDPOINT has them."""
PARTITION = data.StructLayout({"p_key": 16})
REGION = data.StructLayout(
    {
        "key": 32,  # its low bits are the region's index
        "pd": 16,
        "valid": 1,
        "remote_write": 1,
        "start": 64,  # as requests name it: the iova
        "end": 64,  # one past the last byte
        "offset": 64,  # from there to the address on the bus; the sum wraps
    }
)
CQ_CONTEXT = data.StructLayout({"address": 64, "log_entries": 5})

EV_ENTRY = data.StructLayout(
    {
        "address": 128,  # with SRv6; otherwise the entropy, in the low 32 bits
        "segment": 128,  # what the SRH holds
    }
)
"""An explicit EV (9.4.2)."""
QP_PEER = data.StructLayout({"address": 128, "qp_number": 24})
QP_ROUTE = data.StructLayout(
    {
        "framing": Framing,
        "structured": 1,  # the flow label is the entropy's lower half, and not a copy of its upper half
        # An EV is (port, path). Its entropy is this plus path << entropy_shift.
        "entropy": 32,
        "entropy_shift": 5,
        # Its address is the template, with port << port_shift ORed into the uSIDs in port_slots, and path
        # added to those in path_slots. An SRH repeats it.
        "template": 128,
        "port_slots": USID_SLOTS,
        "path_slots": USID_SLOTS,
        "port_shift": 4,
        # Or else it is the EV_ENTRY in row first_entry + (path << log_ports | port).
        "explicit": 1,
        "first_entry": 16,
        "segments_left": 1,  # the entry's segment continues the path; it is no copy
        "ports": 5,
        "log_ports": 3,  # rounded up
        "paths": 9,  # on each port; paths << log_ports must fit the NIC's EVs
        "trimmable": 1,
        "dscp": 6,  # of its data, resends too; with 0, the endpoint's code points hold
        "roce": 1,  # it speaks standard RoCEv2, on the last of its ports alone
        # Its peer context (8.3), one of those that CAPABILITIES counts. QPs that share one must have the same
        # route but for the peer's QP number, and the same settings of paths and of congestion control.
        "context": 12,
    }
)
QP_SETTINGS = data.StructLayout(
    {
        "pd": 16,
        "cq": 8,
        "receive_cq": 8,
        "sq_address": 64,
        "log_sq_entries": 4,
        "mtu": 3,  # 256 << mtu bytes
        "mpr": 6,  # how far ahead of its oldest hole this end accepts PSNs, in MPR_UNITs
        "peer_mpr": 6,  # and how far it sends them at first; neither beyond the NIC's window
        "dynamic_mpr": 1,  # 7.5.4
        "immediates": 9,  # WriteIMMs that the peer may have under way; at most the NIC's
        "peer_immediates": 9,  # and this end
        "timestamps": 1,  # writes carry a TSETH
        "service_time": 1,  # both ends allow for it (7.5.5.8)
        "timeout": 5,  # 1.024 us << timeout
        "linear_retries": 3,
        "exponential_retries": 5,
        "reorder": 14,  # ticks by which a packet may trail the slowest before it counts as lost
        "sack_threshold": 20,  # bytes
        "selection": Selection,
        "recycled": 9,  # EVs in each port's ring, with REPS: from 1 to the NIC's EVs >> log_ports
        "min_active": 9,  # no EV is ASSUMED_BAD if that would leave fewer
        "report_good": 1,  # as events
        "report_bad": 1,
        "probe_period": 14,  # ticks between rounds of probes; it must not be below a round trip
        "tail_probes": 2,  # how many follow when a QP's last packets meet with silence
        "scout_every": 8,  # SACKs sent for each probe of their reverse path; 0 for none
        "cnp_period": 14,  # RoCE: the least ticks between two CNPs
        "tenant": 5,
        "urgent": 1,  # it is served before the QPs that are not
        "own_window": 1,  # only its own bytes count against the window, and not all of its context's
        "balanced": 1,  # a plane that lags behind the others gets fewer packets
        "adaptive_timeout": 1,  # `timeout` is raised while it is less than twice the measured round trip
        "flow_control": 1,  # its SACKs carry a window penalty while requests are backlogged (7.5.1)
    }
)
QP_CONGESTION = data.StructLayout(
    {
        # Times are in ticks. Those with a name in OCP's mrc_ctl.h have that name.
        "enabled": 1,  # if not, the window is max_cwnd
        "max_cwnd": WINDOW_BITS,
        "min_cwnd": 14,
        "base_rtt": 16,
        "cwnd_per_tick": 16,  # what max_cwnd loses for each tick by which a round trip beats base_rtt
        "target_delay": 16,
        "no_delay": 8,  # below this, fast increase may start
        "alpha": 24,  # bytes for each tick below the target, with ALPHA_FRACTION_BITS
        "fi": 24,  # bytes
        "eta": 20,  # bytes
        "fi_scale": 6 + FRACTION_BITS,
        "gamma": 1 + FRACTION_BITS,  # at most 1
        "max_md_jump": 1 + FRACTION_BITS,  # at most 1
        "disable_qa": 1,
        "qa_gate": 3,
        "qa_threshold": 16,  # all ones: never
        "adjust_bytes_threshold": 16,  # in units of 256 bytes
        "adjust_period_threshold": 16,
        "low_start": 1,  # the first window is three quarters of max_cwnd
        "quick_average": 1,  # a delay weighs 1/4 in the average, and not 1/80
        "unmarked_last_hop": 1,  # after a trim at the last hop, delay counts as a mark
        "backoff": 14,  # the unit of the pauses of a context that is trimmed at min_cwnd; 0 for none
    }
)
QP_DCQCN = data.StructLayout(
    {
        # Rates are in Mb/s, and at least 10. Periods are in ticks, and but for cut_period at least 1.
        "line_rate": RATE_BITS,
        "min_rate": RATE_BITS,
        "additive": RATE_BITS,  # what the target gains in a period, after fast recovery
        "hyper": RATE_BITS,  # and after as many periods again
        "recovery_periods": 7,
        "increase_period": 14,
        "alpha_period": 14,
        "cut_period": 14,  # a CNP that comes sooner after a cut is ignored
        "g_shift": 4,  # g is 2 to the minus this
    }
)
PFC = data.StructLayout(
    {
        "priority": 3,  # whose pauses hold RoCE's data
        "quantum": 8 + QUANTUM_FRACTION_BITS,  # ticks that a port takes for 512 bits
    }
)
LIMIT = data.StructLayout({"byte_time": BYTE_TIME_BITS})
"""Of a tenant's payload; 0 is no limit."""
QP_OPENING = data.StructLayout(
    {
        "qp_number": 24,  # its low bits are the QP's index
        "psn": PSN_BITS,  # the first to receive; for START_QP, to send
        "receives": INDEX_BITS,  # posted so far
        "keeps_paths": 1,  # its context knows this route already. Otherwise all EVs start as GOOD
        "keeps_window": 1,  # another QP of its context has been started. Otherwise the window starts afresh
    }
)
EV = data.StructLayout({"port": 8, "path": 8})
EV_DISCOUNT = data.StructLayout({**EV.members, "discount": DISCOUNT_BITS})
ENDPOINT_REQUEST = data.StructLayout(
    {**EV.members, "identifier": 16, "operation": 2, "control_class": 1, "port_status": 32}
)

ARGUMENTS = {
    Command.SET_ENDPOINT: ENDPOINT,
    Command.SET_REGION: REGION,
    Command.OPEN_CQ: CQ_CONTEXT,
    Command.SET_ROUTE: data.StructLayout({"peer": QP_PEER, **QP_ROUTE.members}),
    Command.SET_SETTINGS: QP_SETTINGS,
    Command.SET_CONGESTION: QP_CONGESTION,
    **dict.fromkeys((Command.OPEN_QP, Command.START_QP, Command.CLOSE_QP), QP_OPENING),
    Command.SET_EV_ENTRY: EV_ENTRY,
    **dict.fromkeys((Command.DENY_EV, Command.ALLOW_EV, Command.QUERY_EV), EV),
    Command.SEND_ENDPOINT_REQUEST: ENDPOINT_REQUEST,
    Command.SET_DCQCN: QP_DCQCN,
    Command.SET_PFC: PFC,
    Command.SET_LIMIT: LIMIT,
    Command.SET_EV_DISCOUNT: EV_DISCOUNT,
    Command.SET_PORT: PORT,
    Command.SET_PARTITION: PARTITION,
}


def words(layout: data.Layout) -> int:
    """How many registers it takes."""
    return -(-layout.size // 32)


ARGUMENT_WORDS = max(words(layout) for layout in ARGUMENTS.values())
