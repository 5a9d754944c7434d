"""The second stage: which packets have arrived, which are lost, and which to resend."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ...layouts.wire import MPR_UNIT, SACK_BITS
from ...lib.bits import assign, copy, derived, forward, latched
from ...lib.block import Block
from ...lib.streams import moves, sink, source
from ...lib.table import Table
from ...paths.evs import EvTables
from ...paths.messages import PROBE_ID
from ...serial import STAMP_BITS, WORD_SHIFT, age, precedes, short_bits
from ...tables import HostTables
from ..state import RTT_FRACTION_BITS, RequesterTables, page_bits
from . import lateness
from .bitmap import Op, PsnBitmap
from .events import Kind, recovered_layout, sequenced_layout
from .log import PacketLog


class LossRecovery(Block):
    """A packet is declared lost by a NACK, by the timer, or by a SACK that shows it to be overdue.

    The bitmap holds only what has arrived beyond the cumulative ACK, so packets that arrive in order never
    touch it. After a SACK has been handed on, its holes are judged, and each loss follows it as an event.
    Holes are judged by a round trip that includes that SACK's, which is there once `is_measured`.
    Cycles: 2 for an event, and 3 more for each word of the bitmap that it needs; 10 for each loss.
    """

    now: Signal
    i: stream.Interface
    o: stream.Interface
    is_measured: Signal

    def __init__(self, host: HostTables, tables: RequesterTables, evs: EvTables) -> None:
        self._host, self._tables, self._evs, config = host, tables, evs, host.config
        short, count = short_bits(config), range(config.window + 1)
        state = {
            "selected": count,  # packets that have arrived beyond the cumulative ACK
            "marked_to": short,  # none of them is beyond this
            "judged": short,  # loss detection has dealt with all up to here
            "unshown": 3,  # holes lost in a row that only the cumulative ACK showed; it stops at 7
            "losses": count,  # packets that wait to be resent; for RoCE, only whether it is going back
            "resend_after": short,  # all of them are beyond this
            "reminds": 1,
            "staged": count,  # resends that are being read from host memory
            "floor_page": page_bits(config),
        }
        self.states = Table("recovery", data.StructLayout(state), config.qps, collisions=False)
        self.bitmap, self.log = PsnBitmap(config), PacketLog(tables)
        self.event: Any = Signal(sequenced_layout(config), name="event", reset_less=True)
        self.state: Any = Signal(self.states.shape, name="state", reset_less=True)
        outcome = dict.fromkeys(("lost", "taken", "found", "is_nacked", "unanswered", "forgets"), 1)
        self.outcome: Any = Signal(data.StructLayout(outcome), name="outcome")
        ports = {"i": sink(sequenced_layout(config)), "o": source(recovered_layout(config))}
        super().__init__({"now": In(STAMP_BITS), "is_measured": In(1), **ports})

    def build(self, m: Module) -> None:
        own = self.read(m, self.states)
        bitmap, log = self.add(m, "bitmap", self.bitmap), self.add(m, "log", self.log)
        event, state, request = self.event, self.state, bitmap.request.payload
        self._prior = derived(m, "prior", (log.subject - 1)[: len(log.subject)])
        m.d.comb += [
            copy(request, event, "qp", "base", "bitmap"),
            assign(request, after=self._prior, last=log.subject),
        ]
        m.d.comb += [log.qp.eq(event.qp), log.psn.eq(bitmap.first)]
        m.d.comb += [self.states.row.eq(state), self.states.index.eq(event.qp)]

        with m.FSM() as fsm:
            with m.State("IDLE"):
                self._accept(m, 1)
            with m.State("LOOK"):
                self._look(m, own.row)
            self._take_arrivals(m)
            self._declare_losses(m)
            self._find_resend(m)
            with m.State("COMMIT"):
                self._commit(m)
            self._judge_holes(m)
        self._describe(m)

        with m.If(moves(self.i)):
            new = self.i.payload
            m.d.comb += [own.fetch(new.qp), log.look.eq(1), log.qp.eq(new.qp), log.psn.eq(new.subject)]
            m.d.sync += event.eq(new)
        self.busy_while(~fsm.ongoing("IDLE"))

    def _accept(self, m: Module, allowed: Any) -> None:
        m.d.comb += self.i.ready.eq(allowed)
        m.next = "IDLE"
        with m.If(self.i.valid & allowed):
            m.next = "LOOK"

    def _walk(self, m: Module, op: Op, **span: Any) -> Any:
        """Over the subject alone, unless another `span` is given. What is inside happens when it ends."""
        request = self.bitmap.request
        m.d.comb += [request.valid.eq(1), assign(request.payload, op=op, **span)]
        return m.If(request.ready)

    def _look(self, m: Module, old: Any) -> None:
        event, state, short = self.event, self.state, len(self.event.cack)
        m.d.sync += [state.eq(old), self.outcome.eq(0)]
        for field in ("judged", "marked_to"):
            with m.If(precedes(old[field], event.cack)):
                m.d.sync += state[field].eq(event.cack)
        with m.If((event.kind == Kind.DEPARTURE) & event.rtx):
            m.d.sync += state.staged.eq(old.staged - 1)
        with m.If(event.goes_back):
            m.d.sync += assign(state, losses=1, resend_after=event.cack)
        self._limit = latched(m, "limit", (event.cack + event.peer_mpr * MPR_UNIT)[:short])
        self._oldest = latched(m, "oldest", (event.cack + 1)[:short])
        self._all_arrived = latched(m, "all_arrived", event.cack == event.newest)
        # What left after a first transmission is younger, and cannot be overdue by its SACK.
        self._reach = latched(m, "reach", Mux(event.rtx | event.probe, event.newest, event.subject))

        shows = event.is_credible & event.overlaps & event.shows_more
        # The bitmap need not cover the packet that caused the SACK (7.5.2.2).
        is_covered = shows & ((event.subject - event.base)[:short] < SACK_BITS)
        triggers = (
            event.is_credible
            & ~event.probe
            & event.is_recent
            & precedes(event.cack, event.subject)
            & ~is_covered
        )
        self._shows, self._triggers = latched(m, "shows", shows), latched(m, "triggers", triggers)

        m.next = "COMMIT"
        with m.Switch(event.kind):
            with m.Case(Kind.OPENING):
                m.d.sync += [state.eq(0), assign(state, judged=event.cack, marked_to=event.cack)]
                m.next = "WIPE"
            with m.Case(Kind.RESEND), m.If(~event.has_failed):
                m.next = "RESEND"
            with m.Case(Kind.NACK):
                m.next = "NACKED"
            with m.Case(Kind.TIMEOUT):
                m.next = "TIMED_OUT"
            with m.Default():
                with m.If(event.progress & (old.marked_to != event.previous_cack)):
                    m.next = "PASS"
                with m.Else():
                    self._after_passing(m, triggers, shows)

    @staticmethod
    def _after_passing(m: Module, triggers: Any, shows: Value) -> None:
        with m.If(triggers):
            m.next = "TRIGGER"
        with m.Elif(shows):
            m.next = "BITMAP"
        with m.Else():
            m.next = "COMMIT"

    def _take_arrivals(self, m: Module) -> None:
        event, selected, bitmap = self.event, self.state.selected, self.bitmap

        def count(change: Value) -> None:
            with m.If(bitmap.counted):
                m.d.sync += selected.eq(selected + change)

        with m.State("WIPE"), self._walk(m, Op.WIPE, after=0, last=self._host.config.window - 1):
            m.next = "COMMIT"

        with m.State("PASS"):
            count(-bitmap.hits)
            with self._walk(m, Op.PASS, after=event.previous_cack, last=event.cack):
                self._after_passing(m, self._triggers, self._shows)

        with m.State("TRIGGER"):
            count(bitmap.found)
            m.d.sync += self.state.marked_to.eq(event.newest)
            with self._walk(m, Op.ARRIVE):
                self._after_passing(m, 0, self._shows)

        with m.State("BITMAP"):
            count(bitmap.hits)
            m.d.sync += self.state.marked_to.eq(event.newest)
            with self._walk(m, Op.ARRIVE_SOME, after=event.cack, last=event.newest):
                m.next = "COMMIT"

    def _declare_losses(self, m: Module) -> None:
        event, state, outcome = self.event, self.state, self.outcome

        with m.State("NACKED"):
            m.next = "COMMIT"
            with m.If(self.log.entry.rtx == event.rtx):  # if the flags differ, it has been resent already
                m.d.sync += outcome.is_nacked.eq(1)
                m.next = "LOSE"

        # Silence does not tell whether packets or SACKs were lost, so only the oldest hole is declared lost.
        # The SACK for its resend then shows which others are really missing.
        with m.State("TIMED_OUT"):
            m.next = "COMMIT"
            with m.If(event.all_acked):
                pass
            with m.Elif(event.roce):
                m.d.sync += assign(state, losses=1, resend_after=event.cack)
            with m.Else():
                m.d.sync += state.reminds.eq(1)
                with m.If(event.declares_loss & ~self._all_arrived):
                    # Every other hole is judged afresh, those that were resent before too.
                    m.d.sync += [state.judged.eq(self._oldest), outcome.forgets.eq(1)]
                    m.next = "LOSE"

        # Unless it waits for a resend already, or has arrived.
        with m.State("LOSE"), self._walk(m, Op.LOSE):
            m.d.sync += outcome.lost.eq(self.bitmap.found)
            with m.If(self.bitmap.found):
                m.d.sync += state.losses.eq(state.losses + 1)
                with m.If((state.losses == 0) | precedes(self._prior, state.resend_after)):
                    m.d.sync += state.resend_after.eq(self._prior)
            m.next = "COMMIT"

    @property
    def _has_resends(self) -> Value:
        return self.state.losses.any() & precedes(self.state.resend_after, self._limit)

    def _find_resend(self, m: Module) -> None:
        """Hand the scheduler the lowest packet that waits to be resent."""
        event, state, outcome, log, bitmap = self.event, self.state, self.outcome, self.log, self.bitmap

        def hand_over() -> None:
            m.d.sync += [outcome.found.eq(1), state.staged.eq(state.staged + 1)]

        with m.State("RESEND"):
            beyond_range = precedes(self._limit, event.newest)  # only after dynamic MPR has shrunk
            last = latched(m, "last_resend", Mux(beyond_range, self._limit, event.newest))
            m.d.sync += state.reminds.eq(0)
            m.next = "COMMIT"
            with m.If(self._has_resends):
                m.next = "FIND"
            with m.Elif(state.reminds & ~event.all_acked & ~beyond_range & (state.losses == 0)):
                hand_over()  # a duplicate makes the responder repeat its ACK (6.3.1)
                # Resends keep to a path that has worked. Nothing else would tell that it has died since.
                m.d.sync += outcome.unanswered.eq(log.entry.rtx)
            if self._host.config.roce:
                with m.If(event.roce & state.losses.any()):
                    with m.If(precedes(state.resend_after, event.cack)):
                        m.d.sync += state.resend_after.eq(event.cack)
                    m.next = "GO_BACK"

        with m.State("FIND"), self._walk(m, Op.FIND_LOST, after=state.resend_after, last=last):
            m.d.comb += log.look.eq(bitmap.found)
            m.d.sync += state.resend_after.eq(Mux(bitmap.found, bitmap.first, self._limit))
            m.next = "COMMIT"
            with m.If(bitmap.found):
                m.next = "TAKE"

        with m.State("TAKE"), self._walk(m, Op.TAKE):
            m.d.sync += [state.losses.eq(state.losses - 1), outcome.taken.eq(1)]
            with m.If(bitmap.found & precedes(event.cack, log.subject)):  # it has not arrived since (7.4.4)
                hand_over()
            m.next = "COMMIT"

        if not self._host.config.roce:
            return

        with m.State("GO_BACK"):
            following = (state.resend_after + 1)[: len(log.psn)]
            m.next = "COMMIT"
            with m.If(following == event.named):
                m.d.sync += state.losses.eq(0)
            with m.Elif(
                state.resend_after != event.newest
            ):  # or else its first transmission has yet to leave
                m.d.comb += [log.look.eq(1), log.psn.eq(following)]
                m.d.sync += state.resend_after.eq(following)
                hand_over()
                m.next = "GONE_BACK"

        with m.State("GONE_BACK"):
            m.next = "COMMIT"

    def _commit(self, m: Module) -> None:
        event, state, out, acked = self.event, self.state, self.o.payload, self._tables.acked
        is_tail = event.probe & data.View(PROBE_ID, event.offset).tail  # other probes may have overtaken data
        # A packet that was resent twice has no round trip. But if it has filled the oldest hole, and later
        # packets have arrived, the next hole need not wait for a tail probe.
        is_prompt = is_tail | (event.rtx & event.progress & state.selected.any())
        is_timed = (
            out.is_latest | (event.is_credible & is_prompt & event.is_recent) | (event.kind == Kind.LOSS)
        )
        m.d.comb += self.o.valid.eq(1)
        with m.If(self.o.ready):
            m.d.comb += [self.states.storing.eq(1), acked.storing.eq(1)]
            m.d.sync += state.floor_page.eq(out.floor_page)
            # Until a resend departs it must not look like the transmission that was lost.
            is_held = ~precedes(self.log.subject[WORD_SHIFT:], state.floor_page)
            m.d.comb += self.log.write.eq(self.outcome.found | ((event.kind == Kind.DEPARTURE) & is_held))
            with m.If(is_timed & precedes(state.judged, self._reach)):
                news = ("progress", "completes", "lacks_mpr", "is_credible", "delivered", "counts_all")
                m.d.sync += assign(event, kind=Kind.LOSS, **dict.fromkeys(news, 0))
                m.next = "SEEK"
            with m.Else():
                self._accept(m, self.i.payload.qp != event.qp)

    def _judge_holes(self, m: Module) -> None:
        """Oldest first. Only a timeout moves `judged` back, so SACKs declare a loss once (7.4.5)."""
        event, state, log, bitmap, evs = self.event, self.state, self.log, self.bitmap, self._evs
        reorder, slowest = self.read(m, self._host.settings, "reorder"), self.read(m, self._tables.slowest)
        word, short = self.read(m, evs.words, "bad"), len(log.subject)

        with m.State("SEEK"), self._walk(m, Op.FIND_HOLE, after=state.judged, last=self._reach):
            m.d.comb += log.look.eq(bitmap.found)
            with m.If(bitmap.found):
                m.next = "HOLE"
            with m.Else():
                m.d.sync += state.judged.eq(self._reach)
                m.next = "STORE"

        with m.State("HOLE"), m.If(self.is_measured):
            m.d.comb += [reorder.fetch(event.qp), slowest.fetch(event.context)]
            m.d.sync += state.judged.eq(self._prior)
            # Unmarked is not missing: the SACK that told of it may have been lost. This SACK must show the
            # hole, or else count just as many packets as are marked here, which leaves none unaccounted for.
            all_known = (event.cack + state.selected)[:short] == event.total
            shown = latched(
                m, "shown", all_known | (event.overlaps & ((log.subject - event.base)[:short] < SACK_BITS))
            )
            m.next = "AGE"

        with m.State("AGE"):
            whole, ev = slowest.row[RTT_FRACTION_BITS:], log.entry.ev
            hole_age = latched(m, "hole_age", age(self.now, log.entry.sent))
            overdue = latched(m, "overdue_age", lateness.overdue_age(whole, reorder.row.reorder))
            bit = latched(m, "ev_bit", evs.bit(ev.path))
            m.d.comb += word.fetch(evs.row(event.context, ev.port, ev.path))
            m.next = "JUDGE"

        with m.State("JUDGE"):
            # The bitmap never comes back for what it has passed (7.5.2.2), and the cumulative ACK shows just
            # one hole in a round trip. After a run of those, needless resends are the lesser cost.
            blind = state.unshown.all()
            missing = shown | (self._prior == event.named) | blind
            # An EV that has lost the packet before this one gets no benefit of the doubt.
            is_late = ((word.row.bad & bit).any() & (hole_age > whole)) | (hole_age > overdue)
            m.next = "STORE"
            with m.If(missing & is_late):
                m.d.sync += assign(state, judged=log.subject, unshown=state.unshown + ~blind)
                m.next = "LOSE"
            with m.If(shown):
                m.d.sync += state.unshown.eq(0)

        with m.State("STORE"):
            m.d.comb += self.states.storing.eq(1)
            self._accept(m, self.i.payload.qp != event.qp)

    def _describe(self, m: Module) -> None:
        event, state, log, out, acked = self.event, self.state, self.log, self.o.payload, self._tables.acked
        # While only its transport ACK is missing, the newest packet may be sent again, so its page stays.
        floor = Mux(self._all_arrived & ~event.all_acked, event.cack, self._oldest)
        floor_page = Mux(state.losses.any(), state.floor_page, floor[WORD_SHIFT:])
        is_logged = event.is_credible & ~event.probe & event.is_recent & log.is_intact
        departs = event.kind == Kind.DEPARTURE

        m.d.comb += [
            log.written.eq(log.entry),
            assign(log.written, sent=self.now, rtx=1, again=log.entry.rtx),
        ]
        with m.If(departs):
            m.d.comb += [forward(log.written, event), log.written.again.eq(event.rtx & log.entry.again)]
        m.d.comb += [
            forward(out, event),
            forward(out, self.outcome),
            self.states.row.floor_page.eq(floor_page),
        ]
        m.d.comb += assign(
            out,
            subject=log.subject,
            slot=log.written.slot,
            logged=log.entry,
            is_logged=is_logged,
            is_latest=is_logged & (log.entry.rtx == event.rtx) & ~log.entry.again,
            limit=self._limit,
            floor_page=floor_page,
            floor_moved=floor_page != state.floor_page,
            all_arrived=self._all_arrived,
            has_losses=state.losses.any(),
            has_resends=self._has_resends,
            oldest_is_lost=state.losses.any() & ~precedes(event.cack, state.resend_after),
            is_resending=state.staged.any(),
            reminds=state.reminds,
            is_oldest=~precedes(self._oldest, log.subject),
        )
        m.d.comb += [acked.index.eq(event.qp), copy(acked.row, event, "acked", "newest")]
        m.d.comb += acked.row.is_resending.eq(out.is_resending)
