# Two faults for `mrclab diagnose` to find: a link that is dead in one direction, and a host's lossy link.
version: 1
fabric: {planes: 4, leaves: 4, spines: 4, hosts_per_leaf: 4, link_rate: 25Gbps}
traffic:
  - {pattern: permutation, size: 500kB}
faults:
  - {link: [p2.spine3, p2.leaf1], kind: down, one_way: true}
  - {link: [h6, p0.leaf1], kind: loss, probability: 5%}
