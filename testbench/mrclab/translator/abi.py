"""A translated program's C interface, as ctypes sees it: cpp/v1model.h and the kernel's switch_abi.h."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_int, c_int32, c_uint32, c_uint64, c_void_p
from pathlib import Path


class SwitchPacket(Structure):
    _fields_ = (("data", c_void_p), ("length", c_uint32), ("headroom", c_uint32), ("state", c_void_p))


class SwitchVerdict(Structure):
    _fields_ = (("port", c_int32), ("priority", c_uint32), ("length", c_uint32))


class SwitchOps(Structure):
    _fields_ = (
        ("state_bytes", c_uint32),
        ("ingress", CFUNCTYPE(SwitchVerdict, c_void_p, POINTER(SwitchPacket), c_uint32, c_uint64)),
        ("egress", CFUNCTYPE(c_bool, c_void_p, POINTER(SwitchPacket), c_uint32, c_uint32, c_uint64)),
    )


def open_library(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    for function, result, arguments in (
        (library.p4_ops, c_void_p, ()),
        (library.p4_create, c_void_p, (c_uint64,)),
        (library.p4_destroy, None, (c_void_p,)),
        (library.p4_insert, c_int, (c_void_p, c_uint32, POINTER(c_uint64))),
        (library.p4_remove, c_bool, (c_void_p, c_uint32, POINTER(c_uint64))),
        (library.p4_read_counter, None, (c_void_p, c_uint32, c_uint32, c_void_p)),
        (library.p4_count_changes, c_uint64, (c_void_p, c_void_p, c_uint64)),
        (library.p4_take_changes, c_uint64, (c_void_p, c_void_p, c_uint64, c_void_p)),
    ):
        function.restype, function.argtypes = result, arguments
    return library
