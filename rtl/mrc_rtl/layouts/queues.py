"""Entries of the send and completion queues: little-endian rings in host memory, aligned to their entries."""

from amaranth.lib import data, enum

INDEX_BITS = 16
"""Both sides count a send queue's entries modulo 2^16; the ring takes the low bits."""


class Operation(enum.IntEnum, shape=8):
    """Zero is left out so that blank memory is never a request."""

    WRITE = 1
    WRITE_WITH_IMMEDIATE = 2


class Status(enum.IntEnum, shape=4):
    """How a work request ended. The names follow `ibv_wc_status`."""

    SUCCESS = 0
    LOCAL_LENGTH_ERROR = 1
    LOCAL_OPERATION_ERROR = 2
    LOCAL_PROTECTION_ERROR = 3
    FLUSHED = 4
    REMOTE_INVALID_REQUEST = 5
    REMOTE_ACCESS_ERROR = 6
    REMOTE_OPERATION_ERROR = 7
    RETRIES_EXCEEDED = 8


WQE = data.StructLayout(
    {
        "operation": 8,
        "signaled": 1,  # without it, success makes no completion
        "solicited": 1,  # of a RoCE Write with Immediate; MRC leaves that bit of the BTH zero
        "reserved": 22,
        "length": 32,
        "local_address": 64,
        "remote_address": 64,
        "lkey": 32,
        "rkey": 32,
        "immediate": 32,
    }
)

CQE = data.StructLayout(
    {
        "qp_number": 24,
        "status": 8,
        "index": INDEX_BITS,  # of the request in its send queue
        "reserved0": 16,
        "length": 32,
        "immediate": 32,  # of a receive
        "receive": 1,  # `index` then counts receives, which have no entries: a WriteIMM needs no buffer
        "solicited": 1,  # of a receive over RoCE, as the peer's request was
        "reserved1": 125,
        "phase": 1,  # 1 on the first lap of the ring, then alternating; last, so it lands last
    }
)

WQE_BYTES = 64
"""From one entry to the next."""
CQE_BYTES = CQE.size // 8
