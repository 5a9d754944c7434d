# An unmodified PyTorch script on four ranks, with a link cut in its third step. It needs the extra "torch".
# The model is tiny, so its GPUs are slow to match. Each rank's output is in programs/ of the run's directory.
fabric: {planes: 1, leaves: 2, spines: 4, hosts_per_leaf: 2}
traffic:
  - {id: job, torch: train.py --steps 4, ranks: [h0, h2, h1, h3], tflops: 1}
faults:
  - {id: cut, link: [p0.leaf0, p0.spine1], kind: down, at: 1100us}
variants:
  ddp: {}
  fsdp: {traffic.0.torch: train.py --steps 4 --fsdp}
