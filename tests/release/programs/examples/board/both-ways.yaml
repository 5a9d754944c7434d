# h0, which the board replaces, writes to one host on the other leaf while another writes to it.
# Meanwhile one of its links loses frames. The board has 64 KiB for these flows and their queues.
version: 1
fabric: {planes: 2, leaves: 2, spines: 2, hosts_per_leaf: 2, link_rate: 1Gbps}
nic: {profile: fpga}
traffic:
  - {from: h0, to: h2, size: 24KiB}
  - {from: h3, to: h0, size: 24KiB}
faults:
  - {link: [h0, p1.leaf0], kind: loss, probability: 25%}
