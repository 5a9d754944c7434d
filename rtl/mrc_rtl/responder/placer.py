"""Moves payloads from the receive buffer to host memory, and holds each ACK back until they are there."""

from typing import Any

from amaranth import Module
from amaranth.lib import stream
from amaranth.lib.wiring import Out

from ..config import NicConfig
from ..dma.bursts import outstanding_bursts
from ..dma.writer import write_port
from ..ethernet.buffer import ReceiveBuffer, release_layout
from ..lib.bits import assign, copy
from ..lib.block import Block
from ..lib.buffers import Fifo, Registers
from ..lib.realign import beats_spanned
from ..lib.streams import chain, fork, sink, source
from .messages import Answer, acknowledgement_layout, placed_layout, placement_layout


class Placer(Block):
    """An ACK tells the requester that its data can be read, so it waits for the bus's write responses.

    There is room for the response to every write under way. The writer thus never waits for `o`, which
    may itself be waiting to write a completion.
    """

    store: stream.Interface
    i: stream.Interface
    memory: Any
    o: stream.Interface

    def __init__(self, config: NicConfig) -> None:
        self._config = config
        super().__init__(
            {
                "store": sink(config.width),
                "i": sink(placement_layout(config)),
                "memory": Out(write_port(config)),
                "o": source(placed_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        config, lanes = self._config, self._config.beat_bytes
        queue = self.add(m, "queue", Registers(placement_layout(config)))
        buffer = self.add(m, "buffer", ReceiveBuffer(config))
        releases = self.add(m, "releases", Registers(release_layout(config), 2))
        waiting = self.add(m, "waiting", Fifo(acknowledgement_layout(config), outstanding_bursts(config)))
        responses = self.add(m, "responses", Fifo(1, 2 * outstanding_bursts(config)))
        chain(m, (self.i, queue.i), (self.store, buffer.i), (releases.o, buffer.release))
        chain(m, (buffer.o, self.memory.beats), (self.memory.done, responses.i))

        placement, job = queue.o.payload, self.memory.job
        writes = (placement.length != 0) | (placement.then.answer != Answer.NOTHING)
        started = fork(m, queue.o.valid, [releases.i, job, waiting.i], [placement.beats != 0, writes, writes])
        m.d.comb += [
            queue.o.ready.eq(started),
            releases.i.payload.stored.eq(placement.beats),
            releases.i.payload.wanted.eq(beats_spanned(placement.lane, placement.length, lanes)),
            copy(job.payload.span, placement, "address", "length"),
            job.payload.lane.eq(placement.lane),
            waiting.i.payload.eq(placement.then),
        ]

        then, failed = waiting.o.payload, responses.o.payload
        answered = waiting.o.valid & responses.o.valid
        matters = (then.answer != Answer.NOTHING) | failed
        m.d.comb += [assign(self.o.payload, then=then, failed=failed), self.o.valid.eq(answered & matters)]
        m.d.comb += [fifo.o.ready.eq(answered & (self.o.ready | ~matters)) for fifo in (waiting, responses)]
