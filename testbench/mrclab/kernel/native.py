"""Builds and loads the kernel's library, and mirrors its C interface (cpp/api.cpp)."""

import ctypes
import weakref
from ctypes import c_bool, c_char_p, c_double, c_int64, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrclab.build.cache import OnBuild, cached
from mrclab.build.toolchain import toolchain
from mrclab.errors import InputError, LabError, shortage

SOURCES = Path(__file__).parent / "cpp"
NEVER = (1 << 63) - 1
MAX_TIME_PS = 1 << 60
"""13 days. Sums of a few such times still fit in 63 bits."""

_FLAGS = ("-O3", "-march=native")
_BAD_INPUT = -2


def _integers(*names: str) -> list[tuple[str, Any]]:
    return [(name, c_int64) for name in names]


class KernelConfig(ctypes.Structure):
    _fields_ = (("seed", c_uint64), *_integers("threads", "reaction", "skip_idle"))


class HostConfig(ctypes.Structure):
    _fields_ = (*_integers("ports", "address_bits", "room", "control", "receive"), ("capture", c_char_p))


class StallConfig(ctypes.Structure):
    _fields_ = (("share", c_double), ("slot", c_int64), ("seed", c_uint64), ("stream", c_uint64))


class NicTiming(ctypes.Structure):
    _fields_ = (*_integers("period", "memory_latency", "reaction", "now_offset_ns"), ("stalls", StallConfig))


class PfcConfig(ctypes.Structure):
    _fields_ = _integers("priority", "xoff", "xon", "mac")


class Pause(ctypes.Structure):
    RESUME, SLICE, LIMIT, QUIET, DONE = range(5)
    _fields_ = _integers("reason", "time", "host", "value")


_POINTER, _NODE, _TIME, _SIZE, _ADDRESS = c_void_p, c_uint32, c_int64, c_uint64, c_uint64
# The arguments that follow the kernel's handle.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "create": (_POINTER,),
    "destroy": (),
    "add_nic_host": (_POINTER, _POINTER, _POINTER),
    "add_external_host": (_POINTER,),
    "add_switch": (_POINTER, _POINTER, _TIME),
    "add_external_switch": (_TIME,),
    "add_link": (_NODE, c_uint32, _NODE, c_uint32, c_int64, _TIME),
    "share_links": (_NODE, c_uint32),
    "enable_pfc": (_NODE, c_uint32, _POINTER),
    "add_fault": (_POINTER, _POINTER, _SIZE),
    "now": (),
    "run": (_TIME, c_bool, c_int64, _POINTER),
    "start_program": (_NODE,),
    "end_program": (_NODE,),
    "write_registers": (_NODE, _POINTER, _SIZE),
    "await_register": (_NODE, c_uint32),
    "await_interrupt": (_NODE, _TIME),
    "rouse": (_NODE, _TIME),
    "woken_by": (_NODE, _POINTER),
    "allocate": (_NODE, c_int64, _SIZE, _SIZE, c_uint64),
    "count_payload": (_NODE, _ADDRESS),
    "load": (_NODE, _ADDRESS, _POINTER, _SIZE),
    "store": (_NODE, _ADDRESS, _POINTER, _SIZE),
    "attach_process": (_NODE, c_int64),
    "map_process": (_NODE, _SIZE, _ADDRESS, _SIZE),
    "settle_process": (_NODE, _SIZE),
    "watch_process": (_NODE, _SIZE, c_bool),
    "detach_process": (_NODE, _SIZE),
    "inject": (_NODE, _POINTER, c_uint32, c_uint32, c_bool, _TIME),
    "take": (_NODE, _POINTER, c_uint32, _POINTER),
    "port_up": (_NODE,),
    "port_room": (_NODE,),
    "bus_read": (_NODE, _ADDRESS, _POINTER, _SIZE),
    "bus_write": (_NODE, _ADDRESS, _POINTER, _SIZE, _TIME),
    "switch_inject": (_NODE, _POINTER, c_uint32, c_uint32),
    "switch_take": (_NODE, _POINTER, c_uint32, _POINTER),
    "switch_rate": (_NODE, c_uint32),
    "sink_report": (_NODE, _ADDRESS, _POINTER),
    "host_report": (_NODE, _POINTER),
    "pause_report": (_NODE, c_uint32, _POINTER),
    "fault_report": (c_uint32, _POINTER),
    "fault_hits": (c_uint32, _POINTER),
    "totals": (_POINTER,),
    "bytes_placed": (),
    "bytes_stored": (),
    "nic_cycles": (),
    "next_due": (),
    "sample": (c_int64, c_int64, c_int64),
    "sampling": (),
    "list_records": (),
    "list_queues": (),
    "list_mishaps": (),
    "list_cut_packets": (),
    "list_resends": (),
    "take_rows": (_POINTER,),
    "flush_captures": (),
}


def check_range(name: str, value: float, low: float, high: float) -> None:
    """ctypes would silently cut a number that does not fit."""
    if not low <= value <= high:
        raise LabError(f"{name} must be from {low} to {high}, not {value}")


def build_library(on_build: OnBuild | None = None) -> Path:
    tools = toolchain(on_build)

    def build(directory: Path) -> None:
        tools.compile_library(
            [SOURCES / "api.cpp"], directory / "kernel.so", flags=_FLAGS, exports=["mrck_*"]
        )

    sources = [path.read_bytes() for path in sorted(SOURCES.iterdir()) if path.suffix in (".h", ".cpp")]
    return cached("kernel", [tools.identity, *_FLAGS, *sources], build, on_build) / "kernel.so"


@cache
def _load(path: Path) -> dict[str, Any]:
    library = ctypes.CDLL(str(path))
    functions = {name: library[f"mrck_{name}"] for name in (*_SIGNATURES, "error")}
    for name, arguments in _SIGNATURES.items():
        functions[name].argtypes = (_POINTER, *arguments)
        functions[name].restype = c_int64
    functions["error"].restype = c_char_p
    return functions


class Native:
    """One C++ kernel."""

    def __init__(self, config: KernelConfig, on_build: OnBuild | None) -> None:
        self._functions = _load(build_library(on_build))
        self._handle = c_void_p()
        if self._functions["create"](ctypes.byref(config), ctypes.byref(self._handle)) < 0:
            raise shortage(self._error()) or LabError(f"Cannot start the kernel: {self._error()}")
        self.close = weakref.finalize(self, self._functions["destroy"], self._handle)
        self.close.atexit = False  # a daemon thread may still be inside the kernel when Python ends

    def call(self, name: str, *arguments: object) -> int:
        if not self.close.alive:
            raise LabError("The kernel has been closed")
        result: int = self._functions[name](self._handle, *arguments)
        if result == _BAD_INPUT:
            raise InputError(self._error())
        if result < 0:
            raise shortage(self._error()) or LabError(self._error())
        return result

    def fetch(self, name: str, count: int, *arguments: object) -> list[int]:
        """Call a function whose last argument is an array or structure of `count` integers that it fills."""
        values = (c_int64 * count)()
        self.call(name, *arguments, values)
        return list(values)

    def table(self, name: str, columns: int) -> NDArray[np.int64]:
        """The rows that a `list_` function makes."""
        rows = np.empty(self.call(f"list_{name}"), np.int64)
        self.call("take_rows", rows.ctypes.data)
        return rows.reshape(-1, columns)

    def _error(self) -> str:
        message: bytes = self._functions["error"]()
        return message.decode(errors="replace")
