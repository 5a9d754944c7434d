"""Probes the EVs whose state no data would reveal (7.4.6, 9.3.1)."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ..ethernet.packets import ev_layout
from ..layouts.wire import Opcode
from ..lib.bits import assign, lowest_one, position
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..serial import STAMP_BITS, age
from ..tables import HostTables, opening_layout
from .evs import EvTables
from .messages import PROBE_ID, Fate, Way, dispatch_layout, report_layout, traffic_layout


class Prober(Block):
    """It acts only on a QP's own `traffic`, so it needs no timer and an idle QP sends nothing.

    *Rounds* find repaired paths. Once in each `probe_period`, the bad EVs of the next word that has any are
    probed; on a port that the peer has reported down, only one EV.

    *Scouts* find a dead way back, which a QP that only receives would never notice. Now and then a probe
    follows a SACK. Two periods later it is reported lost, which `Health` disregards if it was answered.

    Cycles: 3 for traffic that starts nothing. It is a sample, so whoever offers it need not wait.
    """

    now: Signal
    port_up: Signal
    opening: stream.Interface
    traffic: stream.Interface
    probe: stream.Interface
    report: stream.Interface

    def __init__(self, host: HostTables, evs: EvTables) -> None:
        self._config = config = host.config
        self._evs = evs
        self._number = host.numbers.reader()
        self._route, self._settings = host.routes.reader(), host.settings.reader()
        self._summary, self._word = evs.summaries.reader(), evs.words.reader()
        state = {
            "last_round": STAMP_BITS,
            "row": evs.row_bits,  # of the word that it probed
            "sequence": PROBE_ID["sequence"].width,
            "sacks": 8,
            "scouting": 1,
            "scouted": ev_layout(config),
            "scouted_at": STAMP_BITS,
        }
        self._states = Table(data.StructLayout(state), config.qps, collisions=False)
        self._own = self._states.reader()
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
        states, evs = self.add(m, "states", self._states), self._evs
        state, settings, summary = self._own.row, self._settings.row, self._summary.row
        probe, report = Outbox(m, self.probe, rare=True), Outbox(m, self.report, rare=True)
        traffic: Any = Signal(self.traffic.payload.shape())
        qp = traffic.qp
        row, rows_left = Signal(evs.row_bits), Signal(range(evs.rows + 1))
        targets = Signal(evs.width)
        m.d.comb += states.row.eq(state)

        def send(ev: Any, *, data_class: bool) -> None:
            probe.post(
                qp=qp, ev=ev, way=Way.EXACT, opcode=Opcode.PROBE, psn=state.sequence, data_class=data_class
            )

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += [
                        self.opening.ready.eq(1),
                        states.row.eq(0),
                        states.store(self.opening.payload.qp),
                    ]
                    m.d.comb += states.row.last_round.eq(self.now)
                with m.Elif(self.traffic.valid):
                    readers = (self._own, self._number, self._route, self._settings, self._summary)
                    m.d.comb += [reader.fetch(self.traffic.payload.qp) for reader in readers]
                    m.d.comb += self.traffic.ready.eq(1)
                    m.d.sync += traffic.eq(self.traffic.payload)
                    m.next = "SCOUT"

            is_open = self._number.row.open  # a QP's last SACKs may leave after it has been closed
            with m.State("SCOUT"), m.If(probe.free & report.free):
                m.d.comb += states.store(qp)
                scout_age = age(self.now, state.scouted_at)
                with m.If(state.scouting & is_open):
                    with m.If(scout_age > 2 * settings.probe_period):
                        m.d.comb += states.row.scouting.eq(0)
                        with m.If(~scout_age.all()):  # or its answer is too old to be remembered
                            report.post(qp=qp, ev=state.scouted, fate=Fate.LOST, age=scout_age, probe=1)
                with m.Elif(is_open & traffic.is_sack & (settings.scout_every != 0)):
                    m.d.comb += states.row.sacks.eq(state.sacks + 1)
                    with m.If(state.sacks + 1 >= settings.scout_every):
                        # In the SACK's own class, where no queue of data can make it look lost.
                        send(traffic.ev, data_class=False)
                        m.d.comb += assign(states.row, sacks=0, scouting=1, sequence=state.sequence + 1)
                        m.d.comb += assign(states.row, scouted=traffic.ev, scouted_at=self.now - 1)

                troubled = summary.any_bad | (summary.allowed & ~summary.peer_up).any()
                m.d.sync += [row.eq(state.row + 1), rows_left.eq(evs.rows)]
                m.next = "IDLE"
                with m.If(is_open & troubled & (age(self.now, state.last_round) > settings.probe_period)):
                    m.next = "FETCH"

            with m.State("FETCH"):
                m.d.comb += [self._word.fetch(Cat(row, qp)), self._own.fetch(qp)]
                m.next = "SELECT"

            port, first = evs.locate(row, self._route.row)
            with m.State("SELECT"):
                word = self._word.row
                wanted = Mux((summary.peer_up >> port)[0], word.bad, lowest_one(~word.denied))
                found = wanted.any() & (self.port_up >> port)[0]
                m.d.sync += [targets.eq(Mux(found, wanted, 0)), rows_left.eq(rows_left - 1)]
                with m.If(found | (rows_left == 1)):
                    m.next = "SEND"
                with m.Else():
                    m.d.sync += row.eq(row + 1)
                    m.next = "FETCH"

            with m.State("SEND"):
                with m.If(~targets.any()):
                    m.d.comb += assign(states.row, last_round=self.now, row=row, sequence=state.sequence + 1)
                    m.d.comb += states.store(qp)
                    m.next = "IDLE"
                with m.Elif(probe.free):
                    ev: Any = Signal(ev_layout(self._config))
                    m.d.comb += assign(ev, port=port, path=evs.path_in(first, position(lowest_one(targets))))
                    send(ev, data_class=True)  # Table 7-8
                    m.d.sync += targets.eq(targets & (targets - 1))

        self.busy_while(~fsm.ongoing("IDLE"))
