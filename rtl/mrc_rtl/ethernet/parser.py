"""Turns frames into packets, and makes every check that needs no QP."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ..config import NicConfig
from ..layouts import wire
from ..layouts.registers import Counter
from ..lib.bits import assign, copy
from ..lib.block import Block
from ..lib.streams import Outbox, moves, sink, source
from ..tables import HostTables
from . import icrc
from .packets import Kind, arrival_layout, beat_layout, stored_beats


def parsed_layout(config: NicConfig) -> data.StructLayout:
    """A packet whose QP is not yet known. If its kind is DISCARD, `reason` says why."""
    return data.StructLayout(
        {"packet": arrival_layout(config), "qp_number": 24, "source": 128, "reason": range(len(Counter))}
    )


class Parser(Block):
    """Emits one entry on `o` for every frame, good or bad, and passes the payload of writes to `store`.

    It never waits for `store`: a payload that does not fit is reported as overflowed, so that the responder
    can say so (7.5.3). Latency: 2 cycles from the last beat. Throughput: a beat per cycle.
    """

    i: stream.Interface
    store: stream.Interface
    o: stream.Interface

    def __init__(self, tables: HostTables) -> None:
        self._config = config = tables.config
        self._endpoint = tables.endpoint
        super().__init__(
            {
                "i": sink(beat_layout(config)),
                "store": source(config.width),
                "o": source(parsed_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        config, lanes = self._config, self._config.beat_bytes
        captured = stream.Signature(beat_layout(config)).create()
        beat = captured.payload
        stage, out = Outbox(m, captured), Outbox(m, self.o)
        self.busy_while(captured.valid)

        # First stage. When a beat has passed it, the headers, the length and the CRC include that beat.
        too_many = (wire.PAYLOAD_AT + config.mtu + wire.ICRC_BYTES) // lanes + 1
        incoming = Signal(range(too_many + 1))
        index = Signal.like(incoming)
        length = Signal(range((too_many + 1) * lanes + 1))
        header_beats = -(-(8 * wire.EXTENSION_AT + wire.EXTENSION_BITS) // config.width)
        header_words = [Signal(config.width, name=f"header{number}") for number in range(header_beats)]

        m.d.comb += self.i.ready.eq(stage.free)
        crc = icrc.accumulate(m, self.i.payload, moves(self.i))
        with m.If(moves(self.i)):
            new = self.i.payload
            stage.post(new)
            m.d.sync += [
                index.eq(incoming),
                length.eq(incoming * lanes + new.count),
                incoming.eq(Mux(new.last, 0, incoming + (incoming != too_many))),
            ]
            for number, word in enumerate(header_words):
                with m.If(incoming == number):
                    m.d.sync += word.eq(new.data)

        # Second stage.
        headers = Cat(header_words)
        common: Any = Signal(wire.COMMON)
        m.d.comb += common.eq(wire.decode(wire.COMMON, headers))
        is_write = common.bth.opcode.matches(*wire.WRITES)
        dscp = self._endpoint.dscp
        last_hop = common.outer.dscp == dscp.trimmed_last_hop
        trimmed = last_hop | (common.outer.dscp == dscp.trimmed)

        stored = Signal(stored_beats(config))
        overflowed = Signal()
        wanted = is_write & ~trimmed & (index >= wire.PAYLOAD_AT // lanes) & (index != too_many)
        m.d.comb += [
            captured.ready.eq(~beat.last | out.free),
            self.store.payload.eq(beat.data),
            self.store.valid.eq(moves(captured) & wanted & ~overflowed),
        ]
        stored_now = stored + moves(self.store)
        overflowed_now = overflowed | (self.store.valid & ~self.store.ready)
        m.d.sync += [stored.eq(stored_now), overflowed.eq(overflowed_now)]

        intact = icrc.is_intact(crc, beat.count, lanes)
        dropped, reason = self._judge(m, common, length, is_write, trimmed, intact)
        with m.If(moves(captured) & beat.last):
            packet = self.o.payload.packet
            out.post(qp_number=common.bth.destination_qp, source=common.inner.source, reason=reason)
            m.d.sync += [stored.eq(0), overflowed.eq(0)]
            m.d.sync += copy(packet, common.bth, "opcode", "psn", "ack_request", "rtx")
            m.d.sync += assign(
                packet,
                port=beat.port,
                entropy=Cat(common.inner.flow_label[:16], common.udp.source_port),  # Table 9-1
                marked=(common.outer.ecn == wire.ECN_MARKED) | (common.inner.ecn == wire.ECN_MARKED),
                last_hop=last_hop,
                udp_length=common.udp.length,
                extension=headers[8 * wire.EXTENSION_AT :],
                length=length - common.bth.pad - (wire.PAYLOAD_AT + wire.ICRC_BYTES),
                beats=stored_now,
                overflowed=overflowed_now,
            )
            with m.If(dropped):
                m.d.sync += packet.kind.eq(Kind.DISCARD)
            with m.Elif(trimmed):
                m.d.sync += packet.kind.eq(Kind.TRIMMED)
            with m.Elif(is_write):
                m.d.sync += packet.kind.eq(Kind.WRITE)
            with m.Else():
                m.d.sync += packet.kind.eq(Kind.FEEDBACK)

    def _judge(
        self, m: Module, common: Any, length: Value, is_write: Value, trimmed: Value, intact: Value
    ) -> tuple[Value, Value]:
        """Whether to drop the frame, and why. No field is believed before the frame is known to reach it."""
        endpoint, outer, inner, udp, bth = self._endpoint, common.outer, common.inner, common.udp, common.bth

        # A NACK may carry the UDP length of the trimmed packet that it reports (7.5.5.2).
        udp_length_ok = (udp.length == inner.payload_length) | (bth.opcode == wire.Opcode.NACK)
        whole = (
            (inner.payload_length + wire.UDP_AT == length) & (inner.payload_length[:2] == 0) & udp_length_ok
        )

        is_control = bth.opcode.matches(*wire.CONTROL_HEADERS)
        shortest_write = wire.PAYLOAD_AT + wire.ICRC_BYTES
        fits_opcode = Signal()
        with m.Switch(bth.opcode):
            for opcode, layout in wire.CONTROL_HEADERS.items():
                with m.Case(opcode):
                    m.d.comb += fits_opcode.eq(
                        length == wire.EXTENSION_AT + wire.size(layout) + wire.ICRC_BYTES
                    )
            with m.Default():
                m.d.comb += fits_opcode.eq(length >= shortest_write + bth.pad)

        checks = [
            (length < wire.OUTER_AT, Counter.DROP_MALFORMED),
            (common.ethernet.ethertype != wire.ETHERTYPE_IPV6, Counter.DROP_NOT_MRC),
            (common.ethernet.destination != endpoint.mac, Counter.DROP_NOT_OURS),
            ((length < wire.INNER_AT) | (outer.version != 6), Counter.DROP_MALFORMED),
            (outer.next_header != wire.PROTOCOL_IPV6, Counter.DROP_NOT_MRC),
            ((length < wire.EXTENSION_AT) | (inner.version != 6), Counter.DROP_MALFORMED),
            (inner.next_header != wire.PROTOCOL_UDP, Counter.DROP_NOT_MRC),
            (udp.destination_port != endpoint.udp_port, Counter.DROP_NOT_MRC),
            (inner.destination != endpoint.address, Counter.DROP_NOT_OURS),
            (outer.payload_length + wire.INNER_AT != length, Counter.DROP_MALFORMED),
            (length > shortest_write + self._config.mtu, Counter.DROP_MALFORMED),
            # Trimming leaves the inner lengths as they were (7.5.5.2) and cuts off the iCRC.
            (~trimmed & ~whole, Counter.DROP_MALFORMED),
            (~trimmed & ~intact, Counter.DROP_BAD_ICRC),
            (bth.version != 0, Counter.DROP_UNSUPPORTED),
            (Mux(is_write, bth.timestamped, trimmed | ~is_control), Counter.DROP_UNSUPPORTED),
            (~trimmed & ~fits_opcode, Counter.DROP_MALFORMED),
        ]
        reason = Signal(range(len(Counter)))
        for failed, counter in reversed(checks):
            with m.If(failed):
                m.d.comb += reason.eq(counter)
        return Cat(failed for failed, _ in checks).any(), reason
