"""Both halves at once, on a fabric that loses, trims, repeats and delays whatever it likes."""

from mrc_host.verbs import Status
from tests.rtl.benches.cases import case, run_each
from tests.rtl.benches.headers import PSNS, Ack, Reason, Write

TIMEOUT = 6
MESSAGES = 12


class Conversation:
    """The peer acknowledges what reaches it, and resends its own packets until the NIC has ACKed them."""

    def __init__(self, bench, peer):
        self.peer, self._random = peer, bench.random
        region = bench.region(1024 * MESSAGES, offset=self._random.randrange(4096))
        self._unacked = []
        for n in range(MESSAGES):
            peer.post(self._random.choice([0, 1, 256, 700, 1500]), offset=self._random.randrange(9000))
            self._unacked += peer.write(region, 1024 * n, self._random.choice([0, 3, 600]))
        bench.expect_placed(self._unacked)
        self._delayed = []

    @property
    def is_writing(self):
        return bool(self._unacked)

    def step(self):
        """The frames that reach the NIC next."""
        peer, random = self.peer, self._random
        for packet in peer.collect():
            if isinstance(packet.body, Write) and random.random() < 0.1:
                self._delay(peer.nack(packet, Reason.TRIMMED))
            else:
                self._delay(packet)
        for packet in self._unacked[:6]:
            if random.random() < 0.2:
                self._delay(packet)

        random.shuffle(self._delayed)
        due = (len(self._delayed) + 1) // 2
        arriving, self._delayed = self._delayed[:due], self._delayed[due:]
        for packet in arriving:
            if packet.bth.qp != peer.number:
                yield packet
            elif isinstance(packet.body, Write):
                self._delay(*peer.take([packet]))
                self._delay(peer.ack())
            elif isinstance(packet.body, Ack) and packet.psn in (
                psns := [each.psn for each in self._unacked]
            ):
                del self._unacked[: psns.index(packet.psn) + 1]

    def _delay(self, packet):
        self._delayed += [packet] * self._random.choices([0, 1, 2], [15, 80, 5])[0]


@case(deadline_cycles=150_000)
async def every_byte_gets_through_in_both_directions(bench):
    settings = {"timeout": TIMEOUT, "reorder_ns": 4000, "exponential_retries": 25}
    peers = [
        await bench.connect(sq_psn=PSNS - 9, rq_psn=PSNS - 9, window_bytes=window, **settings)
        for window in (600, 2500, 100_000)
    ]
    conversations = [Conversation(bench, peer) for peer in peers]
    await bench.context.flush()
    completions = []
    while len(completions) < MESSAGES * len(peers) or any(each.is_writing for each in conversations):
        for conversation in conversations:
            bench.send(*conversation.step())
        if bench.random.random() < 0.3:
            bench.set_ports()
            await bench.sleep(1024 << TIMEOUT - 1)
        else:
            bench.set_ports(full=bench.random.sample(range(bench.config.ports), bench.config.ports // 2))
            await bench.cycles(bench.random.randrange(1, 60))
        completions += await bench.completions()
        assert all(status == Status.SUCCESS for _, status in completions)
    for peer in peers:
        assert [each for each in completions if each in peer.successes()] == peer.successes()
        assert len({packet.psn for packet in peer.arrived}) == (await peer.qp.query()).packets


test_chaos = run_each(__name__)
