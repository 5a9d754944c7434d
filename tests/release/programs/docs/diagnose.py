from mrc_host.diagnosis import Investigation, send_probes
from mrc_host.fabric import Tier
from mrc_host.verbs import Context
from mrclab.cluster import Cluster

fabric = {"planes": 1, "leaves": 2, "spines": 2, "hosts_per_leaf": 1, "link_rate": "100Gbps"}
with Cluster(fabric=fabric, faults=[{"link": ["p0.leaf0", "p0.spine1"], "kind": "down"}]) as cluster:
    plan, devices = cluster.plan, cluster.devices
    contexts = cluster.run({n: Context.open(devices[n], plan.endpoint(n)) for n in (0, 1)})

    investigation = Investigation(plan, dict.fromkeys(Tier, 100 * 10**9), timeout_ns=30_000)
    while assignments := investigation.next_round():
        agents = {n: send_probes(contexts[n], devices[n], each) for n, each in assignments.items()}
        investigation.record(cluster.run(agents))

    evs = plan.ev_set(0, 1, 16)
    denied = investigation.diagnosis().evs_to_deny(plan, 0, 1, evs)
    contexts[0].controller.create_ev_profile(evs).deny(*denied)
    print(denied)
