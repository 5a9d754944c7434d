# A third-party NIC, h1, sends and receives while one of its links loses packets.
fabric: {planes: 2, leaves: 2, spines: 2, hosts_per_leaf: 1, link_rate: 1Gbps}
traffic:
  - {id: in, from: h0, to: h1, size: 20kB}
  - {id: out, from: h1, to: h0, size: 20kB, at: 10us}
faults:
  - {link: [h1, p0.leaf1], kind: loss, probability: 20%}
stop: 3ms
