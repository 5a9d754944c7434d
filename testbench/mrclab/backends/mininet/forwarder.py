"""Builds and drives cpp/forwarder.cpp, the thread that moves an embedded switch's frames between sockets."""

import ctypes
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_double, c_int, c_uint32, c_void_p
from pathlib import Path

from mrclab.build.cache import OnBuild, cached
from mrclab.build.toolchain import toolchain
from mrclab.kernel.native import SOURCES
from mrclab.translator import EmbeddedSwitch

_SOURCE = Path(__file__).parent / "cpp" / "forwarder.cpp"


def build_library(on_build: OnBuild | None = None) -> Path:
    tools = toolchain(on_build)

    def build(directory: Path) -> None:
        tools.compile_library(
            [_SOURCE], directory / "forwarder.so", include_dirs=[SOURCES], exports=["fwd_*"]
        )

    key: list[str | bytes] = [tools.identity, _SOURCE.read_bytes(), (SOURCES / "switch_abi.h").read_bytes()]
    return cached("forwarder", key, build, on_build) / "forwarder.so"


class Forwarder:
    """It runs until the process ends, and drops everything until it has a switch."""

    def __init__(self, sockets: Sequence[socket.socket]) -> None:
        self._library = ctypes.CDLL(str(build_library()))
        self._library.fwd_create.restype = c_void_p
        descriptors = (c_int * len(sockets))(*(each.detach() for each in sockets))
        self._self = c_void_p(self._library.fwd_create(descriptors, c_uint32(len(sockets))))
        threading.Thread(target=self._library.fwd_run, args=(self._self,), daemon=True).start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No frame moves meanwhile, so the switch may be touched."""
        self._library.fwd_lock(self._self)
        try:
            yield
        finally:
            self._library.fwd_unlock(self._self)

    def load(self, switch: EmbeddedSwitch) -> None:
        """Frames that wait in the queues are lost."""
        with self.paused():
            self._library.fwd_load(self._self, c_void_p(switch.ops), c_void_p(switch.handle))
            self._switch = switch  # which keeps it alive

    def set_rate(self, port: int, rate_bps: float) -> None:
        """Ports start without a limit."""
        with self.paused():
            self._library.fwd_set_rate(self._self, c_uint32(port), c_double(rate_bps))
