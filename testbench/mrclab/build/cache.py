"""The user's build cache: one directory for each thing built, named by everything that went into it."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from platformdirs import user_cache_path

from mrclab.errors import InputError

OnBuild = Callable[[str], None]


def cache_root() -> Path:
    override = os.environ.get("MRCLAB_CACHE")
    root = (Path(override).expanduser() if override else user_cache_path("mrclab")).resolve()
    if any(character.isspace() for character in str(root)):
        raise InputError(
            f"Verilator's makefiles cannot build in '{root}', which has a space in its path. "
            "Set MRCLAB_CACHE to a directory without one."
        )
    return root


def location(name: str, key_parts: Iterable[str | bytes]) -> Path:
    """Where `cached` keeps this entry, whether or not it has been built."""
    digest = hashlib.sha256()
    for part in (name, *key_parts):
        data = part.encode() if isinstance(part, str) else part
        # The length keeps ("ab", "c") apart from ("a", "bc").
        digest.update(len(data).to_bytes(8, "little") + data)
    label = "".join(c if c.isascii() and c.isalnum() else "-" for c in name)
    return cache_root() / f"{label}-{digest.hexdigest()[:20]}"


def cached(
    name: str,
    key_parts: Iterable[str | bytes],
    build: Callable[[Path], None],
    on_build: OnBuild | None = None,
) -> Path:
    """The directory that `build` fills for this key, built now if no process has done so before.

    `build` gets an empty directory that is renamed afterwards, so what it makes must not hold that path.
    `on_build(name)` is called only when a build starts. A failed or killed build leaves no entry.
    """
    entry = location(name, key_parts)
    if entry.is_dir():
        return entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        lock = entry.with_suffix(".lock").open("a")
    except OSError as error:
        raise InputError(
            f"Cannot write to the build cache '{entry.parent}': {error.strerror}. "
            "Set MRCLAB_CACHE to a directory of your own."
        ) from error
    with lock:
        # The operating system drops the lock when its holder dies, so a killed build blocks nobody.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if entry.is_dir():
            return entry
        for abandoned in entry.parent.glob(f"{entry.name}.partial-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        # A new name each time: a killed build's compilers may still be writing to the old one.
        partial = entry.with_suffix(f".partial-{os.urandom(4).hex()}")
        partial.mkdir()
        try:
            if on_build:
                on_build(name)
            build(partial)
            partial.rename(entry)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return entry
