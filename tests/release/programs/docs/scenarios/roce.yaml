fabric: {leaves: 4, hosts_per_leaf: 4, link_rate: 400Gbps}
transport: {kind: roce}
traffic:
  - {pattern: permutation, size: 8MB, qps: 4}
