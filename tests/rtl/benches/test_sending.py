"""The requester on a healthy fabric. `Peer` checks every field of every packet in every case."""

from collections import Counter

from mrc_host.verbs import Selection, Status
from mrc_rtl.config import MTUS
from tests.rtl.benches.cases import BOTH, EVERY, FPGA, JUMBO, LARGE, case, run_each
from tests.rtl.benches.headers import PSNS, Op


@case(profiles=EVERY)
async def short_messages_from_many_alignments(bench):
    peer, beat = await bench.connect(), bench.config.beat_bytes
    lengths = {*range(6), *(each + step for each in (beat, 2 * beat, 256, 512) for step in (-1, 0, 1))}
    for length in sorted(lengths):
        for offset in (0, beat - 1, bench.random.randrange(beat)):
            peer.post(length, offset=offset)
    await peer.finish()
    assert await bench.completions() == peer.successes()


@case(profiles=EVERY)
async def reads_that_cross_or_touch_a_page_boundary(bench):
    peer = await bench.connect(path_mtu=bench.config.mtu)
    for offset, length in [(4095, 1), (4095, 2), (4096, 1), (4093, 300), (0, 4096), (1, 4095), (4095, 4098)]:
        peer.post(length, offset=offset)
    await peer.finish()
    assert await bench.completions() == peer.successes()


@case(profiles=BOTH + JUMBO)
async def every_mtu(bench):
    for mtu in (each for each in MTUS if each <= bench.config.mtu):
        peer = await bench.connect(path_mtu=mtu)
        peer.post(mtu, offset=5)
        peer.post(2 * mtu + 1, offset=3)
        sent = [(packet.bth.opcode, len(packet.payload)) for packet in await peer.finish()]
        assert sent == [(Op.ONLY, mtu), (Op.FIRST, mtu), (Op.MIDDLE, mtu), (Op.LAST, 1)]
        assert await bench.completions() == peer.successes()


@case()
async def a_round_of_packets_uses_every_ev_once(bench):
    ports = bench.config.ports
    for used, paths in [(ports, 3), (ports - 1, 2)]:
        peer = await bench.connect(ports=used, paths=paths)
        peer.post(256 * used * paths)
        sent = await peer.finish()
        assert sorted(map(peer.ev, sent)) == [(port, path) for port in range(used) for path in range(paths)]
        assert len({(packet.port, packet.entropy) for packet in sent}) == len(sent)


@case()
async def a_full_or_dead_port_does_not_block_the_others(bench):
    peer, everyone = await bench.connect(), set(range(bench.config.ports))
    for full, down in [({0}, set()), (set(), {1}), (set(), set())]:
        bench.set_ports(full=full, down=down)
        peer.post(256 * len(everyone))
        assert {packet.port for packet in await peer.finish()} == everyone - full - down
    assert await bench.completions() == peer.successes()


@case()
async def sending_waits_while_every_port_is_full(bench):
    peer = await bench.connect()
    bench.set_ports(full=range(bench.config.ports))
    peer.post(600)
    await bench.cycles(300)
    assert peer.collect() == []
    bench.set_ports(full={0})
    assert len(await peer.finish()) == 3


@case()
async def the_byte_window_stops_sending_and_asks_for_a_sack(bench):
    nominal = 256 + 44 + 40
    peer = await bench.connect(window_bytes=4 * nominal, sack_threshold_bytes=nominal)
    peer.post(12 * 256)
    sent = await peer.exchange()
    assert [packet.bth.ar for packet in sent] == [1, 0, 0, 1]  # a QP's first packet asks too
    more = await peer.exchange(peer.take(sent[:3])[-1])
    # A SACK rounds its count up to 256 bytes, which may let one more packet out.
    assert len(more) in (3, 4)
    assert more[-1].bth.ar
    await peer.finish(sent[3:] + more)
    assert await bench.completions() == peer.successes()


@case(profiles=FPGA)
async def a_window_below_the_sack_threshold_asks_with_every_packet(bench):
    peer = await bench.connect(window_bytes=1000, sack_threshold_bytes=2000)
    peer.post(8 * 256)
    assert [packet.bth.ar for packet in await peer.exchange()] == [1] * 3


@case()
async def the_byte_window_survives_the_wrap_of_rcvd_bytes(bench):
    peer = await bench.connect(window_bytes=4 * 340)
    for count in (1 << 30, 2 << 30, 3 << 30, (1 << 32) - 1024):
        peer.post(1)
        peer.responder.rcvd_bytes = count - 88
        await peer.finish()
    peer.post(16 * 256)
    sent = await peer.exchange()
    for _ in range(8):
        assert len(sent) in (4, 5)
        sent = sent[1:] + await peer.exchange(*peer.take(sent[:1]))
    await peer.finish(sent)
    assert await bench.completions() == peer.successes()


@case()
async def the_psn_window_stops_sending_and_asks_for_a_sack(bench):
    window = min(bench.config.window, 256)
    peer = await bench.connect(sq_psn=PSNS - 70, peer_mpr=2, window_bytes=1 << 20, reorder_ns=2_000_000)
    peer.post((window + 3) * 256)
    sent = await peer.exchange()
    assert [packet.bth.ar for packet in sent] == [1] + [0] * (window - 2) + [1]
    assert await peer.exchange(peer.take(sent[2:])[-1]) == []
    more = await peer.exchange(*peer.take(sent[:1]))
    assert [packet.bth.ar for packet in more] == [1]
    await peer.finish([sent[1], *more])
    assert await bench.completions() == peer.successes()


@case()
async def psns_wrap_within_and_between_messages(bench):
    for first in (PSNS - 1, PSNS - 3):
        peer = await bench.connect(sq_psn=first)
        peer.post(3 * 256)
        peer.post(300)
        assert [packet.psn for packet in await peer.finish()] == [(first + n) % PSNS for n in range(5)]
        assert await bench.completions() == peer.successes()


@case()
async def qps_share_the_wire_fairly(bench):
    peers = [await bench.connect() for _ in range(3)]
    bench.set_ports(full=range(bench.config.ports))
    # More than the transmit buffer holds, because whoever rings first may fill it.
    packets = 24 + bench.config.tx_buffer // 1024
    for peer in peers:
        peer.post(packets * 256)
    await bench.cycles(200)
    bench.set_ports()
    await bench.settle()
    order = [packet.bth.qp for packet in bench.sent]
    until_one_ends = min(len(order) - order[::-1].index(peer.number) for peer in peers)
    shares = Counter(order[:until_one_ends])
    assert all(shares[peer.number] >= packets // 2 for peer in peers), shares
    for peer in peers:
        await peer.finish()
    assert [status for _, status in await bench.completions()] == [Status.SUCCESS] * 3


@case()
async def a_stalled_qp_does_not_hold_up_another(bench):
    stalled, other = await bench.connect(window_bytes=1), await bench.connect()
    stalled.post(4096)
    other.post(1000)
    await other.finish()
    assert await bench.completions() == other.successes()
    assert len(stalled.collect()) == 1


@case(profiles=FPGA)
async def a_timestamp_and_an_immediate_count_in_the_window(bench):
    nominal = 256 + 44 + 4 + 4 + 40
    for window, allowed in [(3 * nominal, 3), (3 * nominal + 1, 4)]:
        peer = await bench.connect(window_bytes=window, timestamps=True, peer_immediates=8)
        for n in range(5):
            peer.post(253, immediate=n)
        assert [packet.nominal_size for packet in await peer.exchange()] == [nominal] * allowed


@case(profiles=LARGE)
async def one_port_may_have_all_the_evs(bench):
    count = bench.config.evs
    peer = await bench.connect(ports=1, paths=count, peer_mpr=2, selection=Selection.REPS)
    peer.post(count * 256)
    assert len(set(map(peer.ev, await peer.finish()))) == count


test_sending = run_each(__name__)
