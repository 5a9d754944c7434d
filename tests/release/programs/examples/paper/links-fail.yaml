# Figures 9a and 9c: links fail one by one, each 20 us into a flow, and stay down.
fabric: {planes: 4, leaves: 2, spines: 4, hosts_per_leaf: 1, link_rate: 100Gbps}
traffic:
  - {id: none-down, from: h0, to: h1, size: 16MB}
  - {id: one-down, from: h0, to: h1, size: 16MB, at: 2ms}
  - {id: two-down, from: h0, to: h1, size: 16MB, at: 4ms}
  - {id: three-down, from: h0, to: h1, size: 16MB, at: 6ms}
variants:
  nic-links:
    faults:
      - {link: [h0, p0.leaf0], kind: down, at: 2020us}
      - {link: [h0, p1.leaf0], kind: down, at: 4020us}
      - {link: [h0, p2.leaf0], kind: down, at: 6020us}
  uplinks:
    faults:
      - {link: [p0.leaf0, p0.spine0], kind: down, at: 2020us}
      - {link: [p0.leaf0, p0.spine1], kind: down, at: 4020us}
      - {link: [p0.leaf0, p0.spine2], kind: down, at: 6020us}
