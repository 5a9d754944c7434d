"""Cuts byte ranges into legal AXI4 bursts."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream

from ..config import NicConfig
from ..layouts.queues import WQE_BYTES
from ..lib.bits import index_bits
from ..lib.block import Block
from ..lib.buffers import Fifo
from ..lib.realign import beats_spanned
from ..lib.streams import Outbox, chain, moves, sink, source
from .axi import BURST_INCR

BYTES_PER_BURST = 512
"""Of the transmit buffer, for each burst that the NIC may have under way."""


def fetch_burst(config: NicConfig) -> int:
    """The most work requests that one read fetches."""
    return min(8, config.requests // 2, config.mtu // WQE_BYTES)


def span_layout(config: NicConfig) -> data.StructLayout:
    """A range of host memory."""
    return data.StructLayout({"address": config.address_bits, "length": range(config.mtu + 1)})


def page_beats(config: NicConfig) -> int:
    """Bursts end at multiples of this many beats: AXI4 allows 256 beats, and no crossing of 4 KiB."""
    return min(256, 4096 // config.beat_bytes)


def outstanding_bursts(config: NicConfig) -> int:
    """Enough to hide the memory latency that the buffers are sized for, even with the shortest packets.

    The payload prefetcher holds as many packets. They must be fewer than a window, or a resend could wait
    there while its short PSN came to mean another (docs/formal.md).
    """
    return min(max(16, config.tx_buffer // BYTES_PER_BURST), config.window // 2)


class BurstSplitter(Block):
    """Emits the bursts of each span, tagged with its `client`. An empty span gives one `empty` burst.

    Latency: 1 cycle. Throughput: a burst per cycle, and a cycle more for each span.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, config: NicConfig, clients: int) -> None:
        self._config = config
        request = data.StructLayout({"span": span_layout(config), "client": range(clients)})
        self.tag = data.StructLayout({"client": range(clients), "last": 1, "empty": 1})
        burst = data.StructLayout({"address": config.address_bits, "len": 8, "tag": self.tag})
        super().__init__({"i": sink(request), "o": source(burst)})

    def build(self, m: Module) -> None:
        config, span, burst = self._config, self.i.payload.span, self.o.payload
        lane_bits, page = index_bits(config.beat_bytes), page_beats(config)

        beat = Signal(config.address_bits - lane_bits)
        left = Signal(range(config.mtu // config.beat_bytes + 2))
        room = Signal(range(page + 1))
        m.d.comb += [
            room.eq(page - beat[: index_bits(page)]),
            burst.address.eq(Cat(Const(0, lane_bits), beat)),
            burst.len.eq(Mux(left <= room, left, room) - 1),
            burst.tag.last.eq(left <= room),
            burst.tag.empty.eq(left == 0),
            self.i.ready.eq(~self.o.valid),
        ]
        client = Signal.like(burst.tag.client)
        m.d.comb += burst.tag.client.eq(client)

        with m.If(moves(self.i)):
            beats = beats_spanned(span.address[:lane_bits], span.length, config.beat_bytes)
            m.d.sync += [
                self.o.valid.eq(1),
                beat.eq(span.address[lane_bits:]),
                left.eq(beats),
                client.eq(self.i.payload.client),
            ]
        with m.If(moves(self.o)):
            m.d.sync += [self.o.valid.eq(~burst.tag.last), beat.eq(beat + room), left.eq(left - room)]


class AddressChannel(Block):
    """Puts the bursts of each span on the channel `ar` or `aw` of `bus`.

    `pending` has the tag of every burst whose answer is due, and of every empty one, in order.
    Latency: 2 cycles. Throughput: a burst every 2 cycles.
    """

    i: stream.Interface
    pending: stream.Interface

    def __init__(self, config: NicConfig, clients: int, bus: Any, channel: str) -> None:
        self._config = config
        self._splitter = splitter = BurstSplitter(config, clients)
        self._bus = bus
        self._channel = channel
        super().__init__({"i": sink(splitter.i.payload.shape()), "pending": source(splitter.tag)})

    def build(self, m: Module) -> None:
        splitter = self.add(m, "splitter", self._splitter)
        tags = self.add(m, "tags", Fifo(splitter.tag, 2 * outstanding_bursts(self._config)))
        chain(m, (self.i, splitter.i), (tags.o, self.pending))

        burst = splitter.o.payload
        request = stream.Signature(burst.shape()).create(path=("request",))
        register = Outbox(m, request)
        self.busy_while(request.valid)
        m.d.comb += [
            splitter.o.ready.eq(register.free & tags.i.ready),
            tags.i.valid.eq(moves(splitter.o)),
            tags.i.payload.eq(burst.tag),
        ]
        with m.If(moves(splitter.o) & ~burst.tag.empty):
            register.post(burst)
        outputs = {
            "addr": request.payload.address,
            "len": request.payload.len,
            "size": index_bits(self._config.beat_bytes),
            "burst": BURST_INCR,
            "valid": request.valid,
        }
        m.d.comb += [getattr(self._bus, self._channel + name).eq(value) for name, value in outputs.items()]
        m.d.comb += request.ready.eq(getattr(self._bus, self._channel + "ready"))
