"""Work requests."""

from dataclasses import dataclass

from mrc_host.checks import within
from mrc_rtl.config import MAX_MESSAGE_BYTES
from mrc_rtl.layouts.codec import Codec
from mrc_rtl.layouts.queues import WQE, WQE_BYTES, Operation

_WQE = Codec(WQE)


@dataclass(frozen=True, kw_only=True)
class WriteRequest:
    """An RDMA Write of 0 bytes to 2 GiB, from and to any byte address."""

    wr_id: int = 0
    address: int
    length: int
    lkey: int
    remote_address: int
    rkey: int
    immediate: int | None = None
    """32 bits that make it a Write with Immediate, which completes one of the peer's receives."""
    signaled: bool = True
    """Without it, only a failure makes a completion."""
    solicited: bool = False
    """Of a Write with Immediate over RoCE: the peer's completion says so. MRC cannot carry it."""


def entry_of(request: WriteRequest) -> bytes:
    return _WQE.pack(
        operation=Operation.WRITE if request.immediate is None else Operation.WRITE_WITH_IMMEDIATE,
        signaled=request.signaled,
        solicited=request.solicited,
        length=within("length", request.length, 0, MAX_MESSAGE_BYTES),
        local_address=request.address,
        remote_address=request.remote_address,
        lkey=request.lkey,
        rkey=request.rkey,
        immediate=request.immediate or 0,
    ).to_bytes(WQE_BYTES, "little")
