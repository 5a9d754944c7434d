"""Both halves at once, on a fabric that loses, trims, marks, repeats and delays whatever it likes."""

from dataclasses import replace

from mrc_host.addressing import EvFormat
from mrc_host.congestion import Nscc
from mrc_host.verbs import Selection, Status
from tests.rtl.benches.cases import EVERY, case, run_each
from tests.rtl.benches.codec import Framing
from tests.rtl.benches.headers import (
    CE,
    PSNS,
    Ack,
    Mark,
    Operation,
    Probe,
    Reason,
    Request,
    Tseth,
    Write,
)
from tests.rtl.benches.peer import DSCP

TIMEOUT = 6
MESSAGES = 12
NSCC = replace(Nscc.for_path(rate_bps=10**9, base_rtt=20_000, mtu=256), backoff=2000)
COMMON = {"sq_psn": PSNS - 9, "rq_psn": PSNS - 9, "timeout": TIMEOUT, "exponential_retries": 25}
COMMON |= {"reorder_ns": 4000, "probe_period_ns": 10_000, "tail_probes": 2, "scout_every": 3}
QPS = [
    {"window_bytes": 600, "selection": Selection.OBLIVIOUS, "format": EvFormat.ECMP, "ev_min_active": 0},
    {"congestion": NSCC, "selection": Selection.REPS, "timestamps": True, "service_time": True, "srh": True},
    {"window_bytes": 100_000, "selection": Selection.SKIP, "dynamic_mpr": True, "tail_probes": 0},
]


class Conversation:
    """The peer acknowledges what reaches it, and resends its own packets until the NIC has ACKed them."""

    def __init__(self, bench, peer):
        self.peer, self._random = peer, bench.random
        self.immediates, self._unacked, self._delayed = [], [], []
        random, region = bench.random, bench.region(1024 * MESSAGES, offset=bench.random.randrange(4096))
        for n in range(MESSAGES):
            length, offset = random.choice([0, 1, 256, 700, 1500]), random.randrange(9000)
            peer.post(length, offset=offset, immediate=random.choice([None, n]))
            peer.framing = random.choice([each for each in Framing if each is not Framing.IPV4])
            extras = {"immediate": random.choice([None, n]), "tseth": random.choice([None, Tseth(n)])}
            self._unacked += peer.write(region, 1024 * n, random.choice([0, 3, 600]), **extras)
            self.immediates += [n] * (extras["immediate"] is not None)
        peer.qp.post_recv(*self.immediates)
        bench.expect_placed(self._unacked)

    @property
    def is_writing(self):
        return bool(self._unacked)

    def step(self):
        """The frames that reach the NIC next."""
        peer, random = self.peer, self._random
        for packet in peer.collect() + peer.probes():
            if isinstance(packet.body, Write) and random.random() < 0.1:
                self._delay(True, peer.nack(packet, random.choice([Reason.TRIMMED, Reason.TRIMMED_LASTHOP])))
            else:
                self._delay(False, packet.but(first={"ecn": CE}) if random.random() < 0.2 else packet)
        for packet in self._unacked[:6]:
            if random.random() < 0.2:
                self._delay(True, packet.trimmed(DSCP.trimmed) if random.random() < 0.1 else packet)
        if random.random() < 0.05:
            up = [port for port in range(peer.route.ports) if random.random() < 0.8]
            self._delay(True, peer.request(Operation.PORT_STATUS, 0, up=up), peer.probe(0))

        random.shuffle(self._delayed)
        due = (len(self._delayed) + 1) // 2
        arriving, self._delayed = self._delayed[:due], self._delayed[due:]
        for to_nic, packet in arriving:
            if to_nic:
                yield packet
            else:
                self._delay(True, *self._answers(packet))

    def _answers(self, packet):
        peer, random = self.peer, self._random
        peer.mpr = random.randrange(1, 5)
        match packet.body:
            case Write():
                (sack,) = peer.take([packet])
                return [
                    sack.but(body={"m": Mark.ALWAYS_SKIP}) if random.random() < 0.03 else sack,
                    peer.ack(),
                ]
            case Probe():
                return [*peer.answer([packet]), *[peer.ack()] * packet.bth.ar]
            case Request():
                return [peer.respond(packet)]
            case Ack() if packet.psn in (psns := [each.psn for each in self._unacked]):
                del self._unacked[: psns.index(packet.psn) + 1]
        return []

    def _delay(self, to_nic, *packets):
        for packet in packets:
            self._delayed += [(to_nic, packet)] * self._random.choices([0, 1, 2], [15, 80, 5])[0]


@case(profiles=EVERY, deadline_cycles=150_000, announce_period_ns=30_000)
async def every_byte_gets_through_in_both_directions(bench):
    peers = [await bench.connect(**COMMON | own) for own in QPS]
    conversations, ports = [Conversation(bench, peer) for peer in peers], range(bench.config.ports)
    await bench.context.flush()
    sends, receives = [], []
    while len(sends) < MESSAGES * len(peers) or any(each.is_writing for each in conversations):
        for conversation in conversations:
            bench.send(*conversation.step())
        down = bench.random.sample(ports, bench.random.random() < 0.05)
        if bench.random.random() < 0.3:
            bench.set_ports(down=down)
            await bench.sleep(1024 << TIMEOUT - 1)
        else:
            bench.set_ports(full=bench.random.sample(ports, len(ports) // 2), down=down)
            await bench.cycles(bench.random.randrange(1, 60))
        for each in await bench.cq.poll():
            assert each.status == Status.SUCCESS
            (receives if each.receive else sends).append(each)
    bench.set_ports()
    for peer, conversation in zip(peers, conversations, strict=True):
        qp = peer.qp.qp_num
        assert [(each.wr_id, each.status) for each in sends if each.qp_num == qp] == peer.successes()
        taken = [(each.wr_id, each.immediate) for each in receives if each.qp_num == qp]
        assert taken == [(n, n) for n in conversation.immediates]
        assert len({packet.psn for packet in peer.arrived}) == (await peer.qp.query()).packets


test_chaos = run_each(__name__)
