# Throughput against the number of paths: eight flows cross eight spines, on paths that a hash picks.
fabric: {leaves: 2, spines: 8, hosts_per_leaf: 8, link_rate: 100Gbps, routing: ecmp}
traffic:
  - {pattern: shift, by: 8, size: 4MB}
variants:
  paths-1: {transport.paths: 1}
  paths-4: {transport.paths: 4}
  paths-16: {transport.paths: 16}
  paths-64: {transport.paths: 64}
  paths-256: {transport.paths: 256}
