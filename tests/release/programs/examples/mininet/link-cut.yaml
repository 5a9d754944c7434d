# One of the four paths between the leaves goes dark in mid-transfer. Nothing tells the NICs or reroutes.
version: 1
fabric: {planes: 2, leaves: 2, spines: 2, hosts_per_leaf: 2, link_rate: 50Gbps}
traffic:
  - {pattern: shift, by: 2, size: 2MB}
faults:
  - {id: cut, link: [p0.leaf0, p0.spine1], kind: down, at: 40us}
