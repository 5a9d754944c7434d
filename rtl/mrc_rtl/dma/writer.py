"""Writes host memory for several clients."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..config import NicConfig
from ..lib.bits import assign, first_one, index_bits, ones_below
from ..lib.block import Block
from ..lib.buffers import Registers, SkidBuffer
from ..lib.realign import Realigner, move_layout
from ..lib.streams import Outbox, merge, moves, sink, source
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
    """The first client has priority. Throughput: a beat per cycle, and at most one more for each job."""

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
        runs = self.add(m, "runs", Registers(run))

        first = stream.Signature(self.clients[0].job.payload.shape()).create(path=("first",))
        merge(m, [client.job for client in self.clients], first)
        job, client = first.payload, first_one(Cat(each.job.valid for each in self.clients))
        m.d.comb += [
            first.ready.eq(addresses.i.ready & runs.i.ready),
            addresses.i.valid.eq(moves(first)),
            assign(addresses.i.payload, span=job.span, client=client),
            runs.i.valid.eq(moves(first) & (job.span.length != 0)),
            assign(runs.i.payload, client=client, beat=job.span.address[lane_bits:]),
            assign(runs.i.payload.move, from_lane=job.lane, to_lane=job.span.address, length=job.span.length),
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

        width = self._config.width
        skid = self.add(m, "skid", SkidBuffer(data.StructLayout({"data": width, "strb": lanes, "last": 1})))
        strobes = ones_below(aligned.end, lanes) & ~ones_below(aligned.start, lanes)
        m.d.comb += [
            assign(skid.i.payload, data=aligned.data, strb=strobes, last=aligned.last | beat.all()),
            skid.i.valid.eq(realigner.o.valid),
            realigner.o.ready.eq(skid.i.ready),
            Cat(bus.wdata, bus.wstrb, bus.wlast).eq(skid.o.payload),
            bus.wvalid.eq(skid.o.valid),
            skid.o.ready.eq(bus.wready),
        ]

    def _answer(self, m: Module, pending: Any) -> None:
        bus, tag, failed = self.bus, pending.payload, Signal()
        empty, is_bad = Signal(init=1), Signal()  # the register of a response
        self.busy_while(~empty)
        m.d.comb += bus.bready.eq(empty)
        with m.If(bus.bvalid & empty):
            m.d.sync += [empty.eq(0), is_bad.eq(is_error(bus.bresp))]

        failed_now = failed | (~tag.empty & is_bad)
        for index, client in enumerate(self.clients):
            done = Outbox(m, client.done)
            self.busy_while(client.done.valid)
            with m.If(pending.valid & (tag.client == index) & done.free & (tag.empty | ~empty)):
                m.d.comb += pending.ready.eq(1)
                m.d.sync += failed.eq(failed_now & ~tag.last)
                with m.If(~tag.empty):
                    m.d.sync += empty.eq(1)
                with m.If(tag.last):
                    done.post(failed_now)
