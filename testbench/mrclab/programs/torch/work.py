"""A collective that a rank has started."""

import ctypes
import json
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed import Work

from mrclab.programs.torch import lab, streams


class LabWork(Work):
    def __init__(
        self,
        asked: dict[str, Any],
        given: torch.Tensor,
        size: int,
        deliver: Callable[[torch.Tensor], list[torch.Tensor]],
    ) -> None:
        """`given` is contiguous. `deliver` gets the result's `size` bytes, and returns the outputs."""
        super().__init__()
        self._size, self._deliver = size, deliver
        self._outputs: list[torch.Tensor] = []
        self._finish_ns: int | None = None
        self._future: torch.futures.Future[list[torch.Tensor]] | None = None
        description = ctypes.create_string_buffer(text := json.dumps(asked).encode())
        start_ns = streams.current().time_ns
        with streams.aside():
            lab.advance_to(start_ns)
            self._handle = lab.call(
                "start_collective", ctypes.addressof(description), len(text), given.data_ptr(), given.nbytes
            )

    def wait(self, timeout: Any = None) -> bool:
        with streams.aside():
            finish_ns = self._finish(waits=True)
        streams.current().wait_until(finish_ns)
        self._fulfil()
        return True

    def is_completed(self) -> bool:
        now_ns = streams.current().time_ns
        with streams.aside():
            lab.advance_to(now_ns)
        try:
            return self._finish(waits=False) <= streams.current().time_ns or self.wait()
        except BlockingIOError:
            return False

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def get_future(self) -> torch.futures.Future[list[torch.Tensor]]:
        """No thread can complete it. DDP waits for its futures when the backward pass ends, so that does."""
        if self._future is None:
            self._future = torch.futures.Future()
            if torch._C._current_graph_task_id() < 0:
                self.wait()
            else:
                torch.autograd.Variable._execution_engine.queue_callback(self.wait)  # type: ignore[arg-type]
        return self._future

    def _finish(self, *, waits: bool) -> int:
        if self._finish_ns is None:
            result = torch.empty(self._size, dtype=torch.uint8)
            self._finish_ns = lab.call(
                "finish_collective", self._handle, result.data_ptr(), self._size, waits
            )
            with torch.no_grad():
                self._outputs = self._deliver(result)
        return self._finish_ns

    def _fulfil(self) -> None:
        if self._future is not None and not self._future.done():
            self._future.set_result(self._outputs)
