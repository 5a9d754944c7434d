# Two steps of data-parallel training on 4 ranks. Each bucket of gradients is reduced while the next is computed.
fabric: {planes: 4, leaves: 2, spines: 4, hosts_per_leaf: 2}
traffic:
  - pattern: training
    ranks: [h0, h2, h1, h3]
    count: 2
    phases:
      - {compute: 150us}
      - {compute: 75us, collective: all_reduce, size: 2MB, repeat: 4}
