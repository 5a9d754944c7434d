# Three hosts write to one. Its leaves mark what queues and trim what does not fit, and the senders resend that.
version: 1
fabric: {planes: 2, leaves: 2, spines: 2, hosts_per_leaf: 2, link_rate: 50Gbps, ecn_last_hop: true}
traffic:
  - {pattern: incast, to: h0, size: 500kB}
