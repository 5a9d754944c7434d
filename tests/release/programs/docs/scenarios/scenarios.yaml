fabric: {planes: 4, leaves: 4, spines: 4, hosts_per_leaf: 4, link_rate: 100Gbps}
traffic:
  - {pattern: permutation, size: 2MB}
  - {pattern: incast, to: h0, size: 100kB, at: 200us}
  - {id: probe, from: h0, to: h5, size: 1MiB, transport: {mtu: 1024}}
faults:
  - {link: [p0.leaf0, p0.spine1], kind: down, at: 50us, until: 300us}
  - {link: [h0, p1.leaf0], kind: loss, probability: 1%, one_way: true}
  - {switch: p3.spine2, kind: slow, rate: 25Gbps}
