# The paper's Figure 20: eight hosts in two racks each send to one of eight in the other two.
fabric: {leaves: 4, spines: 4, hosts_per_leaf: 4, link_rate: 400Gbps}
traffic:
  - {from: h0, to: h13, size: 32MB}
  - {from: h1, to: h8, size: 32MB}
  - {from: h2, to: h15, size: 32MB}
  - {from: h3, to: h10, size: 32MB}
  - {from: h4, to: h9, size: 32MB}
  - {from: h5, to: h12, size: 32MB}
  - {from: h6, to: h11, size: 32MB}
  - {from: h7, to: h14, size: 32MB}
variants:
  mrc: {}
  adaptive: {fabric.routing: adaptive}
  roce: {transport.kind: roce}
