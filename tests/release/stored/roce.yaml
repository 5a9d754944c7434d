fabric: {leaves: 2, spines: 2, hosts_per_leaf: 2}
transport: {kind: roce}
tenants: {batch: {rate_limit: 50Gbps}}
traffic:
  - {id: incast, pattern: incast, to: h0, size: 150kB}
  - {id: step, pattern: training, ranks: [h1, h2], tenant: batch, phases: [{compute: 5us, collective: all_gather, size: 16kB}]}
