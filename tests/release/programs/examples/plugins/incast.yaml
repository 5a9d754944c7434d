# A permutation, and then an incast, with our own algorithms replaced. Running this runs the files named here.
fabric: {planes: 2, leaves: 4, spines: 4, hosts_per_leaf: 4, link_rate: 50Gbps}
nic:
  selector: round_robin.v:round_robin
  congestion: aimd.py:Aimd
  congestion_parameters: {increase: 2}
traffic:
  - {pattern: permutation, size: 1MB}
  - {pattern: incast, to: h0, size: 200kB, at: 150us}
