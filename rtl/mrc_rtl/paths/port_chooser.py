"""Chooses the port of a data packet."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ..config import NicConfig
from ..lib.bits import forward, index_bits, latched, next_one
from ..lib.block import Block
from ..lib.random import pick_below
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..tables import HostTables, opening_layout
from .evs import PORT_FIELDS, EvTables, due_ports, usable_ports
from .messages import pick_layout


def ported_layout(config: NicConfig) -> data.StructLayout:
    """A pick with its port. If it is `desperate`, its context has no active EV on any."""
    fields = {"port": index_bits(config.ports), "desperate": 1, "pathless": 1}
    return data.StructLayout({**pick_layout(config).members, **fields})


class PortChooser(Block):
    """A peer context goes round the ports that have room and are due. A pick waits until there is one.

    A resend must not be lost too, so if it can it takes a port that is `proven`, and is not limited.
    Throughput: a pick every 3 cycles.
    """

    port_up: Signal
    port_room: Signal
    random: Signal
    opening: stream.Interface
    pick: stream.Interface
    o: stream.Interface

    def __init__(self, host: HostTables, evs: EvTables, proven: Table) -> None:
        self._host, self._evs, self._proven, config = host, evs, proven, host.config
        super().__init__(
            {
                "port_up": In(config.ports),
                "port_room": In(config.ports),
                "random": In(8),
                "opening": sink(opening_layout(config)),
                "pick": sink(pick_layout(config)),
                "o": source(ported_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        config, pick, out = self._host.config, self.pick.payload, Outbox(m, self.o)
        turns = Table("next_ports", index_bits(config.ports), config.peer_contexts, collisions=False)
        readers = turn, summary, planes, proof = (
            self.read(m, turns),
            self.read(m, self._evs.summaries, *PORT_FIELDS),
            self.read(m, self._evs.planes),
            self.read(m, self._proven),
        )
        route = self.read(m, self._host.routes, "ports")
        usable, desperate = usable_ports(m, summary.row, self.port_up)
        # A resend waits for room on a proven port, but not for longer than a port at its full rate can take.
        patience = 4 * config.ports * config.mtu // (3 * config.beat_bytes)
        waited = Signal(range(patience + 1))

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += route.fetch(self.opening.payload.qp)
                    m.next = "DRAW"
                with m.Elif(self.pick.valid):
                    m.d.comb += [each.fetch(pick.context) for each in readers]
                    m.next = "MASK"

            with m.State("DRAW"):
                ports = latched(m, "ports", route.row.ports)
                m.next = "OPEN"

            with m.State("OPEN"):  # anywhere, so that short flows spread
                m.d.comb += [
                    turns.row.eq(pick_below(self.random, ports)),
                    turns.store(self.opening.payload.context),
                ]
                m.d.comb += self.opening.ready.eq(1)
                m.next = "IDLE"

            with m.State("MASK"):
                proven = usable & proof.row & ~planes.row.limited
                insists = pick.rtx & proven.any() & (waited != patience)
                wanted = latched(m, "wanted", Mux(insists, proven, due_ports(usable, planes.row)))
                insists, desperate = latched(m, "insists", insists), latched(m, "is_desperate", desperate)
                m.next = "PORT"

            with m.State("PORT"), m.If(out.free):
                eligible, port = wanted & self.port_room, Signal.like(turn.row)
                m.d.comb += [
                    port.eq(next_one(eligible, turn.row)),
                    turns.row.eq(Mux(port == config.ports - 1, 0, port + 1)),
                ]
                m.d.sync += waited.eq(waited + insists)
                with m.If(
                    eligible.any() | ~wanted.any()
                ):  # a packet without a path lets the QP time out in the end
                    m.d.sync += [forward(self.o.payload, pick), waited.eq(0)]
                    out.post(port=port, desperate=desperate, pathless=~wanted.any())
                    m.d.comb += [self.pick.ready.eq(1), turns.store(pick.context)]
                m.next = "IDLE"
        self.busy_while(~fsm.ongoing("IDLE"))
