"""Failures that are reported to the user as a message and an exit status, without a traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class LabError(Exception):
    """A fault in mrclab itself."""

    exit_status = 4


class InputError(LabError):
    """The user's input is wrong. The message says where, and what would be right."""

    exit_status = 2


class MissingToolError(LabError):
    """A tool is missing. The message says how to get it."""

    exit_status = 3


class ResourceError(InputError):
    """This machine has too little disk, memory or threads for what was asked."""


_SHORTAGES = {
    "No space left on device|Disk quota exceeded|File too large": "no room on the disk",
    (
        "MemoryError|Cannot allocate memory|[Oo]ut of memory|memory exhausted|std::bad_alloc$"
        "|failed to map segment|cannot map zero-fill|Killed signal terminated program"
    ): "too little memory",
    "Resource temporarily unavailable|can't start new thread": (
        "too many threads or processes, or no memory for another"
    ),
    "Too many open files": "too many open files",
}


def shortage(failure: BaseException | str) -> ResourceError | None:
    """What the machine ran out of, if that is why something failed.

    It goes by the words, because compilers, the loader, the kernel and other processes give nothing else.
    """
    if isinstance(failure, ResourceError):
        return failure
    text = failure if isinstance(failure, str) else f"{type(failure).__name__}: {failure}"
    for signs, what in _SHORTAGES.items():
        if found := re.search(f"^.*(?:{signs}).*$", text, re.MULTILINE):
            detail = re.sub(r"^[\w.]*Error\b:? ?(\[Errno \d+\] )?", "", found[0]).strip()
            return ResourceError(what if detail in ("", "out of memory") else f"{what}: {detail}")
    return None


@contextmanager
def shortages_named() -> Iterator[None]:
    """A shortage is no fault in mrclab, wherever it strikes."""
    try:
        yield
    except (InputError, MissingToolError):
        raise
    except Exception as error:
        if named := shortage(error):
            raise named from error
        raise
