# Seven hosts write to one at the same time. The last switch trims what does not fit its queue down to the
# headers, the receiver NACKs each of those, and the senders resend just them.
version: 1
fabric: {leaves: 2, spines: 4, hosts_per_leaf: 4, link_rate: 100Gbps}
traffic:
  - {pattern: incast, to: h0, size: 500kB}
