"""Keeps track of which packets have arrived, and decides what to place and what to answer."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import Out

from ..counters import EVENTS
from ..ethernet.packets import Kind
from ..layouts import wire
from ..layouts.registers import Counter
from ..layouts.wire import PSN_BITS, SACK_BITS, Opcode, Syndrome
from ..lib.bits import assign, copy, count_ones, index_bits, ones_below, position
from ..lib.block import Block
from ..lib.streams import fork, sink, source
from ..lib.table import Table
from ..paths.messages import Way, dispatch_layout
from ..serial import WORD, WORD_SHIFT, before, psn, word_row
from ..tables import HostTables, is_roce, opening_layout
from . import reliability
from .messages import Answer, checked_layout, placement_layout
from .state import ResponderTables, stash_count_bits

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
        "refusal": 8,  # the syndrome for the lowest packet that was refused; 0 if none was
        "refused_psn": PSN_BITS,
    }
)
_BITS = data.StructLayout({"arrived": WORD, "ends_message": WORD})


class Tracker(Block):
    """The PSN bitmap (6.3.1, 7.5). A new packet is placed at once, wherever it lies; a duplicate never is.

    A NAK acknowledges all that is before it. So when a packet must be refused, the earlier ones are still
    taken, the later ones are not, and the NAK goes out once no hole is left before it.

    Cycles per packet: 4, one more if it moves the cumulative ACK, and 4 more for a SACK.
    """

    opening: stream.Interface
    i: stream.Interface
    placement: stream.Interface
    reply: stream.Interface
    events: Signal

    def __init__(self, host: HostTables, tables: ResponderTables, failed: Table) -> None:
        self._config = config = host.config
        self._tables = tables
        self._settings, self._failed = host.settings.reader(), failed.reader()
        state = data.StructLayout({**_STATE.members, "stashed": stash_count_bits(config)})
        self._states = Table(state, config.qps)
        self._bitmap = Table(_BITS, config.qps * config.window // WORD, collisions=False)
        self._own, self._word = self._states.reader(), self._bitmap.reader()
        self._state: Any = Signal(state, name="state")
        outcome = data.StructLayout(dict.fromkeys(("placed", "duplicate", "sack", "nack", "ack"), 1))
        self._outcome: Any = Signal(outcome, name="outcome")
        self._expected = Signal(PSN_BITS, name="expected")  # while the cumulative ACK advances, the next PSN
        self._ended = Signal(WORD, name="ended")  # messages that it has passed, to be counted a cycle later
        self._sack_base = Signal(PSN_BITS, name="sack_base")
        self._sack_words = Signal(SACK_BITS + WORD, name="sack_words")
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "i": sink(checked_layout(config)),
                "placement": source(placement_layout(config)),
                "reply": source(dispatch_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        self.add(m, "states", self._states)
        self.add(m, "bitmap", self._bitmap)
        packet, state, outcome = self.i.payload, self._state, self._outcome
        m.d.comb += [self._states.row.eq(state), self._tables.stash.row.eq(packet.immediate)]
        self._describe(m)
        answering = Signal()
        needs_placer = (packet.beats != 0) | (self.placement.payload.then.answer != Answer.NOTHING)
        answered = fork(
            m, answering, [self.placement, self.reply], [needs_placer, outcome.sack | outcome.nack]
        )

        with m.If(self._ended.any()):
            m.d.sync += [state.msn.eq(state.msn + count_ones(self._ended)), self._ended.eq(0)]

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    start = self.opening.payload.psn - 1
                    m.d.sync += [state.eq(0), assign(state, cack=start, max_rcv=start, lowest_unsacked=start)]
                    m.next = "OPEN"
                with m.Elif(self.i.valid):
                    m.d.comb += [each.fetch(packet.qp) for each in (self._own, self._settings, self._failed)]
                    m.d.comb += self._word.fetch(self._row(packet.psn))
                    m.d.sync += outcome.eq(0)
                    m.next = "CLASSIFY"
            self._open(m)
            self._classify(m)
            self._advance(m)
            self._plan(m)
            with m.State("ANSWER"):
                m.d.comb += answering.eq(1)
                with m.If(answered):
                    m.d.comb += self.i.ready.eq(1)
                    with m.If((packet.kind != Kind.DISCARD) & (packet.kind != Kind.FENCE)):
                        m.d.comb += self._states.store(packet.qp)
                    m.next = "IDLE"
        self.busy_while(~fsm.ongoing("IDLE"))

    def _row(self, number: Value) -> Value:
        return word_row(self._config, self.i.payload.qp, number)

    def _open(self, m: Module) -> None:
        qp, words, stash = self.opening.payload.qp, self._config.window // WORD, self._tables.stash
        row = Signal(index_bits(max(words, self._config.immediates)))
        with m.State("OPEN"):
            m.d.comb += [self._bitmap.store(Cat(row[: index_bits(words)], qp)), self._states.store(qp)]
            m.d.comb += [stash.row.valid.eq(0), stash.store(self._tables.stash_row(qp, row))]
            m.d.sync += row.eq(row + 1)
            with m.If(row.all()):
                m.d.comb += self.opening.ready.eq(1)
                m.next = "IDLE"

    def _classify(self, m: Module) -> None:
        packet, old, state, outcome = self.i.payload, self._own.row, self._state, self._outcome
        bit = 1 << packet.psn[:WORD_SHIFT]
        ahead = psn(packet.psn - old.cack - 1)
        behind = ahead[-1]

        def count(counter: Counter) -> None:
            m.d.comb += self.events[counter].eq(1)

        with m.State("CLASSIFY"):
            m.d.sync += state.eq(old)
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
            with m.Elif(~behind & (ahead >= self._settings.row.mpr * wire.MPR_UNIT)):
                count(Counter.DROP_OUT_OF_WINDOW)  # silently (6.3.1)
            with m.Elif(packet.kind == Kind.TRIMMED):
                count(Counter.TRIMMED_RECEIVED)
                m.d.sync += assign(outcome, nack=1, ack=behind)  # it may have been sent to draw an ACK
            with m.Elif(behind | (self._word.row.arrived & bit).any()):
                count(Counter.DUPLICATES)
                m.d.sync += outcome.duplicate.eq(1)
                m.next = "PLAN"
            with m.Elif((old.refusal != 0) & ~before(packet.psn, old.refused_psn)):
                count(Counter.DROP_REFUSED)
                m.next = "REFUSE"
            with m.Elif(packet.syndrome != Syndrome.ACK):
                count(Counter.DROP_REFUSED)
                m.d.sync += assign(state, refusal=packet.syndrome, refused_psn=packet.psn)
                m.next = "REFUSE"
            with m.Elif(packet.overflowed):
                count(Counter.DROP_NO_BUFFER)
                m.d.sync += outcome.nack.eq(1)
            with m.Else():
                count(Counter.PACKETS_PLACED)
                m.d.sync += outcome.placed.eq(1)
                with m.If(packet.immediate.valid):
                    row = self._tables.stash_row(packet.qp, packet.immediate.rqmsn)
                    m.d.comb += self._tables.stash.store(row)
                    m.d.sync += state.stashed.eq(old.stashed + 1)
                m.d.sync += assign(
                    state,
                    max_rcv=Mux(before(old.max_rcv, packet.psn), packet.psn, old.max_rcv),
                    rcvd_bytes=old.rcvd_bytes + packet.udp_length + wire.NOMINAL_OVERHEAD,
                    trigger_count=old.trigger_count
                    + Mux(packet.length < MIN_ACK_PACKET_SIZE, MIN_ACK_PACKET_SIZE, packet.length),
                )
                with m.If(ahead == 0):
                    # It needs no bit: the cumulative ACK passes it, and perhaps a run of others behind it.
                    m.d.sync += assign(state, cack=packet.psn, msn=old.msn + packet.ends_message)
                    m.d.comb += self._word.fetch(self._row(packet.psn + 1))
                    m.d.sync += self._expected.eq(packet.psn + 1)
                    m.next = "ADVANCE"
                with m.Else():
                    m.d.sync += state.ooo_count.eq(old.ooo_count + 1)
                    m.d.comb += self._bitmap.store(self._row(packet.psn))
                    m.d.comb += assign(
                        self._bitmap.row,
                        arrived=self._word.row.arrived | bit,
                        ends_message=self._word.row.ends_message | Mux(packet.ends_message, bit, 0),
                    )
                    m.next = "PLAN"

        with m.State("REFUSE"):
            m.d.sync += outcome.ack.eq(self._nak_is_due)
            m.next = "ANSWER"

    @property
    def _is_rejected(self) -> Value:
        return is_roce(self._config, self.i.payload) & (self.i.payload.kind == Kind.REJECTED)

    @property
    def _nak_is_due(self) -> Value:
        return (self._state.refusal != 0) & (self._state.refused_psn == psn(self._state.cack + 1))

    def _advance(self, m: Module) -> None:
        """Move the cumulative ACK over the packets that came early, and clear their bits for the next lap."""
        state, word = self._state, self._word.row
        with m.State("ADVANCE"):
            expected = self._expected
            following = Cat(Const(0, WORD_SHIFT), expected[WORD_SHIFT:] + 1)
            passed = ones_below(expected[:WORD_SHIFT], WORD)
            ones = word.arrived | passed
            hole = (ones + 1)[:WORD] & ~ones
            run = ones & ~(ones + 1)[:WORD] & ~passed
            length = Cat(position(hole), ~hole.any()) - expected[:WORD_SHIFT]
            m.d.comb += [
                self._bitmap.store(self._row(expected)),
                self._word.fetch(self._row(following)),
            ]
            m.d.comb += assign(
                self._bitmap.row, arrived=word.arrived & ~run, ends_message=word.ends_message & ~run
            )
            m.d.sync += assign(
                state,
                cack=state.cack + length,
                ooo_count=state.ooo_count - length,
            )
            m.d.sync += [expected.eq(following), self._ended.eq(word.ends_message & run)]
            with m.If(hole.any()):
                m.next = "PLAN"

    def _plan(self, m: Module) -> None:
        packet, old, state, outcome = self.i.payload, self._own.row, self._state, self._outcome
        base = self._sack_base
        gathered = Signal(range(len(self._sack_words) // WORD + 1))

        with m.State("PLAN"):
            # A packet that asked for an answer gets another once the holes before it have filled (7.5.2).
            in_order = state.cack == state.max_rcv
            asked = packet.ack_request | state.prev_ar
            owed = (asked & in_order) | outcome.duplicate
            sack = reliability.sack_is_due(packet, state, self._settings.row, owed)
            sack &= ~is_roce(self._config, packet)
            refresh = state.cack[ACK_REFRESH_SHIFT:] != old.cack[ACK_REFRESH_SHIFT:]
            ack = owed | (state.msn != old.msn) | self._ended.any() | refresh | self._nak_is_due
            m.d.sync += [assign(outcome, sack=sack, ack=ack), state.prev_ar.eq(asked & ~in_order)]

            lowest, anchor = reliability.lowest_unsacked(state), reliability.bitmap_base(state)
            with m.If(sack):
                m.d.sync += [base.eq(anchor), gathered.eq(0)]
                m.d.sync += assign(state, lowest_unsacked=anchor + SACK_BITS, trigger_count=0)
                m.next = "GATHER"
            with m.Else():
                fell = outcome.placed & (state.cack == old.cack) & before(packet.psn, lowest)
                m.d.sync += state.lowest_unsacked.eq(Mux(fell, packet.psn, lowest))
                m.next = "ANSWER"

        with m.State("GATHER"):
            m.d.comb += self._word.fetch(self._row(base + gathered * WORD))
            m.d.sync += [self._sack_words.eq(Cat(self._sack_words[WORD:], self._word.row.arrived))]
            m.d.sync += gathered.eq(gathered + 1)
            with m.If(gathered == len(self._sack_words) // WORD):
                m.next = "ANSWER"

    def _describe(self, m: Module) -> None:
        """Fill in the placement and the reply, which are offered in the last state."""
        packet, state, outcome = self.i.payload, self._state, self._outcome
        placement, reply = self.placement.payload, self.reply.payload

        # A packet that comes again suggests that the first answer was lost, so this one goes another way.
        repeated = Mux(packet.kind == Kind.PROBE, packet.rtx, ~outcome.placed & ~outcome.nack)
        for answer in (placement.then, reply):
            m.d.comb += assign(answer, ev=packet.way_back, way=Mux(repeated, Way.ANY, Way.PREFERRED))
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
        sack = reliability.sack(m, packet, state, self._settings.row, self._sack_base, self._sack_words)
        nack = reliability.nack(m, packet)
        with m.If(outcome.nack):
            m.d.comb += assign(reply, opcode=Opcode.NACK, psn=packet.psn, extension=nack)
            m.d.comb += reply.udp_length.eq(Mux(packet.kind == Kind.TRIMMED, packet.udp_length, 0))  # 7.5.5.2
        with m.Else():
            m.d.comb += assign(reply, opcode=Opcode.SACK, extension=sack)
            m.d.comb += reply.psn.eq(Mux(packet.kind == Kind.PROBE, 0, state.cack))  # 7.4.6
