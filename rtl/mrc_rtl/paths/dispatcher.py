"""Chooses the path of every control packet (7.5.2.1), and completes its header."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..ethernet.packets import PATH_BITS, ev_layout, outbound_layout, packet_queue, timestamp_of
from ..layouts import wire
from ..layouts.wire import Opcode
from ..lib.bits import assign, copy, forward, latched, look_up, next_one
from ..lib.block import Block
from ..lib.random import pick_below, random_bits
from ..lib.stage import Stage
from ..lib.streams import moves, sink, source
from ..serial import TIMESTAMP_BITS
from ..tables import HostTables, context_of, subject_fields
from .evs import PORT_FIELDS, EvTables, usable_paths, usable_ports
from .messages import PROBE_ID, TAIL_PROBE_ID, Way, dispatch_layout


class Dispatcher(Block):
    """An answer prefers the port and path number on which its packet came, so it is sprayed as data is.

    That path has just worked, and most failures take both directions, so answers leave a dead path as soon
    as the data does. If this end knows better, the answer takes the next active EV.
    A packet waits in a queue while two stages find its port and then its path.
    Latency: 8 cycles. Throughput: a packet every 3 cycles.
    """

    now: Signal
    port_up: Signal
    i: stream.Interface
    o: stream.Interface
    repeats: Signal
    fenced: Signal

    def __init__(self, host: HostTables, evs: EvTables) -> None:
        self._host, self._evs, config = host, evs, host.config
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
        config, new = self._host.config, self.i.payload
        wish = {"qp": len(new.qp), "ev": ev_layout(config), "way": Way, "answers_probe": 1}
        # Packets gather here while the framer is in the middle of a long frame. On a narrow datapath one
        # takes longer to send than to make, so they follow each other without a gap and need no store.
        queue = self.add(m, "queue", packet_queue(config, dispatch_layout(config), 32, narrow=1))
        wishes = self.add(m, "wishes", packet_queue(config, data.StructLayout(wish), 32, narrow=1))
        m.d.comb += [self.i.ready.eq(queue.i.ready), queue.i.valid.eq(self.i.valid), queue.i.payload.eq(new)]
        m.d.comb += [wishes.i.valid.eq(moves(self.i)), forward(wishes.i.payload, new)]
        m.d.comb += wishes.i.payload.answers_probe.eq(_answers_probe(new))

        flags = dict.fromkeys(("is_settled", "desperate", "pathless"), 1)
        placed = data.StructLayout(
            {**subject_fields(config), "ev": ev_layout(config), "paths": PATH_BITS + 1, **flags}
        )
        ported = stream.Signature(placed).create(path=("ported",))
        self._choose_port(m, wishes.o, ported)
        self._choose_path(m, ported, queue.o)

    def _choose_port(self, m: Module, wishes: Any, ported: Any) -> None:
        route = self.read(m, self._host.routes, "context", "ports", "paths")
        summary = self.read(m, self._evs.summaries, *PORT_FIELDS, "active")
        stage = Stage(m, self, wishes, steps=("CONTEXT", "DRAW"))
        wish, context = stage.event, context_of(self._host.config, route.row)
        random = random_bits(m, self._host.endpoint.seed, stage.commits)
        # If both ends have kept only a dead EV, no probe of a good one would ever be answered.
        gambles = wish.answers_probe & (wish.way == Way.PREFERRED) & (summary.row.active <= 1) & random[-1]
        # Nor would one if both have missed the update that told of a port's return.
        heard = wish.answers_probe << wish.ev.port
        usable, desperate = usable_ports(m, summary.row, self.port_up, gambles, heard)
        stage.hand_to(m, ported)
        with m.If(stage.accepted):
            m.d.comb += route.fetch(wishes.payload.qp)
        with m.If(stage.during("CONTEXT")):
            m.d.comb += summary.fetch(context)
            ports, paths = latched(m, "ports", route.row.ports), latched(m, "paths", route.row.paths)
        with m.If(stage.during("DRAW")):
            usable = latched(m, "usable", usable)
            desperate = latched(m, "takes_any", desperate)
            any_port = latched(m, "any_port", pick_below(random[8:], ports))
            any_path = latched(m, "any_path", pick_below(random[:8], paths))

        exact, at_random, out = wish.way == Way.EXACT, wish.way == Way.ANY, ported.payload
        port = next_one(usable, Mux(at_random, any_port, wish.ev.port))
        path = Mux(at_random | (wish.ev.path >= paths), any_path, wish.ev.path)
        pathless = Mux(exact, ~(self.port_up >> wish.ev.port)[0], ~usable.any())
        m.d.comb += assign(out.ev, port=Mux(exact, wish.ev.port, port), path=Mux(exact, wish.ev.path, path))
        m.d.comb += assign(
            out, qp=wish.qp, context=context, paths=paths, desperate=desperate, pathless=pathless
        )
        m.d.comb += out.is_settled.eq(exact | pathless | (wish.way == Way.FENCE))

    def _choose_path(self, m: Module, ported: Any, packets: Any) -> None:
        host, evs, packet = self._host, self._evs, packets.payload
        number, peer = (self.read(m, table, "qp_number") for table in (host.numbers, host.peers))
        word = self.read(m, evs.words)
        held: Any = Signal(ported.payload.shape(), name="held", reset_less=True)
        # If its port has lost its last active EV since it was chosen, one search of all its words makes it
        # desperate, and the next finds them denied.
        searched, ev = Signal(evs.row_bits + 2), held.ev

        def accept() -> None:
            m.d.comb += ported.ready.eq(1)
            m.next = "IDLE"
            with m.If(ported.valid):
                m.next = "MASK"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                accept()

            with m.State("MASK"):
                active = latched(m, "active", usable_paths(word.row, held.desperate | searched[-2]))
                m.next = "PATH"

            with m.State("PATH"):
                m.next = "OFFER"
                with m.If(held.is_settled):
                    pass
                with m.Elif(active.any()):
                    m.d.sync += ev.path.eq(evs.path_in(ev.path, next_one(active, ev.path[: evs.bit_bits])))
                with m.Elif(searched[-1]):
                    m.d.sync += held.pathless.eq(1)
                with m.Else():
                    following = evs.next_word(ev.path, held)
                    m.d.comb += word.fetch(evs.row(held.context, ev.port, following))
                    m.d.sync += [ev.path.eq(following), searched.eq(searched + 1)]
                    m.next = "MASK"

            with m.State("OFFER"):
                is_fence = packet.way == Way.FENCE
                m.d.comb += [self.o.valid.eq(~is_fence), self.fenced.eq(is_fence)]
                with m.If(self.o.ready | is_fence):
                    m.d.comb += packets.ready.eq(1)
                    accept()

        with m.If(moves(ported)):
            new = ported.payload
            m.d.comb += [
                number.fetch(new.qp),
                peer.fetch(new.qp),
                word.fetch(evs.row(new.context, new.ev.port, new.ev.path)),
            ]
            m.d.sync += [held.eq(new), searched.eq(0)]
        self.busy_while(~fsm.ongoing("IDLE"))
        m.d.comb += [copy(self.o.payload, held, "ev", "pathless"), self.repeats.eq(packet.way == Way.ANY)]
        self._complete(m, packet, ev, number.row.qp_number, peer.row.qp_number)

    def _complete(self, m: Module, packet: Any, ev: Any, own: Value, peer: Value) -> None:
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

        sizes = wire.control_header_bytes(roce=self._host.config.roce)
        m.d.comb += copy(self.o.payload, packet, "qp", "opcode", "ack_request", "rtx", "udp_length")
        m.d.comb += assign(
            self.o.payload,
            psn=Mux(packet.opcode == Opcode.PROBE, 0, packet.psn),
            control_class=~packet.data_class,
            extension=packet.extension | added,
            extension_bytes=look_up(packet.opcode, sizes),
        )
        # A disabled port still receives. A plain answer to a probe of it would bring the peer back (9.3.1).
        with m.If(_answers_probe(packet) & ~(self.port_up >> packet.ev.port)[0]):
            m.d.comb += wire.decode(wire.SETH, self.o.payload.extension).m.eq(wire.Mark.ALWAYS_SKIP)


def _answers_probe(packet: Any) -> Value:
    return (packet.opcode == Opcode.SACK) & wire.decode(wire.SETH, packet.extension).probe_reply
