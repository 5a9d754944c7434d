"""Reads the P4 counters of many embedded switches, often."""

from collections.abc import Sequence

import numpy as np

from mrc_host.fabric.counters import PORT_ARRAYS, port_counts
from mrclab.results.spool import Rows
from mrclab.translator.embedded import CounterChanges, EmbeddedSwitch

_STARTS = np.cumsum([0, *PORT_ARRAYS.values()])
"""Where each counter begins among a port's cells."""


class PortReader:
    def __init__(self, switches: Sequence[EmbeddedSwitch], ports: Sequence[int]) -> None:
        self.changes = CounterChanges(switches)
        self._ports = np.array(ports)
        starts = dict(zip(PORT_ARRAYS, _STARTS, strict=False))
        self._start = np.array([starts.get(name, 0) for name in self.changes.names])
        self._cells = np.array([PORT_ARRAYS.get(name, 0) for name in self.changes.names])

    def columns(self, samples: Rows, changes: Rows) -> dict[str, Rows]:
        """`sample`, `switch`, `port`, and the fields of `PortCounters`, for each port that has counted."""
        switch, array, index = changes.T[:3]
        of_ports = index < self._cells[array] * self._ports[switch]
        switch, array, index, packets, octets = changes[of_ports].T
        port, cell = np.divmod(index, self._cells[array])

        shape = samples.max() + 1, len(self._ports), self._ports.max()
        keys, row = np.unique(
            np.ravel_multi_index((samples[of_ports], switch, port), shape), return_inverse=True
        )
        cells = np.zeros((len(keys), _STARTS[-1], 2), np.int64, "F")  # the sums run along whole columns
        cells[row, self._start[array] + cell] = np.column_stack([packets, octets])
        counts = port_counts(dict(zip(PORT_ARRAYS, np.split(cells, _STARTS[1:-1], axis=1), strict=True)))
        return counts | dict(zip(("sample", "switch", "port"), np.unravel_index(keys, shape), strict=True))
