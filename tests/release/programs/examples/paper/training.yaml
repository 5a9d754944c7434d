# The claim of 1.7 times the training throughput: 8 GPUs, with an all-reduce for each bucket of gradients.
fabric: {leaves: 2, spines: 4, hosts_per_leaf: 4, link_rate: 400Gbps}
traffic:
  - pattern: training
    ranks: [h0, h4, h1, h5, h2, h6, h3, h7]
    phases:
      - {compute: 200us}
      - {compute: 100us, collective: all_reduce, size: 8MB, repeat: 4}
variants:
  mrc: {}
  adaptive: {fabric.routing: adaptive}
  roce: {transport.kind: roce}
  roce-8qp: {transport.kind: roce, traffic.0.qps: 8}
