# Figures 11 and 12: a spine fails, or one of 16 paths drops a fifth of its packets.
fabric: {planes: 4, leaves: 2, spines: 4, hosts_per_leaf: 1, link_rate: 100Gbps}
traffic:
  - {from: h0, to: h1, size: 64MB}
variants:
  healthy: {}
  spine-fails: {faults: [{switch: p0.spine1, kind: down, at: 200us}]}
  lossy-path: {faults: [{link: [p0.leaf0, p0.spine1], kind: loss, probability: 20%, one_way: true, at: 200us}]}
