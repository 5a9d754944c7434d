"""The first stage: what has left, and what has been acknowledged cumulatively."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import Out

from ...layouts import wire
from ...layouts.queues import Status
from ...layouts.wire import PSN_BITS, SACK_BITS
from ...lib.bits import assign, derived, forward, latched, saturate
from ...lib.block import Block
from ...lib.stage import Stage
from ...lib.streams import sink, source
from ...lib.table import Table
from ...serial import before, psn
from ...tables import HostTables, context_of, is_roce
from ..state import RequesterTables
from .events import Kind, entered_layout, is_any, sequenced_layout

_STATE = data.StructLayout(
    {
        "newest": PSN_BITS,  # the last that has left the NIC
        "cack": PSN_BITS,  # everything up to here has arrived
        "acked": PSN_BITS,  # and up to here, a transport ACK says that it is in memory
        "rcvd_bytes": 24,  # the newest count in a SACK
        "mpr": 6,  # from the newest SACK, with dynamic MPR; 0 until there is one
        "told_no_mpr": 1,
        "has_failed": 1,  # by an event that this stage has seen
    }
)
_NEAR_BITS = 16
"""A SACK's offsets reach no further than 2^15, so one that is 2^16 behind concerns no recent packet."""


class Acknowledgements(Block):
    """That knowledge only accumulates, so ACKs and SACKs may be lost, repeated or reordered. One that names
    a PSN which has not left is `rejected`. Only a transport ACK tells that a request has succeeded (7.2.1).
    """

    i: stream.Interface
    o: stream.Interface
    rejected: Signal

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        self._host, self._tables, config = host, tables, host.config
        self.states = Table("sequences", _STATE, config.qps, collisions=False)
        super().__init__(
            {"i": sink(entered_layout(config)), "o": source(sequenced_layout(config)), "rejected": Out(1)}
        )

    def build(self, m: Module) -> None:
        host, config = self._host, self._host.config
        readers = own, settings, route, failed = (
            self.read(m, self.states),
            self.read(m, host.settings, "dynamic_mpr", "peer_mpr"),
            self.read(m, host.routes, "context", "roce"),
            self.read(m, self._tables.failed),
        )
        stage = Stage(m, self, self.i, key="qp")
        event, old, new, out = stage.event, own.row, self.states.row, self.o.payload
        stage.hand_to(m, self.o)
        with m.If(stage.accepted):
            m.d.comb += [each.fetch(self.i.payload.qp) for each in readers]

        opens, departs = event.kind == Kind.OPENING, event.kind == Kind.DEPARTURE
        is_ack, is_sack, is_nack = (event.kind == each for each in (Kind.ACK, Kind.SACK, Kind.NACK))
        with m.If(stage.during("LOOK")):
            behind = latched(m, "behind", psn(old.newest - event.psn))
            is_beyond_cack = latched(m, "is_beyond_cack", before(old.cack, event.psn))
            is_beyond_acked = latched(
                m, "is_beyond_acked", before(old.acked, event.psn + (is_ack & event.is_nak))
            )
            rise = latched(m, "rise", (event.rcvd_bytes - old.rcvd_bytes)[: len(old.rcvd_bytes)])
            was_all_acked = latched(m, "was_all_acked", old.acked == old.newest)
            has_failed = latched(m, "has_failed", (old.has_failed | failed.row) & ~(opens & event.fresh))

        # A QP with nothing outstanding learns only about a probe's EV. It may not even have its first PSN
        # yet.
        tells = ~has_failed & (is_ack | (is_sack & ~(event.probe & was_all_acked)))
        is_false = behind[-1] | event.is_unknown | (event.is_nak & (behind == 0))
        credible = derived(m, "credible", tells & ~is_false)
        moves_cack, moves_acked = credible & is_beyond_cack, credible & is_ack & is_beyond_acked
        counts = credible & is_sack & ~rise[-1]  # 8.4
        tells_mpr, is_new = credible & is_sack & settings.row.dynamic_mpr, departs & ~event.rtx

        m.d.comb += [new.eq(old), forward(out, event), out.failure.eq(Status.SUCCESS)]
        for field, when in (("newest", is_new), ("cack", moves_cack), ("acked", moves_acked)):
            with m.If(opens | when):
                m.d.comb += new[field].eq(event.psn)
        with m.If(opens):
            m.d.comb += assign(new, rcvd_bytes=0, mpr=0, told_no_mpr=0)
        with m.If(counts):
            m.d.comb += new.rcvd_bytes.eq(event.rcvd_bytes)
        with m.If(tells_mpr & (event.mpr == 0)):  # 7.5.4
            m.d.comb += [new.told_no_mpr.eq(1), out.lacks_mpr.eq(~old.told_no_mpr)]
        with m.Elif(tells_mpr & moves_cack):
            m.d.comb += new.mpr.eq(event.mpr)

        with m.If(moves_acked | (is_nack & ~has_failed)):
            m.d.comb += out.failure.eq(event.failure)
        with m.If(event.kind == Kind.ABORT):
            m.d.comb += out.failure.eq(Status.FLUSHED)
        with m.If(departs & event.unreadable & is_beyond_acked):
            m.d.comb += out.failure.eq(Status.LOCAL_PROTECTION_ERROR)
        m.d.comb += new.has_failed.eq(has_failed | (out.failure != Status.SUCCESS))

        is_stale = is_nack & (behind[-1] | ~is_beyond_cack | (event.failure != Status.SUCCESS))
        with m.If(is_stale | (has_failed & is_any(event.kind, Kind.SACK, Kind.NACK, Kind.TIMEOUT))):
            m.d.comb += out.kind.eq(Kind.NOTHING)
        m.d.comb += assign(
            out,
            context=context_of(config, route.row),
            roce=is_roce(config, route.row),
            peer_mpr=Mux(new.mpr == 0, settings.row.peer_mpr, new.mpr),
            progress=moves_cack | moves_acked,
            completes=moves_acked | (departs & event.rtx),
            all_acked=opens | Mux(moves_acked, behind == 0, was_all_acked & ~is_new),
            previous_cack=old.cack,
            **{field: new[field] for field in ("cack", "acked", "newest")},
            has_failed=has_failed,
            goes_back=moves_acked & event.is_gap,
            is_credible=credible & is_sack,
            delivered=Mux(counts, saturate(rise << wire.RCVD_BYTES_SHIFT, len(out.delivered)), 0),
            counts_all=counts & (behind == 0),
        )
        self._place(m, event, old, behind)
        m.d.comb += [self.states.index.eq(event.qp), self.states.storing.eq(stage.commits)]
        m.d.comb += self.rejected.eq(stage.commits & tells & is_false)

    def _place(self, m: Module, event: Any, old: Any, behind: Value) -> None:
        """Where a SACK's trigger and bitmap lie, which is `behind` the newest packet less their offsets."""
        out, window = self.o.payload, self._host.config.window
        has_trigger = (event.kind == Kind.SACK) & ~event.probe
        offset, base_offset = Mux(has_trigger, event.offset, 0).as_signed(), event.base_offset.as_signed()
        near, is_near = behind[:_NEAR_BITS], ~behind[_NEAR_BITS:].any()

        def lies_within(some_offset: Value, span: int) -> Value:
            return is_near & ((near - some_offset)[: _NEAR_BITS + 2] < span)

        m.d.comb += assign(
            out,
            named=event.psn,
            total=event.psn + event.ooo_count,
            subject=event.psn + offset,
            is_recent=lies_within(offset, window + 1),
            base=event.psn + base_offset,
            overlaps=lies_within(base_offset, window + SACK_BITS),
            shows_more=event.bitmap[1:].any() | (event.bitmap[0] & event.base_offset.any()),
        )
        with m.If(event.kind == Kind.RESEND):
            m.d.comb += out.subject.eq(old.newest)
        with m.If(event.kind == Kind.TIMEOUT):
            m.d.comb += out.subject.eq(old.cack[: len(out.subject)] + 1)
