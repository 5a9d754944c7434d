"""A rank's calls to the lab, through the runtime that is preloaded into its process."""

import ctypes
import os

_runtime = ctypes.CDLL(None)
_runtime.mrclab_call.restype = _runtime.mrclab_now.restype = ctypes.c_int64
_runtime.mrclab_spend.argtypes = [ctypes.c_int64]
_lead = ctypes.c_int64.in_dll(_runtime, "mrclab_lead")


def call(name: str, *arguments: int) -> int:
    result: int = _runtime.mrclab_call(
        name.encode(), (ctypes.c_int64 * len(arguments))(*arguments), len(arguments)
    )
    if result < 0:
        raise OSError(-result, f"{os.strerror(-result)}: see the line that starts with 'mrclab:'")
    return result


def advance_to(time_ns: int) -> None:
    """The next call is made no earlier."""
    _runtime.mrclab_spend(max(0, time_ns - _runtime.mrclab_now()))


def shown_ns() -> int:
    """What the script's clocks show. It may lead the simulation, or lag behind it."""
    return int(_runtime.mrclab_now() + _lead.value)


def show(time_ns: int) -> None:
    _lead.value = time_ns - _runtime.mrclab_now()
