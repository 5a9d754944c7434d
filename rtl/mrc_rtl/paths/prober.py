"""Probes the EVs whose state no data would reveal (7.4.6, 9.3.1)."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, enum, stream
from amaranth.lib.wiring import In

from ..ethernet.packets import ev_layout
from ..layouts.wire import Opcode
from ..lib.bits import assign, count_ones, first_one, latched, smaller
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..serial import STAMP_BITS, age
from ..tables import HostTables, context_of, opening_layout
from .evs import EvTables
from .messages import PROBE_ID, Fate, Way, dispatch_layout, report_layout, traffic_layout


class _Task(enum.Enum, shape=2):
    ROUND = 0
    SCOUT = 1
    JUDGE = 2


class Prober(Block):
    """It acts only on a peer context's own `traffic`, so it needs no timer and an idle one sends nothing.

    *Rounds* find repaired paths. Once in each `probe_period`, the bad EVs of the next word that has any are
    probed; on a port that the peer has reported down, only one EV.

    *Scouts* find a dead reverse path, which a QP that only receives would never notice. All active EVs in the
    word of a SACK are probed at once. A period later each is reported lost, which `Health` disregards if it
    was answered. Every `scout_every` SACKs pay for one probe, and a word is scouted once a quarter of it is
    paid for; or at once, if the peer has had to ask again.

    Cycles: 4 for traffic that starts nothing. It is a sample, so whoever offers it need not wait.
    """

    now: Signal
    port_up: Signal
    opening: stream.Interface
    traffic: stream.Interface
    probe: stream.Interface
    report: stream.Interface

    def __init__(self, host: HostTables, evs: EvTables) -> None:
        self._host, self._evs, config = host, evs, host.config
        state = {
            "last_round": STAMP_BITS,
            "row": evs.row_bits,  # of the word that it probed
            "sequence": PROBE_ID["sequence"].width,
            "sacks": 8,  # since the last EV was paid for
            "credit": range(
                -2 * evs.width, 2 * evs.width
            ),  # EVs that SACKs have paid for, less those scouted
            "scouted": evs.width,  # those that wait for their verdict
            "scouted_row": evs.row_bits,
            "scouted_at": STAMP_BITS,
        }
        self._states = Table("probing", data.StructLayout(state), config.peer_contexts, collisions=False)
        super().__init__(
            {
                "now": In(STAMP_BITS),
                "port_up": In(config.ports),
                "opening": sink(opening_layout(config)),
                "traffic": sink(traffic_layout(config)),
                "probe": source(dispatch_layout(config)),
                "report": source(report_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        host, states, evs = self._host, self._states, self._evs
        self._number = self.read(m, host.numbers, "open")
        self._route = self.read(m, host.routes, "context", "log_ports", "paths")
        self._settings = self.read(m, host.settings, "probe_period", "scout_every")
        self._summary = self.read(m, evs.summaries, "allowed", "peer_up", "any_bad")
        self._own, self._word = self.read(m, states), self.read(m, evs.words)
        state, settings, summary = self._own.row, self._settings.row, self._summary.row
        probe, report = Outbox(m, self.probe), Outbox(m, self.report)
        traffic: Any = Signal(self.traffic.payload.shape())
        qp, context = traffic.qp, context_of(host.config, self._route.row)
        row, rows_left = Signal(evs.row_bits), Signal(range(evs.rows + 1))
        targets, task = Signal(evs.width), Signal(_Task)
        port, first = evs.locate(row, self._route.row)
        m.d.comb += states.row.eq(state)
        troubled = summary.any_bad | (summary.allowed & ~summary.peer_up).any()

        def start_round() -> None:
            m.d.sync += [task.eq(_Task.ROUND), row.eq(state.row + 1), rows_left.eq(evs.rows)]
            m.next = "FETCH"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += [self.opening.ready.eq(1), states.store(self.opening.payload.context)]
                    m.d.comb += [states.row.eq(0), states.row.last_round.eq(self.now)]
                with m.Elif(self.traffic.valid):
                    readers = (self._number, self._route, self._settings)
                    m.d.comb += [reader.fetch(self.traffic.payload.qp) for reader in readers]
                    m.d.comb += self.traffic.ready.eq(1)
                    m.d.sync += traffic.eq(self.traffic.payload)
                    m.next = "CONTEXT"

            with m.State("CONTEXT"):
                m.d.comb += [self._own.fetch(context), self._summary.fetch(context)]
                m.next = "IDLE"
                with m.If(self._number.row.open):  # a QP's last SACKs may leave after it has been closed
                    m.next = "AGE"

            with m.State("AGE"):
                scout_age = latched(m, "scout_age", age(self.now, state.scouted_at))
                round_age = latched(m, "round_age", age(self.now, state.last_round))
                round_is_due = troubled & (round_age > settings.probe_period)
                counts = traffic.is_sack & (settings.scout_every != 0)
                pays = latched(m, "pays", counts & (state.sacks + 1 >= settings.scout_every))
                is_paid = latched(
                    m, "is_paid", state.credit + 1 >= smaller(self._route.row.paths, evs.width) >> 2
                )
                m.next = "PLAN"

            with m.State("PLAN"):
                m.d.comb += states.store(context)
                with m.If(pays):
                    m.d.comb += assign(states.row, sacks=0, credit=state.credit + (state.credit < evs.width))
                with m.Elif(counts):
                    m.d.comb += states.row.sacks.eq(state.sacks + 1)

                suspects = counts & traffic.repeats & (state.credit >= -evs.width)
                m.d.sync += rows_left.eq(1)
                m.next = "FETCH"
                with m.If(state.scouted.any() & (scout_age > settings.probe_period)):
                    m.d.sync += [task.eq(_Task.JUDGE), row.eq(state.scouted_row)]
                with m.Elif(~state.scouted.any() & (suspects | (pays & is_paid))):
                    m.d.sync += [
                        task.eq(_Task.SCOUT),
                        row.eq(evs.row(context, traffic.ev.port, traffic.ev.path)),
                    ]
                with m.Elif(round_is_due):
                    start_round()
                with m.Else():
                    m.next = "IDLE"

            with m.State("FETCH"):
                m.d.comb += [self._word.fetch(Cat(row, context)), self._own.fetch(context)]
                m.next = "SELECT"

            with m.State("SELECT"):
                word = self._word.row
                with m.If(task == _Task.ROUND):
                    m.d.sync += targets.eq(Mux((summary.peer_up >> port)[0], word.bad, ~word.denied))
                with m.Elif(task == _Task.SCOUT):
                    m.d.sync += targets.eq(~word.denied & ~word.bad)
                with m.Else():
                    # If the answers are too old to be remembered, there is no verdict.
                    m.d.sync += targets.eq(Mux(scout_age.all(), 0, state.scouted))
                just_one = latched(m, "just_one", (task == _Task.ROUND) & ~(summary.peer_up >> port)[0])
                is_up = latched(m, "is_up", (self.port_up >> port)[0])
                m.next = "NOTE"

            with m.State("NOTE"):
                with m.If(task == _Task.ROUND):
                    m.d.comb += assign(states.row, last_round=self.now, row=row)
                with m.Elif(task == _Task.SCOUT):
                    m.d.comb += assign(states.row, scouted=targets, scouted_row=row, scouted_at=self.now - 1)
                    m.d.comb += states.row.credit.eq(state.credit - count_ones(targets))
                with m.Else():
                    m.d.comb += states.row.scouted.eq(0)
                found = targets.any() & is_up
                m.d.sync += [targets.eq(Mux(found, targets, 0)), rows_left.eq(rows_left - 1)]
                with m.If(found | (rows_left == 1)):
                    m.d.comb += [states.row.sequence.eq(state.sequence + 1), states.store(context)]
                    m.next = "SEND"
                with m.Else():
                    m.d.sync += row.eq(row + 1)
                    m.next = "FETCH"

            with m.State("SEND"):
                ev: Any = Signal(ev_layout(host.config))
                m.d.comb += assign(ev, port=port, path=evs.path_in(first, first_one(targets)))
                with m.If(~targets.any()):
                    m.next = "IDLE"
                    # Scouts and their verdicts could take every turn of sparse traffic.
                    with m.If((task != _Task.ROUND) & round_is_due):
                        start_round()
                with m.Elif(probe.free & report.free):
                    m.d.sync += targets.eq(Mux(just_one, 0, targets & (targets - 1)))
                    with m.If(task == _Task.JUDGE):
                        report.post(qp=qp, context=context, ev=ev, fate=Fate.LOST, age=scout_age, probe=1)
                    with m.Else():
                        # A scout is in the SACKs' own class, where no queue of data can make it look lost.
                        probe.post(qp=qp, ev=ev, way=Way.EXACT, opcode=Opcode.PROBE, psn=state.sequence)
                        m.d.sync += self.probe.payload.data_class.eq(task == _Task.ROUND)  # Table 7-8

        self.busy_while(~fsm.ongoing("IDLE"))
