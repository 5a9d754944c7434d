"""A run in the Prometheus text format: what a scrape would find at its end, or at some time in it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from mrclab.errors import InputError
from mrclab.report import tables
from mrclab.report.analysis import views
from mrclab.report.analysis.paths import ev_keys, last_of_each, since_start
from mrclab.report.analysis.run import Run
from mrclab.results.recording import Table

DEVICES, SIMULATOR = "mrc_", "mrcsim_"

_EV_COUNTS = {
    "sent": "Data packets sent on an EV, resends too",
    "answered": "Those for which a SACK was sent",
    "marked": "Those whose mark was echoed to the sender",
    "trimmed": "Those that were trimmed, or NACKed for another reason",
    "lost": "Those that the NIC took to be lost",
}
_PORT_COUNTS = {
    "rx_packets": ("rx_packets", "Frames received"),
    "rx_bytes": ("rx_bytes", "Their bytes, without FCS"),
    "tx_packets": ("tx_packets", "Frames sent"),
    "tx_bytes": ("tx_bytes", "Their bytes, without FCS"),
    "trimmed": ("trimmed_packets", "Packets that this switch trimmed"),
    "ecn_marked": ("ecn_marked_packets", "Packets that this switch was the first to mark"),
    "queue_drops": ("queue_dropped_packets", "Packets for which the queue had no room"),
}
_PAUSES = {"pauses_sent": "PFC pauses sent", "pauses_received": "PFC pauses received"}
_QP_LABELS = ("host", "qp", "peer", "entry")
_PORT_LABELS = ("switch", "port", "to")

_Samples = Iterable[tuple[Sequence[Any], Any]]
"""The values of the labels, and the value."""


def exposition(run: Run, at_ps: int | None = None) -> str:
    """At a time there is only what is sampled, as of the last sample that has ended by then."""
    if at_ps is not None and not run.recording:
        raise InputError(f"--at: {run.blind_spot}")
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Scrape(run, at_ps))
    return generate_latest(registry).decode()


def _family(name: str, meaning: str, labels: Sequence[str], samples: _Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(name, f"{meaning}.", labels=labels)
    for values, value in samples:
        if value is not None:
            family.add_metric([str(each) for each in values], float(value))
    return family


class _Scrape(Collector):
    def __init__(self, run: Run, at_ps: int | None) -> None:
        self._run, self._at_ps = run, at_ps
        ends = run.recording.samples["end_ns"] if run.recording else np.empty(0)
        self._samples = len(ends) if at_ps is None else int(np.searchsorted(ends, at_ps / 1e3, "right"))

    def collect(self) -> Iterator[Metric]:
        parts = [self._nics, self._simulator] if self._run.recording else []
        parts += [self._totals] if self._at_ps is None else [self._sampled_ports]
        return (family for part in parts for family in part() if family.samples)

    def _rows(self, name: str) -> Table:
        rows: Table = getattr(self._run.recording, name)
        if name in ("evs", "qps"):
            rows = self._run.rows(name, self._run.senders())
        return rows[rows["sample"] < self._samples]

    def _qp(self, connection: int) -> tuple[Any, ...]:
        assert self._run.recording
        end = self._run.recording.connections[connection]
        entry = self._run.scenario.queue_pairs()[end["pair"]].group.id
        return f"h{end['host']}", end["qp"], f"h{end['peer']}", entry

    def _port(self, direction: int) -> tuple[Any, ...]:
        links = self._run.links
        return links.sender(direction), links.port[direction], links.receiver(direction)

    def _nics(self) -> Iterator[Metric]:
        rows, labels = self._rows("evs"), (*_QP_LABELS, "plane", "path")
        keys = ev_keys(rows)
        last, group = rows[last_of_each(keys)], np.unique(keys, return_inverse=True)[1]
        evs = [(*self._qp(each["connection"]), each["port"], each["path"]) for each in last]
        for name, meaning in _EV_COUNTS.items():
            sums = zip(evs, np.bincount(group, rows[name]), strict=True)
            yield _family(f"{DEVICES}ev_{name}_packets_total", meaning, labels, sums)
        states = zip(evs, last["state"], strict=True)
        yield _family(f"{DEVICES}ev_state", "0 is good, 1 assumed bad, and 2 denied", labels, states)
        timed = np.flatnonzero(rows["round_trip_ns"])
        trips = ((evs[group[at]], rows["round_trip_ns"][at] / 1e9) for at in timed[last_of_each(keys[timed])])
        yield _family(f"{DEVICES}ev_round_trip_seconds", "The latest on an EV", labels, trips)

        rows = self._rows("qps")
        for key in ("retransmits", "timeouts"):
            rows[key] = since_start(rows, key)
        last = rows[last_of_each(rows["connection"])]
        qps = [self._qp(each) for each in last["connection"]]
        for key, name, meaning in (
            ("window", "window_bytes", "The congestion window"),
            ("active_evs", "active_evs", "EVs that are neither assumed bad nor denied"),
            ("retransmits", "retransmitted_packets_total", "Data packets sent again"),
            ("timeouts", "timeouts_total", "Expiries of the retransmission timer"),
        ):
            yield _family(f"{DEVICES}qp_{name}", meaning, _QP_LABELS, zip(qps, last[key], strict=True))

    def _by_port(self, rows: Table, values: Any, combine: np.ufunc = np.add) -> _Samples:
        ways, totals = self._run.links.leaving(rows["switch"], rows["port"]), np.zeros(len(self._run.links))
        combine.at(totals, ways, values)
        return ((self._port(way), totals[way]) for way in np.unique(ways).tolist())

    def _sampled_ports(self) -> Iterator[Metric]:
        rows = self._rows("ports")
        for key, (name, meaning) in _PORT_COUNTS.items():
            yield _family(
                f"{DEVICES}port_{name}_total", meaning, _PORT_LABELS, self._by_port(rows, rows[key])
            )

    def _simulator(self) -> Iterator[Metric]:
        placed = [((), each) for each in self._rows("progress")["placed_bytes"][-1:]]
        yield _family(f"{SIMULATOR}placed_bytes_total", "Payload in the receivers' memories", (), placed)
        rows = self._rows("queues")
        now = self._by_port(rows, rows["bytes"] * (rows["sample"] == self._samples - 1))
        peaks, paused = (
            self._by_port(rows, rows["peak_bytes"], np.maximum),
            self._by_port(rows, rows["paused_ns"] / 1e9),
        )
        yield _family(f"{SIMULATOR}queue_bytes", "What waits for a port", _PORT_LABELS, now)
        yield _family(f"{SIMULATOR}queue_peak_bytes", "The most that has waited", _PORT_LABELS, peaks)
        yield _family(
            f"{SIMULATOR}queue_paused_seconds_total", "Time under a PFC pause", _PORT_LABELS, paused
        )

    def _totals(self) -> Iterator[Metric]:
        """What is read only when a run ends."""
        run, results, links = self._run, self._run.results, self._run.links
        ports = [self._port(way) for way in np.flatnonzero(links.switch >= 0).tolist()]
        for key, (name, meaning) in (
            _PORT_COUNTS | {key: (key, text) for key, text in _PAUSES.items()}
        ).items():
            counted = (
                (port, results.switches.get(port[0], {}).get(f"port{port[1]}_{key}", 0)) for port in ports
            )
            yield _family(f"{DEVICES}port_{name}_total", meaning, _PORT_LABELS, counted)
        drops = [
            ((switch, key.removeprefix("drop_")), count)
            for switch, counters in results.switches.items()
            for key, count in counters.items()
            if key.startswith("drop_")
        ]
        yield _family(f"{DEVICES}switch_dropped_packets_total", "By reason", ("switch", "reason"), drops)
        events = (((host, key), n) for host, counters in results.nics.items() for key, n in counters.items())
        yield _family(f"{DEVICES}nic_events_total", "The NIC's counters", ("host", "counter"), events)

        def seconds(us: float | None) -> float | None:
            return None if us is None else us / 1e6

        times = (((each.id, each.status), seconds(tables.duration(each))) for each in results.traffic)
        meaning = "From posting a flow, or starting a collective, to its completion"
        yield _family(f"{DEVICES}flow_duration_seconds", meaning, ("flow", "status"), times)
        failed = [((), sum(not each.ok for each in results.traffic))]
        yield _family(f"{SIMULATOR}failed_flows", "Those not delivered and verified", (), failed)
        lost = (((each.id,), each.lost) for each in results.faults)
        yield _family(
            f"{SIMULATOR}fault_lost_packets_total", "Data packets that a fault cost", ("fault",), lost
        )
        later = (((each.id,), each.later_lost) for each in results.faults)
        meaning = "Those of them whose traffic met the fault only later"
        yield _family(f"{SIMULATOR}fault_later_lost_packets_total", meaning, ("fault",), later)
        if run.recording:
            labels = ("host", "qp", "peer", "link", "what")
            rows = views.packets(run, run.recording.mishaps).rows
            mishaps = (([row[key] for key in labels], row["count"]) for row in rows)
            yield _family(
                f"{SIMULATOR}mishap_packets_total", "What a QP's data met on a link", labels, mishaps
            )
