"""A spine dies under a transfer. The controller hears of it, confirms it with probes and denies the path."""

from mrc_host.congestion import Nscc
from mrc_host.control import EvState
from mrc_host.verbs import Context, QpAttributes, WriteRequest
from mrclab.cluster import Cluster

SIZE = 2_000_000
cluster = Cluster(fabric={"planes": 2, "leaves": 2, "spines": 2, "hosts_per_leaf": 1, "link_rate": "50Gbps"})


class Host:
    def __init__(self, me: int, peer: int) -> None:
        device = cluster.devices[me]
        self.context = cluster.call(me, Context.open(device, cluster.plan.endpoint(me), seed=me))
        controller = self.context.controller
        self.paths = controller.create_ev_profile(
            cluster.plan.ev_set(me, peer, 4), events=[EvState.ASSUMED_BAD]
        )
        self.nscc = controller.create_cc_profile(
            Nscc.for_path(rate_bps=100 * 10**9, base_rtt=cluster.base_rtt_ns, mtu=4096)
        )
        pd, self.cq = self.context.alloc_pd(), self.context.create_cq(16)
        self.qp, self.region = pd.create_qp(self.cq), pd.reg_mr(device.allocate(SIZE), remote_write=True)

    async def connect(self, peer: "Host") -> None:
        self.qp.connect(
            QpAttributes(
                dest_qp_num=peer.qp.qp_num,
                sq_psn=0,
                rq_psn=0,
                path_mtu=4096,
                evs=self.paths,
                congestion=self.nscc,
            )
        )
        await self.context.flush()

    async def send_and_watch(self, peer: "Host") -> None:
        controller, own, far = self.context.controller, self.region, peer.region
        self.qp.post_send(
            WriteRequest(
                address=own.address, length=SIZE, lkey=own.key, remote_address=far.address, rkey=far.key
            )
        )
        event = await controller.get_ev_event()
        assert event is not None
        print(f"the NIC reports {event.ev} as {event.state.name}")

        responses = await controller.probe(self.paths, timeout_ns=50_000)
        self.paths.deny(*(ev for ev, response in responses.items() if response is None))
        for ev, state in (await self.paths.query()).items():
            response = responses[ev]
            print(ev, self.paths.evs[ev], f"{response.rtt_ns} ns" if response else "no response", state.name)

        while not (completions := await self.cq.poll()):
            await self.context.get_cq_event()
        print("the write:", completions[0].status.name)


with cluster:
    a, b = Host(0, 1), Host(1, 0)
    cluster.run({0: a.connect(b), 1: b.connect(a)})
    cluster.add_fault(switch="p1.spine0", kind="down", at="20us")
    cluster.call(0, a.send_and_watch(b))
