# For responder.py as h1, which only receives.
fabric: {planes: 2, leaves: 2, spines: 2, hosts_per_leaf: 1, link_rate: 1Gbps}
traffic:
  - {id: in, from: h0, to: h1, size: 30001, count: 2}
faults:
  - {link: [h1, p0.leaf1], kind: loss, probability: 20%}
