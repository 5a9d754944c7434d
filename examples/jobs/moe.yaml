# A mixture-of-experts layer on 32 GPUs in 4 servers, with one hot expert. Sizes and rates are scaled down.
#     mrclab compare examples/jobs/moe.yaml --seeds 1-3
fabric: {rails: 8, leaves: 8, spines: 4, hosts_per_leaf: 4}
interconnect: {rate: 900Gbps}
traffic:
  - id: moe
    pattern: training
    parallel: {tensor: 2, expert: 8, data: 2}
    count: 2
    phases:
      - {compute: 40us, collective: all_reduce, over: tensor, size: 1MB, blocking: true}
      - {compute: 5us, collective: all_to_all, over: expert, size: 1MB, weights: [2], blocking: true}
      - {compute: 60us, collective: all_to_all, over: expert, size: 1MB, weights: [2], combine: true, blocking: true}
      - {compute: 50us, collective: all_reduce, over: data, size: 1MB, repeat: 2}
variants:
  mrc: {}
  roce: {transport.kind: roce}
  mrc-flap:
    faults: &flap [{id: flap, link: [p0.leaf0, p0.spine1], kind: down, at: 60us, until: 110us, every: 300us}]
  roce-flap: {transport.kind: roce, faults: *flap}
