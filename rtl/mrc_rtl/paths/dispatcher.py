"""Chooses the path of every control packet (7.5.2.1), and completes its header."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..ethernet.packets import PATH_BITS, ev_layout, outbound_layout, packet_queue, timestamp_of
from ..layouts import wire
from ..layouts.wire import Opcode
from ..lib.bits import assign, copy, look_up, next_one
from ..lib.block import Block
from ..lib.random import pick_below, random_bits
from ..lib.streams import Outbox, chain, moves, sink, source
from ..serial import TIMESTAMP_BITS
from ..tables import HostTables, context_of
from .evs import EvTables, usable_paths, usable_ports
from .messages import PROBE_ID, TAIL_PROBE_ID, Way, dispatch_layout


class Dispatcher(Block):
    """An answer prefers the port and path number on which its packet came, so it is sprayed as data is.

    That path has just worked, and most failures take both directions, so answers leave a dead path as soon
    as the data does. If this end knows better, the answer takes the next active EV.
    Latency: 5 cycles. Throughput: a packet every 4 cycles.
    """

    now: Signal
    port_up: Signal
    i: stream.Interface
    o: stream.Interface
    repeats: Signal
    fenced: Signal

    def __init__(self, host: HostTables, evs: EvTables) -> None:
        self._config = config = host.config
        self._evs = evs
        self._seed = host.endpoint.seed
        self._number, self._peer, self._route = (
            table.reader() for table in (host.numbers, host.peers, host.routes)
        )
        self._summary, self._word = evs.summaries.reader(), evs.words.reader()
        super().__init__(
            {
                "now": In(TIMESTAMP_BITS),
                "port_up": In(config.ports),
                "i": sink(dispatch_layout(config)),
                "o": source(outbound_layout(config)),
                "repeats": Out(1),
                "fenced": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        config, evs = self._config, self._evs
        # Packets gather here while the framer is in the middle of a long frame. On a narrow datapath one
        # takes longer to send than to make, so they follow each other without a gap and need no store.
        queue = self.add(m, "queue", packet_queue(config, dispatch_layout(config), 16, narrow=1))
        chain(m, (self.i, queue.i))
        packet, route, out = queue.o.payload, self._route.row, Outbox(m, self.o, rare=True)

        random = random_bits(m, self._seed, moves(queue.o))
        usable, desperate = usable_ports(m, self._summary.row, self.port_up)
        context = context_of(config, route)
        exact = packet.way == Way.EXACT
        ev: Any = Signal(ev_layout(config))
        words_left = Signal(range(evs.rows + 1))

        def look_at(port: Value, path: Value) -> None:
            m.d.comb += self._word.fetch(evs.row(context, port, path))
            m.d.sync += assign(ev, port=port, path=path)

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(queue.o.valid):
                m.d.comb += [reader.fetch(packet.qp) for reader in (self._number, self._peer, self._route)]
                with m.If(packet.way != Way.FENCE):
                    m.next = "CONTEXT"
                with m.Elif(~self.o.valid):
                    m.d.comb += [queue.o.ready.eq(1), self.fenced.eq(1)]

            with m.State("CONTEXT"):
                m.d.comb += self._summary.fetch(context)
                m.next = "PORT"

            with m.State("PORT"):
                at_random = packet.way == Way.ANY
                port, path = Signal.like(ev.port), Signal(PATH_BITS)
                start = Mux(at_random, pick_below(random[8:], route.ports), packet.ev.port)
                known = ~at_random & (packet.ev.path < route.paths)
                m.d.comb += port.eq(next_one(usable, start))
                m.d.comb += path.eq(Mux(known, packet.ev.path, pick_below(random[:8], route.paths)))
                look_at(port, path)
                m.d.sync += words_left.eq(evs.rows)
                m.next = "PATH"

            with m.State("PATH"):
                active, chosen = Signal(evs.width), Signal.like(ev)
                # If both ends have kept only a dead EV, no probe of a good one would ever be answered.
                gambles = _answers_probe(packet) & (self._summary.row.active <= 1) & random[-1]
                gambles &= packet.way == Way.PREFERRED
                m.d.comb += active.eq(usable_paths(self._word.row, desperate | gambles))
                m.d.comb += chosen.eq(packet.ev)
                with m.If(~exact):
                    nearest = evs.path_in(ev.path, next_one(active, ev.path[: evs.bit_bits]))
                    m.d.comb += assign(chosen, port=ev.port, path=nearest)
                pathless = Mux(exact, ~(self.port_up >> packet.ev.port)[0], ~usable.any())

                with m.If(exact | pathless | active.any()):
                    with m.If(out.free):
                        out.post(ev=chosen, pathless=pathless)
                        self._complete(m, packet, chosen)
                        m.d.sync += self.repeats.eq(packet.way == Way.ANY)
                        m.d.comb += queue.o.ready.eq(1)
                        m.next = "IDLE"
                with m.Elif(words_left == 0):  # the summary was a moment out of date
                    m.next = "IDLE"
                with m.Else():
                    look_at(ev.port, evs.next_word(ev.path, route))
                    m.d.sync += words_left.eq(words_left - 1)

        self.busy_while(~fsm.ongoing("IDLE"))

    def _complete(self, m: Module, packet: Any, ev: Any) -> None:
        own, peer = self._number.row.qp_number, self._peer.row.qp_number
        timestamp = Signal(TIMESTAMP_BITS)
        probe_id: Any = Signal(PROBE_ID)
        tail_id: Any = Signal(TAIL_PROBE_ID)
        tseth: Any = Signal(wire.TSETH)
        m.d.comb += [
            timestamp.eq(timestamp_of(packet.stamp, self.now)),
            assign(probe_id, port=ev.port, path=ev.path, sequence=packet.psn),
            assign(tail_id, sent=self.now[1:], tail=1),
            assign(tseth, timestamp=self.now, ftype=wire.FTYPE_TIMESTAMP),
        ]
        answer = {"requester_qp": peer, "responder_qp": own, "timestamp": timestamp}
        identifier = Mux(packet.ack_request, tail_id, probe_id)
        fields = {
            Opcode.SACK: answer,
            Opcode.NACK: answer,
            Opcode.PROBE: {"requester_qp": own, "responder_qp": peer, "probe_id": identifier, "tseth": tseth},
            Opcode.ENDPOINT_REQUEST: {"tseth": tseth},
            Opcode.ENDPOINT_RESPONSE: {"timestamp": timestamp},
        }
        added = Signal(wire.EXTENSION_BITS)
        with m.Switch(packet.opcode):
            for opcode, values in fields.items():
                with m.Case(opcode):
                    header = Signal(wire.CONTROL_HEADERS[opcode], name=opcode.name.lower())
                    m.d.comb += [assign(header, **values), added.eq(wire.encode(header))]

        sizes = wire.control_header_bytes(roce=self._config.roce)
        m.d.sync += copy(self.o.payload, packet, "qp", "opcode", "ack_request", "rtx", "udp_length")
        m.d.sync += assign(
            self.o.payload,
            psn=Mux(packet.opcode == Opcode.PROBE, 0, packet.psn),
            control_class=~packet.data_class,
            extension=packet.extension | added,
            extension_bytes=look_up(packet.opcode, sizes),
        )
        # A disabled port still receives. A plain answer to a probe of it would bring the peer back (9.3.1).
        with m.If(_answers_probe(packet) & ~(self.port_up >> packet.ev.port)[0]):
            m.d.sync += wire.decode(wire.SETH, self.o.payload.extension).m.eq(wire.Mark.ALWAYS_SKIP)


def _answers_probe(packet: Any) -> Value:
    return (packet.opcode == Opcode.SACK) & wire.decode(wire.SETH, packet.extension).probe_reply
