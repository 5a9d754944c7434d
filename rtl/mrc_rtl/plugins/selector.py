"""Stands for `Spray`, and asks a plug-in."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..ethernet.packets import PATH_BITS
from ..lib.bits import index_bits, next_one
from ..lib.block import Block
from ..lib.random import pick_below
from ..lib.streams import Outbox, sink, source
from ..paths.evs import PORT_FIELDS, EvTables, due_ports, usable_paths, usable_ports
from ..paths.messages import choice_layout, pick_layout, report_layout
from ..serial import TICK_BITS
from ..tables import HostTables, opening_layout
from .interfaces import SELECTOR
from .socket import Design, Socket


class SelectorAdapter(Block):
    """The plug-in proposes, and this block sees to it that a packet's EV exists, is not denied, is on a port
    that is up and has room, and is not assumed bad unless the QP is desperate (9.3.1).

    A port that will not do gives way to the next that does. A path gives way to a random one, so that the
    neighbour of a dead path does not get the load of both. A QP with no port left is `pathless`, unasked.

    Cycles: 5 for a pick, and 1 more for each word of paths that is searched; 2 for a report, even while a
    pick waits for room. Add those for which the plug-in holds `ready` low.
    """

    now: Signal
    port_up: Signal
    port_room: Signal
    opening: stream.Interface
    pick: stream.Interface
    choice: stream.Interface
    report: stream.Interface
    events: Signal

    def __init__(self, host: HostTables, evs: EvTables, design: Design) -> None:
        self._config = config = host.config
        self._evs = evs
        self._host = host
        self._socket = Socket(host, SELECTOR, design)
        super().__init__(
            {
                "now": In(TICK_BITS),
                "port_up": In(config.ports),
                "port_room": In(config.ports),
                "opening": sink(opening_layout(config)),
                "pick": sink(pick_layout(config)),
                "choice": source(choice_layout(config)),
                "report": sink(report_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        socket, host, evs = self.add(m, "socket", self._socket), self._host, self._evs
        self._route, self._tunables = (
            self.read(m, host.routes, "ports", "paths"),
            self.read(m, host.congestion, "base_rtt"),
        )
        self._summary, self._word = self.read(m, evs.summaries, *PORT_FIELDS), self.read(m, evs.words)
        self._planes = self.read(m, evs.planes)
        choice, route, report = Outbox(m, self.choice, full_rate=True), self._route.row, self.report.payload
        m.d.comb += socket.tell(
            now=self.now,
            base_rtt=self._tunables.row.base_rtt,
            ports=route.ports,
            paths=route.paths,
            pick_resend=self.pick.payload.rtx,
            report_port=report.ev.port,
            report_path=report.ev.path,
            **{f"report_{field}": report[field] for field in ("fate", "age", "probe", "restores")},
        )

        def take(about: Any, state: str) -> None:
            m.d.comb += [reader.fetch(about.qp) for reader in (self._route, self._tunables)]
            m.d.comb += [reader.fetch(about.context) for reader in (self._summary, self._planes)]
            socket.fetch(m, about.context)
            m.next = state

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    take(self.opening.payload, "OPENING")
                with m.Elif(self.report.valid):
                    take(report, "REPORT")
                with m.Elif(self.pick.valid & choice.free):
                    take(self.pick.payload, "ROOM")
            for name, request in (("opening", self.opening), ("report", self.report)):
                with m.State(name.upper()), socket.offer(m, name):
                    m.d.comb += request.ready.eq(1)
                    m.next = "IDLE"
            self._choose(m, choice)
        self.busy_while(~fsm.ongoing("IDLE"))

    def _choose(self, m: Module, choice: Outbox) -> None:
        """Whenever the ports or the EVs have changed too much meanwhile, the pick starts over."""
        evs, socket, route, context = self._evs, self._socket, self._route.row, self.pick.payload.context
        usable, desperate_now = usable_ports(m, self._summary.row, self.port_up)
        eligible = due_ports(usable, self._planes.row) & self.port_room
        port, path, desperate = Signal(index_bits(self._config.ports)), Signal(PATH_BITS), Signal()
        searched = Signal(range(evs.rows + 1))
        active = Signal(evs.width)
        m.d.comb += active.eq(usable_paths(self._word.row, desperate))

        def look_at(some_port: Value, some_path: Value, then: str) -> None:
            m.d.comb += self._word.fetch(evs.row(context, some_port, some_path))
            m.d.sync += [port.eq(some_port), path.eq(some_path)]
            m.next = then

        def finish(chosen: Value, *, pathless: bool = False) -> None:
            choice.post(qp=self.pick.payload.qp, context=context, ev=Cat(port, chosen), pathless=pathless)
            m.d.comb += self.pick.ready.eq(1)
            m.next = "IDLE"

        with m.State("ROOM"):
            m.d.sync += socket["pick_ports"].eq(eligible)
            with m.If(~usable.any()):
                finish(path, pathless=True)  # so that the QP times out in the end
            with m.Elif(eligible.any()):
                m.next = "PICK"
            with m.Else():
                m.next = "IDLE"

        with m.State("PICK"), socket.offer(m, "pick"):
            proposed = socket["proposal_port"]
            m.d.sync += [port.eq(Mux(proposed < route.ports, proposed, 0)), path.eq(socket["proposal_path"])]
            m.d.comb += self._summary.fetch(context)  # the plug-in may have taken long
            m.next = "PORT"

        with m.State("PORT"):
            m.d.sync += [desperate.eq(desperate_now), searched.eq(0)]
            with m.If(eligible.any()):
                look_at(next_one(eligible, port), path, "PATH")
            with m.Else():
                m.next = "IDLE"

        with m.State("PATH"):
            with m.If((path < route.paths) & (active & evs.bit(path)).any()):
                finish(path)
            with m.Else():
                look_at(port, pick_below(socket["random"][:PATH_BITS], route.paths), "SEARCH")

        with m.State("SEARCH"):
            m.d.sync += searched.eq(searched + 1)
            with m.If(active.any()):
                finish(evs.path_in(path, next_one(active, path[: evs.bit_bits])))
            with m.Elif(searched == evs.rows):
                m.next = "IDLE"
            with m.Else():
                look_at(port, evs.next_word(path, route), "SEARCH")
