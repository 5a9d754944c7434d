# Figures 18 and 21: a 7:1 incast across the spines, and a flow to another host in its target's rack.
fabric: {leaves: 4, spines: 4, hosts_per_leaf: 4, link_rate: 400Gbps}
traffic:
  - {id: victim, from: h14, to: h1, size: 64MB}
  - {id: incast, pattern: incast, from: [h4, h5, h6, h8, h9, h12, h13], to: h0, size: 16MB}
variants:
  alone: {traffic.1.size: 0}
  mrc: {}
  roce: {transport.kind: roce}
  roce-8qp: {transport.kind: roce, traffic.0.qps: 8, traffic.1.qps: 8}
  roce-pfc-only: {transport: {kind: roce, congestion: none}}
