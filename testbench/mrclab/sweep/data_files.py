"""Finds the files that a plug-in in Python reads, other than its code."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from mrclab.build.cache import cache_root

_listeners: list[set[Path]] = []


def data_below(directory: Path, read: set[Path]) -> dict[str, bytes]:
    """Without code and what is installed, for a virtual environment may lie below a plug-in."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in read
        if path.is_relative_to(directory)
        and path.suffix not in (".py", ".pyc", ".v", ".sv")
        and not any(path.is_relative_to(each) for each in _foreign_below(directory))
        and path.is_file()
    }


def _foreign_below(directory: Path) -> list[Path]:
    places = (Path(sys.prefix), Path(sys.base_prefix), cache_root())
    return [each for each in places if not directory.is_relative_to(each)]


@contextmanager
def files_read() -> Iterator[set[Path]]:
    """Those that Python opens meanwhile: nothing else tells of a plug-in's tables."""
    _listen()
    _listeners.append(set())
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()


@cache
def _listen() -> None:
    """Once, since a hook cannot be taken away."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _listeners and event == "open" and not isinstance(arguments[0], int):
            _listeners[-1].add(Path(os.path.abspath(os.fsdecode(arguments[0]))))  # noqa: PTH100 (keeps links)

    sys.addaudithook(hook)
