fabric: {planes: 2, leaves: 2, spines: 2, hosts_per_leaf: 2, link_rate: 50Gbps}
traffic:
  - {id: bulk, from: h0, to: h2, size: 300kB}
  - {id: pair, from: h1, to: h3, size: 20kB, count: 2, qps: 2, after: bulk}
  - {id: load, pattern: poisson, load: 10%, duration: 20us, sizes: [[1kB, 0%], [10kB, 90%], [50kB, 100%]]}
  - {id: sync, collective: all_reduce, size: 64kB, at: 5us}
faults:
  - {id: cut, link: [p0.leaf0, p0.spine1], kind: down, at: 10us}
