"""Numbers for the rows of the NIC's tables."""

from collections import deque

from mrc_host.errors import ResourceError

_FIRST = 256
"""Low QP numbers have meanings of their own, such as 2 for endpoint operations."""


class Handles:
    """A handle's low bits are its row. The others change each time that the row is given out, so that the
    key or QP number of something destroyed does not open whatever took its place.
    """

    def __init__(self, what: str, rows: int, bits: int) -> None:
        self._what = what
        self._rows = rows
        self._limit = 1 << bits
        self._first = max(rows, _FIRST)
        self._free = deque(range(self._first, self._first + rows))

    def row(self, handle: int) -> int:
        return handle % self._rows

    def take(self) -> int:
        if not self._free:
            raise ResourceError(f"all {self._rows} {self._what} of this NIC are in use")
        return self._free.popleft()

    def give_back(self, handle: int) -> None:
        successor = handle + self._rows
        self._free.append(successor if successor < self._limit else self._first + self.row(handle))
