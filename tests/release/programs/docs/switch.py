from mrc_host.fabric import LeafSpine, Plan, QueuePolicy, read_counters, switch_entries
from mrclab.translator import SwitchProgram

plan = Plan(LeafSpine(planes=4, leaves=4, spines=4, hosts_per_leaf=4))
print(plan.ev_set(source=0, destination=9, evs=256).address(port=2, path=3))

policy = QueuePolicy(
    queue_bytes=100_000,
    ecn_min_bytes=20_000,
    ecn_max_bytes=80_000,
    ecn_last_hop=False,
    trimming=True,
    control_queue_bytes=100_000,
    trimmed_queue_bytes=100_000,
)
switch = SwitchProgram.load().create(seed=1)
switch.install(switch_entries(plan, "p2.leaf0", policy))
switch.forward(b"too short", port=0)
print(read_counters(switch.read_counter, ports=8).drops["malformed"])
