"""Keeps a program on the lab's core while the lab waits for it.

The two never run at once, but Linux would wake each on an idle core. That takes longer than most calls do.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_this_core = ctypes.CDLL(None).sched_getcpu


@contextmanager
def shared_with(pid: int) -> Iterator[None]:
    """Afterwards this thread may move again, so that runs side by side still spread over the cores."""
    allowed, here = os.sched_getaffinity(0), [_this_core()]
    with suppress(ProcessLookupError):
        os.sched_setaffinity(pid, here)
    os.sched_setaffinity(0, here)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
