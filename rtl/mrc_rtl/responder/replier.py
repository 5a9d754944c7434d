"""Chooses the way back for every control packet (7.5.2.1)."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In

from ..ethernet.packets import outbound_layout
from ..layouts import wire
from ..layouts.wire import Opcode
from ..lib.bits import assign, copy, next_one, ones_below
from ..lib.block import Block
from ..lib.random import pick_below, random_bits
from ..lib.streams import Fifo, Outbox, moves, sink, source
from ..tables import HostTables
from .messages import reply_layout


class Replier(Block):
    """An answer takes the port and path number on which its packet came, so it is sprayed as data is.

    That path has just worked, and most failures take both directions, so answers leave a dead path as soon
    as the data does. A packet that comes a second time suggests that an answer was lost all the same: its
    answer takes a random path. Latency: 3 cycles. Throughput: a packet every 2 cycles.
    """

    port_up: Signal
    reliability: stream.Interface
    transport: stream.Interface
    o: stream.Interface

    def __init__(self, host: HostTables) -> None:
        self._config = config = host.config
        self._seed = host.endpoint.seed
        self._number = host.numbers.reader()
        self._peer = host.peers.reader()
        self._route = host.routes.reader()
        super().__init__(
            {
                "port_up": In(config.ports),
                "reliability": sink(reply_layout(config)),
                "transport": sink(reply_layout(config)),
                "o": source(outbound_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        # Replies gather here while the framer is in the middle of a long frame. On a narrow datapath a reply
        # takes longer to send than to make, so they follow each other without a gap and need no store.
        depth = 16 if self._config.width > 128 else 1
        queue = self.add(m, "queue", Fifo(reply_layout(self._config), depth))
        m.d.comb += [
            queue.i.payload.eq(Mux(self.transport.valid, self.transport.payload, self.reliability.payload)),
            queue.i.valid.eq(self.transport.valid | self.reliability.valid),
            self.transport.ready.eq(queue.i.ready),
            self.reliability.ready.eq(queue.i.ready & ~self.transport.valid),
        ]

        reply, route = queue.o.payload, self._route.row
        fetched = Signal()
        with m.If(queue.o.valid & ~fetched):
            m.d.comb += [reader.fetch(reply.qp) for reader in (self._number, self._peer, self._route)]
            m.d.sync += fetched.eq(1)

        came = reply.way.ev
        random = random_bits(m, self._seed, moves(queue.o))
        usable = ones_below(route.ports, self._config.ports) & self.port_up
        port = next_one(usable, Mux(reply.way.repeated, pick_below(random[8:], route.ports), came.port))
        mirrors = ~reply.way.repeated & (came.path < route.paths)
        path = Mux(mirrors, came.path, pick_below(random[:8], route.paths))

        # The SETH and the NETH have these two fields in the same place.
        numbers: Any = Signal(wire.SETH)
        with m.If(reply.opcode != Opcode.ACK):
            m.d.comb += assign(
                numbers, requester_qp=self._peer.row.qp_number, responder_qp=self._number.row.qp_number
            )

        out = Outbox(m, self.o)
        m.d.comb += queue.o.ready.eq(fetched & out.free)
        with m.If(moves(queue.o)):
            out.post(extension=reply.extension | wire.encode(numbers))
            m.d.sync += copy(self.o.payload, reply, "qp", "opcode", "psn", "rtx", "udp_length")
            m.d.sync += [assign(self.o.payload.ev, port=port, path=path), fetched.eq(0)]
