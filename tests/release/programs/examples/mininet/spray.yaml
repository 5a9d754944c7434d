# Each host writes to one on the other leaf, sprayed over both spines of both planes.
version: 1
fabric: {planes: 2, leaves: 2, spines: 2, hosts_per_leaf: 2, link_rate: 50Gbps}
traffic:
  - {pattern: shift, by: 2, size: 1MB}
