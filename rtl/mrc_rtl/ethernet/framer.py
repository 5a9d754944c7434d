"""Turns packets into frames."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import Out

from ..counters import EVENTS
from ..layouts import wire
from ..layouts.registers import Counter
from ..layouts.wire import Opcode
from ..lib.bits import bytes_below, index_bits
from ..lib.block import Block
from ..lib.realign import aligned_layout
from ..lib.splice import assemble
from ..lib.streams import Outbox, moves, sink, source
from ..tables import HostTables
from . import headers
from .addresser import addressed_layout
from .icrc import unsealed_layout


class Framer(Block):
    """Emits each packet's headers, payload and padding. It `is_ending` in the last 4 beats of a frame.

    The payloads come on `payload`, in the order of the data packets, already in the lanes that they have
    in the frame. Latency: 2 cycles. Throughput: a beat per cycle.
    """

    i: stream.Interface
    payload: stream.Interface
    o: stream.Interface
    is_ending: Signal
    events: Signal

    def __init__(self, tables: HostTables) -> None:
        self._tables, config = tables, tables.config
        super().__init__(
            {
                "i": sink(addressed_layout(config)),
                "payload": sink(aligned_layout(config.beat_bytes)),
                "o": source(unsealed_layout(config)),
                "is_ending": Out(1),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        config, lanes = self._tables.config, self._tables.config.beat_bytes
        out, lane_bits = Outbox(m, self.o, full_rate=True), index_bits(lanes)
        frame: Any = Signal(addressed_layout(config), reset_less=True)
        packet, framing, payload_left = frame.packet, Signal(), Signal()
        header_beats = -(-wire.LONGEST_HEADERS // lanes)
        index, left = Signal(range(header_beats + 1)), Signal(max(3, len(frame.last_byte) - lane_bits))
        self.busy_while(framing)

        forms = headers.build(m, self._tables, frame.to, packet)
        header_part = assemble(m, config.width, index, frame.to.framing, forms)
        aligned = self.payload.payload
        first_beat = frame.payload_at[lane_bits:]  # on the widest datapath, always 0
        has_payload = payload_left & (index >= first_beat) if len(first_beat) else payload_left
        payload_part = Signal(config.width)
        with m.If(has_payload):
            own_bytes = bytes_below(aligned.end, lanes) & ~bytes_below(aligned.start, lanes)
            m.d.comb += payload_part.eq(aligned.data & own_bytes)

        is_data, last = packet.opcode.matches(*wire.WRITES), left == 0
        sending = framing & out.free & (self.payload.valid | ~has_payload)
        with m.If(sending):
            with m.If(~packet.pathless & ~packet.unreadable):
                out.post(
                    data=header_part | payload_part,
                    count=Mux(last, frame.last_byte[:lane_bits] + 1, lanes),
                    last=last,
                    port=packet.ev.port,
                    framing=frame.to.framing,
                    control=~is_data,
                )
            m.d.sync += [index.eq(index + (index != header_beats)), left.eq(left - ~last), framing.eq(~last)]
            with m.If(has_payload):
                m.d.comb += self.payload.ready.eq(1)
                m.d.sync += payload_left.eq(~aligned.last)

        ending = sending & last
        counter = Mux(
            packet.pathless, Counter.DROP_NO_PATH, Mux(is_data, Counter.DATA_SENT, Counter.CONTROL_SENT)
        )
        m.d.comb += [
            self.events.bit_select(counter, 1).eq(ending & ~packet.unreadable),
            self.events[Counter.PROBES_SENT].eq(ending & ~packet.pathless & (packet.opcode == Opcode.PROBE)),
            self.i.ready.eq(~framing | ending),
            self.is_ending.eq(~left[2:].any()),
        ]
        with m.If(moves(self.i)):
            new = self.i.payload
            m.d.sync += [frame.eq(new), framing.eq(1), index.eq(0), left.eq(new.last_byte[lane_bits:])]
            m.d.sync += payload_left.eq(new.packet.length.any())
