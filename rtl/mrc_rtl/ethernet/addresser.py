"""Works out where each packet goes, and how long its frame is."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ..config import NicConfig
from ..layouts import wire
from ..layouts.wire import Framing, Opcode
from ..lib.bits import assign, copy, latched, look_up
from ..lib.block import Block
from ..lib.stage import Stage
from ..lib.streams import sink, source
from ..serial import TIMESTAMP_BITS
from ..tables import HostTables, is_roce
from . import entropy, headers
from .ipv4 import folded, word_sum
from .packets import endpoint_layout, outbound_layout, timestamp_of

_ROUTE = ("framing", "structured", "trimmable", "dscp", "roce", "entropy", "entropy_shift")
_GENERATED = ("template", "port_slots", "path_slots", "port_shift")
_EXPLICIT = ("explicit", "first_entry", "log_ports", "segments_left")


def addressed_layout(config: NicConfig) -> data.StructLayout:
    offsets = {
        "payload_at": range(wire.LONGEST_HEADERS + 1),
        "last_byte": range(wire.LONGEST_HEADERS + config.mtu),
    }
    return data.StructLayout({"packet": outbound_layout(config), "to": headers.ADDRESSING, **offsets})


class Addresser(Block):
    """Control packets go first, and data last. Data is taken only when the framer `is_ending` its frame, so
    that a control packet waits behind one long frame at most.

    A `response` belongs to no QP. It goes back by plain IP, with the request's port and EV.
    Latency: 3 cycles. Throughput: a control packet every 3 cycles, and a data packet every 4.
    """

    now: Signal
    control: stream.Interface
    response: stream.Interface
    data: stream.Interface
    is_ending: Signal
    o: stream.Interface

    def __init__(self, tables: HostTables) -> None:
        self._config = config = tables.config
        self._tables = tables
        super().__init__(
            {
                "now": In(TIMESTAMP_BITS),
                "control": sink(outbound_layout(config)),
                "response": sink(endpoint_layout(config)),
                "data": sink(outbound_layout(config)),
                "is_ending": In(1),
                "o": source(addressed_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        tables, out = self._tables, self.o.payload
        peer = self.read(m, tables.peers)
        route = self.read(
            m, tables.routes, *_ROUTE, *_GENERATED, *(_EXPLICIT if self._config.explicit_evs else ())
        )
        first = stream.Signature(outbound_layout(self._config)).create(path=("first",))
        stage, is_response, responds = Stage(m, self, first, steps=("LOOK", "SUM")), Signal(), Signal()
        packet, is_idle, response = stage.event, stage.during("IDLE"), self._response(m)
        stage.hand_to(m, self.o)

        m.d.comb += first.payload.eq(self.data.payload)
        with m.If(self.control.valid):
            m.d.comb += [
                first.valid.eq(1),
                first.payload.eq(self.control.payload),
                self.control.ready.eq(first.ready),
            ]
        with m.Elif(self.response.valid):
            m.d.comb += [first.valid.eq(is_idle), first.payload.eq(response), responds.eq(1)]
        with m.Else():
            m.d.comb += [
                self.data.ready.eq(is_idle & self.is_ending),
                first.valid.eq(self.data.valid & self.data.ready),
            ]
        with m.If(stage.accepted):
            m.d.comb += [peer.fetch(first.payload.qp), route.fetch(first.payload.qp)]
            m.d.sync += is_response.eq(responds)
        m.d.comb += self.response.ready.eq(stage.commits & is_response)  # its address is used where it stands

        to = self._address(m, stage, is_response, peer.row, route.row)
        with m.If(stage.during("LOOK")):
            rest = latched(m, "rest", packet.extension_bytes + ((packet.length + 3)[2:] << 2))
            extension_at = latched(m, "extension_at", look_up(to.framing, wire.EXTENSION_AT))
        m.d.comb += to.udp_length.eq(rest + (wire.size(wire.TRANSPORT) + wire.ICRC_BYTES))
        ipv4 = headers.ipv4_header(m, tables, to, 0)
        with m.If(stage.during("SUM")):
            total = latched(m, "header_sum", word_sum(ipv4))
        m.d.comb += [assign(out, packet=packet, to=to), out.to.checksum.eq(~folded(total))]
        m.d.comb += assign(
            out, payload_at=extension_at + packet.extension_bytes, last_byte=extension_at + rest - 1
        )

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

    def _address(self, m: Module, stage: Stage, is_response: Signal, peer: Any, route: Any) -> Any:
        endpoint, packet = self._tables.endpoint, stage.event
        to: Any = Signal(headers.ADDRESSING)
        with m.If(stage.during("LOOK")):
            # With SRv6 the switches shift the address away, so the entropy rides along for its echo
            # (7.5.2.1).
            generated_value = latched(m, "entropy", entropy.entropy_of(route, packet.ev.path))
            dscp = latched(m, "dscp", self._dscp(packet, route))
        value, generated = Signal(32), Signal(128)
        m.d.comb += [value.eq(generated_value), generated.eq(entropy.srv6_address(route, packet.ev))]
        m.d.comb += assign(
            to,
            path=generated,
            segment=generated,
            dscp=dscp,
            ecn=Mux(packet.control_class, 0, wire.ECN_CAPABLE),
        )

        if self._config.explicit_evs:
            entry = self.read(m, self._tables.entries)
            with m.If(stage.during("LOOK")):
                row = latched(m, "entry_row", entropy.entry_row(route, packet.ev))
            with m.If(stage.during("SUM") & route.explicit):
                m.d.comb += entry.fetch(row)
            with m.If(route.explicit):
                m.d.comb += [
                    assign(to, path=entry.row.address, segment=entry.row.segment),
                    copy(to, route, "segments_left"),
                ]
                with m.If(route.framing.matches(Framing.IPV6, Framing.IPV4)):
                    m.d.comb += value.eq(entry.row.address)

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
        return to

    def _dscp(self, packet: Any, route: Any) -> Any:
        """Table 7-8."""
        dscp = self._tables.endpoint.dscp
        # A trimmed probe gets no answer but overtakes data, so in a large incast probes would starve it.
        trimmable = Mux(packet.rtx, dscp.retransmit, dscp.trimmable)
        usual = Mux(route.trimmable & (packet.opcode != Opcode.PROBE), trimmable, dscp.no_trim)
        return Mux(packet.control_class, dscp.control, Mux(route.dscp != 0, route.dscp, usual))
