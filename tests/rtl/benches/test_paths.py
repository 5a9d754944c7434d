"""Which paths the requester uses after a loss."""

from mrc_host.verbs import Status
from tests.rtl.benches.cases import case, run_each
from tests.rtl.benches.codec import Reason

TIMEOUT = 7
OVERDUE_NS = 1024 * 2**TIMEOUT + 20_000
HOLD_NS = 1_000_000


async def connect(bench, **settings):
    return await bench.connect(timeout=TIMEOUT, path_hold_ns=HOLD_NS, reorder_ns=20_000, **settings)


async def survey(peer, dead=(), packets=8):
    """Deliver some short messages while `dead` EVs lose all. Returns the EVs of their first transmissions."""
    for _ in range(packets):
        peer.post(1)
    batch = await peer.exchange()
    used, missing = set(map(peer.ev, batch)), {packet.psn for packet in batch}
    while missing:
        alive = [packet for packet in batch if peer.ev(packet) not in dead]
        missing -= {packet.psn for packet in alive}
        batch = await peer.exchange(*peer.take(alive), peer.ack()) if alive else await peer.wait(OVERDUE_NS)
    return used


@case()
async def a_lossy_path_is_left_out_and_comes_back(bench):
    peer = await connect(bench, ports=2, paths=2)
    every, bad = await survey(peer), (1, 0)
    assert await survey(peer, dead={bad}) == every
    assert await survey(peer) == every - {bad}
    await peer.wait(HOLD_NS)
    assert await survey(peer) == every
    assert (await bench.context.counters())["paths_left_out"] == 1
    assert await bench.completions() == peer.successes()


@case()
async def a_path_that_loses_again_at_once_is_left_out_for_longer(bench):
    peer, bad = await connect(bench, ports=2, paths=2), (0, 1)
    for _ in range(2):
        assert bad in await survey(peer, dead={bad})
        await peer.wait(HOLD_NS)
    assert bad not in await survey(peer)
    await peer.wait(HOLD_NS)
    assert bad in await survey(peer)


@case()
async def a_plane_that_fails_far_away_is_left_out_even_by_resends(bench):
    peer, plane = await connect(bench, ports=2, paths=2), {(0, 0), (0, 1)}
    await survey(peer)
    await survey(peer, dead=plane)
    assert {packet.port for packet in bench.sent if packet.bth.rtx} == {1}
    assert await survey(peer) == {(1, 0), (1, 1)}
    assert await bench.completions() == peer.successes()


@case()
async def the_last_usable_path_stays(bench):
    for ports, paths in [(1, 1), (2, 2)]:
        peer = await connect(bench, ports=ports, paths=paths)
        peer.post(1)
        lost = await peer.exchange() + await peer.wait(6 * OVERDUE_NS - 100_000)
        assert len(lost) == 7
        assert len(set(map(peer.ev, lost))) == ports * paths
        await peer.finish(lost[-1:])
        assert await survey(peer)
        assert await bench.completions() == peer.successes()


@case()
async def with_every_link_down_a_qp_fails_and_does_not_hang(bench):
    peer = await connect(bench, linear_retries=2, exponential_retries=0)
    bench.set_ports(down=range(bench.config.ports), full=range(bench.config.ports))
    peer.post(1)
    await peer.wait(4 * OVERDUE_NS)
    assert await bench.completions() == peer.ending(Status.RETRIES_EXCEEDED)


@case()
async def a_resend_gives_up_on_a_port_that_stays_full(bench):
    patience = 2 * bench.config.ports * bench.config.mtu // bench.config.beat_bytes
    peer = await bench.connect(ports=2)
    peer.post(4 * 256)
    sent = await peer.exchange()
    proof = next(packet for packet in sent if packet.port == 0)
    trimmed = next(packet for packet in sent if packet.port == 1)
    await peer.exchange(*peer.take([proof]))
    bench.set_ports(full={0})
    bench.send(peer.nack(trimmed, Reason.TRIMMED_LASTHOP))
    await bench.cycles(patience + 300)
    assert [(packet.psn, packet.port) for packet in peer.collect()] == [(trimmed.psn, 1)]


test_paths = run_each(__name__)
