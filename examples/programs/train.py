"""Trains a small transformer with DDP or FSDP2. It knows nothing of mrclab, and runs under torchrun too."""

import argparse
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

WORDS, WIDTH, HEADS, LAYERS, LENGTH, BATCH = 128, 64, 4, 2, 32, 8


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, dropout=0, batch_first=True)
            for _ in range(LAYERS)
        )
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.embedding(tokens)
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, dtype=hidden.dtype)
        for layer in self.layers:
            hidden = layer(hidden, mask, is_causal=True)
        return self.head(hidden.flatten(0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--fsdp", action="store_true", help="shard the parameters")
    parser.add_argument("--bfloat16", action="store_true", help="with --fsdp, compute and communicate in it")
    parser.add_argument("--save", metavar="FILE", help="where rank 0 saves the trained parameters")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    plain = Transformer()
    if options.fsdp:
        policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16 if options.bfloat16 else None)
        for part in (*plain.layers, plain):
            fully_shard(part, mp_policy=policy)
    model = plain if options.fsdp else DistributedDataParallel(plain, bucket_cap_mb=0.1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)

    torch.manual_seed(1 + dist.get_rank())
    for step in range(options.steps):
        began = time.perf_counter()
        tokens = (torch.randint(WORDS, (BATCH, 1)) + torch.arange(LENGTH + 1)) % WORDS  # it learns to count
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step}: loss {loss.item():.4f}, {1e6 * (time.perf_counter() - began):,.0f} us")

    if options.save:
        whole = {
            name: each.full_tensor() if options.fsdp else each for name, each in plain.state_dict().items()
        }
        if dist.get_rank() == 0:
            torch.save(whole, options.save)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
