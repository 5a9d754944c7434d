"""Bad frames: each is counted once, under its reason, gets no answer and touches no memory."""

from collections import Counter

from tests.rtl.benches.cases import FPGA, case, run_each
from tests.rtl.benches.codec import ICRC_BYTES, Framing
from tests.rtl.benches.headers import Reason, Syndrome, Write
from tests.rtl.benches.peer import DSCP, acks, asking

# What becomes of a frame with one wrong bit, by the number of bits in each run of fields.
FLIPS = [
    *[(48, "not_ours"), (48, None), (16, "not_mrc")],  # Ethernet
    *[(4, "malformed"), (28, None), (16, "malformed")],  # outer IPv6
    *[(6, "not_mrc"), (1, "unsupported"), (1, "not_mrc"), (8 + 256, None)],  # one bit turns 41 into an SRH
    *[(4, "malformed"), (28, None), (16, "malformed"), (8, "not_mrc"), (8, None)],  # inner IPv6
    *[(128, "bad_icrc"), (128, "not_ours")],  # its addresses
    *[(16, "bad_icrc"), (16, "not_mrc"), (16, "malformed"), (16, None)],  # UDP
    *[(32, "bad_icrc"), (8, None), (56, "bad_icrc")],  # BTH
    (8 * (Write.size() + 4 + ICRC_BYTES), "bad_icrc"),
]


class Target:
    """A QP that is sent bad frames, and after each lot a good message."""

    async def open(self, bench):
        self.bench, self.peer, self.region = (
            bench,
            await bench.connect(recv_cq=bench.context.create_cq(256)),
            bench.region(bench.config.mtu + 600),
        )
        self._counted = Counter()
        return self

    def packet(self, length=3):
        """The next that the QP expects."""
        (packet,) = self.peer.write(self.region, 300, length, consume=False)
        return packet.but(bth={"ar": 1})

    async def drops(self, reason, *frames):
        assert await self.peer.exchange(*frames[:-1]) == []
        self._counted[reason] += len(frames)
        # An immediate draws no SACK, whose counts the checker would hold against the dropped frames.
        self.peer.qp.post_recv(0)
        await self.peer.place(self.peer.write(self.region, 1, 30, immediate=0), behind=frames[-1])
        assert await self.bench.drops() == dict(self._counted)


def resealed(packet, size):
    """Cut or stretched to `size` bytes, with lengths and an iCRC that agree."""
    after_bth = bytes(packet)[:-ICRC_BYTES].ljust(size, b"\0")[packet.shortest_trim : size - ICRC_BYTES]
    return packet.stating(size).sealed(after_bth)


@case()
async def a_frame_cut_at_any_length(bench):
    target = await Target().open(bench)
    frame = bytes(target.packet(40))
    await target.drops("malformed", *(frame[:size] for size in range(1, len(frame))))
    await target.drops(
        "malformed",
        *(target.packet().trimmed(DSCP.trimmed, n) for n in range(1, target.packet().shortest_trim)),
    )


@case()
async def a_frame_with_any_one_bit_flipped(bench):
    target = await Target().open(bench)
    fates = [fate for count, fate in FLIPS for _ in range(count)]
    assert len(fates) == 8 * len(bytes(target.packet()))

    def flipped(frame, bit):
        return (int.from_bytes(frame) ^ 1 << len(fates) - 1 - bit).to_bytes(len(frame))

    for reason in sorted(set(fates) - {None}):
        frame = bytes(target.packet())
        await target.drops(reason, *(flipped(frame, bit) for bit, fate in enumerate(fates) if fate == reason))

    # The rest may change on the way, so the iCRC must overlook them.
    harmless = [bit for bit, fate in enumerate(fates) if fate is None]
    packets = [target.peer.write(target.region, n, 1)[0] for n in range(len(harmless))]
    bench.expect_placed(packets)
    replies = await target.peer.exchange(*map(flipped, map(bytes, asking(packets)), harmless))
    assert acks(replies)[-1] == (packets[-1].psn, Syndrome.ACK)


@case()
async def a_frame_at_odds_with_its_lengths(bench):
    target = await Target().open(bench)
    peer, shortest = target.peer, len(bytes(target.packet(0)))
    await target.drops("malformed", *(bytes(target.packet()) + bytes(extra) for extra in (1, 4, 64)))
    await target.drops(
        "malformed", *(resealed(target.packet(0), n) for n in range(shortest - Write.size(), shortest))
    )
    await target.drops("malformed", *(resealed(target.packet(4), shortest + extra) for extra in (1, 2, 3)))
    await target.drops("malformed", target.packet(0).but(bth={"pad": 1}))
    peer.post(1)
    sent = await peer.exchange()
    for answer in (*peer.take(sent), peer.ack(), peer.nack(sent[0], Reason.UNEXP_EVENT)):
        await target.drops("malformed", *(resealed(answer, len(bytes(answer)) + extra) for extra in (-4, 4)))
    assert await bench.completions() == []


@case()
async def a_frame_that_is_too_long(bench):
    target = await Target().open(bench)
    for length in (bench.config.mtu + 1, 9000, bench.config.rx_buffer + 8):
        packet = target.packet().but(payload=bench.random.randbytes(length), body={"message_length": length})
        await target.drops("malformed", packet.sized())


@case()
async def other_protocols_and_other_addressees(bench):
    target = await Target().open(bench)
    arp = bytes.fromhex("ffffffffffff 020000000001 0806 0001080006040001") + bytes(38)
    await target.drops("not_mrc", arp)
    for reason, changes in [
        ("malformed", {"ethernet": {"ethertype": 0x0800}}),
        ("not_mrc", {"ethernet": {"ethertype": 0x88A8}}),
        ("not_mrc", {"outer": {"next_header": 58}}),
        ("not_mrc", {"inner": {"next_header": 6}}),
        ("not_mrc", {"udp": {"destination": 4791}}),
        ("not_ours", {"ethernet": {"destination": -1}}),
        ("not_ours", {"ethernet": {"destination": bench.endpoint.macs(0).mac}, "port": 1}),
        ("not_ours", {"inner": {"destination": int(target.peer.address)}}),
        ("unknown_qp", {"bth": {"qp": target.peer.qp.qp_num + 1}}),
        ("unknown_qp", {"bth": {"qp": target.peer.qp.qp_num + bench.config.qps}}),
        ("unknown_qp", {"bth": {"qp": target.peer.qp.qp_num ^ 1 << 23}}),
        ("unknown_qp", {"bth": {"qp": 0}}),
        ("wrong_peer", {"inner": {"source": int(target.peer.address) ^ 1}}),
        ("wrong_peer", {"inner": {"source": int(target.peer.address) ^ 1 << 127}}),
    ]:
        await target.drops(reason, target.packet(200).but(**changes))


@case(profiles=FPGA)
async def a_write_or_an_ack_of_another_partition(bench):
    target, own = await Target().open(bench), bench.endpoint.p_key
    peer, others = target.peer, [0, 0xFFFF, *(own ^ 1 << bit for bit in range(15))]
    await target.drops("wrong_partition", *(target.packet().but(bth={"p_key": key}) for key in others))
    await target.drops("wrong_partition", target.packet().but(bth={"p_key": 1}).trimmed(DSCP.trimmed))
    await peer.place([each.but(bth={"p_key": own & 0x7FFF}) for each in peer.write(target.region, 0, 9)])

    # In MRC's own packets the field is no key (Table 7-11).
    peer.post(1)
    (sent,) = await peer.exchange()
    (resend,) = await peer.exchange(peer.nack(sent, Reason.TRIMMED).but(bth={"p_key": 0}))
    assert len(await peer.exchange(peer.probe(1).but(bth={"p_key": 0xFFFF}))) == 1
    await peer.exchange(peer.take([resend])[0].but(bth={"p_key": 0}))
    await target.drops("wrong_partition", peer.ack().but(bth={"p_key": 0xFFFF}))
    assert await bench.completions() == []


@case(profiles=FPGA, p_key=0x0042)
async def a_limited_member_takes_only_from_full_ones(bench):
    target = await Target().open(bench)
    await target.drops("wrong_partition", target.packet().but(bth={"p_key": 0x0042}))


@case()
async def opcodes_and_headers_that_the_nic_lacks(bench):
    target = await Target().open(bench)
    # Other transports' opcodes, and the responses to reads and atomics. The rest end the QP.
    lacking = [*range(0xC0), *range(0xE0, 0x100), *range(0xCD, 0xD1), 0xD2]
    await target.drops("unsupported", *(target.packet().but(bth={"opcode": each}) for each in lacking))
    await target.drops("unsupported", target.packet().but(bth={"version": 1}))
    await target.drops(
        "unsupported", target.peer.ack().trimmed(DSCP.trimmed), target.peer.probe(1).trimmed(DSCP.trimmed)
    )


@case()
async def feedback_that_is_corrupt_or_from_a_stranger_completes_nothing(bench):
    target = await Target().open(bench)
    target.peer.post(1)
    target.peer.take(await target.peer.exchange())
    ack = target.peer.ack()
    await target.drops("bad_icrc", bytes(ack)[:-ICRC_BYTES] + bytes(ICRC_BYTES))
    await target.drops("wrong_peer", ack.but(inner={"source": 1}))
    assert await bench.completions() == []
    await target.peer.exchange(ack)
    assert await bench.completions() == target.peer.successes()


@case()
async def a_frame_of_any_other_framing_cut_at_any_length(bench):
    target = await Target().open(bench)
    for target.peer.framing in (Framing.IPV6, Framing.LONG_SRH):
        frame = bytes(target.packet())
        await target.drops("malformed", *(frame[:size] for size in range(1, len(frame), 3)))


@case(profiles=FPGA)
async def a_routing_header_that_mrc_does_not_have(bench):
    target = await Target().open(bench)
    target.peer.framing = Framing.SRH
    for reason, changes in [
        ("unsupported", {"srh": {"routing_type": 3}}),
        ("unsupported", {"srh": {"length": 6, "last_entry": 2}, "segments": (1, 2, 3)}),
        ("not_mrc", {"srh": {"next_header": 43}}),
    ]:
        await target.drops(reason, target.packet().but(**changes).sized())


@case(profiles=FPGA, ipv4=True)
async def an_ipv4_header_that_is_wrong_or_not_plain(bench):
    target = await Target().open(bench)
    await target.drops("malformed", target.packet().but(inner={"checksum": 0x1234}))
    frame = bytes(target.packet())
    await target.drops("malformed", frame + bytes(4), *(frame[:size] for size in range(1, len(frame))))
    for reason, changes in [
        ("malformed", {"version": 6}),
        ("unsupported", {"words": 6}),
        ("unsupported", {"flags": 1}),
        ("unsupported", {"fragment_offset": 1}),
        ("not_mrc", {"next_header": 6}),
        ("not_ours", {"destination": 1}),
        ("wrong_peer", {"source": 1}),
    ]:
        await target.drops(reason, target.packet().but(inner=changes))
    # The iCRC covers the identification, but not what a router changes.
    packet = target.packet()
    forged = bytes(packet.but(inner={"identification": 1}))[:-ICRC_BYTES] + bytes(packet)[-ICRC_BYTES:]
    await target.drops("bad_icrc", forged)
    target.peer.framing = Framing.IPV6  # with the same numbers for addresses
    stranger, target.peer.framing = target.packet(), Framing.IPV4
    await target.drops("not_ours", stranger)


test_drops = run_each(__name__)
