# A dense model on 16 GPUs in 4 servers: two stages, each with four replicas of two tensor-parallel GPUs.
# Sizes and rates are scaled down.
fabric: {rails: 4, leaves: 4, spines: 4, hosts_per_leaf: 4}
interconnect: {rate: 900Gbps}
host: {launch: 3us, reduction_rate: 4Tbps}
traffic:
  - id: dense
    pattern: training
    parallel: {tensor: 2, data: 4, pipeline: 2}
    microbatches: 4
    activations: 250kB
    phases:
      - {pass: forward, compute: 30us, collective: all_reduce, over: tensor, size: 500kB, blocking: true, repeat: 2}
      - {pass: backward, compute: 60us, collective: all_reduce, over: tensor, size: 500kB, blocking: true, repeat: 2}
      - {collective: all_reduce, over: data, size: 4MB, algorithm: hierarchical, blocking: true}
      - {compute: 20us}
variants:
  hierarchical: {}
  ring: {traffic.0.phases.2.algorithm: ring}
