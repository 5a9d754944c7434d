"""The far end of one QP. It does only what a case tells it, but checks every packet that the NIC sends."""

from collections.abc import Iterable
from dataclasses import replace
from ipaddress import IPv6Address
from itertools import product
from typing import TYPE_CHECKING, Any

from mrc_host.addressing import CodePoints, Endpoint, EvSet
from mrc_host.verbs import CompletionQueue, QpAttributes, Status, WriteRequest
from tests.rtl.benches.codec import (
    ECT,
    PSNS,
    Ack,
    Bth,
    Ethernet,
    Ip,
    Nack,
    Op,
    Packet,
    Reason,
    Sack,
    Syndrome,
    Udp,
    Write,
)
from tests.rtl.benches.memory import Region
from tests.rtl.benches.model import ResponderModel

if TYPE_CHECKING:
    from tests.rtl.benches.bench import Bench

# None of these is a default, so that a NIC that ignores its settings fails.
DSCP = CodePoints(no_trim=1, trimmable=18, retransmit=20, trimmed=45, trimmed_last_hop=47, control=56)
ENDPOINT = Endpoint(IPv6Address("fd00:1:2:3:4:5:6:7"), 0x02_11_22_33_44_55, 0x02_AA_BB_CC_DD_EE, DSCP, 4971)
NEVER = 20
"""A timeout of a second, which no case waits for."""

_OPCODES = {Ack: Op.ACK, Sack: Op.SACK, Nack: Op.NACK}


def usids(port: int, path: int) -> IPv6Address:
    """Through a leaf, a spine and a leaf of the port's plane."""
    return IPv6Address(f"fcbb:bb00:{port:x}101:{port:x}4{0x10 + path:02x}:{port:x}102:e07::")


def segments(header: Write, data: bytes, mtu: int) -> list[tuple[Op, Write, bytes]]:
    """The packets of a message (6.2.2.2)."""
    starts = range(0, len(data) or 1, mtu)
    opcodes = [Op.FIRST, *[Op.MIDDLE] * (len(starts) - 2), Op.LAST] if len(starts) > 1 else [Op.ONLY]
    return [
        (opcode, replace(header, address=(header.address + at) % (1 << 64)), data[at : at + mtu])
        for opcode, at in zip(opcodes, starts, strict=True)
    ]


def bodies(packets: Iterable[Packet], kind: type) -> list[Any]:
    return [packet.body for packet in packets if isinstance(packet.body, kind)]


def acks(packets: Iterable[Packet]) -> list[tuple[int, int]]:
    """The PSN and the syndrome of each transport ACK or NAK."""
    return [(packet.psn, packet.body.syndrome) for packet in packets if isinstance(packet.body, Ack)]


class Peer:
    """`settings` are those of `QpAttributes`. Both directions start at a random PSN unless they are given."""

    def __init__(
        self,
        bench: "Bench",
        number: int,
        *,
        ports: int | None = None,
        paths: int = 4,
        cq: CompletionQueue | None = None,
        max_send_wr: int = 64,
        **settings: Any,
    ) -> None:
        self._bench, self._random = bench, bench.random
        self.number = number
        self.address = IPv6Address("fd77:a:b:c:d:e::") + number
        self.ports = ports or bench.config.ports
        self._evs = {int(usids(*ev)): ev for ev in product(range(self.ports), range(paths))}
        evs = EvSet(self.address, usids(0, 0), self.ports, paths, 12, port_slots=(0, 1, 2), path_slots=(1,))
        defaults = {"sq_psn": self._random.randrange(PSNS), "rq_psn": self._random.randrange(PSNS)}
        defaults |= {"path_mtu": 256, "timeout": NEVER}
        self.settings = QpAttributes(dest_qp_num=number, evs=evs, **defaults | settings)
        self.qp = bench.pd.create_qp(cq or bench.cq, max_send_wr=max_send_wr)
        self.qp.connect(self.settings)
        self._inbox: list[Packet] = []

        self.first_psn = self.settings.sq_psn
        self.arrived: list[Packet] = []
        """The NIC's packets that the case has let through."""
        self._requests: list[int] = []
        self._posted: dict[int, tuple[Op, Write, bytes]] = {}
        self.first_transmissions = 0
        self.responder = ResponderModel(self.first_psn, sack_threshold=-1)

        self.next_psn = self.settings.rq_psn
        """Of the next packet that `write` makes."""
        self._messages = 0

    # The wire.

    def collect(self) -> list[Packet]:
        """What the NIC has sent to this peer since the last call."""
        packets, self._inbox = self._inbox, []
        return packets

    async def exchange(self, *frames: Packet | bytes) -> list[Packet]:
        """Send the frames back to back, and collect when the NIC has no more to do."""
        if frames and self._bench.device.busy:
            await self._bench.context.flush()
        self._bench.send(*frames)
        await self._bench.settle()
        return self.collect()

    async def wait(self, nanoseconds: int) -> list[Packet]:
        await self._bench.sleep(nanoseconds)
        return self.collect()

    def ev(self, packet: Packet) -> tuple[int, int]:
        """The port and the path that a packet of the NIC takes."""
        return self._evs[packet.outer.destination]

    def accept(self, packet: Packet) -> None:
        """Of all its bits, only those that the specification leaves open are taken on trust."""
        bth, body = packet.bth, packet.body
        assert self.ev(packet)[0] == packet.port
        if isinstance(body, Write):
            opcode, body, payload = self._posted[bth.psn]
            dscp = DSCP.retransmit if bth.rtx else DSCP.trimmable
            ip = Ip(dscp=dscp if self.settings.trim_nack_dest else DSCP.no_trim, ecn=ECT)
            age = (self.first_psn + self.first_transmissions - bth.psn) % PSNS
            assert (0 < age <= self.first_transmissions) if bth.rtx else age == 0
            self.first_transmissions += not bth.rtx
            bth = Bth(opcode, ar=bth.ar, rtx=bth.rtx, psn=bth.psn)
        else:
            payload, ip = b"", Ip(dscp=DSCP.control)
            if isinstance(body, Ack):
                bth = Bth(Op.ACK, psn=bth.psn)
            else:
                psn = body.cack_psn if isinstance(body, Sack) else body.nack_psn
                bth = Bth(bth.opcode, rtx=bth.rtx, psn=psn)
                body = replace(body, spdcid=self.number & 0xFFFF, dpdcid=self.qp.qp_num & 0xFFFF)
        ip = replace(ip, flow_label=packet.inner.flow_label, source=int(ENDPOINT.address))
        expected = Packet(
            Ethernet(ENDPOINT.gateway_mac, ENDPOINT.mac),
            replace(ip, next_header=41, destination=packet.outer.destination),
            replace(ip, next_header=17, destination=int(self.address)),
            Udp(packet.udp.source, ENDPOINT.udp_port),
            replace(bth, qp=self.number),
            body,
            payload,
            packet.port,
        ).sized()
        if isinstance(body, Nack) and body.reason in (Reason.TRIMMED, Reason.TRIMMED_LASTHOP):
            expected = expected.but(udp={"length": packet.udp.length})  # 7.5.5.2
        assert packet == expected
        self._inbox.append(packet)

    def _packet(self, opcode: Op, psn: int, body: Any, payload: bytes = b"", *, rtx: int = 0) -> Packet:
        ip = Ip(flow_label=self._random.getrandbits(20), hop_limit=61, source=int(self.address))
        ip = (
            replace(ip, dscp=DSCP.trimmable, ecn=ECT)
            if isinstance(body, Write)
            else replace(ip, dscp=DSCP.control)
        )
        return Packet(
            Ethernet(ENDPOINT.mac, ENDPOINT.gateway_mac),
            replace(ip, next_header=41, destination=int(IPv6Address("fcbb:bb00:e01::"))),
            replace(ip, next_header=17, destination=int(ENDPOINT.address)),
            Udp(self._random.getrandbits(16), ENDPOINT.udp_port),
            Bth(opcode, qp=self.qp.qp_num, rtx=rtx, psn=psn % PSNS),
            body,
            payload,
            self._random.randrange(self.ports),
        ).sized()

    # The NIC as requester.

    def post(self, length: int, *, offset: int = 0, **changes: Any) -> int:
        """Have the NIC write that many bytes from `offset` in the bench's source. Returns the `wr_id`."""
        source, wr_id = self._bench.source, self.number << 16 | len(self._requests)
        # Just below a multiple of 2^32, so that later packets carry into the upper half.
        address = (self._random.getrandbits(31) + 1 << 32) - self._random.randrange(300)
        header = Write(0, len(self._requests) + 1, address, self._random.getrandbits(32), length)
        request = WriteRequest(
            wr_id=wr_id,
            address=source.address + offset,
            length=length,
            lkey=source.key,
            remote_address=address,
            rkey=header.rkey,
        )
        self.qp.post_send(replace(request, **changes))
        self._requests.append(wr_id)
        data = self._bench.memory.read_memory(request.address, length)
        for segment in segments(header, data, self.settings.path_mtu):
            self._posted[(self.first_psn + len(self._posted)) % PSNS] = segment
        return wr_id

    def ending(self, *statuses: Status) -> list[tuple[int, Status]]:
        """The completions if the requests so far end like this."""
        return list(zip(self._requests, statuses, strict=True))

    def successes(self) -> list[tuple[int, Status]]:
        return self.ending(*[Status.SUCCESS] * len(self._requests))

    def take(self, packets: Iterable[Packet]) -> list[Packet]:
        """Let the packets arrive. Returns a SACK for each, which the case may send, delay or lose."""
        sacks = []
        for packet in packets:
            self.arrived.append(packet)
            sack = self.responder.receive(packet)
            sacks.append(self._answer(packet, sack.cack_psn, sack))
        return sacks

    def ack(self, psn: int | None = None, syndrome: int = Syndrome.ACK) -> Packet:
        """By default, of all that has arrived in order."""
        psn = self.responder.cack if psn is None else psn
        return self._packet(Op.ACK, psn, Ack(syndrome, self.responder.msn))

    def nack(self, packet: Packet, reason: Reason) -> Packet:
        nack = self._answer(
            packet, packet.psn, Nack(reason=reason, entropy=packet.entropy, nack_psn=packet.psn)
        )
        trimmed = reason in (Reason.TRIMMED, Reason.TRIMMED_LASTHOP)
        return nack.but(udp={"length": packet.udp.length}) if trimmed else nack

    async def finish(self, packets: Iterable[Packet] = ()) -> list[Packet]:
        """Let these and all further packets arrive and acknowledge them. Returns them all."""
        every = [*packets, *await self.exchange()]
        batch = every
        while True:
            batch = await self.exchange(*self.take(batch)[-1:], self.ack())
            if not batch:
                return every
            assert batch[-1].bth.ar, "the NIC went idle without asking for a SACK (7.5.2)"
            every += batch

    def _answer(self, packet: Packet, psn: int, body: Sack | Nack) -> Packet:
        body = replace(body, spdcid=self.qp.qp_num & 0xFFFF, dpdcid=self.number & 0xFFFF)
        return self._packet(_OPCODES[type(body)], psn, body, rtx=packet.bth.rtx)

    # The NIC as responder.

    def write(self, region: Region, offset: int, length: int, *, consume: bool = True) -> list[Packet]:
        """The packets of the next message, of random bytes. None has AR."""
        header = Write(0, self._messages + 1, region.address + offset, region.key, length)
        parts = segments(header, self._random.randbytes(length), self.settings.path_mtu)
        packets = [self._packet(opcode, self.next_psn + n, *rest) for n, (opcode, *rest) in enumerate(parts)]
        if consume:
            self._messages += 1
            self.next_psn = (self.next_psn + len(packets)) % PSNS
        return packets

    async def place(self, packets: list[Packet], *, behind: Packet | bytes | None = None) -> None:
        """These must reach memory and complete all messages so far, also right `behind` a bad frame."""
        self._bench.expect_placed(packets)
        replies = await self.exchange(*([behind] if behind else []), *packets)
        assert acks(replies)[-1] == ((self.next_psn - 1) % PSNS, Syndrome.ACK)
        assert bodies(replies, Ack)[-1].msn == self._messages
        self._bench.memory.check()
