"""The user's build cache: one directory for each thing built, named by everything that went into it."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from mrclab.build.seal import is_intact, seal
from mrclab.errors import InputError, ResourceError, shortage

OnBuild = Callable[[str], None]

_FULL_BYTES = 1 << 20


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


def is_cached(name: str, key_parts: Iterable[str | bytes]) -> bool:
    entry = location(name, key_parts)
    return is_intact(entry, entry.with_suffix(".seal"))


def locked(path: Path) -> AbstractContextManager[object]:
    """The operating system drops the lock when its holder dies, so a killed build blocks nobody."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path).acquire()
    except OSError as error:
        raise InputError(
            f"Cannot write to the build cache '{path.parent}': {error.strerror}. "
            "Set MRCLAB_CACHE to a directory of your own."
        ) from error


def cached(
    name: str,
    key_parts: Iterable[str | bytes],
    build: Callable[[Path], None],
    on_build: OnBuild | None = None,
) -> Path:
    """The directory that `build` fills for this key, built now if it is missing or damaged.

    `build` gets an empty directory that is renamed afterwards, so what it makes must not hold that path.
    `on_build(name)` is called only when a build starts. A failed or killed build leaves no entry.
    """
    entry = location(name, key_parts)
    sealed = entry.with_suffix(".seal")
    if is_intact(entry, sealed):
        return entry
    with locked(entry.with_suffix(".lock")):
        if is_intact(entry, sealed):
            return entry
        if os.path.lexists(entry):
            _discard(entry)
        for abandoned in entry.parent.glob(f"{entry.name}.partial-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        # A new name each time: a killed build's compilers may still be writing to the old one.
        partial = entry.with_suffix(f".partial-{os.urandom(4).hex()}")
        try:
            partial.mkdir()
            if on_build:
                on_build(name)
            build(partial)
            seal(partial, sealed)
            partial.rename(entry)
        except Exception as error:
            # Verilator does not notice a full disk, and the compiler then stumbles over half a file.
            if shutil.disk_usage(entry.parent).free < _FULL_BYTES:
                raise ResourceError(
                    f"no room on the disk to build the {name} in '{entry.parent}'. "
                    "Free some, or set MRCLAB_CACHE to another directory."
                ) from error
            if named := shortage(error):
                raise ResourceError(f"cannot build the {name} in '{entry.parent}': {named}") from error
            raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return entry


def _discard(entry: Path) -> None:
    if entry.is_symlink() or not entry.is_dir():
        entry.unlink()
    else:
        shutil.rmtree(entry)
