"""Finds the files that a plug-in in Python reads, other than its code."""

import os
import sys
from pathlib import Path
from typing import Any

from mrclab.build.cache import cache_root


def data_below(directory: Path, read: set[Path]) -> dict[str, bytes]:
    """Without code and what is installed, for a virtual environment may lie below a plug-in."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in sorted(read)
        if path.is_relative_to(directory)
        and path.suffix not in (".py", ".pyc", ".v", ".sv")
        and not any(path.is_relative_to(each) for each in _foreign_below(directory))
        and path.is_file()
    }


def _foreign_below(directory: Path) -> list[Path]:
    places = (Path(sys.prefix), Path(sys.base_prefix), cache_root())
    return [each for each in places if not directory.is_relative_to(each)]


def files_read_from_now_on() -> set[Path]:
    """Only for a process that is about to end, since the hook cannot be taken away. Nothing else tells of a
    plug-in's tables.
    """
    read: set[Path] = set()

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            read.add(Path(os.path.abspath(os.fsdecode(arguments[0]))))  # noqa: PTH100 (keeps links)

    sys.addaudithook(hook)
    return read
