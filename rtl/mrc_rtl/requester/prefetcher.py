"""Reads each packet's payload ahead of the wire, and asks for its path at the last moment."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..config import NicConfig
from ..dma.bursts import outstanding_bursts
from ..dma.reader import read_port
from ..ethernet.packets import outbound_layout, packet_queue
from ..layouts import wire
from ..lib.bits import assign, copy, forward, index_bits, latched, look_up
from ..lib.block import Block
from ..lib.buffers import Fifo, Registers
from ..lib.realign import Realigner, aligned_layout, beats_spanned, move_layout
from ..lib.streams import Outbox, chain, moves, sink, source
from ..paths.messages import choice_layout, pick_layout
from ..serial import TIMESTAMP_BITS
from .messages import departure_layout, header_bytes, nominal_size, segment_layout

_SHORT_BEATS, _MOST_PICKS = 8, 3
"""Choosing a path takes longer than a payload of so few beats, so so many choices are then under way."""


class PayloadPrefetcher(Block):
    """Packets leave in the order in which they came. A resend reads host memory again, like any other.

    A read starts only when the buffer has room for its answer, so the bus never waits for the wire. A packet
    leaves only when its whole payload is there, so the wire never waits for the bus. Its port is chosen then
    and not before, because by then it is known which ports have room.
    Throughput: a beat per cycle, and a packet every 3 cycles at most.
    """

    now: Signal
    i: stream.Interface
    memory: Any
    pick: stream.Interface
    choice: stream.Interface
    packet: stream.Interface
    payload: stream.Interface
    departure: stream.Interface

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
            }
        )

    def build(self, m: Module) -> None:
        config, lanes = self._config, self._config.beat_bytes
        depth, capacity = outstanding_bursts(config), config.tx_buffer // lanes
        unpicked = data.StructLayout({**pick_layout(config).members, "has_payload": 1, "is_short": 1})
        segments = self.add(m, "segments", packet_queue(config, segment_layout(config), depth, narrow=3))
        picks = self.add(m, "picks", packet_queue(config, unpicked, depth, narrow=3))
        buffer = self.add(m, "buffer", Fifo(config.width, capacity, block=True))
        complete = self.add(m, "complete", Fifo(1, 4 if config.narrow else 2 * depth))
        realigner = self.add(m, "realigner", Realigner(lanes, config.mtu))
        chain(m, (buffer.o, realigner.i), (realigner.o, self.payload))

        self._read(m, segments.i, picks.i, moves(buffer.o))
        answer = self.memory.beats
        m.d.comb += [
            answer.ready.eq(1),
            buffer.i.valid.eq(answer.valid),
            buffer.i.payload.eq(answer.payload.data),
            complete.i.valid.eq(answer.valid & answer.payload.last),
            complete.i.payload.eq(answer.payload.failed),
        ]
        unreadable = self._pick(m, picks.o, complete.o)
        self._send(m, segments.o, unreadable, realigner.move)

    def _read(self, m: Module, segments: Any, picks: Any, frees_beat: Any) -> None:
        config, new, span = self._config, self.i.payload, Outbox(m, self.memory.span)
        lanes, capacity = config.beat_bytes, config.tx_buffer // config.beat_bytes
        room, measured = Signal(range(capacity + 1), init=capacity), Signal()
        with m.If(self.i.valid & ~measured):
            beats = latched(
                m, "beats", beats_spanned(new.bus_address[: index_bits(lanes)], new.length, lanes)
            )
            m.d.sync += measured.eq(1)
        starts = measured & (beats <= room) & segments.ready & picks.ready & span.free
        m.d.comb += [self.i.ready.eq(starts), segments.valid.eq(starts), picks.valid.eq(starts)]
        m.d.comb += [segments.payload.eq(new), forward(picks.payload, new)]
        m.d.comb += assign(
            picks.payload, has_payload=beats.any(), is_short=0 if config.narrow else beats <= _SHORT_BEATS
        )
        m.d.sync += room.eq(room + frees_beat)
        with m.If(starts):
            m.d.sync += [measured.eq(0), room.eq(room - beats + frees_beat)]
            with m.If(beats.any()):
                span.post(address=new.bus_address, length=new.length)
        self.busy_while(self.memory.span.valid)

    def _pick(self, m: Module, picks: Any, complete: Any) -> Any:
        """Returns a queue of the packets picked for, which tells whose payload is unreadable."""
        pick, unreadable = Outbox(m, self.pick), self.add(m, "unreadable", Fifo(1, 4))
        under_way, was_short, head = Signal(range(_MOST_PICKS + 1)), Signal(), picks.payload
        may_pick = (under_way == 0) | (was_short & (under_way != _MOST_PICKS))
        m.d.comb += unreadable.i.payload.eq(head.has_payload & complete.payload)
        with m.If(picks.valid & (complete.valid | ~head.has_payload) & may_pick & pick.free):
            m.d.comb += [picks.ready.eq(1), complete.ready.eq(head.has_payload), unreadable.i.valid.eq(1)]
            m.d.sync += [forward(self.pick.payload, head), was_short.eq(head.is_short)]
            pick.post()
        m.d.sync += under_way.eq(under_way + unreadable.i.valid - moves(self.packet))
        return unreadable.o

    def _send(self, m: Module, segments: Any, unreadable: Any, move: Any) -> None:
        """The scoreboard hears of a packet when the framer has it, so that its send time is the true one."""
        config, head, choice, packet = (
            self._config,
            segments.payload,
            self.choice.payload,
            self.packet.payload,
        )
        moves_due = self.add(
            m, "moves", Registers(move_layout(config.beat_bytes, config.mtu), 1 if config.narrow else 2)
        )
        departures = self.add(m, "departures", packet_queue(config, departure_layout(config), 16, narrow=1))
        chain(m, (moves_due.o, move), (departures.o, self.departure))
        left = moves(self.packet)
        has_room = departures.i.ready & moves_due.i.ready
        m.d.comb += [
            self.packet.valid.eq(self.choice.valid & segments.valid & unreadable.valid & has_room),
            [each.ready.eq(left) for each in (self.choice, segments, unreadable)],
            departures.i.valid.eq(left),
            moves_due.i.valid.eq(left & head.length.any()),
            copy(
                packet,
                head,
                "qp",
                "opcode",
                "psn",
                "ack_request",
                "solicited",
                "rtx",
                "timestamped",
                "length",
            ),
            copy(packet, choice, "ev", "pathless"),
            packet.unreadable.eq(unreadable.payload),
            assign(
                moves_due.i.payload,
                from_lane=head.bus_address,
                to_lane=look_up(head.framing, wire.EXTENSION_AT) + packet.extension_bytes,
                length=head.length,
            ),
            copy(departures.i.payload, head, "qp", "slot", "psn", "rtx"),
            assign(departures.i.payload, ev=choice.ev, unreadable=unreadable.payload),
            departures.i.payload.size.eq(nominal_size(head.length, header_bytes(head))),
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
