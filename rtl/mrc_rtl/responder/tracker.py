"""Keeps track of which packets have arrived, and decides what to place and what to answer."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..ethernet.packets import Kind
from ..layouts import wire
from ..layouts.registers import Counter
from ..layouts.wire import PSN_BITS, SACK_BITS, Opcode, Syndrome
from ..lib.bits import assign, copy, count_ones, first_one, index_bits, latched, ones_below
from ..lib.block import Block
from ..lib.streams import fork, moves, sink, source
from ..lib.table import Table
from ..paths.messages import Way, dispatch_layout
from ..serial import WORD, WORD_SHIFT, before, psn, word_row
from ..tables import HostTables, is_roce, opening_layout
from . import reliability
from .messages import Answer, checked_layout, placement_layout
from .stash import put_layout
from .state import stash_count_bits

MIN_ACK_PACKET_SIZE = 1024
"""The least that a packet adds to the SACK trigger count (7.5.2)."""
ACK_REFRESH_SHIFT = 7
"""An ACK goes out every 128 PSNs at least, so that a lost one does not wait for the end of a long message."""

_STATE = data.StructLayout(  # Table 7-5, and then the transport's own
    {
        "cack": PSN_BITS,
        "max_rcv": PSN_BITS,
        "lowest_unsacked": PSN_BITS,
        "rcvd_bytes": 32,
        "trigger_count": 21,
        "prev_ar": 1,
        "ooo_count": 13,
        "msn": 24,
        "has_ended": 1,  # a message has, since the last ACK
        "has_immediates": 1,  # that may wait for an ACK to complete them
        "refusal": 8,  # the syndrome for the lowest packet that was refused; 0 if none was
        "refused_psn": PSN_BITS,
    }
)
_BITS = data.StructLayout({"arrived": WORD, "ends_message": WORD})


class Tracker(Block):
    """The PSN bitmap (6.3.1, 7.5). A new packet is placed at once, wherever it lies; a duplicate never is.

    A NAK acknowledges all that is before it. So when a packet must be refused, the earlier ones are still
    taken, the later ones are not, and the NAK goes out once no hole is left before it.

    Messages that end without asking for an answer share the ACK that goes with the next SACK.
    Cycles per packet: 4 while packets wait, and otherwise 6. Add 2 for each word of the bitmap that the
    cumulative ACK runs over, 5 for a SACK of packets that are out of order, and 2 for an immediate.
    """

    opening: stream.Interface
    i: stream.Interface
    placement: stream.Interface
    reply: stream.Interface
    immediate: stream.Interface
    stash_has_room: Signal
    penalty: Signal
    events: Signal

    def __init__(self, host: HostTables, failed: Table) -> None:
        self._host, self._failed_qps, self._config = host, failed, host.config
        config = host.config
        state = data.StructLayout({**_STATE.members, "stashed": stash_count_bits(config)})
        self.states = Table("arrivals", state, config.qps, collisions=False)
        self.bitmap = Table(
            "bitmap", _BITS, config.qps * config.window // WORD, collisions=False, block=config.narrow
        )
        self._packet: Any = Signal(checked_layout(config), name="packet", reset_less=True)
        self._state: Any = Signal(state, name="state")
        outcome = data.StructLayout(dict.fromkeys(("placed", "duplicate", "sack", "nack", "ack"), 1))
        self._outcome: Any = Signal(outcome, name="outcome")
        self._expected = Signal(PSN_BITS, name="expected")  # while the cumulative ACK advances, the next PSN
        self._ended = Signal(WORD, name="ended")  # messages that it has passed, to be counted a cycle later
        self._sack_base = Signal(PSN_BITS, name="sack_base")
        self._sack_bits = Signal(SACK_BITS, name="sack_bits")
        self._sack_penalty = Signal(wire.SETH["cwnd_penalty"].width, name="sack_penalty")
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "i": sink(checked_layout(config)),
                "placement": source(placement_layout(config)),
                "reply": source(dispatch_layout(config)),
                "immediate": source(put_layout(config)),
                "stash_has_room": In(1),
                "penalty": In(wire.SETH["cwnd_penalty"].width),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        self._settings = self.read(
            m, self._host.settings, "mpr", "dynamic_mpr", "sack_threshold", "flow_control"
        )
        self._own, self._word = self.read(m, self.states), self.read(m, self.bitmap)
        self._failed = self.read(m, self._failed_qps)
        packet, state, outcome, new = self._packet, self._state, self._outcome, self.i.payload
        m.d.comb += [
            self.states.row.eq(state),
            assign(self.immediate.payload, qp=packet.qp, immediate=packet.immediate),
        ]
        self._describe(m)

        answering, next_is_fetched = Signal(), Signal()
        needs_placer = (packet.beats != 0) | (self.placement.payload.then.answer != Answer.NOTHING)
        answered = fork(
            m, answering, [self.placement, self.reply], [needs_placer, outcome.sack | outcome.nack]
        )
        with m.If(self._ended.any()):
            m.d.sync += [
                state.msn.eq(state.msn + count_ones(self._ended)),
                state.has_ended.eq(1),
                self._ended.eq(0),
            ]

        def load() -> None:
            m.d.comb += self._own.fetch(new.qp)
            m.next = "LOAD"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    start = self.opening.payload.psn - 1
                    m.d.sync += [state.eq(0), assign(state, cack=start, max_rcv=start, lowest_unsacked=start)]
                    m.next = "OPEN"
                with m.Elif(self.i.valid):
                    m.d.comb += self.i.ready.eq(1)
                    load()

            with m.State("LOAD"):
                m.d.sync += state.eq(self._own.row)
                m.next = "LOOK"

            self._open(m)
            self._classify(m)
            self._advance(m)
            self._plan(m)

            with m.State("ANSWER"):
                m.d.comb += answering.eq(1)
                with m.If(outcome.sack):
                    unsacked = self._sack_base + SACK_BITS
                    m.d.comb += self.states.row.lowest_unsacked.eq(unsacked)
                    m.d.sync += state.lowest_unsacked.eq(unsacked)
                with m.If(answered):
                    with m.If((packet.kind != Kind.DISCARD) & (packet.kind != Kind.FENCE)):
                        m.d.comb += self.states.store(packet.qp)
                    m.d.comb += self.i.ready.eq(~self.opening.valid)
                    with m.If(~moves(self.i)):
                        m.next = "IDLE"
                    with m.Elif(new.qp == packet.qp):
                        m.next = "LOOK"
                    with m.Elif(next_is_fetched):
                        m.d.sync += state.eq(self._own.row)
                        m.next = "LOOK"
                    with m.Else():
                        load()
                    m.d.sync += next_is_fetched.eq(0)

        with m.If(fsm.ongoing("PLAN") & self.i.valid):
            m.d.comb += self._own.fetch(new.qp)
            m.d.sync += next_is_fetched.eq(1)

        with m.If(moves(self.i)):
            m.d.comb += [self._settings.fetch(new.qp), self._failed.fetch(new.qp)]
            m.d.comb += self._word.fetch(word_row(self._config, new.qp, new.psn))
            m.d.sync += [packet.eq(new), outcome.eq(0)]
        self.busy_while(~fsm.ongoing("IDLE"))

    def _row(self, number: Value) -> Value:
        return word_row(self._config, self._packet.qp, number)

    def _open(self, m: Module) -> None:
        qp, row = self.opening.payload.qp, Signal(index_bits(self._config.window // WORD), name="wiped")
        with m.State("OPEN"):
            m.d.comb += [self.bitmap.store(Cat(row, qp)), self.states.store(qp)]
            m.d.sync += row.eq(row + 1)
            with m.If(row.all()):
                m.d.comb += self.opening.ready.eq(1)
                m.next = "IDLE"

    def _classify(self, m: Module) -> None:
        packet, state, outcome, word = self._packet, self._state, self._outcome, self._word.row
        place = packet.psn[:WORD_SHIFT]

        def count(counter: Counter) -> None:
            m.d.comb += self.events[counter].eq(1)

        with m.State("LOOK"):
            ahead = latched(m, "ahead", psn(packet.psn + ~state.cack))
            is_marked = latched(m, "is_marked", word.arrived.bit_select(place, 1))
            is_refused = latched(
                m, "is_refused", state.refusal.any() & ~before(packet.psn, state.refused_psn)
            )
            is_newest = latched(m, "is_newest", before(state.max_rcv, packet.psn))
            # What follows the last bit of a word is not known yet.
            is_followed = latched(m, "is_followed", Cat(word.arrived[1:], 1).bit_select(place, 1))
            self._is_unsacked = latched(m, "is_unsacked", before(packet.psn, state.lowest_unsacked))
            self._lap = latched(m, "lap", self._refresh_lap)
            m.d.sync += self._expected.eq(packet.psn + 1)
            m.next = "CLASSIFY"

        behind, self._is_next = ahead[-1], ahead == 0

        def after_placing() -> None:
            with m.If(self._is_next & ~is_newest & is_followed):
                m.d.comb += self._word.fetch(self._row(self._expected))
                m.next = "ADVANCE"
            with m.Else():
                m.next = "PLAN"

        with m.State("CLASSIFY"):
            m.next = "ANSWER"
            with m.If((packet.kind == Kind.DISCARD) | (packet.kind == Kind.FENCE)):
                pass
            with m.Elif(self._failed.row):
                count(Counter.DROP_REFUSED)
                m.d.sync += outcome.ack.eq(1)
            with m.Elif(self._is_rejected):
                m.d.sync += outcome.ack.eq(1)
            with m.Elif(packet.kind == Kind.PROBE):
                m.next = "PLAN"
            with m.Elif(~behind & (ahead[index_bits(wire.MPR_UNIT) :] >= self._settings.row.mpr)):
                count(Counter.DROP_OUT_OF_WINDOW)  # silently (6.3.1)
            with m.Elif(packet.kind == Kind.TRIMMED):
                count(Counter.TRIMMED_RECEIVED)
                m.d.sync += assign(outcome, nack=1, ack=behind)  # it may have been sent to draw an ACK
            with m.Elif(behind | is_marked):
                count(Counter.DUPLICATES)
                m.d.sync += outcome.duplicate.eq(1)
                m.next = "PLAN"
            with m.Elif(is_refused):
                count(Counter.DROP_REFUSED)
                m.next = "REFUSE"
            with m.Elif(packet.syndrome != Syndrome.ACK):
                count(Counter.DROP_REFUSED)
                m.d.sync += assign(state, refusal=packet.syndrome, refused_psn=packet.psn)
                m.next = "REFUSE"
            # An immediate that is in order soon gives its row back, so the last rows are kept for those.
            with m.Elif(packet.overflowed | (packet.immediate.valid & ~self._is_next & ~self.stash_has_room)):
                count(Counter.DROP_NO_BUFFER)
                m.d.sync += outcome.nack.eq(1)
            with m.Else():
                count(Counter.PACKETS_PLACED)
                m.d.sync += outcome.placed.eq(1)
                m.d.sync += assign(
                    state,
                    max_rcv=Mux(is_newest, packet.psn, state.max_rcv),
                    rcvd_bytes=state.rcvd_bytes + (packet.udp_length + wire.NOMINAL_OVERHEAD),
                    trigger_count=state.trigger_count
                    + Mux(packet.length < MIN_ACK_PACKET_SIZE, MIN_ACK_PACKET_SIZE, packet.length),
                )
                with m.If(self._is_next):
                    # It needs no bit: the cumulative ACK passes it, and perhaps a run of others behind it.
                    m.d.sync += [state.cack.eq(packet.psn), self._ended[0].eq(packet.ends_message)]
                with m.Else():
                    m.d.sync += state.ooo_count.eq(state.ooo_count + 1)
                    m.d.comb += self.bitmap.store(self._row(packet.psn))
                with m.If(packet.immediate.valid):
                    m.next = "STASH"
                with m.Else():
                    after_placing()
            bit = 1 << place
            m.d.comb += assign(
                self.bitmap.row,
                arrived=word.arrived | bit,
                ends_message=word.ends_message | Mux(packet.ends_message, bit, 0),
            )

        with m.State("STASH"):
            m.d.comb += self.immediate.valid.eq(1)
            with m.If(self.immediate.ready):
                m.d.sync += assign(state, stashed=state.stashed + 1, has_immediates=1)
                after_placing()

        with m.State("REFUSE"):
            m.d.sync += outcome.ack.eq(self._nak_is_due)
            m.next = "ANSWER"

    @property
    def _is_rejected(self) -> Value:
        return is_roce(self._config, self._packet) & (self._packet.kind == Kind.REJECTED)

    @property
    def _nak_is_due(self) -> Value:
        return (self._state.refusal != 0) & (self._state.refused_psn == psn(self._state.cack + 1))

    @property
    def _refresh_lap(self) -> Value:
        return self._state.cack[ACK_REFRESH_SHIFT : index_bits(self._config.window) + 1]

    def _advance(self, m: Module) -> None:
        """Move the cumulative ACK over the packets that came early, and clear their bits for the next lap."""
        state, word, expected = self._state, self._word.row, self._expected
        passed = ones_below(expected[:WORD_SHIFT], WORD)

        with m.State("ADVANCE"):
            holes = ~word.arrived & ~passed
            stop = latched(m, "stop", Mux(holes.any(), first_one(holes), WORD))
            m.next = "PASS"

        with m.State("PASS"):
            following = Cat(Const(0, WORD_SHIFT), expected[WORD_SHIFT:] + 1)
            run, length = ones_below(stop, WORD) & ~passed, (stop - expected[:WORD_SHIFT])[: len(stop)]
            m.d.comb += [self.bitmap.store(self._row(expected)), self._word.fetch(self._row(following))]
            m.d.comb += assign(
                self.bitmap.row, arrived=word.arrived & ~run, ends_message=word.ends_message & ~run
            )
            m.d.sync += assign(state, cack=state.cack + length, ooo_count=state.ooo_count - length)
            m.d.sync += [expected.eq(following), self._ended.eq(word.ends_message & run)]
            m.next = "PLAN"
            with m.If(stop[-1]):
                m.next = "ADVANCE"

    def _plan(self, m: Module) -> None:
        packet, state, outcome, base = self._packet, self._state, self._outcome, self._sack_base
        gathered = Signal(range(SACK_BITS // WORD + 2))
        roce = is_roce(self._config, packet)

        with m.State("PLAN"):
            # A packet that asked for an answer gets another once the holes before it have filled (7.5.2).
            in_order = state.cack == state.max_rcv
            asked = packet.ack_request | state.prev_ar
            owed = (asked & in_order) | outcome.duplicate
            sack = reliability.sack_is_due(packet, state, self._settings.row, owed) & ~roce
            has_ended = state.has_ended | self._ended.any()
            tells_end = has_ended & (asked | sack | state.has_immediates | roce)
            ack = owed | tells_end | (self._refresh_lap != self._lap) | self._nak_is_due
            m.d.sync += [assign(outcome, sack=sack, ack=ack), base.eq(state.cack), self._sack_bits.eq(0)]
            m.d.sync += self._sack_penalty.eq(Mux(self._settings.row.flow_control, self.penalty, 0))
            m.d.sync += assign(
                state,
                prev_ar=asked & ~in_order,
                has_ended=has_ended & ~ack,
                has_immediates=state.has_immediates & ~(ack & in_order),
            )

            fell = ~sack & outcome.placed & ~self._is_next & self._is_unsacked
            m.d.sync += state.lowest_unsacked.eq(Mux(fell, packet.psn, reliability.lowest_unsacked(state)))
            m.next = "ANSWER"
            with m.If(sack):
                m.d.sync += state.trigger_count.eq(0)
                with m.If(~in_order):
                    m.d.sync += base.eq(reliability.newest_base(state))
                    m.next = "ANCHOR"

        with m.State("ANCHOR"):
            with m.If(before(state.lowest_unsacked, base)):
                m.d.sync += base.eq(state.lowest_unsacked)
            m.d.sync += gathered.eq(0)
            m.next = "GATHER"

        with m.State("GATHER"):
            m.d.comb += self._word.fetch(self._row(base + gathered * WORD))
            lower = latched(m, "lower", self._word.row.arrived)
            aligned = (Cat(lower, self._word.row.arrived) >> base[:WORD_SHIFT])[:WORD]
            m.d.sync += [self._sack_bits.eq(Cat(self._sack_bits[WORD:], aligned)), gathered.eq(gathered + 1)]
            with m.If(gathered == SACK_BITS // WORD + 1):
                m.next = "ANSWER"

    def _describe(self, m: Module) -> None:
        """Fill in the placement and the reply, which are offered in the last state."""
        packet, state, outcome = self._packet, self._state, self._outcome
        placement, reply = self.placement.payload, self.reply.payload

        # A packet that comes again suggests that the first answer was lost, so this one goes another way.
        repeated = Mux(packet.kind == Kind.PROBE, packet.rtx, ~outcome.placed & ~outcome.nack)
        for answer in (placement.then, reply):
            m.d.comb += assign(answer, ev=packet.reverse_path, way=Mux(repeated, Way.ANY, Way.PREFERRED))
        m.d.comb += assign(
            placement,
            address=packet.bus_address,
            length=Mux(outcome.placed, packet.length, 0),
            lane=packet.lane,
            beats=packet.beats,
        )
        # UNEXP_EVENT must name a PSN that is outstanding: the packet's own, or for a probe the oldest hole.
        failed = self._failed.row
        names_itself = (~outcome.ack | failed) & (packet.kind != Kind.PROBE)
        names_next = self._nak_is_due | self._is_rejected | (failed & state.ooo_count.any())
        answer = Mux(outcome.ack, Mux(failed, Answer.REFUSAL, Answer.ACK), Answer.NOTHING)
        m.d.comb += assign(
            placement.then,
            answer=Mux(packet.kind == Kind.FENCE, Answer.FENCE, answer),
            qp=packet.qp,
            psn=Mux(names_itself, packet.psn, state.cack + names_next),
            syndrome=Mux(
                self._nak_is_due, state.refusal, Mux(self._is_rejected, packet.syndrome, Syndrome.ACK)
            ),
            msn=state.msn,
            stashed=state.stashed,
        )

        m.d.comb += copy(reply, packet, "qp", "rtx", "stamp")
        sack = reliability.sack(
            m, packet, state, self._settings.row, self._sack_base, self._sack_bits, self._sack_penalty
        )
        nack = reliability.nack(m, packet)
        with m.If(outcome.nack):
            m.d.comb += assign(reply, opcode=Opcode.NACK, psn=packet.psn, extension=nack)
            m.d.comb += reply.udp_length.eq(Mux(packet.kind == Kind.TRIMMED, packet.udp_length, 0))  # 7.5.5.2
        with m.Else():
            m.d.comb += assign(reply, opcode=Opcode.SACK, extension=sack)
            m.d.comb += reply.psn.eq(Mux(packet.kind == Kind.PROBE, 0, state.cack))  # 7.4.6
