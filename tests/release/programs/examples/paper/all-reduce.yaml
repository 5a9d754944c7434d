# Figure 16: ring all-reduce under random loss. MRC has 4 x 100G and RoCE 1 x 400G.
fabric: {planes: 4, leaves: 4, spines: 2, hosts_per_leaf: 2, link_rate: 100Gbps}
traffic:
  - {collective: all_reduce, size: 16MB, ranks: [h0, h2, h4, h6, h1, h3, h5, h7]}
faults:
  - {kind: loss, probability: 0%, opcode: any}  # each packet has this chance once
variants:
  mrc: {}
  mrc-0.1: {faults.0.probability: 0.1%}
  mrc-1: {faults.0.probability: 1%}
  # With random loss, a timeout as short as MRC's serves RoCE best.
  roce: &roce {fabric: {planes: 1, link_rate: 400Gbps}, transport: {kind: roce, timeout: 131us}}
  roce-0.1: {<<: *roce, faults.0.probability: 0.1%}
  roce-1: {<<: *roce, faults.0.probability: 1%}
  roce16: &roce16 {<<: *roce, traffic.0.qps: 16}
  roce16-0.1: {<<: *roce16, faults.0.probability: 0.1%}
  roce16-1: {<<: *roce16, faults.0.probability: 1%}
