# Slowdown against load, for three path selectors and RoCE. One link of eight has a quarter of its rate.
#     scripts/run sweep examples/load.yaml --vary variant=oblivious,skip,reps,roce --vary traffic.0.load=20%,40%,60% --seeds 1-3
#     scripts/run plot runs/load-sweep --out slowdown.pdf
fabric: {planes: 1, leaves: 2, spines: 4, hosts_per_leaf: 4}
nic: {qps: 64}  # the same NIC at every load: by default it grows with the flows, and is built anew
traffic:
  - pattern: poisson
    load: 40%
    duration: 300us
    sizes: [[1kB, 0%], [10kB, 60%], [100kB, 95%], [500kB, 100%]]  # made up
faults:
  - {link: [p0.leaf0, p0.spine0], kind: slow, rate: 25Gbps}
variants:
  oblivious: {transport.selection: oblivious}
  skip: {transport.selection: skip}
  reps: {transport.selection: reps}
  roce: {transport.kind: roce}
