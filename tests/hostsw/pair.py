"""Two real NICs, with two planes of two spines between them."""

from dataclasses import replace

from mrc_host.verbs import Context, QpAttributes, Status, WriteRequest

FABRIC = {"planes": 2, "leaves": 2, "spines": 2, "hosts_per_leaf": 1, "link_rate": "50Gbps"}
SIZE = 1 << 20
DATA = bytes(range(251)) * (SIZE // 251 + 1)


class Side:
    def __init__(self, cluster, number, **endpoint):
        self.cluster, self.number, self.device = cluster, number, cluster.devices[number]
        self.context = self.do(Context.open(self.device, replace(cluster.plan.endpoint(number), **endpoint)))
        self.controller = self.context.controller
        self.pd, self.cq = self.context.alloc_pd(), self.context.create_cq(8)
        self.region = self.pd.reg_mr(self.device.allocate(SIZE), remote_write=True)
        self.evs = cluster.plan.ev_set(number, 1 - number, 16)

    def do(self, coroutine):
        return self.cluster.call(self.number, coroutine)

    def attributes(self, peer, **changes):
        required = {"dest_qp_num": peer.qp_num, "evs": self.evs, "sq_psn": 5, "rq_psn": 5, "path_mtu": 4096}
        return QpAttributes(**required | changes)

    def completions(self, count, cq=None):
        async def gather():
            found = await (cq or self.cq).poll()
            while len(found) < count:
                await self.context.get_cq_event()
                found += await (cq or self.cq).poll()
            return found

        return self.do(gather())

    def outcomes(self, count):
        return [(each.wr_id, each.status) for each in self.completions(count)]

    def events(self):
        return self.do(self.context.poll_async_events())

    def counter(self, name):
        return self.do(self.context.counters())[name]


class Pair:
    """`a` writes from its region to `b`'s."""

    def __init__(self, cluster, **endpoint):
        self.cluster = cluster
        self.a, self.b = Side(cluster, 0, **endpoint), Side(cluster, 1, **endpoint)
        self.a.device.write_memory(self.a.region.address, DATA[:SIZE])

    def connect(self, *, max_send_wr=8, far=None, **near):
        """`near` and `far` are attributes of the sender and of the receiver."""
        sender = self.a.pd.create_qp(self.a.cq, max_send_wr=max_send_wr)
        receiver = self.b.pd.create_qp(self.b.cq)
        sender.connect(self.a.attributes(receiver, **near))
        receiver.connect(self.b.attributes(sender, **far or {}))
        self.cluster.run({0: self.a.context.flush(), 1: self.b.context.flush()})
        return sender, receiver

    def write(self, wr_id, offset=0, length=100, **changes):
        source, target = self.a.region, self.b.region
        fields = {"address": source.address + offset, "remote_address": target.address + offset}
        keys = {"lkey": source.key, "rkey": target.key}
        return WriteRequest(wr_id=wr_id, length=length, **fields | keys | changes)

    def placed(self, length):
        return self.b.do(self.b.device.read_memory(self.b.region.address, length))

    def transfer(self, qp, length=200_000):
        """One write, which must arrive. Returns how long it took."""
        self.b.device.write_memory(self.b.region.address, bytes(length))
        began = self.a.device.now_ns
        qp.post_send(self.write(99, length=length))
        assert self.a.outcomes(1) == [(99, Status.SUCCESS)]
        took = self.a.device.now_ns - began
        assert self.placed(length) == DATA[:length]
        return took

    def cut(self, ev, **times):
        """Only the way from `a` to `b`."""
        link = [f"p{ev.port}.leaf0", f"p{ev.port}.spine{ev.path}"]
        self.cluster.add_fault(link=link, kind="down", one_way=True, **times)

    def is_lossless(self, qp):
        before = self.a.do(qp.query()).retransmits
        self.transfer(qp)
        return self.a.do(qp.query()).retransmits == before
