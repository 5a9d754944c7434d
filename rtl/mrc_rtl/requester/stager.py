"""Reads each packet's payload ahead of the wire, and asks for its path at the last moment."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..config import NicConfig
from ..dma.bursts import outstanding_bursts
from ..dma.reader import read_port
from ..ethernet.packets import outbound_layout, packet_queue
from ..layouts import wire
from ..lib.bits import assign, copy, index_bits, look_up
from ..lib.block import Block
from ..lib.realign import Realigner, aligned_layout, beats_spanned, move_layout
from ..lib.streams import Fifo, chain, fork, moves, sink, source
from ..paths.messages import choice_layout, pick_layout
from ..serial import TIMESTAMP_BITS
from .messages import departure_layout, header_bytes, nominal_size, segment_layout


class Stager(Block):
    """Packets leave in the order in which they came. A resend reads host memory again, like any other.

    A read starts only when the buffer has room for its answer, so the bus never waits for the wire. A packet
    leaves only when its whole payload is there, so the wire never waits for the bus. Its port is chosen then
    and not before, because by then it is known which ports have room. `lossless` tells that it is RoCE's.
    """

    now: Signal
    i: stream.Interface
    memory: Any
    pick: stream.Interface
    choice: stream.Interface
    packet: stream.Interface
    payload: stream.Interface
    departure: stream.Interface
    lossless: Signal

    def __init__(self, config: NicConfig) -> None:
        self._config = config
        super().__init__(
            {
                "now": In(TIMESTAMP_BITS),
                "i": sink(segment_layout(config)),
                "memory": Out(read_port(config)),
                "pick": source(pick_layout(config)),
                "choice": sink(choice_layout(config)),
                "packet": source(outbound_layout(config)),
                "payload": source(aligned_layout(config.beat_bytes)),
                "departure": source(departure_layout(config)),
                "lossless": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        config, lanes = self._config, self._config.beat_bytes
        depth, capacity = outstanding_bursts(config), config.tx_buffer // lanes
        segments = self.add(m, "segments", packet_queue(config, segment_layout(config), depth, narrow=3))
        buffer = self.add(m, "buffer", Fifo(config.width, capacity))
        complete = self.add(m, "complete", Fifo(1, 4 if config.narrow else depth))
        moves_due = self.add(m, "moves", Fifo(move_layout(lanes, config.mtu), 1))
        realigner = self.add(m, "realigner", Realigner(lanes, config.mtu))
        chain(m, (moves_due.o, realigner.move), (buffer.o, realigner.i), (realigner.o, self.payload))

        # Into the buffer.
        new = self.i.payload
        room = Signal(range(capacity + 1), init=capacity)
        beats = beats_spanned(new.bus_address[: index_bits(lanes)], new.length, lanes)
        fits = self.i.valid & (beats <= room) & segments.i.ready
        started = fits & (self.memory.span.ready | (new.length == 0))
        m.d.sync += room.eq(room - Mux(started, beats, 0) + moves(buffer.o))
        answer = self.memory.beats
        m.d.comb += [
            self.i.ready.eq(started),
            segments.i.valid.eq(started),
            segments.i.payload.eq(new),
            self.memory.span.valid.eq(fits & (new.length != 0)),
            assign(self.memory.span.payload, address=new.bus_address, length=new.length),
            answer.ready.eq(1),
            buffer.i.valid.eq(answer.valid),
            buffer.i.payload.eq(answer.payload.data),
            complete.i.valid.eq(answer.valid & answer.payload.last),
            complete.i.payload.eq(answer.payload.failed),
        ]

        # Out of it.
        head = segments.o.payload
        has_payload = head.length != 0
        unreadable = has_payload & complete.o.payload
        picked = Signal()
        m.d.comb += copy(self.pick.payload, head, "qp", "context", "rtx")
        m.d.comb += self.pick.valid.eq(segments.o.valid & (complete.o.valid | ~has_payload) & ~picked)

        # The scoreboard hears of a packet when the framer has it, so that its send time is the true one.
        departures = self.add(m, "departures", Fifo(departure_layout(config), 2))
        chain(m, (departures.o, self.departure))
        leaving = self.choice.valid & departures.i.ready
        left = fork(m, leaving, [self.packet, moves_due.i], [1, has_payload])
        with m.If(moves(self.pick) | left):
            m.d.sync += picked.eq(~left)

        choice, packet = self.choice.payload, self.packet.payload
        m.d.comb += [
            self.choice.ready.eq(left),
            segments.o.ready.eq(left),
            complete.o.ready.eq(left & has_payload),
            departures.i.valid.eq(left),
            copy(packet, head, "qp", "opcode", "psn", "ack_request", "rtx", "timestamped", "length"),
            copy(packet, choice, "ev", "pathless"),
            packet.unreadable.eq(unreadable),
            self.lossless.eq(head.roce),
            assign(
                moves_due.i.payload,
                from_lane=head.bus_address,
                to_lane=look_up(head.framing, wire.EXTENSION_AT) + packet.extension_bytes,
                length=head.length,
            ),
            copy(departures.i.payload, head, "qp", "slot", "psn", "rtx"),
            assign(departures.i.payload, ev=choice.ev, size=nominal_size(head), unreadable=unreadable),
        ]
        self._describe_headers(m, head, packet)

    def _describe_headers(self, m: Module, segment: Any, packet: Any) -> None:
        """The timestamp runs on until the framer takes the packet (6.2.2.3)."""
        plain: Any = Signal(wire.WRITE)
        stamped: Any = Signal(wire.TIMESTAMPED_WRITE)
        m.d.comb += [
            copy(plain.meth, segment, "msn", "rqmsn"),
            copy(plain.reth, segment, "rkey", "message_length"),
            plain.reth.address.eq(segment.remote_address),
            plain.immediate.eq(segment.immediate),
            copy(stamped, plain, *wire.WRITE.members),
            assign(stamped.tseth, timestamp=self.now, ftype=wire.FTYPE_TIMESTAMP),
        ]
        extension = Mux(segment.timestamped, wire.encode(stamped), wire.encode(plain))
        m.d.comb += assign(packet, extension=extension, extension_bytes=header_bytes(segment))
        if self._config.roce:
            first = wire.encode(plain)[8 * wire.size(wire.METH) :]
            extension = Mux(segment.opcode.matches(*wire.MESSAGE_STARTS), first, first[wire.RETH.size :])
            with m.If(segment.roce):
                m.d.comb += assign(
                    packet, extension=extension, extension_bytes=wire.roce_header_bytes(segment.opcode)
                )
