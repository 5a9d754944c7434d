"""A process group whose collectives the lab carries over the NICs."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.distributed import ProcessGroup, ReduceOp

from mrclab.programs.torch.work import LabWork

BACKEND = "mrclab"

_REDUCTIONS = (
    *((ReduceOp.SUM, "add"), (ReduceOp.AVG, "add"), (ReduceOp.PRODUCT, "multiply")),
    *((ReduceOp.MIN, "minimum"), (ReduceOp.MAX, "maximum")),
    *((ReduceOp.BAND, "bitwise_and"), (ReduceOp.BOR, "bitwise_or"), (ReduceOp.BXOR, "bitwise_xor")),
)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    """Their bytes."""
    if any(each.layout is not torch.strided for each in tensors):
        raise NotImplementedError("mrclab: a collective of sparse tensors is not supported")
    parts = [each.detach().contiguous().view(-1).view(torch.uint8) for each in tensors if each.numel()]
    return torch.cat(parts) if parts else torch.empty(0, dtype=torch.uint8)


def _fill(tensors: Sequence[Tensor], data: Tensor) -> list[Tensor]:
    for tensor, part in zip(tensors, data.split([each.nbytes for each in tensors]), strict=True):
        if tensor.numel():
            tensor.data.copy_(part.clone().view(tensor.dtype).view(tensor.shape))
    return list(tensors)


class Group(ProcessGroup):
    """Its methods are those that `torch.distributed` calls, by their names and arguments there."""

    def __init__(self, name: str, members: Sequence[int], rank: int) -> None:
        """`members` are ranks of the world."""
        super().__init__(rank, len(members))  # type: ignore[call-arg]
        self._name, self._members, self._numbers = name, list(members), count()
        self._description = ""

    def getBackendName(self) -> str:
        return BACKEND

    # PyTorch keeps these in a backend of C++, which this group lacks.

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def allreduce(self, tensors: Any, opts: Any = None) -> LabWork:  # type: ignore[override]
        tensors = [tensors] if isinstance(tensors, Tensor) else tensors
        return self._reduce("all_reduce", tensors, tensors, opts)

    allreduce_coalesced = allreduce

    def reduce(self, tensors: list[Tensor], opts: Any) -> LabWork:  # type: ignore[override]
        outputs = tensors if opts.rootRank == self.rank() else [torch.empty_like(each) for each in tensors]
        return self._reduce("all_reduce", outputs, tensors, opts, name="reduce")

    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any = None) -> LabWork:  # type: ignore[override]
        return self._reduce(
            "reduce_scatter", outputs, [each for row in zip(*inputs, strict=True) for each in row], opts
        )

    def reduce_scatter_single(self, output: Tensor, given: Tensor, opts: Any = None) -> LabWork:
        return self.reduce_scatter_single_coalesced([output], [given], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None
    ) -> LabWork:
        return self.reduce_scatter(outputs, [self._shares(each) for each in inputs], opts)

    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> LabWork:  # type: ignore[override]
        by_rank = [each for row in zip(*outputs, strict=True) for each in row]
        _expect_bytes("all_gather", by_rank, self.size() * sum(each.nbytes for each in inputs))
        return self._start("all_gather", inputs, by_rank)

    def all_gather_single(self, output: Tensor, given: Tensor, opts: Any = None) -> LabWork:
        return self.all_gather_single_coalesced([output], [given])

    def all_gather_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None
    ) -> LabWork:
        return self.allgather(
            [list(each.view(self.size(), -1)) if each.numel() else [each] * self.size() for each in outputs],
            inputs,
        )

    def allgather_coalesced(
        self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None
    ) -> LabWork:
        return self.allgather([list(row) for row in zip(*outputs, strict=True)], inputs)

    def broadcast(self, tensors: list[Tensor], opts: Any) -> LabWork:  # type: ignore[override]
        return self._start("broadcast", tensors, tensors, root=opts.rootRank)

    def barrier(self, opts: Any = None) -> LabWork:
        return self._start("all_gather", [torch.zeros(1)], [torch.zeros(self.size())], name="barrier")

    def monitored_barrier(self, *_: Any, **__: Any) -> None:
        self.barrier().wait()

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> LabWork:
        return self._exchange("all_to_all", inputs, outputs)

    def all_to_all_single(
        self, output: Tensor, given: Tensor, output_rows: list[int], given_rows: list[int], opts: Any = None
    ) -> LabWork:
        outputs, inputs = (
            list(each.detach().split(rows or [len(each) // self.size()] * self.size()))
            for each, rows in ((output, output_rows), (given, given_rows))
        )
        return self.alltoall(outputs, inputs)

    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any) -> LabWork:  # type: ignore[override]
        return self._exchange(
            "gather", self._only(opts.rootRank, inputs[0]), outputs[0] if outputs else self._only()
        )

    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any) -> LabWork:  # type: ignore[override]
        return self._exchange(
            "scatter", inputs[0] if inputs else self._only(), self._only(opts.rootRank, outputs[0])
        )

    def send(self, tensors: list[Tensor], peer: int, tag: int = 0) -> LabWork:
        return self._start("send", tensors, [], members=self._pair(self.rank(), peer), tag=tag)

    def recv(self, tensors: list[Tensor], peer: int, tag: int = 0) -> LabWork:
        return self._start("recv", tensors, tensors, members=self._pair(peer, self.rank()), tag=tag)

    def recv_anysource(self, *_: Any) -> NoReturn:
        raise NotImplementedError("mrclab: recv without a source is not supported")

    def _reduce(
        self, kind: str, outputs: list[Tensor], inputs: list[Tensor], opts: Any, name: str | None = None
    ) -> LabWork:
        wanted = getattr(opts, "reduceOp", ReduceOp.SUM if opts is None else opts)
        reduction = next((ufunc for each, ufunc in _REDUCTIONS if wanted == each), None)
        if reduction is None or len({each.dtype for each in inputs}) > 1:
            raise NotImplementedError(
                f"mrclab: {kind} with {'mixed types' if reduction else 'that ReduceOp'} is not supported"
            )
        _expect_bytes(
            kind, inputs, sum(each.nbytes for each in outputs) * (1 if kind == "all_reduce" else self.size())
        )

        def average(tensor: Tensor) -> None:
            tensor.data.div_(self.size(), rounding_mode=None if tensor.is_floating_point() else "trunc")

        details = {
            "dtype": str(inputs[0].dtype).removeprefix("torch."),
            "reduction": reduction,
            "name": name or kind,
        }
        return self._start(kind, inputs, outputs, average if wanted == ReduceOp.AVG else None, **details)

    def _exchange(self, name: str, inputs: list[Tensor], outputs: list[Tensor]) -> LabWork:
        sends, receives = ([each.nbytes for each in side] for side in (inputs, outputs))
        return self._start("exchange", inputs, outputs, name=name, sends=sends, receives=receives)

    def _start(
        self,
        kind: str,
        inputs: list[Tensor],
        outputs: list[Tensor],
        then: Callable[[Tensor], None] | None = None,
        **details: Any,
    ) -> LabWork:
        def deliver(data: Tensor) -> list[Tensor]:
            filled = _fill(outputs, data)
            for each in filled if then else ():
                then(each)  # type: ignore[misc]
            return filled

        number = None if "tag" in details else next(self._numbers)
        asked = {"kind": kind, "name": kind, "group": self._name, "members": self._members, "number": number}
        return LabWork(asked | details, _joined(inputs), sum(each.nbytes for each in outputs), deliver)

    def _shares(self, whole: Tensor) -> list[Tensor]:
        return list(whole.detach().reshape(self.size(), whole.numel() // self.size()))

    def _only(self, rank: int | None = None, tensor: Tensor | None = None) -> list[Tensor]:
        """Nothing for any other rank."""
        return [
            tensor if each == rank and tensor is not None else torch.empty(0) for each in range(self.size())
        ]

    def _pair(self, source: int, destination: int) -> list[int]:
        if source == destination:
            raise ValueError("a rank cannot send to itself")
        return [self._members[source], self._members[destination]]


def _expect_bytes(kind: str, tensors: Sequence[Tensor], size: int) -> None:
    if (own := sum(each.nbytes for each in tensors)) != size:
        raise ValueError(f"{kind}: the sizes do not fit each other: {own:,} bytes where {size:,} are due")
