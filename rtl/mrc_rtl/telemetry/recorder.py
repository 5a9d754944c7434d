"""Makes the records that the host reads from the register TELEMETRY."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..layouts.queues import Status
from ..layouts.registers import EV_RECORD, QP_RECORD, RecordKind
from ..lib.bits import assign, copy, first_one
from ..lib.block import Block
from ..lib.streams import chain, sink
from ..paths.evs import EvTables, ev_state
from ..paths.messages import news_layout
from ..requester.state import RequesterTables
from ..tables import HostTables, context_of
from .ev_counters import EvCounters


class Recorder(Block):
    """One *pass* gives the EVs on which anything has happened, and then the QPs that it happened to. Its
    last record is an END. What happens behind it is left for the next, so it ends however busy the NIC is.

    It moves only while `wanted`, and `record` is new when `found` is high.
    Cycles: 5 for a record, and 2 for each context, each word of EVs and each QP on the way to it.
    """

    news: list[stream.Interface]
    wanted: Signal
    found: Signal
    record: Signal

    def __init__(self, host: HostTables, requester: RequesterTables, evs: EvTables, sources: int) -> None:
        self._host, self._requester, self._evs = host, requester, evs
        super().__init__(
            {
                "news": sink(news_layout(host.config)).array(sources),
                "wanted": In(1),
                "found": Out(1),
                "record": Out(EV_RECORD.size),
            }
        )

    def build(self, m: Module) -> None:
        host, evs, requester = self._host, self._evs, self._requester
        counters = self.add(m, "counters", EvCounters(evs, len(self.news)))
        chain(m, *zip(self.news, counters.news, strict=True))
        tree = [self.read(m, table) for table in (counters.words, counters.changed, counters.active)]
        (of_words, of_bits, is_active), states = tree, self.read(m, evs.words)
        route = self.read(m, host.routes, "context")
        board = self.read(m, requester.scoreboard, "failure", "retransmits", "timeouts")
        window, summary = self.read(m, requester.windows), self.read(m, evs.summaries, "active")

        # What is left of this pass: contexts, the words of one, the bits of one of those; and then QPs.
        next_context, next_qp = Signal(range(evs.config.peer_contexts + 1)), Signal(range(evs.config.qps + 1))
        words, bits = Signal(evs.rows), Signal(evs.width)
        place: Any = Signal(counters.take.payload.shape())
        qp = Signal.like(counters.forget.payload)
        m.d.comb += [counters.take.payload.eq(place), counters.forget.payload.eq(qp)]
        m.d.sync += self.found.eq(0)

        def give(record: Any) -> None:
            m.d.sync += [self.record.eq(record), self.found.eq(1)]
            m.next = "SEEK"

        with m.FSM() as fsm:
            with m.State("SEEK"), m.If(self.wanted & ~self.found):
                with m.If(bits.any()):
                    m.d.comb += states.fetch(Cat(place.word, place.context))
                    m.d.sync += [place.bit.eq(first_one(bits)), bits.eq(bits & (bits - 1))]
                    m.next = "EV"
                with m.Elif(words.any()):
                    first = first_one(words)[: evs.row_bits]
                    m.d.comb += of_bits.fetch(Cat(first, place.context))
                    m.d.sync += [place.word.eq(first), words.eq(words & (words - 1))]
                    m.next = "BITS"
                with m.Elif(next_context <= host.last_context):
                    m.d.comb += of_words.fetch(next_context)
                    m.d.sync += [place.context.eq(next_context), next_context.eq(next_context + 1)]
                    m.next = "WORDS"
                with m.Elif(next_qp <= host.last_qp):
                    m.d.comb += [is_active.fetch(next_qp), route.fetch(next_qp)]
                    m.d.sync += [qp.eq(next_qp), next_qp.eq(next_qp + 1)]
                    m.next = "ACTIVE"
                with m.Else():
                    m.d.sync += [next_context.eq(0), next_qp.eq(0)]
                    give(RecordKind.END)
            with m.State("WORDS"):
                m.d.sync += words.eq(of_words.row)
                m.next = "SEEK"
            with m.State("BITS"):
                m.d.sync += bits.eq(of_bits.row)
                m.next = "SEEK"
            with m.State("EV"):
                m.d.comb += counters.take.valid.eq(1)
                with m.If(counters.take.ready):
                    give(self._ev_record(m, counters.taken, ev_state(states.row, evs.bit(place.bit))))
            with m.State("ACTIVE"):
                m.d.comb += counters.forget.valid.eq(is_active.row)
                with m.If(~is_active.row):
                    m.next = "SEEK"
                with m.Elif(counters.forget.ready):
                    m.d.comb += [
                        board.fetch(qp),
                        *(each.fetch(context_of(evs.config, route.row)) for each in (window, summary)),
                    ]
                    m.next = "QP"
            with m.State("QP"):
                record: Any = Signal(QP_RECORD, name="qp_record")
                m.d.comb += assign(
                    record, kind=RecordKind.QP, qp=qp, window=window.row, active_evs=summary.row.active
                )
                m.d.comb += [
                    record.failed.eq(board.row.failure != Status.SUCCESS),
                    copy(record, board.row, "retransmits", "timeouts"),
                ]
                give(record)
        self.busy_while(~fsm.ongoing("SEEK"), self.found)

    @staticmethod
    def _ev_record(m: Module, taken: Any, state: Value) -> Any:
        record: Any = Signal(EV_RECORD, name="ev_record")
        m.d.comb += [assign(record, kind=RecordKind.EV, state=state), copy(record, taken, "qp", "counts")]
        m.d.comb += copy(record, taken.ev, "port", "path")
        return record
