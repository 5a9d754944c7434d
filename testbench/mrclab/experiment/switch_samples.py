"""Reads the P4 counters of many embedded switches, often."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mrc_host.fabric.counters import PORT_ARRAYS, port_counts
from mrclab.translator import EmbeddedSwitch

_STARTS = np.cumsum([0, *(2 * cells for cells in PORT_ARRAYS.values())])
"""Where each counter begins among a port's words. A cell has two: packets and bytes."""


class PortReader:
    def __init__(self, switches: Sequence[EmbeddedSwitch], ports: Sequence[int]) -> None:
        # A switch's row holds its counter arrays end to end, each with room for the largest switch's ports.
        most = max(ports)
        self._now = np.zeros((len(switches), most * _STARTS[-1]), np.int64)
        self._before = self._now.copy()
        self._copiers = [
            [
                switch.counter_copier(name, count * cells, row[most * start :].ctypes.data)
                for (name, cells), start in zip(PORT_ARRAYS.items(), _STARTS, strict=False)
            ]
            for switch, count, row in zip(switches, ports, self._now, strict=False)
        ]
        arrays = np.split(np.arange(self._now.shape[1]), most * _STARTS[1:-1])
        self._words_of_port = np.hstack([each.reshape(most, -1) for each in arrays])
        self._port_of_word = np.argsort(self._words_of_port, axis=None) // _STARTS[-1]

    def changes(self, switches: NDArray[np.int64]) -> NDArray[np.int64]:
        """A row for `port_columns`, for each of their ports that has counted since it was last read."""
        for switch in switches.tolist():
            for copy in self._copiers[switch]:
                copy()
        now = self._now[switches]
        change, self._before[switches] = now - self._before[switches], now
        which, word = np.divmod(np.flatnonzero(change != 0), change.shape[1])
        counted = np.zeros((len(switches), len(self._words_of_port)), bool)
        counted[which, self._port_of_word[word]] = True
        which, port = counted.nonzero()
        return np.column_stack([switches[which], port, change[which[:, None], self._words_of_port[port]]])


def port_columns(rows: NDArray[np.int64]) -> dict[str, NDArray[np.int64]]:
    """`switch`, `port`, and the fields of `PortCounters`."""
    arrays = zip(PORT_ARRAYS, np.split(rows[:, 2:], _STARTS[1:-1], axis=1), strict=True)
    counts = port_counts({name: words.reshape(len(rows), -1, 2) for name, words in arrays})
    return counts | {"switch": rows[:, 0], "port": rows[:, 1]}
