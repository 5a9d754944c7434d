"""A script for three ranks, which checks each operation of torch.distributed against plain arithmetic."""

import sys
import time

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.distributed._functional_collectives import all_reduce

dist.init_process_group("gloo")
assert dist.get_backend() == "gloo"
dist.monitored_barrier()
rank, ranks = dist.get_rank(), dist.get_world_size()


def of(owner, count=6, dtype=torch.float32):
    return (torch.arange(count) % 5 + 2 * owner + 1).to(dtype)


def same(found, expected):
    assert torch.equal(found, expected), (found, expected)


for dtype in (torch.bfloat16, torch.float16, torch.float64, torch.int64):
    everyone = torch.stack([of(each, 7, dtype) for each in range(ranks)])
    results = {"SUM": everyone.sum(0), "MAX": everyone[-1], "MIN": everyone[0], "AVG": everyone[1]}
    for name, expected in results.items():
        dist.all_reduce(own := of(rank, 7, dtype), getattr(ReduceOp, name))
        same(own, expected)

columns = torch.zeros(6, 2)
columns[:, 1] = of(rank)
dist.broadcast(columns[:, 1], src=2)
same(columns, torch.stack([torch.zeros(6), of(2)], 1))
same(all_reduce(of(rank), "sum", dist.group.WORLD) + 0, 3 * of(1))
dist.reduce(own := of(rank), dst=1)
same(own, 3 * of(1) if rank == 1 else of(rank))
dist.reduce_scatter_tensor(part := torch.zeros(2), of(rank))
same(part, 3 * of(1)[2 * rank :][:2])
dist.all_gather_into_tensor(whole := torch.zeros(18), of(rank))
same(whole, torch.cat([of(each) for each in range(ranks)]))

dist.all_to_all_single(whole := torch.zeros(3 * rank), of(rank, 3), [rank] * 3, [0, 1, 2])
same(whole, torch.cat([of(each, 3)[[[], [0], [1, 2]][rank]] for each in range(ranks)]))
dist.gather(of(rank), parts := [torch.zeros(6) for _ in range(ranks)] if rank == 0 else None)
dist.scatter(own := torch.zeros(6), parts and parts[::-1])
same(own, of(2 - rank))
dist.all_gather_object(objects := [None] * ranks, "x" * rank)
assert objects == ["", "x", "xx"]

ring = [
    dist.P2POp(dist.isend, of(rank, 50_000), (rank + 1) % 3),
    dist.P2POp(dist.irecv, own := torch.zeros(50_000), (rank - 1) % 3),
]
for work in dist.batch_isend_irecv(ring):
    while not work.is_completed():
        pass
same(own, of((rank - 1) % 3, 50_000))
pair = dist.new_group([0, 2])
if rank != 1:
    dist.all_reduce(own := of(rank), group=pair)
    same(own, 2 * of(1))
    for tag in (1, 2) if rank else ():
        dist.isend(of(tag), 0, tag=tag)
    for tag in () if rank else (2, 1):
        dist.recv(own, 2, tag=tag)
        same(own, of(tag))


def timed(compute, communicate):
    dist.barrier()
    began = time.perf_counter_ns()
    work = dist.all_reduce(torch.ones(250_000), async_op=True) if communicate else None
    if compute:
        torch.ones(100, 500) @ torch.ones(500, 1000)  # 10^8 FLOPs
    if work:
        work.wait()
    return time.perf_counter_ns() - began


print(timed(True, False), timed(False, True), timed(True, True))
dist.barrier()
if sys.argv[1:]:
    dist.all_reduce(torch.zeros(4 + (rank == 2)))
