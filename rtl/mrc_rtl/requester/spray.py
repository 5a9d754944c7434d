"""Chooses the path of every data packet (9.3)."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..ethernet.packets import PATH_BITS, ev_layout
from ..layouts.registers import Counter
from ..lib.bits import assign, index_bits, next_one, ones_below
from ..lib.block import Block
from ..lib.random import pick_below, random_bits
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..serial import TICK_BITS
from ..tables import HostTables, opening_layout
from .messages import Fate, pick_layout, report_layout

MAX_STRIKES = 5
"""A path that loses again as soon as it is back is left out twice as long, this many times at most."""
GLANCE = 4
"""Paths of a port that are tried before the packet goes to another port."""

_SINCE_BITS = 24
_HEALTH = data.StructLayout({"suspect": 1, "since": _SINCE_BITS, "strikes": range(MAX_STRIKES + 1)})


class Spray(Block):
    """Answers each `pick` with a `choice`, and learns from each `report`. No other block chooses data paths.

    A QP goes round the ports that have room, and on each port round its paths, passing over those that have
    lost a packet lately. A port is *proven* from a delivery on it until the next loss or NACK. A resend
    takes the path that proved a port; so does a packet that finds `GLANCE` paths in a row left out, which
    keeps all ports in use when loss is everywhere. If nothing is proven or healthy, any path will do.

    Latency: 4 cycles, and 2 for each path passed over. Reports are served while a pick waits for room.
    """

    now: Signal
    port_up: Signal
    port_room: Signal
    opening: stream.Interface
    pick: stream.Interface
    choice: stream.Interface
    report: stream.Interface
    events: Signal

    def __init__(self, host: HostTables) -> None:
        self._config = config = host.config
        self._seed = host.endpoint.seed
        self._route = host.routes.reader()
        self._settings = host.settings.reader()
        self._port_bits = index_bits(config.ports)
        self._qps = Table(
            data.StructLayout({"next_port": self._port_bits, "proven": config.ports}), config.qps
        )
        self._next_paths = Table(PATH_BITS, config.qps << self._port_bits)
        self._proven_paths = Table(PATH_BITS, config.qps << self._port_bits)
        self._health = Table(_HEALTH, config.qps * config.evs, collisions=False)
        self._own, self._next_path = self._qps.reader(), self._next_paths.reader()
        self._proven_path, self._record = self._proven_paths.reader(), self._health.reader()
        super().__init__(
            {
                "now": In(TICK_BITS),
                "port_up": In(config.ports),
                "port_room": In(config.ports),
                "opening": sink(opening_layout(config)),
                "pick": sink(pick_layout(config)),
                "choice": source(ev_layout(config)),
                "report": sink(report_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        for name in ("qps", "next_paths", "proven_paths", "health"):
            self.add(m, name, getattr(self, f"_{name}"))
        record = self._record.row
        self._elapsed = (self.now - record.since)[:_SINCE_BITS]
        self._hold = self._settings.row.path_hold << record.strikes
        choice = Outbox(m, self.choice)

        with m.FSM() as fsm:
            with m.State("IDLE"):
                qp = Mux(self.report.valid, self.report.payload.qp, self.pick.payload.qp)
                with m.If(self.report.valid | self.pick.valid):
                    m.d.comb += [reader.fetch(qp) for reader in (self._own, self._route, self._settings)]
                with m.If(self.report.valid):
                    m.next = "REPORT"
                with m.Elif(self.pick.valid):
                    m.next = "PORT"
            self._learn(m)
            self._choose(m, choice)
        self.busy_while(~fsm.ongoing("IDLE"))

        # In these states the tables' write ports are free, so a QP opens even while a pick waits.
        self._open(m, fsm.ongoing("IDLE") | fsm.ongoing("PORT"))

    def _health_row(self, qp: Value, ev: Any) -> Value:
        number = ev.path << self._route.row.log_ports | ev.port
        return Cat(number[: index_bits(self._config.evs)], qp)

    def _open(self, m: Module, may_write: Value) -> None:
        """Forget the health of the new QP's EVs, and start it anywhere, so that short flows spread."""
        qp, route = self.opening.payload.qp, self.opening.payload.context.route
        number = Signal(range(self._config.evs))
        writing = self.opening.valid & may_write
        random = random_bits(m, self._seed, writing)
        with m.If(writing):
            m.d.comb += [
                self._health.store(Cat(number, qp)),
                self._qps.store(qp),
                self._qps.row.next_port.eq(pick_below(random[8:], route.ports)),
                self._next_paths.store(Cat((number + 0)[: self._port_bits], qp)),
                self._next_paths.row.eq(pick_below(random[:8], route.paths)),
            ]
            m.d.sync += number.eq(number + 1)
            with m.If(number.all() | (number + 1 >= route.paths << route.log_ports)):
                m.d.comb += self.opening.ready.eq(1)
                m.d.sync += number.eq(0)

    def _learn(self, m: Module) -> None:
        report, record, health = self.report.payload, self._record.row, self._health
        delivered = report.fate == Fate.DELIVERED

        with m.State("REPORT"):
            m.d.comb += [self._qps.row.eq(self._own.row), self._qps.store(report.qp)]
            m.d.comb += self._qps.row.proven.bit_select(report.ev.port, 1).eq(delivered)
            m.d.comb += self._proven_paths.row.eq(report.ev.path)
            m.d.comb += self._proven_paths.store(Cat(report.ev.port, report.qp))
            with m.If(report.fate == Fate.LOST):
                m.d.comb += self._record.fetch(self._health_row(report.qp, report.ev))
                m.next = "LEAVE_OUT"
            with m.Else():
                m.d.comb += self.report.ready.eq(1)
                m.next = "IDLE"

        with m.State("LEAVE_OUT"):
            # What counts is when the packet was sent: before the path was back, it tells nothing new.
            back = self._hold + report.age
            old_news = record.suspect & (self._elapsed < back)
            relapse = record.suspect & (self._elapsed < back + self._settings.row.path_hold)
            strikes = Mux(relapse, record.strikes + (record.strikes != MAX_STRIKES), 0)
            with m.If(~old_news):
                m.d.comb += health.store(self._health_row(report.qp, report.ev))
                m.d.comb += assign(health.row, suspect=1, since=self.now, strikes=strikes)
                m.d.comb += self.events[Counter.PATHS_LEFT_OUT].eq(1)
            m.d.comb += self.report.ready.eq(1)
            m.next = "IDLE"

    def _choose(self, m: Module, choice: Outbox) -> None:
        pick, state, route = self.pick.payload, self._own.row, self._route.row
        ports = self._config.ports
        ev: Any = Signal(ev_layout(self._config))
        unhealthy = Signal(ports)  # ports on which this pick has found no path
        desperate = Signal()
        tries = Signal(range((1 << PATH_BITS) + 2))
        lane = Cat(ev.port, pick.qp)
        # A resend waits for room on a proven port, but not for longer than a port at its full rate can take.
        patience = 2 * ports * self._config.mtu // self._config.beat_bytes
        waited = Signal(range(patience + 1))

        def finish(path: Value) -> None:
            choice.post(port=ev.port, path=path)
            m.d.comb += [self.pick.ready.eq(1), self._qps.row.eq(state), self._qps.store(pick.qp)]
            m.d.comb += self._qps.row.next_port.eq(Mux(ev.port == ports - 1, 0, ev.port + 1))
            m.d.sync += [unhealthy.eq(0), waited.eq(0)]
            m.next = "IDLE"

        with m.State("PORT"):
            wired = ones_below(route.ports, ports)
            up = wired & self.port_up
            proven, hopeful = up & state.proven, up & ~unhealthy
            eligible = Signal(ports)
            with m.If(pick.rtx & proven.any() & (waited != patience)):
                m.d.sync += waited.eq(waited + 1)
                m.d.comb += eligible.eq(proven & self.port_room)
            with m.Elif(hopeful.any()):
                m.d.comb += eligible.eq(hopeful & self.port_room)
            with m.Else():
                # With every link down the packet is sent into the void, so that the QP times out in the end.
                m.d.comb += eligible.eq(Mux(up.any(), up & self.port_room, wired))

            port = next_one(eligible, state.next_port)
            m.d.sync += [ev.port.eq(port), desperate.eq(~hopeful.any()), tries.eq(0)]
            m.d.comb += [reader.fetch(Cat(port, pick.qp)) for reader in (self._next_path, self._proven_path)]
            with m.If(eligible.any()):
                m.next = "PATH"
            with m.Elif(self.report.valid):
                m.next = "IDLE"

        is_proven = state.proven.bit_select(ev.port, 1)
        with m.State("PATH"):
            with m.If(tries == 0):
                m.d.sync += ev.path.eq(self._next_path.row)
            candidate: Any = Signal.like(ev)
            m.d.comb += assign(candidate, port=ev.port, path=Mux(tries == 0, self._next_path.row, ev.path))
            m.d.comb += self._record.fetch(self._health_row(pick.qp, candidate))
            m.next = "CHECK"

        with m.State("CHECK"):
            left_out = self._record.row.suspect & (self._elapsed < self._hold)
            following = Mux(ev.path + 1 >= route.paths, 0, ev.path + 1)
            m.d.sync += [tries.eq(tries + 1), ev.path.eq(following)]
            m.d.comb += self._next_paths.row.eq(following)
            with m.If(self._elapsed[-1]):  # forget it, before its time wraps
                m.d.comb += self._health.store(self._health_row(pick.qp, ev))
            # One more than a full round, so that even then the paths take turns.
            went_round = tries == route.paths
            may_look_on = desperate | ((tries + 1 < route.paths) & (tries + 1 < GLANCE))
            follows_proof = pick.rtx & is_proven
            with m.If(~follows_proof):
                m.d.comb += self._next_paths.store(lane)

            with m.If(follows_proof):
                finish(self._proven_path.row)
            with m.Elif(~left_out | went_round):
                finish(ev.path)
            with m.Elif(may_look_on):
                m.next = "PATH"
            with m.Elif(is_proven):
                finish(self._proven_path.row)
            with m.Else():
                m.d.sync += unhealthy.bit_select(ev.port, 1).eq(1)
                m.next = "PORT"
