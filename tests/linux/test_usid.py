"""Linux's SRv6 End with the NEXT-CSID flavour takes the place of one spine, between two of our NICs."""

from ipaddress import IPv6Address

import pytest

from mrc_host.fabric.usids import BLOCK, USID_BITS
from mrc_host.verbs import Status
from mrclab import packets, scenario
from mrclab.cluster import BareCluster
from mrclab.experiment.engine import Engine
from tests.hostsw.pair import DATA, FABRIC, Pair
from tests.hostsw.test_roce import NIC
from tests.linux.guest import PATIENCE_S

SPINE = "p1.spine1"
LENGTH = 300_001
STEP_NS = 250
IPV6, ROUTING_HEADER = 41, 43


class GuestAsSpine(Engine):
    """The P4 spine that it replaces is kept, outside the fabric, to say what should become of each frame."""

    def __init__(self, described):
        super().__init__(described)
        self._names = (each.name for each in described.topology.switches)

    def add_switch(self, switch, latency_ps):
        if next(self._names) != SPINE:
            return super().add_switch(switch, latency_ps)
        self.p4, self.ports = switch, self.kernel.add_external_switch(latency_ps=latency_ps)
        return self.ports


class Spine:
    """The guest's one interface stands for all ports: a frame goes to the leaf whose MAC Linux gave it."""

    def __init__(self, guest, engine, cluster):
        self._guest, self._engine, self.cluster = guest, engine, cluster
        self.plan = plan = cluster.plan
        self.switch = plan.topology.switch(SPINE)
        self.leaves = [plan.topology.neighbour(self.switch, port) for port in range(self.switch.ports)]
        self.forwarded = []
        """Each frame as it came and as it left."""

    def step(self):
        """Simulated time stands still while Linux has a frame, so every run is the same."""
        self.cluster.sleep(STEP_NS)
        while arrived := self._engine.ports.take():
            self._guest.send(arrived.data)
            frame = self._guest.receive(PATIENCE_S)
            assert frame, f"Linux dropped {arrived.data.hex()}"
            port = [self.plan.mac(each) for each in self.leaves].index(int.from_bytes(frame[:6], "big"))
            assert (port, frame) == self._engine.p4.forward(arrived.data, port=arrived.port)
            self._engine.ports.inject(port, frame)
            self.forwarded.append((arrived.data, frame))


@pytest.fixture(params=[{}, {"srh": True}], ids=["plain", "srh"])
def spine(guest, request):
    engine = GuestAsSpine(scenario.parse({"fabric": FABRIC | request.param, "nic": NIC}))
    with BareCluster(engine) as cluster:
        spine, plan = Spine(guest, engine, cluster), cluster.plan
        hops = {f"fe80::{leaf.index + 1}": leaf for leaf in spine.leaves}
        flavour = f"flavors next-csid lblen {BLOCK.prefixlen} nflen {USID_BITS}"
        with guest.interface(plan.mac(spine.switch), {ip: plan.mac(leaf) for ip, leaf in hops.items()}):
            guest.run("echo 1 >/proc/sys/net/ipv6/conf/all/forwarding")
            guest.ip(
                f"route add {plan.node_sid(spine.switch)} encap seg6local action End {flavour} dev eth0",
                *(
                    f"route add {prefix} via {ip} dev eth0"
                    for ip, leaf in hops.items()
                    for prefix in (plan.node_sid(leaf), plan.subnet(leaf.index))
                ),
            )
            yield spine


def outer_destination(frame):
    return IPv6Address(frame[38:54])


def test_an_mrc_transfer_crosses_linux_as_it_would_the_p4_spine(spine):
    pair = Pair(spine.cluster)
    sender, _ = pair.connect()
    sender.post_send(pair.write(1, length=LENGTH))
    for _ in range(4000):
        spine.step()
        if completions := pair.a.do(pair.a.cq.poll()):
            break

    assert [(each.wr_id, each.status) for each in completions] == [(1, Status.SUCCESS)]
    assert pair.placed(LENGTH + 1) == DATA[:LENGTH] + b"\0"
    # So the responder took Linux's copies, and not resends on other paths.
    assert pair.a.do(sender.query()).retransmits == 0
    next_headers = {after[20] for _, after in spine.forwarded}
    assert (ROUTING_HEADER if spine.plan.srh else IPV6) in next_headers
    shifts = {
        (type(packets.decode(after).header), str(outer_destination(before)), str(outer_destination(after)))
        for before, after in spine.forwarded
    }
    assert shifts >= {
        (packets.Write, "fcbb:bb00:1401:1201:e00::", "fcbb:bb00:1201:e00::"),
        (packets.Sack, "fcbb:bb00:1401:1200:e00::", "fcbb:bb00:1200:e00::"),
    }
