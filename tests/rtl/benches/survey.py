"""Shows which EVs a QP uses, on a fabric where some are dead or congested."""

from tests.rtl.benches.headers import CE

TIMEOUT = 7
OVERDUE_NS = 1024 * 2**TIMEOUT + 20_000
PERIOD_NS = 1_000_000


async def connect(bench, **settings):
    defaults = {
        "ports": 2,
        "paths": 2,
        "timeout": TIMEOUT,
        "probe_period_ns": PERIOD_NS,
        "reorder_ns": 20_000,
    }
    return await bench.connect(**defaults | settings)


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


async def turns(peer, count, congested=()):
    """The EVs of so many packets. Each is SACKed before the next, with a mark if its EV is `congested`."""
    evs = []
    for _ in range(count):
        peer.post(0)
        (packet,) = await peer.exchange()
        evs.append(peer.ev(packet))
        arrival = packet.but(first={"ecn": CE}) if evs[-1] in congested else packet
        assert await peer.exchange(*peer.take([arrival]), peer.ack()) == []
    return evs
