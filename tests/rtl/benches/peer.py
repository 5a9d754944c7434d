"""The far end of one QP. It does only what a case tells it, but checks every packet that the NIC sends."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address
from typing import TYPE_CHECKING, Any

from mrc_host.addressing import CodePoints, EvFormat, ExplicitEvs
from mrc_host.congestion import FixedWindow
from mrc_host.verbs import CompletionQueue, QpAttributes, Status, WriteRequest
from tests.rtl.benches.codec import OPCODES, UDP, Framing, Packet
from tests.rtl.benches.headers import (
    ECT,
    ENDPOINT_QP,
    PSNS,
    Ack,
    Bth,
    Ethernet,
    Ip,
    Nack,
    Op,
    Operation,
    Probe,
    Reason,
    Request,
    Response,
    Sack,
    Syndrome,
    Tseth,
    Udp,
    Write,
)
from tests.rtl.benches.memory import Region
from tests.rtl.benches.model import ResponderModel
from tests.rtl.benches.routes import Ev, Route

if TYPE_CHECKING:
    from tests.rtl.benches.bench import Bench

# None of these is a default, so that a NIC that ignores its settings fails.
DSCP = CodePoints(
    no_trim=1,
    trimmable=18,
    retransmit=20,
    trimmed=45,
    trimmed_last_hop=47,
    control=56,
    lossless=29,
    urgent=33,
)
NEVER = 20
"""A timeout of a second, which no case waits for."""

_QUIET = {"timeout": NEVER, "tail_probes": 0, "scout_every": 0, "probe_period_ns": 2_000_000}
"""The NIC does nothing unasked, unless a case wants it to."""
_OF_THE_ROUTE = ("ports", "paths", "format", "srh", "explicit", "segment")
_TRIMS = (Reason.TRIMMED, Reason.TRIMMED_LASTHOP)


def segments(header: Write, data: bytes, mtu: int, immediate: int | None) -> list[tuple[Op, Write, dict]]:
    """The packets of a message (6.2.2.2), each with the other fields of its `Packet`."""
    starts = range(0, len(data) or 1, mtu)
    last, only = (Op.LAST, Op.ONLY) if immediate is None else (Op.LAST_IMMEDIATE, Op.ONLY_IMMEDIATE)
    opcodes = [Op.FIRST, *[Op.MIDDLE] * (len(starts) - 2), last] if len(starts) > 1 else [only]
    return [
        (
            opcode,
            replace(header, address=(header.address + at) % (1 << 64)),
            {"payload": data[at : at + mtu], "immediate": immediate if at == starts[-1] else None},
        )
        for opcode, at in zip(opcodes, starts, strict=True)
    ]


def bodies(packets: Iterable[Packet], kind: type) -> list[Any]:
    return [packet.body for packet in packets if isinstance(packet.body, kind)]


def acks(packets: Iterable[Packet]) -> list[tuple[int, int]]:
    """The PSN and the syndrome of each transport ACK or NAK."""
    return [(packet.psn, packet.body.syndrome) for packet in packets if isinstance(packet.body, Ack)]


def port_mask(ports: Iterable[int]) -> int:
    """The NIC's first port is number 1 (Table 7-21)."""
    return sum(2 << port for port in ports)


def asking(packets: list[Packet]) -> list[Packet]:
    """So that they draw an ACK: with AR on the last (7.5.2), unless that has an immediate."""
    last = packets[-1]
    return [*packets[:-1], last.but(bth={"ar": 1}) if last.immediate is None else last]


class Peer:
    """`settings` are those of `Route` and of `QpAttributes`. First PSNs are random unless they are given.

    With `profile`, the EVs go through an EV profile that has those options. Without `connect`, the QP stays
    in RESET.
    """

    def __init__(
        self,
        bench: "Bench",
        number: int,
        *,
        address: IPv6Address | IPv4Address | None = None,
        cq: CompletionQueue | None = None,
        recv_cq: CompletionQueue | None = None,
        max_send_wr: int = 64,
        window_bytes: int = 256 * 1024,
        profile: dict[str, Any] | None = None,
        connect: bool = True,
        **settings: Any,
    ) -> None:
        self._bench, self._random = bench, bench.random
        self.number = number
        ipv4 = bench.endpoint.address.version == 4
        self.address = (
            address or (IPv4Address("10.0.0.0") if ipv4 else IPv6Address("fd77:a:b:c:d:e::")) + number
        )
        self.framing = Framing.IPV4 if ipv4 else Framing.SRV6
        """Of what this peer sends. A case may change it at any time."""

        options = {"ports": bench.config.ports, "format": EvFormat.ECMP if ipv4 else EvFormat.SRV6}
        options |= {name: settings.pop(name) for name in _OF_THE_ROUTE if name in settings}
        self.route = Route(self.address, self._random, **options)
        self.ev = self.route.ev
        evs = self.route.evs
        if profile is not None or isinstance(evs, ExplicitEvs):
            self.profile = evs = bench.context.controller.create_ev_profile(evs, **profile or {})

        defaults = {"sq_psn": self._random.randrange(PSNS), "rq_psn": self._random.randrange(PSNS)}
        defaults |= {"path_mtu": 256, "congestion": FixedWindow(window_bytes), **_QUIET}
        self.settings = QpAttributes(dest_qp_num=number, **{"evs": evs} | defaults | settings)
        self.qp = bench.pd.create_qp(cq or bench.cq, recv_cq, max_send_wr=max_send_wr)
        if connect:
            self.qp.connect(self.settings)
        self._inbox: list[Packet] = []
        self._probes: list[Packet] = []

        self.first_psn = self.settings.sq_psn
        self.arrived: list[Packet] = []
        """The NIC's packets that the case has let through."""
        self._requests: list[int] = []
        self._batch: list[WriteRequest] | None = None
        self._posted: dict[int, tuple[Op, Write, dict]] = {}
        self._immediates_posted = 0
        self.first_transmissions = 0
        self.responder = ResponderModel(self.first_psn, sack_threshold=-1)
        self.mpr = self.settings.peer_mpr if self.settings.dynamic_mpr else 0
        """What its SACKs say."""

        self.next_psn = self.settings.rq_psn
        """Of the next packet that `write` makes."""
        self._messages = self._immediates_written = 0

    # The wire.

    def collect(self) -> list[Packet]:
        """What the NIC has sent to this peer since the last call, but for reliability probes."""
        packets, self._inbox = self._inbox, []
        return packets

    def probes(self) -> list[Packet]:
        """And those."""
        packets, self._probes = self._probes, []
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

    def accept(self, packet: Packet) -> None:
        """Of all its bits, only those that the specification leaves open are taken on trust."""
        endpoint = self._bench.endpoint
        expected = Packet(
            Ethernet(*reversed(endpoint.macs(packet.port))),
            None,
            Ip(
                dscp=DSCP.control,
                next_header=UDP,
                source=int(endpoint.address),
                destination=int(self.address),
            ),
            Udp(destination=endpoint.udp_port),
            Bth(packet.bth.opcode, p_key=endpoint.p_key, qp=self.number, psn=packet.psn),
            packet.body,
        )
        expected = (self._as_data if isinstance(packet.body, Write) else self._as_control)(packet, expected)
        on_ev = endpoint.respond_on_evs and self.qp.attributes is not None
        if isinstance(packet.body, Response) and not on_ev:
            port, label = divmod(packet.entropy, 1 << 16)
            expected = expected.but(port=packet.port, udp={"source": port}, inner={"flow_label": label})
            expected = expected.framed(Framing.IPV4 if self.address.version == 4 else Framing.IPV6)
        else:
            expected = self.route.send_on(self.ev(packet), expected)
        if isinstance(packet.body, Nack) and packet.body.reason in _TRIMS:
            expected = expected.but(udp={"length": packet.udp.length})  # 7.5.5.2
        assert packet == expected
        (self._probes if isinstance(packet.body, Probe) else self._inbox).append(packet)

    def _as_data(self, packet: Packet, expected: Packet) -> Packet:
        bth, stamped = packet.bth, self.settings.timestamps
        age = (self.first_psn + self.first_transmissions - bth.psn) % PSNS
        assert (0 < age <= self.first_transmissions) if bth.rtx else age == 0
        self.first_transmissions += not bth.rtx
        opcode, body, rest = self._posted[bth.psn]
        dscp = DSCP.retransmit if bth.rtx else DSCP.trimmable
        return expected.but(
            inner={"dscp": dscp if self.settings.trim_nack_dest else DSCP.no_trim, "ecn": ECT},
            bth={"opcode": opcode, "ar": bth.ar, "rtx": bth.rtx, "ts": int(stamped)},
            body=body,
            tseth=Tseth(packet.timestamp) if stamped else None,
            **rest,
        )

    def _as_control(self, packet: Packet, expected: Packet) -> Packet:
        bth, body = packet.bth, packet.body
        nic, own = self.qp.qp_num & 0xFFFF, self.number & 0xFFFF
        if isinstance(body, Probe | Request):
            expected = expected.but(tseth=Tseth(packet.timestamp))
            if packet.inner.dscp != DSCP.control:
                expected = expected.but(inner={"dscp": DSCP.no_trim, "ecn": ECT})
        match body:
            case Sack():
                mpr = self.qp.attributes.mpr if self.settings.dynamic_mpr else 0  # 7.5.4
                fixed = {"spdcid": own, "dpdcid": nic, "mpr": mpr, "restore_cwnd": 0}
                fixed["rcv_cwnd_pen"] = min(body.rcv_cwnd_pen, 64 * self.settings.flow_control)
                return expected.but(bth={"rtx": bth.rtx, "psn": 0 if body.pr else body.cack_psn}, body=fixed)
            case Nack():
                fixed = {"spdcid": own, "dpdcid": nic}
                return expected.but(bth={"rtx": bth.rtx, "psn": body.nack_psn}, body=fixed)
            case Probe():
                body = Probe(probe_id=body.probe_id, spdcid=nic, dpdcid=own)
                return expected.but(bth={"ar": bth.ar, "rtx": bth.rtx, "psn": 0}, body=body)
            case Request():
                mask = body.port_status_mask if body.op == Operation.PORT_STATUS else 0
                body = Request(op=body.op, port_status_mask=mask)
            case Response():
                body = Response(op=body.op, tx_timestamp=body.tx_timestamp)
            case Ack():
                return expected
        return expected.but(bth={"qp": ENDPOINT_QP, "psn": bth.psn & 0xFFFF}, body=body)

    def _packet(self, opcode: Op, psn: int, body: Any, *, rtx: int = 0, **rest: Any) -> Packet:
        """On a random port, with random entropy."""
        endpoint, random = self._bench.endpoint, self._random
        ip = Ip(
            **{"dscp": DSCP.trimmable, "ecn": ECT}
            if isinstance(body, Write | Probe)
            else {"dscp": DSCP.control},
            flow_label=random.getrandbits(20),
            next_header=UDP,
            hop_limit=61,
            source=int(self.address),
            destination=int(endpoint.address),
        )
        qp = ENDPOINT_QP if isinstance(body, Request | Response) else self.qp.qp_num
        stamped = isinstance(body, Write) and rest.get("tseth") is not None
        packet = Packet(
            Ethernet(endpoint.mac, endpoint.gateway_mac),
            None,
            ip,
            Udp(random.getrandbits(16), endpoint.udp_port),
            Bth(opcode, p_key=endpoint.p_key | 0x8000, qp=qp, rtx=rtx, ts=int(stamped), psn=psn % PSNS),
            body,
            port=random.randrange(self.route.ports),
            **rest,
        )
        spent = int(IPv6Address("fcbb:bb00:e01::"))
        return packet.framed(self.framing, spent, (random.getrandbits(128), random.getrandbits(128)))

    def mirroring(self, ev: Ev, packet: Packet) -> Packet:
        """A packet of this peer, moved to the path that is the NIC's `ev` the other way round."""
        port, label = self.route.entropy(ev)
        return packet.but(port=ev[0], udp={"source": port}, inner={"flow_label": label})

    # The NIC as requester.

    def post(self, length: int, *, offset: int = 0, immediate: int | None = None, **changes: Any) -> int:
        """Have the NIC write that many bytes from `offset` in the bench's source. Returns the `wr_id`."""
        source, wr_id = self._bench.source, self.number << 16 | len(self._requests)
        # Just below a multiple of 2^32, so that later packets carry into the upper half.
        address = (self._random.getrandbits(31) + 1 << 32) - self._random.randrange(300)
        self._immediates_posted += immediate is not None
        rqmsn = 0 if immediate is None else self._immediates_posted
        header = Write(rqmsn, len(self._requests) + 1, address, self._random.getrandbits(32), length)
        request = WriteRequest(
            wr_id=wr_id,
            address=source.address + offset,
            length=length,
            lkey=source.key,
            remote_address=address,
            rkey=header.rkey,
            immediate=immediate,
        )
        if self._batch is None:
            self.qp.post_send(replace(request, **changes))
        else:
            self._batch.append(replace(request, **changes))
        self._requests.append(wr_id)
        data = self._bench.memory.read_memory(request.address, length)
        for segment in segments(header, data, self.settings.path_mtu, immediate):
            self._posted[(self.first_psn + len(self._posted)) % PSNS] = segment
        return wr_id

    @contextmanager
    def one_doorbell(self) -> Iterator[None]:
        """What is posted meanwhile reaches the NIC together."""
        self._batch = batch = []
        yield
        self._batch = None
        self.qp.post_send(*batch)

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
            sacks.append(self._answer(packet, sack.cack_psn, replace(sack, mpr=self.mpr)))
        return sacks

    def answer(self, probes: Iterable[Packet]) -> list[Packet]:
        """Likewise for reliability probes. The PSN of such a SACK is reserved, so it is random."""
        return [
            self._answer(
                probe, self._random.randrange(PSNS), replace(self.responder.probe(probe), mpr=self.mpr)
            )
            for probe in probes
        ]

    def ack(self, psn: int | None = None, syndrome: int = Syndrome.ACK) -> Packet:
        """By default, of all that has arrived in order."""
        psn = self.responder.cack if psn is None else psn
        return self._packet(Op.ACK, psn, Ack(syndrome, self.responder.msn))

    def nack(self, packet: Packet, reason: Reason) -> Packet:
        body = Nack(reason=reason, entropy=packet.entropy, nack_psn=packet.psn, tx_timestamp=packet.timestamp)
        nack = self._answer(packet, packet.psn, body)
        return nack.but(udp={"length": packet.udp.length}) if reason in _TRIMS else nack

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
        return self._packet(OPCODES[type(body)], psn, body, rtx=packet.bth.rtx)

    # The NIC as responder.

    def write(
        self,
        region: Region,
        offset: int,
        length: int,
        *,
        immediate: int | None = None,
        tseth: Tseth | None = None,
        consume: bool = True,
    ) -> list[Packet]:
        """The packets of the next message, of random bytes. None has AR."""
        # Without an immediate, the RQMSN is undefined (Table 6-9).
        rqmsn = self._random.getrandbits(16) if immediate is None else self._immediates_written + 1
        header = Write(rqmsn, self._messages + 1, region.address + offset, region.key, length)
        parts = segments(header, self._random.randbytes(length), self.settings.path_mtu, immediate)
        packets = [
            self._packet(opcode, self.next_psn + n, body, tseth=tseth, **rest)
            for n, (opcode, body, rest) in enumerate(parts)
        ]
        if consume:
            self._messages += 1
            self._immediates_written += immediate is not None
            self.next_psn = (self.next_psn + len(packets)) % PSNS
        return packets

    def probe(self, probe_id: int, tseth: Tseth | None = None) -> Packet:
        body = Probe(probe_id=probe_id, spdcid=self.number & 0xFFFF, dpdcid=self.qp.qp_num & 0xFFFF)
        return self._packet(Op.PROBE, self._random.randrange(PSNS), body, tseth=tseth or Tseth(ftype=0))

    async def place(self, packets: list[Packet], *, behind: Packet | bytes | None = None) -> None:
        """These must reach memory and complete all messages so far, also right `behind` a bad frame."""
        self._bench.expect_placed(packets)
        replies = await self.exchange(*([behind] if behind else []), *asking(packets))
        assert acks(replies)[-1] == ((self.next_psn - 1) % PSNS, Syndrome.ACK)
        assert bodies(replies, Ack)[-1].msn == self._messages
        self._bench.memory.check()

    # Endpoint operations.

    def request(
        self, op: int, identifier: int, *, up: Iterable[int] = (), tseth: Tseth | None = None
    ) -> Packet:
        body = Request(op=op, port_status_mask=port_mask(up))
        return self._packet(Op.ENDPOINT_REQUEST, identifier, body, tseth=tseth or Tseth(ftype=0))

    def respond(self, request: Packet) -> Packet:
        body = Response(op=request.body.op, tx_timestamp=request.timestamp)
        return self._packet(Op.ENDPOINT_RESPONSE, request.psn, body).but(port=request.port)
