"""Verbs for the MRC NIC, in the style of OCP's mrc.h (docs/verbs.md)."""

from mrc_host.verbs.completions import CompletionQueue, WorkCompletion
from mrc_host.verbs.context import Context, ProtectionDomain
from mrc_host.verbs.memory import MemoryRegion
from mrc_host.verbs.queue_pair import QpAttributes, QueuePair, WriteRequest
from mrc_rtl.layouts.queues import Status

__all__ = [
    "CompletionQueue",
    "Context",
    "MemoryRegion",
    "ProtectionDomain",
    "QpAttributes",
    "QueuePair",
    "Status",
    "WorkCompletion",
    "WriteRequest",
]
