"""Charges time for arithmetic. Measured processor time would differ from run to run."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.distributed.tensor import DTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from mrclab.programs.torch import streams

_aten: Any = torch.ops.aten
_FORMULAS = flop_registry | {
    _aten._scaled_dot_product_flash_attention_for_cpu: flop_registry[
        _aten._scaled_dot_product_flash_attention
    ],
    _aten._scaled_dot_product_flash_attention_for_cpu_backward: flop_registry[
        _aten._scaled_dot_product_flash_attention_backward
    ],
}


class Compute(TorchDispatchMode):
    """It counts what `FlopCounterMode` counts: matrix products, convolutions and attention."""

    def __init__(self, tflops: float) -> None:
        super().__init__()
        self.total_ns = 0
        self._flops_per_ns, self._flops = tflops * 1000, 0

    def __torch_dispatch__(
        self, func: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if DTensor in types:
            return NotImplemented  # its operation comes back as those on its shard
        if FakeTensor in types:  # it only finds out shapes
            return func(*args, **kwargs)
        formula = _FORMULAS.get(func.overloadpacket)
        if not formula and torch.is_inference_mode_enabled():  # `linear` then comes whole
            with self:
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        result = func(*args, **kwargs)
        if formula:
            self._flops += formula(*args, **kwargs, out_val=result)
            before, self.total_ns = self.total_ns, round(self._flops / self._flops_per_ns)
            streams.current().time_ns += self.total_ns - before
        return result
