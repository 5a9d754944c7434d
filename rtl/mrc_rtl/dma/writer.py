"""Writes host memory for several clients."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..config import NicConfig
from ..lib.bits import assign, index_bits, ones_below
from ..lib.block import Block
from ..lib.realign import Realigner, move_layout
from ..lib.streams import Fifo, Outbox, moves, sink, source
from .axi import axi4_write, is_error
from .bursts import AddressChannel, page_beats, span_layout


def write_port(config: NicConfig) -> wiring.Signature:
    """As the client sees it. The bytes of a `job` come on `beats`, starting in `lane`, with no beat to spare.

    Each job is answered on `done` once memory has taken it and every job before it, of any client; the
    payload tells that the bus gave an error. A job without bytes is thus a fence.
    """
    job = data.StructLayout({"span": span_layout(config), "lane": range(config.beat_bytes)})
    return wiring.Signature({"job": source(job), "beats": source(config.width), "done": sink(1)})


class MemoryWriter(Block):
    """The first client has priority. Throughput: a beat per cycle, and up to 2 cycles more for each job."""

    clients: list[Any]
    bus: Any

    def __init__(self, config: NicConfig, clients: int) -> None:
        self._config = config
        bus = wiring.Signature(axi4_write(config.width, config.address_bits))
        super().__init__({"clients": In(write_port(config)).array(clients), "bus": Out(bus)})

    def build(self, m: Module) -> None:
        config = self._config
        lane_bits, page_bits = index_bits(config.beat_bytes), index_bits(page_beats(config))
        addresses = self.add(m, "addresses", AddressChannel(config, len(self.clients), self.bus, "aw"))
        run = data.StructLayout(
            {
                "move": move_layout(config.beat_bytes, config.mtu),
                "client": range(len(self.clients)),
                "beat": page_bits,
            }
        )
        runs = self.add(m, "runs", Fifo(run, 1))

        with m.If(~(addresses.i.ready & runs.i.ready)):
            pass
        for index, client in enumerate(self.clients):
            job = client.job.payload
            with m.Elif(client.job.valid):
                m.d.comb += [
                    client.job.ready.eq(1),
                    addresses.i.valid.eq(1),
                    assign(addresses.i.payload, span=job.span, client=index),
                    runs.i.valid.eq(job.span.length != 0),
                    assign(runs.i.payload, client=index, beat=job.span.address[lane_bits:]),
                    assign(
                        runs.i.payload.move,
                        from_lane=job.lane,
                        to_lane=job.span.address,
                        length=job.span.length,
                    ),
                ]

        self._send_data(m, runs.o)
        self._answer(m, addresses.pending)

    def _send_data(self, m: Module, runs: Any) -> None:
        bus, lanes = self.bus, self._config.beat_bytes
        realigner = self.add(m, "realigner", Realigner(lanes, self._config.mtu))
        aligned = realigner.o.payload
        m.d.comb += [
            realigner.move.payload.eq(runs.payload.move),
            realigner.move.valid.eq(runs.valid),
            runs.ready.eq(realigner.move.ready),
        ]

        owner = Signal.like(runs.payload.client)
        for index, client in enumerate(self.clients):
            with m.If(owner == index):
                wiring.connect(m, wiring.flipped(client.beats), realigner.i)

        # The next run may begin while this one's last beat still waits for the bus. That beat ends its
        # burst wherever it lies, so the count can pass to the new run at once.
        beat = Signal.like(runs.payload.beat)
        with m.If(moves(runs)):
            m.d.sync += [owner.eq(runs.payload.client), beat.eq(runs.payload.beat)]
        with m.Elif(moves(realigner.o) & ~aligned.last):
            m.d.sync += beat.eq(beat + 1)

        m.d.comb += [
            bus.wvalid.eq(realigner.o.valid),
            bus.wdata.eq(aligned.data),
            bus.wstrb.eq(ones_below(aligned.end, lanes) & ~ones_below(aligned.start, lanes)),
            bus.wlast.eq(aligned.last | beat.all()),
            realigner.o.ready.eq(bus.wready),
        ]

    def _answer(self, m: Module, pending: Any) -> None:
        bus = self.bus
        tag = pending.payload
        failed = Signal()
        failed_now = failed | (~tag.empty & is_error(bus.bresp))
        for index, client in enumerate(self.clients):
            done = Outbox(m, client.done)
            self.busy_while(client.done.valid)
            with m.If(pending.valid & (tag.client == index) & done.free):
                m.d.comb += bus.bready.eq(~tag.empty)
                with m.If(tag.empty | bus.bvalid):
                    m.d.comb += pending.ready.eq(1)
                    m.d.sync += failed.eq(failed_now & ~tag.last)
                    with m.If(tag.last):
                        done.post(failed_now)
