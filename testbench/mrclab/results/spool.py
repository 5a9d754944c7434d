"""Keeps a table's rows while a run goes on, so that a long run takes no more memory than a short one."""

import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from mrclab.results.recording import TABLES, Table, joined, table

BATCH_ROWS = 4096

Rows = NDArray[np.int64]


class Batch:
    """Gathers the raw rows of several samples, because most of NumPy's time goes into calls and not rows.

    `take` gets the sample of each row, and the rows.
    """

    def __init__(self, take: Callable[[Rows, Rows], None]) -> None:
        self._take = take
        self._samples: list[int] = []
        self._parts: list[Rows] = []
        self._count = 0

    def add(self, sample: int, rows: Rows) -> None:
        if len(rows):
            self._samples.append(sample)
            self._parts.append(rows)
            self._count += len(rows)
        if self._count >= BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        if self._parts:
            self._take(np.repeat(self._samples, list(map(len, self._parts))), np.concatenate(self._parts))
            self._samples, self._parts, self._count = [], [], 0


class Spool:
    """One of `TABLES`, in a temporary file. What the disk has no room for stays in memory."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._file: IO[bytes] | None = None
        self._stored = 0
        self._held: list[Table] = []

    def add(self, columns: Mapping[str, Any]) -> int:
        """Returns the number of new rows."""
        rows = table(self._name, columns)
        if self._held or not self._store(rows):
            self._held.append(rows)
        return len(rows)

    def read(self) -> Table:
        """All rows, once. The file's room is then free for the results."""
        stored = np.empty(0, TABLES[self._name])
        if self._file:
            with self._file:
                self._file.seek(0)
                stored = np.fromfile(self._file, stored.dtype, self._stored)
        return joined(self._name, [stored, *self._held]) if self._held else stored

    def _store(self, rows: Table) -> bool:
        with suppress(OSError):
            if not self._file:
                self._file = TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            if self._file.write(rows.tobytes()) == rows.nbytes:
                self._stored += len(rows)
                return True
        return False
