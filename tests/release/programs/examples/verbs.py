"""One host sends a message to another with a Write with Immediate, sprayed over two planes and two spines."""

from dataclasses import dataclass

from mrc_host.verbs import (
    CompletionQueue,
    Context,
    MemoryRegion,
    QpAttributes,
    QpState,
    QueuePair,
    WriteRequest,
)
from mrclab.cluster import Cluster

MESSAGE = b"hello, fabric! " * 10_000
cluster = Cluster(fabric={"planes": 2, "leaves": 2, "spines": 2, "hosts_per_leaf": 1, "link_rate": "50Gbps"})


@dataclass
class End:
    """Real hosts would exchange the QP number, the address and the key out of band."""

    host: int
    context: Context
    cq: CompletionQueue
    qp: QueuePair
    region: MemoryRegion


async def create(host: int) -> End:
    device = cluster.devices[host]
    context = await Context.open(device, cluster.plan.endpoint(host), seed=host)
    pd, cq = context.alloc_pd(), context.create_cq(16)
    region = pd.reg_mr(device.allocate(len(MESSAGE)), remote_write=True)
    return End(host, context, cq, pd.create_qp(cq), region)


async def connect(me: End, peer: End) -> None:
    evs = cluster.plan.ev_set(me.host, peer.host, me.context.attributes.evs)
    attributes = QpAttributes(dest_qp_num=peer.qp.qp_num, evs=evs, sq_psn=0, rq_psn=0, path_mtu=4096)
    await me.qp.modify(QpState.INIT)
    me.qp.post_recv(1)  # before the peer can send: MRC has no RNR retry
    await me.qp.modify(QpState.RTR, attributes)
    await me.qp.modify(QpState.RTS)


async def send(me: End, peer: End) -> None:
    cluster.devices[me.host].write_memory(me.region.address, MESSAGE)
    request = WriteRequest(
        address=me.region.address,
        length=len(MESSAGE),
        lkey=me.region.key,
        remote_address=peer.region.address,
        rkey=peer.region.key,
        immediate=42,
    )
    me.qp.post_send(request)
    await me.context.get_cq_event()
    (completion,) = await me.cq.poll()
    print(f"h{me.host} sent {(await me.qp.query()).packets} packets: {completion.status.name}")


async def receive(me: End) -> None:
    await me.context.get_cq_event()
    (completion,) = await me.cq.poll()
    message = await cluster.devices[me.host].read_memory(me.region.address, completion.byte_len)
    print(f"h{me.host} got immediate {completion.immediate}, and the message: {message == MESSAGE}")


with cluster:
    a, b = cluster.run({0: create(0), 1: create(1)}).values()
    cluster.run({0: connect(a, b), 1: connect(b, a)})
    cluster.run({0: send(a, b), 1: receive(b)})
