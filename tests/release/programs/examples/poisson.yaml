# Many small flows and a few large ones, at half the link rate. The sizes are made up.
fabric: {leaves: 2, hosts_per_leaf: 4}
traffic:
  - pattern: poisson
    load: 50%
    duration: 500us
    sizes: [[200, 0%], [10kB, 80%], [100kB, 97%], [1MB, 100%]]
