"""Tells whether a directory's files are still those that were built. The seal is a file beside it."""

import hashlib
import json
import os
import stat
from contextlib import suppress
from pathlib import Path


def seal(directory: Path, file: Path) -> None:
    names = [
        str(path.relative_to(directory))
        for path in directory.rglob("*")
        # A Python that is installed there rewrites its bytecode.
        if path.suffix != ".pyc" and (path.is_symlink() or path.is_file())
    ]
    file.unlink(missing_ok=True)
    file.write_text(json.dumps([names, _stamp(directory, names), _digest(directory, names)]))


def is_intact(directory: Path, file: Path) -> bool:
    """Verilator is over a gigabyte, so the files are read only if their sizes or times have changed."""
    try:
        names, stamp, digest = json.loads(file.read_bytes())
        if (now := _stamp(directory, names)) == stamp:
            return directory.is_dir()
        if _digest(directory, names) != digest:
            return False
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError, ValueError, TypeError):
        return False
    # Only the stamp's digits change, so a reader never finds half a seal. A copy of a cache may be read-only.
    with suppress(OSError), file.open("r+") as same:
        same.write(json.dumps([names, now, digest]))
    return True


def _stamp(directory: Path, names: list[str]) -> str:
    found = (os.lstat(f"{directory}/{name}") for name in names)
    return hashlib.sha256(repr([(each.st_size, each.st_ctime_ns) for each in found]).encode()).hexdigest()


def _digest(directory: Path, names: list[str]) -> str:
    digest = hashlib.sha256()
    for path in (directory / name for name in names):
        if path.is_symlink():
            digest.update(bytes(path.readlink()))
            continue
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
        digest.update(b"x" if path.stat().st_mode & stat.S_IXUSR else b"-")
    return digest.hexdigest()
