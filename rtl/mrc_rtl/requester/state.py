"""The requester's tables that more than one block reads. A table has one writer, which wakes its readers."""

from amaranth import Cat, Value
from amaranth.lib import data

from ..config import NicConfig
from ..layouts.queues import INDEX_BITS, Status
from ..layouts.registers import WINDOW_BITS
from ..layouts.wire import PSN_BITS
from ..lib.bits import index_bits
from ..lib.table import Table
from ..serial import AGE_BITS, WORD_SHIFT, short_bits

BYTE_COUNT_BITS = WINDOW_BITS + 2
"""Of counts of bytes that wrap. The difference of two is what is in flight."""
RTT_FRACTION_BITS = 8


def request_rows(config: NicConfig) -> int:
    """Besides the shared ones, each QP has one for a request, and the empty one at the tail of its list."""
    return config.request_pool * config.requests + 2 * config.qps


def slot_bits(config: NicConfig) -> int:
    """Of a row in the pool of requests."""
    return index_bits(request_rows(config))


def shared_pages(config: NicConfig) -> int:
    """A page of the packet log is for 32 aligned PSNs of one QP. Each QP has a right to one besides these."""
    return config.packet_pool * config.window >> WORD_SHIFT


def log_pages(config: NicConfig) -> int:
    return shared_pages(config) + config.qps


def page_bits(config: NicConfig) -> int:
    """Of a short PSN's page number."""
    return short_bits(config) - WORD_SHIFT


def request_layout(config: NicConfig) -> data.StructLayout:
    """A work request, which is kept until it completes, so that any of its packets can be made again."""
    return data.StructLayout(
        {
            "next": slot_bits(config),  # of the QP's next request, which may not have come yet
            "borrowed": 1,  # it takes one of the shared rows
            "status": Status,  # a request that fails its checks has no packets
            "signaled": 1,
            "solicited": 1,
            "msn": 16,
            "rqmsn": 16,  # Writes with Immediate up to and including this request
            "has_immediate": 1,
            "immediate": 32,
            "first_psn": PSN_BITS,
            "last_psn": PSN_BITS,
            "is_single": 1,  # those two are the same
            "length": 32,
            "last_length": range(config.mtu + 1),  # of its last packet's payload
            "bus_address": config.address_bits,
            "remote_address": 64,
            "rkey": 32,
        }
    )


class RequesterTables:
    def __init__(self, config: NicConfig) -> None:
        self.config = config
        short, slot, contexts = short_bits(config), slot_bits(config), config.peer_contexts

        def of_qps(name: str, **fields: object) -> Table:
            return Table(name, data.StructLayout(fields), config.qps)

        # The fetcher's.
        self.fetch_waits = Table("fetch_waits", 1, config.qps)
        """The QP has posted requests for which there is no room yet."""

        # The validator's.
        self.validator = of_qps("validator", fetched=INDEX_BITS, next_psn=PSN_BITS, rqmsn=16, has_refused=1)
        self.tails = Table("tails", slot, config.qps)
        """The row that the QP's next request will take."""
        self.requests = Table(
            "requests", request_layout(config), request_rows(config), collisions=False, block=True
        )

        # The scheduler's.
        self.scheduler = of_qps(
            "scheduler",
            index=INDEX_BITS,  # of the request being sent
            slot=slot,
            next_psn=PSN_BITS,
            charged=BYTE_COUNT_BITS,  # bytes ever sent; less the scoreboard's `settled`, the bytes in flight
            stopped=1,  # it will send no new packet again
            in_line=1,
            burst=3,  # packets sent, modulo those of a turn in its line
            asked=1,  # its last packet asked for a SACK
            asked_at=AGE_BITS,
        )
        self.send_waits = Table("send_waits", 1, config.qps)
        """The QP has something to send, and waits for its own acknowledgements or completions."""
        self.page_table = Table(
            "page_table",
            index_bits(log_pages(config)),
            2 * config.qps * config.window >> WORD_SHIFT,
            block=True,
        )
        owner = data.StructLayout({"qp": index_bits(config.qps), "page": page_bits(config)})
        self.page_owners = Table("page_owners", owner, log_pages(config))
        """Whom each page of the log was last given to. It stays valid after the page has been freed."""
        line = {"filled": 1, "head": index_bits(config.qps), "tail": index_bits(config.qps)}
        self.lines = Table("lines", data.StructLayout(line), contexts)
        self.charged = Table("charged", BYTE_COUNT_BITS, contexts)

        # The scoreboard's.
        self.acked = of_qps(
            "acked",
            acked=PSN_BITS,  # up to here, a transport ACK says that all is in memory
            newest=short,  # the last PSN that has left the NIC
            is_resending=1,  # a resend is being read from host memory
        )
        self.scoreboard = of_qps(
            "scoreboard",
            limit=short,  # no later PSN may be sent, nor resent (7.4.4, 7.5.4)
            peer_mpr=6,
            floor_page=page_bits(config),  # the log's pages before this one are not needed
            has_losses=1,  # packets wait to be resent
            has_resends=1,  # one of them is within the limit, or a timeout wants a packet sent
            must_resend=1,  # whatever the window says
            backing_off=1,  # it has had no answer for a whole retry
            settled=BYTE_COUNT_BITS,  # bytes ever delivered, and those that wait to be resent
            released=BYTE_COUNT_BITS,  # bytes that no longer count against its context's window
            failure=Status,
            unreadable=slot,  # with a LOCAL_PROTECTION_ERROR, the request that had it
            packets=32,
            retransmits=32,
            timeouts=32,
        )
        self.failed = Table("failed", 1, config.qps)
        """The QP is in ERROR, which stops its responder as well."""
        self.released = Table("released", BYTE_COUNT_BITS, contexts)
        """The sum of a context's QPs'. What it lacks of `charged` is in flight."""
        self.slowest = Table("slowest", AGE_BITS + RTT_FRACTION_BITS, contexts)
        """A fading maximum of the context's round trip, in ticks."""

        # The completer's.
        self.completer = of_qps(
            "completer",
            completed=INDEX_BITS,
            slot=slot,  # of the next to complete
            rqmsn=16,  # of the last
            flushing=1,  # a request has not succeeded, so no later one may
            blamed=1,  # a completion has told why
        )

        # The pacer's.
        self.windows = Table("windows", WINDOW_BITS, contexts)
        self.paused = Table("paused", 1, contexts)

    def page_row(self, qp: Value, page: Value) -> Value:
        """In `page_table`. A window that is not aligned lies in one page more, so a QP has twice the rows."""
        return Cat(page[: index_bits(self.config.window) - WORD_SHIFT + 1], qp)
