"""Turns frames into packets."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ..config import NicConfig
from ..layouts import wire
from ..layouts.registers import Counter
from ..layouts.wire import Opcode
from ..lib.bits import assign, copy, index_bits, latched
from ..lib.block import Block
from ..lib.streams import Outbox, chain, moves, sink, source
from ..serial import TIMESTAMP_BITS
from ..tables import HostTables
from . import icrc
from .frame import Frame
from .ipv4 import folded, word_sum
from .packets import Kind, arrival_layout, beat_layout, stored_beats


def parsed_layout(config: NicConfig) -> data.StructLayout:
    """A packet whose QP is not yet known. If its kind is DISCARD, `reason` says why."""
    return data.StructLayout(
        {"packet": arrival_layout(config), "qp_number": 24, "source": 128, "reason": range(len(Counter))}
    )


class Parser(Block):
    """Emits one entry on `o` for every frame, good or bad, and passes the payload of writes to `store`.

    It never waits for `store`: a payload that does not fit is reported as overflowed, so that the responder
    can say so (7.5.3). Latency: 2 cycles from the last beat.
    Throughput: a beat per cycle, and a frame every 2 at most.
    """

    now: Signal
    i: stream.Interface
    store: stream.Interface
    o: stream.Interface

    def __init__(self, tables: HostTables) -> None:
        self._config = config = tables.config
        self._tables = tables
        super().__init__(
            {
                "now": In(TIMESTAMP_BITS),
                "i": sink(beat_layout(config)),
                "store": source(config.width),
                "o": source(parsed_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        config, lanes = self._config, self._config.beat_bytes
        captured = stream.Signature(beat_layout(config)).create(path=("captured",))
        beat = captured.payload
        parsed = stream.Signature(parsed_layout(config)).create(path=("parsed",))
        stage, out = Outbox(m, captured, full_rate=True), Outbox(m, parsed)
        self.busy_while(captured.valid)

        # First stage. When a beat has passed it, the headers, the length and the CRC include that beat.
        too_many = (wire.LONGEST_HEADERS + config.mtu + wire.ICRC_BYTES) // lanes + 1
        incoming = Signal(range(too_many + 1))
        index = Signal.like(incoming)
        frame = Frame(m, self._tables, ((too_many + 1) * lanes).bit_length())

        m.d.comb += self.i.ready.eq(stage.free)
        crc = icrc.accumulate(m, self.i.payload, moves(self.i))
        with m.If(moves(self.i)):
            new = self.i.payload
            stage.post(new)
            frame.take(m, new, incoming)
            m.d.sync += [
                index.eq(incoming),
                frame.length.eq(incoming * lanes + new.count),
                incoming.eq(Mux(new.last, 0, incoming + (incoming != too_many))),
            ]

        # Second stage.
        stored = Signal(stored_beats(config))
        overflowed = Signal()
        in_payload = (index >= frame.payload_at[index_bits(lanes) :]) & (stored != stored_beats(config)[-1])
        m.d.comb += [
            captured.ready.eq(~beat.last | out.free),
            self.store.payload.eq(beat.data),
            self.store.valid.eq(moves(captured) & frame.is_write & ~frame.trimmed & in_payload & ~overflowed),
        ]
        stored_now = stored + moves(self.store)
        overflowed_now = overflowed | (self.store.valid & ~self.store.ready)
        m.d.sync += [stored.eq(stored_now), overflowed.eq(overflowed_now)]

        faults = frame.faults(m, beat.port, icrc.is_intact(crc, beat.count, lanes))
        with m.If(moves(captured) & beat.last):
            packet = parsed.payload.packet
            out.post(qp_number=frame.bth.destination_qp, source=frame.source)
            m.d.sync += [stored.eq(0), overflowed.eq(0)]
            m.d.sync += assign(packet, port=beat.port, beats=stored_now, overflowed=overflowed_now)
            self._describe(m, frame, packet)
            found = latched(m, "faults", Cat(Const(0) if fault is None else fault for fault, _ in faults))
            total = latched(m, "header_sum", word_sum(frame.ipv4))
            is_summed = latched(m, "is_summed", frame.is_ipv4 & ~frame.trimmed)

        # Third stage.
        chain(m, (parsed, self.o))
        for rank, (fault, counter) in reversed(list(enumerate(faults))):
            with m.If(is_summed & ~folded(total).all() if fault is None else found[rank]):
                m.d.comb += [self.o.payload.packet.kind.eq(Kind.DISCARD), self.o.payload.reason.eq(counter)]

    def _describe(self, m: Module, frame: Frame, packet: Any) -> None:
        opcode, extension = frame.opcode, frame.extension
        m.d.sync += copy(packet, frame.bth, "psn", "ack_request", "solicited", "rtx")
        m.d.sync += assign(
            packet,
            opcode=opcode,
            roce=frame.is_roce,
            entropy=frame.entropy,
            marked=frame.marked,
            last_hop=frame.last_hop,
            udp_length=frame.udp.length,
            extension=extension,
            timestamp=0,
            private_unit=0,
            arrived=self.now,
            length=frame.payload_bytes,
            lane=frame.payload_at,
        )

        def take_timestamp(tseth: Any) -> None:
            with m.If(tseth.ftype == wire.FTYPE_TIMESTAMP):
                m.d.sync += copy(packet, tseth, "timestamp", "private_unit")

        tseth_at, reth_at = wire.size(wire.METH), wire.size(wire.METH) + wire.size(wire.TSETH)
        with m.If(frame.is_write & frame.timestamped):
            without = Cat(extension[: 8 * tseth_at], extension[8 * reth_at :])
            m.d.sync += packet.extension[: wire.WRITE.size].eq(without)
            with m.If(frame.length >= frame.extension_at + reth_at):  # trimming may have cut it off
                take_timestamp(wire.decode(wire.TIMESTAMPED_WRITE, extension).tseth)
        with m.Elif(opcode.matches(Opcode.PROBE, Opcode.ENDPOINT_REQUEST)):
            take_timestamp(wire.decode(wire.PETH, extension).tseth)  # the ERTH has it in the same place

        with m.Switch(opcode):
            with m.Case(*wire.WRITES):
                m.d.sync += packet.kind.eq(Mux(frame.trimmed, Kind.TRIMMED, Kind.WRITE))
            with m.Case(*wire.FEEDBACK):
                m.d.sync += packet.kind.eq(Kind.FEEDBACK)
            with m.Case(Opcode.PROBE):
                m.d.sync += packet.kind.eq(Kind.PROBE)
            with m.Case(*wire.ENDPOINT_OPERATIONS):
                m.d.sync += packet.kind.eq(Kind.ENDPOINT)
            if self._config.roce:
                with m.Case(wire.CNP):
                    m.d.sync += packet.kind.eq(Kind.CNP)
            with m.Default():
                m.d.sync += packet.kind.eq(Kind.INVALID)
