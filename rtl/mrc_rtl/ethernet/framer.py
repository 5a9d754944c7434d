"""Turns packets into frames."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..layouts import wire
from ..layouts.registers import Counter
from ..layouts.wire import Framing, Opcode
from ..lib.bits import assign, bytes_below, copy, derived, index_bits, look_up
from ..lib.block import Block
from ..lib.realign import aligned_layout
from ..lib.splice import assemble
from ..lib.streams import Outbox, sink, source
from ..serial import TIMESTAMP_BITS
from ..tables import HostTables, is_roce
from . import entropy, headers
from .icrc import unsealed_layout
from .packets import endpoint_layout, outbound_layout, timestamp_of


class Framer(Block):
    """Emits each packet's headers, payload and padding. Control packets go first, and data last.

    The payloads come on `payload`, in the order of the data packets, already in the lanes that they have
    in the frame. A `response` belongs to no QP. It goes back by plain IP, with the request's port and EV.

    Latency: 2 cycles. Throughput: a beat per cycle, and a cycle more for a frame with an explicit EV.
    """

    now: Signal
    control: stream.Interface
    response: stream.Interface
    data: stream.Interface
    payload: stream.Interface
    o: stream.Interface
    events: Signal

    def __init__(self, tables: HostTables) -> None:
        self._config = config = tables.config
        self._tables = tables
        self._peer = tables.peers.reader()
        self._route = tables.routes.reader()
        self._entry = None if tables.entries is None else tables.entries.reader()
        super().__init__(
            {
                "now": In(TIMESTAMP_BITS),
                "control": sink(outbound_layout(config)),
                "response": sink(endpoint_layout(config)),
                "data": sink(outbound_layout(config)),
                "payload": sink(aligned_layout(config.beat_bytes)),
                "o": source(unsealed_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        config, lanes = self._config, self._config.beat_bytes
        out = Outbox(m, self.o)

        packet: Any = Signal(outbound_layout(config))
        framing = Signal()
        payload_left = Signal()
        index = Signal(range((wire.LONGEST_HEADERS + config.mtu) // lanes + 1))
        self.busy_while(framing)

        is_data = packet.opcode.matches(*wire.WRITES)
        is_response = Signal()
        to, addressed = self._address(m, packet, is_response, framing)
        extension_at = look_up(to.framing, wire.EXTENSION_AT)

        # A narrow frame's first beat holds only MAC addresses, which leaves a cycle for all else.
        late = framing if config.narrow else None
        started = index != 0 if config.narrow else Const(1)
        to = data.View(headers.ADDRESSING, derived(m, "addressing", to.as_value(), late=late))
        padded = (packet.length + 3)[2:] << 2
        rest = packet.extension_bytes + padded
        size_bits = (wire.LONGEST_HEADERS + config.mtu).bit_length()
        udp_length = derived(
            m, "udp_length", (wire.size(wire.TRANSPORT) + wire.ICRC_BYTES + rest)[:size_bits], late=late
        )
        payload_at = derived(
            m,
            "payload_at",
            (extension_at + packet.extension_bytes)[: wire.LONGEST_HEADERS.bit_length()],
            late=late,
        )
        last_byte = derived(
            m, "last_byte", (extension_at + rest - 1)[:size_bits], late=late
        )  # before the iCRC
        forms = headers.build(m, self._tables, to, packet, udp_length)
        header_part = assemble(m, config.width, index, to.framing, forms)

        aligned = self.payload.payload
        first_beat = payload_at[index_bits(lanes) :]  # on the widest datapath, always 0
        has_payload = payload_left & started & (index >= first_beat) if len(first_beat) else payload_left
        payload_part = Signal(config.width)
        with m.If(has_payload):
            own_bytes = bytes_below(aligned.end, lanes) & ~bytes_below(aligned.start, lanes)
            m.d.comb += payload_part.eq(aligned.data & own_bytes)

        last = started & (index == last_byte[index_bits(lanes) :])
        sending = framing & addressed & out.free & (self.payload.valid | ~has_payload)
        with m.If(sending):
            with m.If(~packet.pathless & ~packet.unreadable):
                out.post(
                    data=header_part | payload_part,
                    count=Mux(last, last_byte[: index_bits(lanes)] + 1, lanes),
                    last=last,
                    port=packet.ev.port,
                    framing=to.framing,
                    control=~is_data,
                )
            m.d.sync += [index.eq(index + 1), framing.eq(~last)]
            with m.If(has_payload):
                m.d.comb += self.payload.ready.eq(1)
                m.d.sync += payload_left.eq(~aligned.last)

        ending = sending & last
        sent = Mux(is_data, Counter.DATA_SENT, Counter.CONTROL_SENT)
        counter = Mux(packet.pathless, Counter.DROP_NO_PATH, sent)
        m.d.comb += [
            self.events.bit_select(counter, 1).eq(ending & ~packet.unreadable),
            self.events[Counter.PROBES_SENT].eq(ending & ~packet.pathless & (packet.opcode == Opcode.PROBE)),
            self.response.ready.eq(ending & is_response),  # its address is used where it stands
        ]

        def begin(new: Any) -> None:
            m.d.comb += [self._peer.fetch(new.qp), self._route.fetch(new.qp)]
            m.d.sync += [packet.eq(new), framing.eq(1), index.eq(0), payload_left.eq(new.length != 0)]
            m.d.sync += is_response.eq(new is response)

        response = self._response(m)
        with m.If(~framing | ending):
            with m.If(self.control.valid):
                m.d.comb += self.control.ready.eq(1)
                begin(self.control.payload)
            with m.Elif(self.response.valid & ~self.response.ready):
                begin(response)
            with m.Elif(self.data.valid):
                m.d.comb += self.data.ready.eq(1)
                begin(self.data.payload)

    def _response(self, m: Module) -> Any:
        request = self.response.payload
        packet: Any = Signal(outbound_layout(self._config))
        eeth: Any = Signal(wire.EETH)
        m.d.comb += assign(eeth, operation=request.operation, timestamp=timestamp_of(request.stamp, self.now))
        m.d.comb += packet.ev.port.eq(request.port)
        m.d.comb += assign(
            packet,
            opcode=Opcode.ENDPOINT_RESPONSE,
            psn=request.identifier,
            control_class=1,  # 7.4.7
            extension=wire.encode(eeth),
            extension_bytes=wire.size(wire.EETH),
        )
        return packet

    def _address(self, m: Module, packet: Any, is_response: Value, framing: Value) -> tuple[Any, Value]:
        """Where the packet goes, and whether that is known yet."""
        endpoint, peer, route = self._tables.endpoint, self._peer.row, self._route.row
        to: Any = Signal(headers.ADDRESSING)
        value, generated = Signal(32), Signal(128)
        addressed = Signal(init=1)

        # With SRv6 the switches shift the address away, so the entropy rides along to be echoed (7.5.2.1).
        m.d.comb += [
            value.eq(entropy.entropy_of(route, packet.ev.path)),
            generated.eq(entropy.srv6_address(route, packet.ev)),
            assign(to, path=generated, segment=generated),
        ]
        if self._entry is not None:
            entry, fetched = self._entry.row, Signal()
            with m.If(route.explicit & ~is_response):
                m.d.comb += assign(to, path=entry.address, segment=entry.segment)
                m.d.comb += [copy(to, route, "segments_left"), addressed.eq(fetched)]
                with m.If(route.framing.matches(Framing.IPV6, Framing.IPV4)):
                    m.d.comb += value.eq(entry.address)
                with m.If(framing & ~fetched):
                    m.d.comb += self._entry.fetch(entropy.entry_row(route, packet.ev))
                    m.d.sync += fetched.eq(1)
            with m.If(self.control.ready | self.data.ready):
                m.d.sync += fetched.eq(0)

        with m.If(is_response):
            request = self.response.payload
            m.d.comb += assign(
                to,
                framing=Mux(endpoint.ipv4, Framing.IPV4, Framing.IPV6),
                destination=request.address,
                source_port=request.entropy[16:],
                flow_label=request.entropy[:16],
            )
        with m.Else():
            label = Mux(route.structured, value[:16], value[16:])  # Table 7-2
            m.d.comb += assign(
                to, framing=route.framing, destination=peer.address, source_port=value[16:], flow_label=label
            )
            m.d.comb += to.roce.eq(is_roce(self._config, route))
        is_endpoint = packet.opcode.matches(*wire.ENDPOINT_OPERATIONS)
        m.d.comb += to.qp_number.eq(Mux(is_endpoint, wire.ENDPOINT_QP, peer.qp_number))

        dscp = endpoint.dscp  # Table 7-8
        with m.If(packet.control_class):
            m.d.comb += to.dscp.eq(dscp.control)
        with m.Else():
            # A trimmed probe gets no answer but overtakes data, so in a large incast probes would starve it.
            trimmable = Mux(packet.rtx, dscp.retransmit, dscp.trimmable)
            usual = Mux(route.trimmable & (packet.opcode != Opcode.PROBE), trimmable, dscp.no_trim)
            m.d.comb += assign(to, dscp=Mux(route.dscp != 0, route.dscp, usual), ecn=wire.ECN_CAPABLE)
        return to, addressed
