"""Room in the NIC's table of explicit EVs."""

from mrc_host.errors import ResourceError, UnsupportedError


class Rows:
    """Gives out runs of consecutive rows, each from the first gap that holds it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._taken: dict[int, int] = {}

    @property
    def free(self) -> int:
        return self._size - sum(self._taken.values())

    def take(self, count: int) -> int:
        if not self._size:
            raise UnsupportedError("this NIC was built without a table of explicit EVs")
        start = longest = 0
        for first, length in [*sorted(self._taken.items()), (self._size, 0)]:
            if first - start >= count:
                self._taken[start] = count
                return start
            start, longest = first + length, max(longest, first - start)
        raise ResourceError(f"the table of explicit EVs has room for {longest} in a row, not {count}")

    def give_back(self, first: int) -> None:
        del self._taken[first]
