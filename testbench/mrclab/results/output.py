"""The output directory. mrclab replaces what it wrote there before, and touches nothing else.

A run writes into a staging directory, and its files move into place only once it has results. A manifest
holds the digest of each, so a file that the user has since changed is theirs.
"""

import errno
import glob
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from mrclab.errors import InputError
from mrclab.results.names import RESULTS

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PRIVATE = ".mrclab"
_LIST = ".manifest"


class Summary(Protocol):
    def write(self, path: Path, /) -> None: ...


class OutputDirectory:
    def __init__(self, path: Path, summary: str = RESULTS) -> None:
        self.path = path
        self._summary = summary
        self.staging = path.absolute() / _PRIVATE / "run"
        """Where the run writes. After a crash its files stay here until the next run."""
        self.left_out: list[str] = []
        # Each command has its own, so that none removes another's files.
        self._manifest = path / _PRIVATE / ("files.json" if summary == RESULTS else f"files-{summary}")

    @classmethod
    @contextmanager
    def claim(
        cls, path: Path, patterns: Iterable[str] = (), summary: str = RESULTS
    ) -> Iterator["OutputDirectory"]:
        """Hold `path` for one run that will write `summary`, and files that match `patterns`."""
        out = cls(path, summary)
        with ExitStack() as stack:
            try:
                out.staging.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(path / _PRIVATE / "lock", blocking=False))
                out._refuse_foreign([file for p in (summary, *patterns) for file in path.glob(p)])
                if out.staging.exists():
                    shutil.rmtree(out.staging)
                out.staging.mkdir()
            except Timeout:
                raise InputError(f"Another run is writing to {path}. Choose another --out.") from None
            except OSError as error:
                raise InputError(f"Cannot write to {path}: {error.strerror}. Choose another --out.") from None
            yield out

    def leave_out(self, pattern: str) -> None:
        """Give up staged files for the sake of their room."""
        for file in sorted(self.staging.glob(pattern)):
            file.unlink()
            self.left_out.append(str(file.relative_to(self.staging)))

    def publish(self, results: Summary) -> list[str]:
        """Put this run's files in the place of the last one's, and return their names.

        On a full disk, the others make room for `results`: see `left_out`.
        """
        try:
            made = self._stage(results)
            own = self._own(self._manifest)
            self._refuse_foreign([self.path / name for name in made])
            # The results go first and come last, so they never stand beside another run's captures.
            for name in sorted(own, key=lambda name: name != self._summary):
                (self.path / name).unlink()
            (self.staging / _LIST).replace(self._manifest)
            for name in sorted(made, key=lambda name: name == self._summary):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.staging / name).rename(self.path / name)
            shutil.rmtree(self.staging)
        except OSError as error:
            raise InputError(
                f"Cannot write the results to {self.path}: {error.strerror}{self._rescue(results)}"
            ) from None
        return sorted(made)

    def _stage(self, results: Summary) -> dict[str, str]:
        """All that takes room is written before anything of the last run's is removed."""
        while True:
            others = [file for file in self.staging.rglob("*") if file.is_file()]
            summary = self.staging / self._summary
            try:
                results.write(summary)
                made = {str(file.relative_to(self.staging)): _digest(file) for file in (*others, summary)}
                (self.staging / _LIST).write_text(json.dumps(made))
                return made
            except OSError as error:
                for file in (summary, self.staging / _LIST):
                    file.unlink(missing_ok=True)
                if not others or error.errno not in NO_ROOM:
                    raise
                largest = max(others, key=lambda file: file.stat().st_size)
                self.leave_out(glob.escape(str(largest.relative_to(self.staging))))

    def _rescue(self, results: Summary) -> str:
        """The temporary directory is often on another disk. Returns the end of a message."""
        with suppress(OSError), ExitStack() as undo:
            directory = Path(tempfile.mkdtemp(prefix="mrclab-"))
            undo.callback(shutil.rmtree, directory)
            results.write(directory / self._summary)
            undo.pop_all()
            return f". They are in {directory / self._summary}"
        return ""

    def _own(self, manifest: Path) -> set[str]:
        """The files that are still as an earlier run left them."""
        try:
            recorded = dict(json.loads(manifest.read_text()))
        except (FileNotFoundError, ValueError, TypeError):
            return set()
        inside = self.path.resolve()
        return {
            name
            for name, digest in recorded.items()
            if (file := inside / name).is_file()
            and file.resolve() == file
            and file.is_relative_to(inside)
            and _digest(file) == digest
        }

    def _refuse_foreign(self, files: Iterable[Path]) -> None:
        """A file of another of mrclab's commands may be replaced, as a run's report is by a comparison's."""
        present = [file for file in files if file.exists() or file.is_symlink()]
        manifests = self._manifest.parent.glob("files*") if present else ()
        own = {name for manifest in manifests for name in self._own(manifest)}
        for file in present:
            if str(file.relative_to(self.path)) not in own:
                raise InputError(
                    f"{file} is in the way: mrclab did not write it, or it has been changed since. "
                    "Move it, or choose another --out."
                )


def write_whole(path: Path, content: bytes) -> None:
    """Or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
