import numpy as np

from mrc_host.collectives import Communicator
from mrc_host.verbs import Context, QpAttributes
from mrclab.cluster import Cluster

RANKS = range(3)
cards = {}  # what real hosts exchange out of band


async def rank(me, device, plan):
    context = await Context.open(device, plan.endpoint(me), seed=me)
    group = Communicator(context, device, rank=me, ranks=len(RANKS))
    cards[me] = group.card
    await context.get_cq_event(deadline_ns=50_000)  # until all have published

    def attributes(peer, index, dest_qp_num):
        evs = plan.ev_set(me, peer, context.attributes.evs)
        return QpAttributes(dest_qp_num=dest_qp_num, evs=evs, sq_psn=0, rq_psn=0, path_mtu=4096)

    group.connect(cards, attributes)
    await context.get_cq_event(deadline_ns=100_000)  # until all have connected
    print(await group.wait(group.all_reduce(np.arange(4) * me)))


with Cluster(fabric={"leaves": 3, "hosts_per_leaf": 1}) as cluster:
    cluster.run({me: rank(me, cluster.devices[me], cluster.plan) for me in RANKS})
