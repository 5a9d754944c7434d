# Every host writes 2 MB to another one, over four planes. In mid-transfer one leaf-spine link goes dark.
# Nothing tells the NICs: they find out from their SACKs, resend what was lost and leave the path out.
version: 1
seed: 1
fabric:
  planes: 4
  leaves: 4
  spines: 4
  hosts_per_leaf: 4
  link_rate: 100Gbps
  link_delay: 1us
traffic:
  - {pattern: permutation, size: 2MB}
faults:
  - {id: cut, link: [p0.leaf0, p0.spine1], kind: down, at: 15us}
