from mrc_host.verbs import Context, QpAttributes, WriteRequest
from mrclab.cluster import Cluster

published = {}  # what real hosts exchange out of band


async def host(me, device, plan):
    context = await Context.open(device, plan.endpoint(me), seed=me)
    pd, cq = context.alloc_pd(), context.create_cq(16)
    region, qp = pd.reg_mr(device.allocate(4096), remote_write=True), pd.create_qp(cq)
    published[me] = qp.qp_num, region.address, region.key
    await context.get_cq_event(deadline_ns=50_000)  # until both have published

    qp_num, address, rkey = published[1 - me]
    evs = plan.ev_set(me, 1 - me, context.attributes.evs)
    qp.connect(QpAttributes(dest_qp_num=qp_num, evs=evs, sq_psn=0, rq_psn=0, path_mtu=4096))
    await context.get_cq_event(deadline_ns=100_000)  # until both have connected

    device.write_memory(region.address, b"from h%d" % me)
    qp.post_send(
        WriteRequest(address=region.address, length=7, lkey=region.key, remote_address=address + 8, rkey=rkey)
    )
    await context.get_cq_event()
    (completion,) = await cq.poll()
    print(completion.status.name, await device.read_memory(region.address + 8, 7))


with Cluster(fabric={"leaves": 2, "spines": 2, "hosts_per_leaf": 1}) as cluster:
    cluster.run({me: host(me, cluster.devices[me], cluster.plan) for me in (0, 1)})
