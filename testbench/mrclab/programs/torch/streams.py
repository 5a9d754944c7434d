"""Gives the CPU's streams and events, which do nothing in PyTorch, the meaning that a GPU's have.

Each stream has a time. Compute moves that of the current stream, a collective starts at it, and a wait raises
it. The script's own clocks show the default stream's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch

from mrclab.programs.torch import lab


class Stream:
    def __init__(self, *_: Any, **__: Any) -> None:
        self.time_ns = 0

    def wait_until(self, time_ns: int) -> None:
        self.time_ns = max(self.time_ns, time_ns)

    def wait_stream(self, stream: "Stream") -> None:
        self.wait_until(stream.time_ns)

    def wait_event(self, event: "Event | None") -> None:
        self.wait_until(event.time_ns if event else 0)

    def record_event(self, event: "Event | None" = None) -> "Event":
        return (event or Event()).record(self)

    def synchronize(self) -> None:
        _DEFAULT.wait_stream(self)


class _DefaultStream(Stream):
    def __init__(self) -> None:
        pass

    @property
    def time_ns(self) -> int:
        return lab.shown_ns()

    @time_ns.setter
    def time_ns(self, time_ns: int) -> None:
        lab.show(time_ns)


class Event:
    def __init__(self, *_: Any, **__: Any) -> None:
        self.time_ns = 0

    def record(self, stream: Stream | None = None) -> Self:
        self.time_ns = (stream or current()).time_ns
        return self

    def wait(self, stream: Stream | None = None) -> None:
        (stream or current()).wait_event(self)

    def synchronize(self) -> None:
        _DEFAULT.wait_event(self)

    def query(self) -> bool:
        return True


_DEFAULT = _DefaultStream()


def current() -> Stream:
    stream: Any = torch.cpu.current_stream()
    assert isinstance(stream, Stream)
    return stream


def install() -> None:
    vars(torch.cpu).update(Stream=Stream, Event=Event, _default_cpu_stream=_DEFAULT, _current_stream=_DEFAULT)


@contextmanager
def aside() -> Iterator[None]:
    """The simulation may move on meanwhile, and the default stream does not."""
    time_ns = _DEFAULT.time_ns
    try:
        yield
    finally:
        _DEFAULT.time_ns = time_ns
