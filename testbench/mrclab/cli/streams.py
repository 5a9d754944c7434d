"""Standard output and error, made so that no command has to think of a closed pipe or a full disk."""

import errno
import io
import os
import sys
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TextIO

from mrclab.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from mrclab.progress import Counting

_READER_GONE = (errno.EPIPE, errno.ECONNRESET)


class _Outlet(io.FileIO):
    """After its first failure it discards everything, as a terminal that has hung up would."""

    failure: OSError | None = None
    raises = False

    def write(self, data: Any, /) -> int:
        if self.failure is None:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
                if self.raises:
                    raise BrokenPipeError(errno.EPIPE, error.strerror) from None
        return len(data)


_outlets: dict[int, _Outlet] = {}


def install() -> None:
    sys.stdout, sys.stderr = _guarded(sys.stdout, 1), _guarded(sys.stderr, 2)


def console(*, stderr: bool = False, interactive: bool | None = None) -> "Console":
    """What every command prints through."""
    from rich.console import Console

    return Console(stderr=stderr, force_interactive=interactive)


def progress(*, bar: bool = True) -> AbstractContextManager["Counting"]:
    from mrclab.progress import shown_on

    return shown_on(console(stderr=True, interactive=None if bar else False))


def raise_when_output_fails() -> None:
    """`BrokenPipeError`, once: for a command that has nothing to do but print."""
    if 1 in _outlets:
        _outlets[1].raises = True


def check_output() -> None:
    """At the end. A reader that has left wanted no more, but a file that is cut short is an error."""
    outlet = _outlets[1]
    outlet.raises = False
    sys.stdout.flush()
    if outlet.failure and outlet.failure.errno not in _READER_GONE and outlet.seekable():
        raise InputError(f"cannot write to standard output: {outlet.failure.strerror}")


def _guarded(stream: TextIO | None, descriptor: int) -> TextIO:
    if stream is None:  # it was closed, and the next file that is opened must not take its place
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    outlet = _outlets[descriptor] = _Outlet(descriptor, "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(outlet),
        encoding=stream.encoding if stream else None,
        errors="backslashreplace",
        line_buffering=bool(stream and (stream.line_buffering or getattr(stream, "write_through", False))),
    )
