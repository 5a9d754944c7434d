"""The requester's retransmit bookkeeping, followed through the life of one PSN of one QP."""

from amaranth import Cat, Const, Mux, Signal
from amaranth.lib import data

from mrc_rtl.layouts import wire
from mrc_rtl.layouts.wire import PSN_BITS, SACK_BITS, NackReason, Opcode, Syndrome
from mrc_rtl.lib.bits import index_bits
from mrc_rtl.paths.evs import EvTables
from mrc_rtl.paths.messages import TAIL_PROBE_ID
from mrc_rtl.requester.marks import Op
from mrc_rtl.requester.scoreboard import Scoreboard
from mrc_rtl.requester.scoreboard.scoreboard import Event
from mrc_rtl.requester.state import RequesterTables
from mrc_rtl.serial import WORD, WORD_SHIFT
from mrc_rtl.tables import HostTables
from tests.formal import scoreboard_context, scoreboard_lemmas
from tests.formal.harness import Harness, distance, is_after
from tests.rtl.harness import PSN_MODULUS


class Retransmission(Harness):
    """Any feedback, true or not, any time, any expiries, asks, aborts and openings, of any QP.

    The witness's history starts when it first leaves, and is followed while it lies above `floor`: the
    cumulative ACK as it was when last no packet waited to be resent. The sender sends new packets only at
    such a moment, and only up to a window beyond. PSNs are compared by their `height` above the floor.
    """

    cover_depth = 135

    def build(self, m):
        config = self.config
        host, tables, evs = HostTables(config), RequesterTables(config), EvTables(config)
        self.dut = dut = Scoreboard(host, tables, evs)
        self.desk = desk = dut._desk
        self.qp, self.psn = self.witness("qp", index_bits(config.qps)), self.witness("psn", PSN_BITS)
        self.stored = self.peek(tables.scoreboard, self.qp)
        self.context = self.witness("context", index_bits(config.qps))
        self.shared, self.sender = self.peek(tables.shared, self.context), self.peek(tables.sender, self.qp)
        bits = index_bits(config.window)
        rows = (Cat(Const(row, bits - WORD_SHIFT), self.qp) for row in range(config.window // WORD))
        self.words = [self.peek(desk.marks._words, row) for row in rows]
        self.logged = self.peek(desk.log, Cat(self.psn[:bits], self.qp))
        self.inside = self.add("scoreboard", dut)
        self.marks = self.inside.child("desk").child("marks")
        self.add("host", host)
        self.add("tables", tables)
        self.add("evs", evs)

        self.inputs = {
            Event.OPENING: (dut.opening, dut.opening.payload.qp),
            Event.ABORT: (dut.abort, dut.abort.payload),
            Event.DEPARTURE: (dut.departure, dut.departure.payload.qp),
            Event.ASK: (dut.ask, dut.ask.payload),
            Event.EXPIRY: (dut.expired, dut.expired.payload),
            Event.FEEDBACK: (dut.feedback, dut.feedback.payload.qp),
        }
        for event, (port, _) in self.inputs.items():
            self.offer(event.name.lower(), port)
        outputs = (dut.resend, dut.timer, dut.report, dut.probe, dut.signal, dut.notice)
        self.readies = [port.ready for port in (*outputs, dut.wake_completer, dut.wake_receiver)]
        self.free(dut.now, *self.readies)
        self.settings = host.settings
        for table in (host.settings, host.routes, tables.sender, tables.charged, evs.words, evs.planes):
            self.scribble(table)

        self._follow_the_qp(m)
        self._follow_the_packet(m)
        self._assumptions()
        self._promises()
        self.no_collisions("marks", desk.marks._words, desk.marks._reader)
        self.no_collisions("log", desk.log, desk._log_reader)
        scoreboard_lemmas.add(self)
        scoreboard_context.add(self)

    def story(self):
        """The witness is given up by a NACK, by a SACK and by the timer; then it arrives, but no ACK does."""
        dut, last = self.dut, PSN_MODULUS - 1

        def leaves(psn, rtx=0):
            return dut.departure, {"psn": psn, "rtx": rtx, "size": 100}

        def feedback(opcode, header, fields, psn=0):
            extension = int.from_bytes(header.const(fields).as_bits().to_bytes(wire.size(header)), "little")
            return dut.feedback, {"opcode": opcode, "psn": psn, "extension": extension}

        def sack(**fields):
            return feedback(Opcode.SACK, wire.SETH, fields)

        ask, expiry = (dut.ask, 0), (dut.expired, 0)
        resend = (ask, leaves(0, rtx=1))
        tail = TAIL_PROBE_ID.const({"tail": 1, "sent": 6 << 7}).as_bits()
        step = self.tell(
            *((dut.opening, {"psn": last, "fresh": 1, "new_window": 1}), leaves(last), leaves(0)),
            *(feedback(Opcode.NACK, wire.NETH, {"reason": NackReason.TRIMMED}), *resend),
            *(sack(probe_reply=1, ack_psn_offset=tail, cack_psn=last), *resend),
            *(expiry, *resend),
            *(sack(cack_psn=last, ack_psn_offset=1, bitmap=0b11), sack(cack_psn=0), expiry, ask),
            *(feedback(Opcode.ACK, wire.AETH, {"syndrome": Syndrome.ACK}), (dut.abort, 0)),
        )
        self.steer(dut.now, step << 8)
        self.fill(self.settings, peer_mpr=1, linear_retries=7)
        for ready in self.readies:
            self.steer(ready, 1)

    def height(self, number):
        return distance(self.floor, number)

    def during(self, event):
        return ~self.inside.at("IDLE") & (self.inside["event"] == event.value)

    def _follow_the_qp(self, m):
        at, desk = self.inside.at, self.desk
        self.open, self.floor = Signal(name="open"), Signal(PSN_BITS, name="floor")
        self.ours = self.open & (desk.qp == self.qp)
        # The QP's state is in a register while one of its events is in hand, and otherwise in RAM.
        self.in_hand = self.named("in_hand", self.ours & ~at("IDLE", "CONTEXT", "LOAD"))
        self.state = data.View(desk.state.shape(), Mux(self.in_hand, desk.state, self.stored))
        with m.If(at("IDLE") & (self.stored.losses == 0)):
            m.d.sync += self.floor.eq(self.stored.cack)
        with m.If(at("LOAD") & self.during(Event.OPENING) & (desk.qp == self.qp)):
            m.d.sync += [self.open.eq(1), self.floor.eq(self.dut.opening.payload.psn - 1)]

        self.top = self.named("top", self.height(self.state.next_psn))
        self.cack = self.named("cack", self.height(self.state.cack))
        self.here = self.named("here", self.height(self.psn))
        self.followed = self.named("followed", self.open & (self.here != 0) & (self.here < self.top))

        feedback = self.dut.feedback.payload
        self.sack = sack = wire.decode(wire.SETH, feedback.extension)
        self.is_sack, self.is_nack = feedback.opcode == Opcode.SACK, feedback.opcode == Opcode.NACK
        named = Mux(self.is_sack, sack.cack_psn, feedback.psn)
        is_nak = ~self.is_sack & (wire.decode(wire.AETH, feedback.extension).syndrome >> 5 != 0)
        self.through = distance(is_nak, named)
        # Feedback that names a PSN which has not been sent tells nothing.
        self.credible = (
            self.during(Event.FEEDBACK) & ~self.is_nack & ~is_after(named, desk.state.next_psn - 1)
        )

    def _follow_the_packet(self, m):
        at, desk, sack, psn = self.inside.at, self.desk, self.sack, self.psn
        departure, answer = self.dut.departure.payload, self.dut.resend.payload
        place = distance(sack.cack_psn + sack.sack_offset.as_signed(), psn)
        shown = (place < SACK_BITS) & sack.bitmap.bit_select(place[:6], 1)
        trigger = ~sack.probe_reply & (distance(sack.cack_psn + sack.ack_psn_offset.as_signed(), psn) == 0)
        self.selected = self.is_sack & (shown | trigger)
        tells = self.in_hand & self.credible & (~is_after(psn, self.through) | self.selected)

        told = Signal(name="told")
        self.acknowledged = self.named("acknowledged", told | tells)
        self.size = Signal.like(departure.size, name="size")
        self.refunded = Signal(name="refunded")  # its bytes do not count as in flight
        self.given_up = Signal(name="given_up")  # since it was last handed to the sender
        self.by_sack = Signal(name="by_sack")  # a SACK has given it up, and no timeout has come since
        self.took = Signal(name="took")  # this ask has found a packet that waited

        self.departs = self.in_hand & at("DEPARTURE")
        self.is_subject = self.in_hand & (desk.subject == psn)
        self.losing = at("LOST") & desk.marks.request.ready & desk.can_report & desk.marks.outcome.found
        self.gives_up = self.named("gives_up", self.is_subject & self.losing)
        self.takes = self.named("takes", self.is_subject & at("TAKEN"))
        self.answers = (
            self.in_hand & at("STORE") & self.during(Event.ASK) & answer.found & (answer.psn == psn)
        )
        self.sacking = self.during(Event.FEEDBACK) & ~self.is_nack
        self.times_out = self.in_hand & at("LOSE") & self.during(Event.EXPIRY)

        m.d.sync += [told.eq(self.acknowledged), self.took.eq(at("TAKEN") | (self.took & ~at("IDLE")))]
        with m.If(self.gives_up):
            m.d.sync += [
                self.refunded.eq(1),
                self.given_up.eq(1),
                self.by_sack.eq(self.by_sack | self.sacking),
            ]
        with m.If(self.takes):
            m.d.sync += self.refunded.eq(0)
        with m.If(self.answers & self.took & self.dut.ask.ready):
            m.d.sync += self.given_up.eq(0)
        with m.If(self.times_out):
            m.d.sync += self.by_sack.eq(0)
        with m.If(self.departs & ~departure.rtx & (departure.psn == psn)):
            m.d.sync += [each.eq(0) for each in (told, self.refunded, self.given_up, self.by_sack)]
            m.d.sync += self.size.eq(departure.size)

        slot = psn[: index_bits(self.config.window)]
        self.marked_arrived = self.named("arrived", Cat(w.arrived for w in self.words).bit_select(slot, 1))
        self.marked_lost = self.named("lost", Cat(w.lost for w in self.words).bit_select(slot, 1))
        clears = self.marks["walking"] & (self.marks["op"] == Op.CLEAR.value)
        self.being_cleared = self.in_hand & clears & (self.here == self.top - 1)

    def _assumptions(self):
        departure, window = self.dut.departure.payload, self.config.window
        new, again = self.departs & ~departure.rtx, self.departs & departure.rtx
        fits = self.desk.settings.peer_mpr * wire.MPR_UNIT <= window
        self.assume("mpr_fits_the_window", self.in_hand, fits)
        self.assume("new_packets_leave_in_order", new, departure.psn == self.state.next_psn)
        self.assume("new_packets_fit_the_window", new, self.top <= window)
        self.assume("resends_are_recent", again, distance(departure.psn + 1, self.state.next_psn) < window)
        same = again & self.followed & (departure.psn == self.psn)
        self.assume("resends_keep_their_size", same, departure.size == self.size)

    def _promises(self):
        at, state, acknowledged = self.inside.at, self.desk.state, self.acknowledged
        passed = self.followed & (self.here <= self.cack)
        outstanding = self.followed & (self.here > self.cack)
        marked = self.followed & ~self.being_cleared & self.marked_arrived
        self.check("marked_only_if_acknowledged", marked, acknowledged)
        self.check("cack_passes_only_the_acknowledged", passed, acknowledged)
        self.check(
            "acked_only_by_a_transport_ack",
            self.in_hand & ~self.during(Event.OPENING) & (state.acked != self.stored.acked),
            at("STORE"),
            self.credible,
            ~self.is_sack,
            state.acked == self.through,
        )

        self.check("given_up_only_if_missing", self.gives_up, outstanding, ~self.marked_arrived)
        self.check("given_up_once_per_resend", self.gives_up, ~self.given_up, ~self.refunded)
        self.check("given_up_once_by_sacks", self.gives_up & self.sacking, ~self.by_sack)

        before = self.past(state.settled)
        self.check("refund_is_its_size", self.past(self.gives_up), (state.settled - before)[:32] == self.size)
        self.check("refund_is_taken_back", self.past(self.takes), (before - state.settled)[:32] == self.size)
        self.check("taken_back_only_if_refunded", self.takes, self.followed, self.refunded)
        quiet = self.in_hand & ~self.losing & ~at("TAKEN", "TRIGGER")
        self.check("no_other_refund", self.past(quiet), state.settled == before)

        self.check(
            "resent_only_if_given_up_and_missing",
            self.answers & self.took,
            outstanding,
            self.given_up,
            ~self.marked_arrived,
            ~self.refunded,
        )
        self.check(
            "or_else_the_newest_after_a_timeout",
            self.answers & ~self.took,
            self.stored.remind,
            distance(self.psn, state.next_psn) == 1,
            state.acked != self.psn,
        )
        self.cover("given_up_across_the_wrap", self.gives_up & (state.cack > self.psn))
        self.cover("given_up_by_nack", self.gives_up & self.during(Event.FEEDBACK) & self.is_nack)
        self.cover("given_up_by_timeout", self.gives_up & self.during(Event.EXPIRY))
