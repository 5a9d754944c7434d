"""Makes the records that the host reads from the register TELEMETRY."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..layouts.registers import EV_RECORD, QP_RECORD, RecordKind
from ..lib.bits import assign, copy, lowest_one, position
from ..lib.block import Block
from ..lib.streams import chain, sink
from ..paths.evs import EvTables, ev_state
from ..paths.messages import news_layout
from ..requester.state import RequesterTables, has_failed
from ..tables import HostTables, context_of
from .tallies import Tallies


class Recorder(Block):
    """One *pass* gives, for each QP on whose EVs anything has happened, those EVs and then the QP. Its
    last record is an END. What happens behind it is left for the next, so it ends however busy the NIC is.

    It moves only while `wanted`, and `record` is new when `found` is high.
    Cycles: 3 for a record, and 2 for each QP and each word of EVs on the way to it.
    """

    news: list[stream.Interface]
    wanted: Signal
    found: Signal
    record: Signal

    def __init__(self, host: HostTables, requester: RequesterTables, evs: EvTables, sources: int) -> None:
        self._host, self._evs = host, evs
        self._tallies = tallies = Tallies(evs, sources)
        self._words, self._changed = tallies.words.reader(), tallies.changed.reader()
        self._route, self._states = host.routes.reader(), evs.words.reader()
        self._board = requester.scoreboard.reader()
        self._of_context = [table.reader() for table in (requester.windows, evs.summaries)]
        super().__init__(
            {
                "news": sink(news_layout(host.config)).array(sources),
                "wanted": In(1),
                "found": Out(1),
                "record": Out(EV_RECORD.size),
            }
        )

    def build(self, m: Module) -> None:
        evs, tallies = self._evs, self.add(m, "tallies", self._tallies)
        chain(m, *zip(self.news, tallies.news, strict=True))
        place = tallies.take.payload
        # What is left of this pass: QPs, the words of one, the bits of one of those, and that QP's record.
        next_qp = Signal(range(evs.config.qps + 1))
        words, bits, owes_qp = Signal(evs.rows), Signal(evs.width), Signal()
        qp, word, bit = (Signal.like(each) for each in (place.qp, place.word, place.bit))
        m.d.comb += assign(place, qp=qp, word=word, bit=position(lowest_one(bits)))
        m.d.sync += self.found.eq(0)
        context = context_of(evs.config, self._route.row)

        def give(record: Any) -> None:
            m.d.sync += [self.record.eq(record), self.found.eq(1)]
            m.next = "SEEK"

        with m.FSM() as fsm:
            with m.State("SEEK"), m.If(self.wanted & ~self.found):
                with m.If(bits.any()):
                    m.d.comb += [tallies.take.valid.eq(1), self._states.fetch(Cat(word, context))]
                    with m.If(tallies.take.ready):
                        m.d.sync += [bit.eq(place.bit), bits.eq(bits & ~lowest_one(bits))]
                        m.next = "EV"
                with m.Elif(words.any()):
                    first = position(lowest_one(words))[: len(word)]
                    m.d.comb += self._changed.fetch(Cat(first, qp))
                    m.d.sync += [word.eq(first), words.eq(words & ~lowest_one(words))]
                    m.next = "BITS"
                with m.Elif(owes_qp):
                    m.d.comb += [self._board.fetch(qp), *(each.fetch(context) for each in self._of_context)]
                    m.d.sync += owes_qp.eq(0)
                    m.next = "QP"
                with m.Elif(next_qp <= self._host.last_qp):
                    m.d.comb += [self._words.fetch(next_qp), self._route.fetch(next_qp)]
                    m.d.sync += [qp.eq(next_qp), next_qp.eq(next_qp + 1)]
                    m.next = "WORDS"
                with m.Else():
                    m.d.sync += next_qp.eq(0)
                    give(RecordKind.END)

            with m.State("WORDS"):
                m.d.sync += [words.eq(self._words.row), owes_qp.eq(self._words.row.any())]
                m.next = "SEEK"

            with m.State("BITS"):
                m.d.sync += bits.eq(self._changed.row)
                m.next = "SEEK"

            with m.State("EV"):
                give(self._ev_record(m, qp, word, bit))

            with m.State("QP"):
                give(self._qp_record(m, qp))

        self.busy_while(~fsm.ongoing("SEEK"), self.found)

    def _ev_record(self, m: Module, qp: Signal, word: Signal, bit: Signal) -> Any:
        evs = self._evs
        port, first = evs.locate(word, self._route.row)
        record: Any = Signal(EV_RECORD, name="ev_record")
        m.d.comb += assign(record, kind=RecordKind.EV, qp=qp, port=port, path=evs.path_in(first, bit))
        m.d.comb += assign(record, state=ev_state(self._states.row, evs.bit(bit)), counts=self._tallies.taken)
        return record

    def _qp_record(self, m: Module, qp: Signal) -> Any:
        board, window, summary = (reader.row for reader in (self._board, *self._of_context))
        record: Any = Signal(QP_RECORD, name="qp_record")
        m.d.comb += assign(record, kind=RecordKind.QP, qp=qp, window=window, active_evs=summary.active)
        m.d.comb += [record.failed.eq(has_failed(board)), copy(record, board, "retransmits", "timeouts")]
        return record
