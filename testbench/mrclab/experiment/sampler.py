"""Samples a run. Time stops at the end of each period, which changes no result."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mrc_host.telemetry import RECORD_WORDS, decode
from mrc_rtl.layouts.registers import RecordKind, Register
from mrclab.experiment.engine import Engine, Watcher
from mrclab.experiment.fabric import Fabric
from mrclab.experiment.shared_states import with_shared_states
from mrclab.experiment.switch_samples import PortReader
from mrclab.kernel import Responder
from mrclab.programs.connections import Connection
from mrclab.results.recording import TABLES, Recording, Table, table
from mrclab.results.spool import Batch, Rows, Spool
from mrclab.scenario.units import NS, US

SAMPLES_AT_ONE_PERIOD = 256
"""After so many the default period doubles, so that a long run's recording stays small."""
MOST_ROWS = 20_000_000
"""A period that the scenario has chosen is kept until so many have been recorded."""


class End(NamedTuple):
    """A row of `Recording.connections`."""

    host: int
    qp: int
    peer: int
    peer_qp: int
    pair: int


class Sampler:
    """Takes the place of the engine's `advance`, from the scenario's time 0.

    A NIC takes time to give its records. Those that it gives after one sample belong to that sample.
    """

    def __init__(
        self,
        engine: Engine,
        fabric: Fabric,
        ends: Sequence[End],
        contexts: Sequence[int],
        origin_ps: int,
    ) -> None:
        """`contexts` has a number for each of the `ends`, which is the same if they share a peer context."""
        scenario = engine.scenario
        self._scenario, self._engine, self._kernel = scenario, engine, engine.kernel
        self._origin = origin_ps
        self._period = scenario.telemetry.period_ps or -(-scenario.base_rtt_ps // (2 * US)) * US
        self._ends, self._contexts = list(ends), list(contexts)
        self._ports = PortReader(fabric.embedded, [each.ports for each in scenario.topology.switches])
        self._number_of = np.zeros(max(fabric.nodes) + 1, np.int64)
        self._number_of[fabric.nodes] = [*range(len(fabric.hosts)), *range(len(fabric.embedded))]
        self._qps = [scenario.hardware[host].nic.qps for host in range(len(fabric.hosts))]
        self._connection_of = np.zeros((len(fabric.hosts), max(self._qps)), np.int32)
        # Sums over the paths of only some NICs would pass for the whole.
        self._has_records = all(each.nic.telemetry for each in scenario.hardware.in_use)
        own = np.array(self._ends, TABLES["connections"])
        self._connection_of[own["host"], own["qp"] % np.array(self._qps)[own["host"]]] = np.arange(len(own))
        self._records, self._queues = Batch(self._take_records), Batch(self._take_queues)
        self._counts = Batch(self._take_counts)
        self._spools = {name: Spool(name) for name in ("evs", "qps", "ports", "queues")}
        self._progress: list[tuple[int, int]] = []
        self._times: list[tuple[int, int]] = []
        self._start = origin_ps
        self._rows = self._at_this_period = self._cycles = 0

    def add_connection(self, connection: Connection) -> None:
        """A program's. Until an end is opened, it shares its context with none."""
        for own, peer in connection.ends, connection.ends[::-1]:
            self._ends.append(End(*own, *peer, connection.position))
            self._contexts.append(self._connection_of.size + len(self._contexts))

    def add_end(self, connection: Connection, side: int, context: int) -> None:
        """A program has opened a QP, perhaps in the row of one that has gone."""
        first = 2 * connection.position
        host, qp = connection.ends[side]
        self._collect()
        self._records.flush()
        self._connection_of[host, qp % self._qps[host]] = first + side
        self._contexts[first + side] = host * self._connection_of.shape[1] + context

    def advance(self, limit_ps: int, watcher: Watcher) -> bool:
        while (due := self._kernel.next_due_ps) is not None:
            self._start += max(0, min(due, limit_ps) - self._start) // self._period * self._period
            if (end := self._start + self._period) > limit_ps:
                break
            if self._engine.advance(end, watcher):
                return True
            if self._kernel.now_ps >= end:
                self._sample(end)
        return self._engine.advance(limit_ps, watcher)

    def stop(self) -> None:
        """Take the last sample of all but the NICs. Whatever happens from now on is not part of the run."""
        if self._kernel.now_ps > self._start or not self._times:
            self._read_the_rest(max(self._kernel.now_ps, self._start + NS))
        self._mishaps = self._list_mishaps()

    def finish(self) -> None:
        """Once the NICs have stopped sending."""
        self._ask_nics()
        while self._kernel.sampling:
            self._kernel.drain(US)
        self._collect()
        for batch in (self._records, self._queues, self._counts):
            batch.flush()

    def recording(self, timeline: Mapping[str, Any]) -> Recording:
        """After `finish`. The kernel may have been closed, and its memory then holds the tables."""
        tables = {name: spool.read() for name, spool in self._spools.items()}
        tables["evs"] = with_shared_states(tables["evs"], np.array(self._contexts, np.int64))
        return Recording(
            samples=np.array(self._times, TABLES["samples"]),
            connections=np.array(self._ends, TABLES["connections"]),
            mishaps=self._mishaps,
            progress=np.array(self._progress, TABLES["progress"]),
            **{**tables, **timeline},
        )

    def _sample(self, end_ps: int) -> None:
        if self._scenario.programs():  # they may spend seconds on their own, which need no samples
            before, self._cycles = self._cycles, self._kernel.nic_cycles
            if before == self._cycles:
                self._start = end_ps
                return
        self._read_the_rest(end_ps)
        self._ask_nics()
        self._start = end_ps
        if self._scenario.telemetry.period_ps is None or self._rows + len(self._times) > MOST_ROWS:
            self._at_this_period += 1
        if self._at_this_period == SAMPLES_AT_ONE_PERIOD:
            self._period, self._at_this_period = 2 * self._period, 0

    def _ask_nics(self) -> None:
        if self._has_records:
            self._kernel.sample(Register.TELEMETRY, RECORD_WORDS, RecordKind.PENDING)

    def _read_the_rest(self, end_ps: int) -> None:
        self._collect()
        sample = len(self._times)
        self._times.append((self._ns(self._start), self._ns(end_ps)))
        self._progress.append((sample, self._kernel.bytes_placed + self._kernel.bytes_stored))
        queues = self._kernel.queues()
        if len(queues):
            self._queues.add(sample, queues)
            self._counts.add(sample, self._ports.changes.take(self._number_of[queues[:, 0]]))

    def _collect(self) -> None:
        self._records.add(len(self._times) - 1, self._kernel.records(RECORD_WORDS))

    def _take_records(self, samples: Rows, rows: Rows) -> None:
        records = decode(rows[:, 1:], host=self._number_of[rows[:, 0]], sample=samples)
        for name, columns in records._asdict().items():
            self._add(name, columns | {"connection": self._connection_of[columns["host"], columns["qp"]]})

    def _take_queues(self, samples: Rows, rows: Rows) -> None:
        node, port, now, peak, paused = rows.T
        columns = {"sample": samples, "switch": self._number_of[node], "port": port}
        columns |= {"bytes": now, "peak_bytes": peak, "paused_ns": paused // NS}
        shown = (peak > 0) | (paused > 0)
        self._add("queues", {name: column[shown] for name, column in columns.items()})

    def _take_counts(self, samples: Rows, rows: Rows) -> None:
        self._add("ports", self._ports.columns(samples, rows))

    def _add(self, name: str, columns: dict[str, Any]) -> None:
        self._rows += self._spools[name].add(columns)

    def _list_mishaps(self) -> Table:
        """The ledger knows a connection by its responder, which keeps its row when it is reconnected."""
        plan, rows = self._scenario.plan, self._kernel.mishaps()
        ends = [Responder.at(plan.address(end.peer), end.peer_qp) for end in self._ends]
        qps = {each.address: self._qps[end.peer] for each, end in zip(ends, self._ends, strict=True)}
        towards = {Responder(address, qp % qps[address]): number for number, (address, qp) in enumerate(ends)}
        towards |= {each: number for number, each in enumerate(ends)}

        def connection(address: bytes, qp: int) -> int:
            exact = Responder(address, qp)
            return towards[exact if exact in towards else Responder(address, qp % qps[address])]

        _, _, _, direction, kind, count, first, last, first_psn, last_psn = rows.T
        columns = {
            "connection": [connection(row[:2].tobytes(), row[2]) for row in rows],
            **{"link": direction // 2, "down": direction % 2, "kind": kind, "count": count},
            **{"first_ns": self._ns(first), "last_ns": self._ns(last)},
            **{"first_psn": first_psn, "last_psn": last_psn},
        }
        return table("mishaps", columns)

    def _ns(self, time_ps: Any) -> Any:
        return (time_ps - self._origin) // NS
