"""python -m mrclab.programs.torch SCRIPT ARGUMENT...: runs a script as one rank, as `torchrun` would."""

import os
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch._dynamo  # every optimizer needs it, and here all ranks can import it at once
from torch.distributed import Backend, HashStore, distributed_c10d

from mrclab.programs.torch import lab, streams
from mrclab.programs.torch.compute import Compute
from mrclab.programs.torch.group import BACKEND, Group


def _create_group(options: Any, _: object) -> Group:
    return Group(
        options.group_id, options.global_ranks_in_group or range(options.group_size), options.group_rank
    )


def _take_over_process_groups() -> None:
    """Whichever backend the script names, it gets ours. That needs no store that ranks share."""
    create = distributed_c10d._new_process_group_helper

    def create_ours(size: int, rank: int, members: list[int], named: str, *rest: Any, **keys: Any) -> Any:
        group, store = create(size, rank, members, Backend(BACKEND), *rest, **keys)
        if group in (known := distributed_c10d._world.pg_map):  # where `get_backend` looks
            known[group] = named, store
        return group, store

    def rendezvous(*_: Any, **__: Any) -> Iterator[tuple[HashStore, int, int]]:
        yield HashStore(), int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

    Backend.register_backend(BACKEND, _create_group, extended_api=True, devices=["cpu"])
    vars(distributed_c10d).update(_new_process_group_helper=create_ours, rendezvous=rendezvous)


def main() -> None:
    tflops, seed = os.environ["MRCLAB_RANK"].split()
    torch.set_num_interop_threads(1)
    torch.manual_seed(int(seed))  # for a script that chooses none
    _take_over_process_groups()
    streams.install()
    sys.argv = sys.argv[1:]
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))

    lab.call("begin")  # the imports have taken no time
    compute = Compute(float(tflops))
    try:
        with compute:
            runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        lab.advance_to(lab.shown_ns())
        lab.show(0)
        lab.call("tell_compute", compute.total_ns)


main()
