# What is spraying worth? One permutation, with a link at a quarter of its rate.
#     scripts/run compare examples/compare.yaml
fabric: {planes: 1, leaves: 2, spines: 4, hosts_per_leaf: 4}
traffic:
  - {pattern: shift, by: 4, size: 1MB}
faults:
  - {link: [p0.leaf0, p0.spine0], kind: slow, rate: 25Gbps}
variants:
  one-path: {transport.paths: 1}
  oblivious: {transport.selection: oblivious}
  skip: {transport.selection: skip}
  reps: {}
