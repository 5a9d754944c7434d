fabric: {leaves: 2, hosts_per_leaf: 1}
traffic: [{id: a, from: h0, to: h1, size: 50kB}]
