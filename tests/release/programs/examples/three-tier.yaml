# Two pods under four cores, with a pair of cables from each leaf to each of its spines. One cable is cut,
# and then a core dies. `mrclab topo examples/three-tier.yaml` shows the wiring and the routes.
version: 1
fabric: {pods: 2, leaves: 4, spines: 4, cores: 4, hosts_per_leaf: 2, spine_links: 2, link_rate: 100Gbps}
traffic:
  - {pattern: shift, by: 4, size: 1MB}
faults:
  - {id: cable, link: [p0.leaf0, p0.spine1, 0], kind: down, at: 20us}
  - {id: core, switch: p0.core2, kind: down, at: 50us}
