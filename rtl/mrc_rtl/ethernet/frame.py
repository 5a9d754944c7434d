"""The headers of a frame that is being received, and every check of them that needs no QP."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ..layouts import wire
from ..layouts.registers import Counter
from ..layouts.wire import Framing, Opcode
from ..lib.bits import derived, look_up
from ..lib.splice import extract
from ..tables import HostTables

_ADDRESS_BYTES = 32
"""Of an IPv6 header. Those of an outer one are not kept."""


class Frame:
    """Registers that fill as the beats pass, and what they mean. Nothing is valid beyond `length`."""

    def __init__(self, m: Module, host: HostTables, length_bits: int) -> None:
        self._host = host
        endpoint, roce = host.endpoint, host.config.roce
        self.framing = Signal(Framing)
        self.length = Signal(length_bits)
        self._start = Signal(8 * (wire.SRH_AT - _ADDRESS_BYTES))
        self._srh = Signal(8 * wire.size(wire.SRH))
        self._ip = Signal(8 * wire.size(wire.IPV6))
        self._rest = Signal(8 * wire.size(wire.TRANSPORT) + wire.EXTENSION_BITS)

        def view(name: str, layout: Any, lanes: Value) -> Any:
            signal = Signal(layout, name=name)
            m.d.comb += signal.eq(wire.decode(layout, lanes))
            return signal

        def named(name: str, value: Value) -> Signal:
            return derived(m, name, value)

        self.ethernet = view("ethernet", wire.ETHERNET, self._start)
        first = Cat(self._start[8 * wire.OUTER_AT :], self._ip[-8 * _ADDRESS_BYTES :])
        self.outer = outer = view("outer", wire.IPV6, first)
        """The first IPv6 header, but for its addresses. It may be the only one."""
        self.srh = view("srh", wire.SRH, self._srh)
        self.ipv6 = ipv6 = view("ipv6", wire.IPV6, self._ip)
        self.ipv4 = ipv4 = view("ipv4", wire.IPV4, self._ip)
        transport = view("transport", wire.TRANSPORT, self._rest)
        self.udp, self.bth = transport.udp, transport.bth
        self.extension = self._rest[8 * wire.size(wire.TRANSPORT) :]

        self.is_ipv4 = is_ipv4 = self.framing == Framing.IPV4
        self.source = Mux(is_ipv4, ipv4.source, ipv6.source)
        self.entropy = Cat(Mux(is_ipv4, 0, ipv6.flow_label[:16]), self.udp.source_port)  # Table 9-1
        marks = [header.ecn == wire.ECN_MARKED for header in (ipv4, outer, ipv6)]
        self.marked = Mux(is_ipv4, marks[0], marks[1] | marks[2])
        dscp = Mux(is_ipv4, ipv4.dscp, outer.dscp)
        self.last_hop = named("last_hop", dscp == endpoint.dscp.trimmed_last_hop)
        self.trimmed = named("trimmed", self.last_hop | (dscp == endpoint.dscp.trimmed))

        self.opcode = opcode = self.bth.opcode
        """As MRC has it, for the operations that RoCE shares."""
        self.is_roce: Value = Const(0)
        if roce:
            self.is_roce = named("is_roce", (opcode[wire.RC_OPCODE_BITS :] == 0) | (opcode == wire.CNP))
            shared = opcode.matches(*(each - wire.MRC_OPCODES[0] for each in (*wire.WRITES, Opcode.ACK)))
            self.opcode = opcode = named("opcode", opcode | Mux(shared, wire.MRC_OPCODES[0], 0))
        self.timestamped = self.bth.timestamped & ~self.is_roce

        control_sizes = wire.control_header_bytes(roce=roce)
        self.is_write = named("is_write", opcode.matches(*wire.WRITES))
        self.is_control = named("is_control", opcode.matches(*control_sizes))
        self.extension_at = named("extension_at", look_up(self.framing, wire.EXTENSION_AT))
        write_bytes = wire.write_header_bytes(self.timestamped, opcode.matches(*wire.IMMEDIATES))
        if roce:
            write_bytes = Mux(self.is_roce, wire.roce_header_bytes(opcode), write_bytes)
        control_bytes = look_up(opcode, control_sizes)
        self.payload_at = named(
            "payload_at", self.extension_at + Mux(self.is_write, write_bytes, control_bytes)
        )
        self.payload_bytes = named(
            "payload_bytes",
            self.length - (self.payload_at + wire.ICRC_BYTES + (self.is_write * self.bth.pad)),
        )

    def take(self, m: Module, beat: Any, index: Value) -> None:
        m.d.sync += self.framing.eq(beat.framing)
        for target, offsets in (
            (self._start, dict.fromkeys(Framing, 0)),
            (self._srh, dict.fromkeys(Framing, wire.SRH_AT)),
            (self._ip, wire.IP_AT),
            (self._rest, wire.UDP_AT),
        ):
            extract(m, target, beat.data, index, beat.framing, offsets)

    def faults(self, m: Module, port: Value, intact: Value) -> list[tuple[Value | None, Counter]]:
        """Reasons to drop it, in order. No field is believed before the frame is known to reach it.

        The one without a condition is a wrong IPv4 checksum, which takes a cycle more to find.
        """
        host = self._host
        endpoint, length, trimmed, is_ipv4 = host.endpoint, self.length, self.trimmed, self.is_ipv4
        outer, srh, ipv6, ipv4, udp, bth = self.outer, self.srh, self.ipv6, self.ipv4, self.udp, self.bth

        ethertype = Mux(is_ipv4, wire.ETHERTYPE_IPV4, wire.ETHERTYPE_IPV6)
        has_srh = self.framing.matches(Framing.SRH, Framing.LONG_SRH)
        srh_length = look_up(self.framing, {Framing.SRH: 2, Framing.LONG_SRH: 4})
        known_srh = (srh.routing_type == wire.ROUTING_TYPE_SRH) & (srh.length == srh_length)
        plain_ipv4 = (ipv4.header_words == wire.size(wire.IPV4) // 4) & (ipv4.fragment == 0)
        stated = Mux(is_ipv4, ipv4.total_length + wire.OUTER_AT, outer.payload_length + wire.SRH_AT)

        udp_bytes = Signal.like(length)
        m.d.comb += udp_bytes.eq(length - self.extension_at + wire.size(wire.TRANSPORT))
        # A NACK may carry the UDP length of the trimmed packet that it reports (7.5.5.2).
        whole = (is_ipv4 | (ipv6.payload_length == udp_bytes)) & (udp_bytes[:2] == 0)
        whole &= (udp.length == udp_bytes) | (bth.opcode == Opcode.NACK)
        # A switch that trims need not put any length or the IPv4 checksum right, and it cuts off the iCRC.
        # The IP length must only reach the BTH's end, or else that would be Ethernet's padding.
        length_fits = Mux(trimmed, stated >= self.extension_at, stated == length)
        is_ours = Mux(
            is_ipv4, ipv4.destination == endpoint.address[:32], ipv6.destination == endpoint.address
        )
        udp_port = Mux(self.is_roce, wire.ROCE_UDP_PORT, endpoint.udp_port)

        # As in RC (6.3.1), two limited members do not match. In MRC's other packets the field is no key, but
        # a value that each implementation provisions in its own way (Table 7-11, Figure 3).
        has_key = ~self.is_control | (self.opcode == Opcode.ACK)
        same_partition = bth.partition[:-1] == host.p_key[:-1]
        key_matches = same_partition & (bth.partition[-1] | host.p_key[-1])

        # Any other request of MRC's range goes on to its QP, to end it (6.3.5).
        is_mrc = bth.opcode.matches(*wire.MRC_OPCODES) & ~bth.opcode.matches(*wire.READ_AND_ATOMIC_RESPONSES)
        responses = (each - wire.MRC_OPCODES[0] for each in wire.READ_AND_ATOMIC_RESPONSES)
        is_roce = self.is_roce & ~bth.opcode.matches(*responses) & ~trimmed
        is_pause = Const(host.config.roce) & (self.ethernet.ethertype == wire.ETHERTYPE_MAC_CONTROL)
        is_endpoint = bth.opcode.matches(*wire.ENDPOINT_OPERATIONS)
        short = self.payload_bytes < 0
        return [
            (length < wire.OUTER_AT, Counter.DROP_MALFORMED),
            (is_pause, Counter.PAUSES_RECEIVED),
            (self.ethernet.ethertype != ethertype, Counter.DROP_NOT_MRC),
            (self.ethernet.destination != host.macs_of(port).mac, Counter.DROP_NOT_OURS),
            (length < wire.UDP_AT[Framing.IPV4], Counter.DROP_MALFORMED),
            (Mux(is_ipv4, ipv4.version != 4, outer.version != 6), Counter.DROP_MALFORMED),
            ((length < self.extension_at - wire.size(wire.TRANSPORT)), Counter.DROP_MALFORMED),
            (Mux(is_ipv4, ~plain_ipv4, has_srh & ~known_srh), Counter.DROP_UNSUPPORTED),
            (has_srh & (srh.next_header != wire.PROTOCOL_IPV6), Counter.DROP_NOT_MRC),
            (~is_ipv4 & (ipv6.version != 6), Counter.DROP_MALFORMED),
            (None, Counter.DROP_MALFORMED),
            (Mux(is_ipv4, ipv4.next_header, ipv6.next_header) != wire.PROTOCOL_UDP, Counter.DROP_NOT_MRC),
            (length < self.extension_at, Counter.DROP_MALFORMED),
            (udp.destination_port != udp_port, Counter.DROP_NOT_MRC),
            ((is_ipv4 != endpoint.ipv4) | ~is_ours, Counter.DROP_NOT_OURS),
            (~length_fits | (self.payload_bytes > host.config.mtu), Counter.DROP_MALFORMED),
            (~trimmed & ~whole, Counter.DROP_MALFORMED),
            (~trimmed & ~intact, Counter.DROP_BAD_ICRC),
            ((bth.version != 0) | ~(is_mrc | is_roce), Counter.DROP_UNSUPPORTED),
            (trimmed & ~self.is_write, Counter.DROP_UNSUPPORTED),
            (~trimmed & (short | (self.is_control & (self.payload_bytes != 0))), Counter.DROP_MALFORMED),
            (is_endpoint & (bth.destination_qp != wire.ENDPOINT_QP), Counter.DROP_UNKNOWN_QP),
            (has_key & ~key_matches, Counter.DROP_WRONG_PARTITION),
        ]
