"""Moves payloads from the receive buffer to host memory, and holds each ACK back until they are there."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import Out

from ..config import NicConfig
from ..dma.bursts import outstanding_bursts
from ..dma.writer import write_port
from ..ethernet.buffer import ReceiveBuffer, release_layout
from ..layouts import wire
from ..layouts.wire import NackReason, Opcode
from ..lib.bits import assign, copy
from ..lib.block import Block
from ..lib.realign import beats_spanned
from ..lib.streams import Fifo, chain, fork, sink, source
from ..lib.table import Table
from ..tables import opening_layout
from .messages import Answer, acknowledgement_layout, placement_layout, reply_layout


class Placer(Block):
    """An ACK tells the requester that its data can be read, so it waits for the bus's write responses.

    If memory answers with an error, packets that have been SACKed are missing from it. From then on the QP
    gives no ACK, only the NACK that ends the connection without acknowledging anything (Table 7-3).
    """

    opening: stream.Interface
    store: stream.Interface
    i: stream.Interface
    memory: Any
    reply: stream.Interface
    fence: stream.Interface

    def __init__(self, config: NicConfig) -> None:
        self._config = config
        self._broken = Table(1, config.qps)
        self._was_broken = self._broken.reader()
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "store": sink(config.width),
                "i": sink(placement_layout(config)),
                "memory": Out(write_port(config)),
                "reply": source(reply_layout(config)),
                "fence": source(1),
            }
        )

    def build(self, m: Module) -> None:
        config, lanes = self._config, self._config.beat_bytes
        queue = self.add(m, "queue", Fifo(placement_layout(config), 1))
        buffer = self.add(m, "buffer", ReceiveBuffer(config))
        releases = self.add(m, "releases", Fifo(release_layout(config), 2))
        waiting = self.add(m, "waiting", Fifo(acknowledgement_layout(config), outstanding_bursts(config)))
        chain(m, (self.i, queue.i), (self.store, buffer.i), (releases.o, buffer.release))
        chain(m, (buffer.o, self.memory.beats))

        placement, job = queue.o.payload, self.memory.job
        lane = wire.PAYLOAD_AT % lanes
        writes = (placement.length != 0) | (placement.then.answer != Answer.NOTHING)
        started = fork(m, queue.o.valid, [releases.i, job, waiting.i], [placement.beats != 0, writes, writes])
        m.d.comb += [
            queue.o.ready.eq(started),
            releases.i.payload.stored.eq(placement.beats),
            releases.i.payload.wanted.eq(beats_spanned(lane, placement.length, lanes)),
            copy(job.payload.span, placement, "address", "length"),
            job.payload.lane.eq(lane),
            waiting.i.payload.eq(placement.then),
        ]
        self._answer(m, waiting.o)

    def _answer(self, m: Module, waiting: Any) -> None:
        table, done, then = self.add(m, "broken", self._broken), self.memory.done, waiting.payload
        broken = self._was_broken.row | done.payload
        is_fence = then.answer == Answer.FENCE

        aeth: Any = Signal(wire.AETH)
        nack: Any = Signal(wire.NETH)
        m.d.comb += [copy(aeth, then, "syndrome", "msn"), copy(self.reply.payload, then, "qp", "way", "psn")]
        m.d.comb += assign(
            nack, reason=NackReason.UNEXPECTED_EVENT, psn=then.psn, cc_type=wire.CC_TYPE_TIMESTAMP
        )
        m.d.comb += assign(
            self.reply.payload,
            opcode=Mux(broken, Opcode.NACK, Opcode.ACK),
            extension=Mux(broken, wire.encode(nack), wire.encode(aeth)),
        )

        fetched = Signal()
        self.busy_while(fetched)
        replies = (then.answer == Answer.ACK) | done.payload
        answered = fork(m, fetched, [self.reply, self.fence], [replies, is_fence])
        with m.If(answered):
            m.d.comb += [done.ready.eq(1), waiting.ready.eq(1)]
            m.d.sync += fetched.eq(0)
            with m.If(done.payload):
                m.d.comb += [table.row.eq(1), table.store(then.qp)]
        with m.Elif(self.opening.valid):
            m.d.comb += [self.opening.ready.eq(1), table.store(self.opening.payload.qp)]
        with m.Elif(done.valid & waiting.valid & ~fetched):
            m.d.comb += self._was_broken.fetch(then.qp)
            m.d.sync += fetched.eq(1)
