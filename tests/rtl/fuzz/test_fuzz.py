"""Mutated and random frames write nothing outside a registered region, and good traffic flows after them.

BENCH_SEED draws other frames, MRCLAB_THOROUGH=1 sends 200,000, and `-s` shows the counters.
"""

import os
from ipaddress import ip_address

import pytest

from mrc_host.verbs import Status
from mrc_rtl.config import PROFILES
from mrclab.kernel import Kernel
from tests.rtl.benches.headers import PSNS, Bth, Operation, Syndrome
from tests.rtl.benches.peer import acks, asking
from tests.rtl.fuzz.mutations import Mutator
from tests.rtl.fuzz.rig import Rig
from tests.rtl.fuzz.target import Target, path_settings

SEED = int(os.environ.get("BENCH_SEED", "1"))
BARRAGES = 34 if os.environ.get("MRCLAB_THOROUGH") else 2
SPOILED_FRAMES = 1500
"""In each barrage, besides the valid frames that keep its QPs going."""
TARGETS = 4
SHARERS = 2
"""Of the targets, those in the peer context of a sibling that gets no spoiled frame."""

DROPS = (
    "not_mrc not_ours malformed bad_icrc unsupported unknown_qp wrong_peer out_of_window no_buffer refused"
)
REACHED = [
    *(f"drop_{reason}" for reason in (*DROPS.split(), "bad_feedback")),
    *("packets_placed", "duplicates", "trimmed_received", "port_updates_received", "evs_assumed_bad"),
]


class Campaign:
    """The targets may write one region. Around it are others whose keys the mutations know too."""

    def __init__(self, rig):
        self.rig, self.random = rig, rig.random
        size = 4 * rig.config.mtu + 77
        self.open = rig.region(size, offset=4093)
        foreign, stale = rig.region(size, pd=rig.context.alloc_pd()), rig.region(size, offset=1)
        rig.do(stale.mr.dereg())
        self.mutator = Mutator(rig.random, rig.config, [self.open] * 3 + [rig.source, foreign, stale])
        address = ip_address("192.0.2.165" if rig.endpoint.address.version == 4 else "2001:db8:a5a5::a5")
        shared = path_settings(rig, shared_window=True) | {"address": address}
        self.sibling = rig.connect(**shared)
        self.targets = [Target(rig, self.open, shared if n < SHARERS else None) for n in range(TARGETS)]
        self.spoiled = self.failures = 0

    def barrage(self):
        goal = self.spoiled + SPOILED_FRAMES
        self._flood()
        while self.spoiled < goal:
            self._volley()
            if self.random.random() < 0.3:  # with its frames still coming in
                self.rig.wait(self.random.randrange(1000))
                self._reopen(self.random.choice(self.targets))
            self.rig.catch_up()
            self.rig.wait(self.random.choice((0, 300, 10_000)))
            self.tend()

    def tend(self):
        """As a driver would. It raises at a completion of what was never posted."""
        rig = self.rig
        rig.do(rig.context.poll_async_events())
        completions = rig.do(rig.cq.poll())
        for target in list(self.targets):
            target.sends -= sum(
                each.qp_num == target.peer.qp.qp_num and not each.receive for each in completions
            )
            if target.has_failed():
                self.failures += 1
                self._reopen(target)

    def check_memory(self):
        memory, region = self.rig.memory, self.open
        memory.expect(region.address, memory.read_memory(region.address, region.size))
        memory.check()

    def _flood(self):
        """Port status updates with any mask, on all ports at once, come faster than they can be answered."""
        peer, ports = self.random.choice(self.targets).peer, range(self.rig.config.ports)
        for n in range(80):
            up = [port for port in ports if self.random.random() < 0.7]
            self.rig.send(n % len(ports), bytes(peer.request(Operation.PORT_STATUS, n, up=up)))

    def _volley(self):
        """Each target's packets keep their order. Mutants go first, or their PSN would be a duplicate's."""
        random = self.random
        queues = {target: target.next_packets() for target in self.targets}
        turns = [target for target, packets in queues.items() for _ in packets]
        random.shuffle(turns)
        for target in turns:
            packet = queues[target].pop(0)
            count = random.choice((0, 1, 2, 6)) if isinstance(packet.body, target.spoiled_kinds) else 0
            frames = [self.mutator.spoil(packet) for _ in range(count)]
            if random.random() < 0.15:
                frames.append(self.mutator.noise(packet))
            frames = [frame for frame in frames if not self._is_for_the_sibling(frame, packet)]
            valid = bytes(packet)
            self.spoiled += sum(frame != valid for frame in frames)
            copies = 40 if random.random() < 0.008 else 1  # more than the NIC's queues hold
            for frame in (*frames, *[valid] * copies):
                self.rig.send(packet.port, frame)

    def _is_for_the_sibling(self, mutant, packet):
        """It has the sharers' peer, so only its number keeps their mutants from being its own frames."""
        number = packet.shortest_trim - Bth.size() + 5
        return int.from_bytes(mutant[number : number + 3]) == self.sibling.qp.qp_num

    def _reopen(self, target):
        target.close()
        self.targets[self.targets.index(target)] = Target(self.rig, self.open, target.shared)


def exchange(rig, peer, packets):
    for packet in packets:
        rig.send(packet.port, bytes(packet))
    rig.settle(horizon_ns=1_000_000)
    return peer.collect()


def transfer(rig, peer, region):
    """A message each way. The peer compares each packet that it gets with what was posted.

    Returns the round trips that the NIC's message took.
    """
    packets = asking(peer.write(region, 3, 1000))
    rig.expect_placed(packets)
    assert ((peer.next_psn - 1) % PSNS, Syndrome.ACK) in acks(exchange(rig, peer, packets))
    rig.memory.check()

    wr_id = peer.post(1000, offset=5)
    flights = [exchange(rig, peer, [])]
    while sent := flights[-1]:
        assert not any(packet.bth.rtx for packet in sent)
        flights.append(exchange(rig, peer, [*peer.take(sent), peer.ack()]))
    assert sum(len(packet.payload) for sent in flights for packet in sent) == 1000
    completions = [each for each in rig.do(rig.cq.poll()) if each.qp_num == peer.qp.qp_num]
    assert [(each.wr_id, each.status) for each in completions] == [(wr_id, Status.SUCCESS)]
    return len(flights) - 1


@pytest.mark.parametrize("ip", ["ipv6", "ipv4"])
@pytest.mark.parametrize("profile", ["fpga", "100g"])
def test_spoiled_frames_stay_inside_their_region_and_leave_the_nic_working(profile, ip):
    with Kernel(seed=SEED) as kernel:
        rig = Rig(kernel, PROFILES[profile], f"{profile} {ip} {SEED}", ipv4=ip == "ipv4")
        # No mutation of a target's address comes to this one: a frame that did would be the bystander's own.
        bystander = rig.connect(address=ip_address("203.0.113.90" if ip == "ipv4" else "2001:db8:5a5a::5a"))
        region = rig.region(1100)
        campaign = Campaign(rig)
        for _ in range(BARRAGES):
            campaign.barrage()
            rig.settle()
            campaign.check_memory()
            campaign.tend()
            assert not any(each.sends for each in campaign.targets), "a request neither ends nor times out"
            fresh = rig.connect()
            for peer in (bystander, fresh):
                assert transfer(rig, peer, region) == 1
            rig.disconnect(fresh)
            # Its window and its EVs are as the spoiled feedback has left them.
            assert len(campaign.sibling.qp._connection.context.members) == 1 + SHARERS
            transfer(rig, campaign.sibling, region)

        counters = rig.do(rig.context.counters())
        print(f"\n{campaign.spoiled} frames were spoiled, and {campaign.failures} QPs failed: {counters}")
        assert [name for name in REACHED if not counters[name]] == []
        assert counters["packets_placed"] > campaign.spoiled / 10, "the targets were mostly dead"
