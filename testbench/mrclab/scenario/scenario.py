"""A scenario that is ready to run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mrc_host.fabric import LeafSpine, Plan
from mrc_host.verbs import QpAttributes
from mrc_rtl.config import NicConfig
from mrc_rtl.layouts.wire import MPR_UNIT
from mrclab.errors import InputError
from mrclab.scenario import defaults
from mrclab.scenario.actions import Action
from mrclab.scenario.entries import keys_of
from mrclab.scenario.faults import LinkFault
from mrclab.scenario.fields import validated
from mrclab.scenario.hardware import Inventory
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.names import find_host
from mrclab.scenario.programs import Program
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.schema.nic import Host, Nic
from mrclab.scenario.schema.operations import Telemetry
from mrclab.scenario.schema.traffic import Tenant
from mrclab.scenario.schema.transport import Transport
from mrclab.scenario.servers import Servers
from mrclab.scenario.traffic import Flow, Job, QueuePair, Traffic
from mrclab.scenario.transport import qp_settings, qp_way


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Checked, and with every default filled in. Two that are equal give the same run."""

    seed: int
    fabric: Fabric
    hardware: Inventory
    """That of each host."""
    servers: Servers
    transport: Transport
    """The settings that entries start from. Each flow has those that hold for it."""
    stop_ps: int | None
    """None runs until every flow has ended."""
    topology: LeafSpine
    plan: Plan
    base_rtt_ps: int
    """The unloaded round trip of the largest packet and its SACK on the longest path."""
    tenants: Mapping[str, Tenant]
    actions: tuple[Action, ...]
    telemetry: Telemetry
    notes: tuple[str, ...] = field(compare=False)
    """On input that has no effect."""
    _given: ScenarioFile = field(repr=False, compare=False)
    _file: ScenarioFile = field(repr=False, compare=False)
    """The file that was resolved, with the entries of its lists completed."""
    _traffic: Traffic = field(repr=False)
    _programs: tuple[Program, ...] = field(repr=False)
    _link_faults: tuple[LinkFault, ...] = field(repr=False)

    @property
    def nic(self) -> Nic:
        """This and the next three are the top level's, which a host need not have: see `hardware`."""
        return self.hardware.kinds[0].nic

    @property
    def host(self) -> Host:
        return self.hardware.kinds[0].host

    @property
    def nic_config(self) -> NicConfig:
        return self.hardware.kinds[0].config

    @property
    def clock_hz(self) -> int:
        return self.nic.clock_hz

    def queue_pairs(self) -> tuple[QueuePair, ...]:
        """Those of flows and of jobs, in the order of the file."""
        return self._traffic.queue_pairs

    def flows(self) -> tuple[Flow, ...]:
        """In the order of the file."""
        return self._traffic.flows

    def jobs(self) -> tuple[Job, ...]:
        return self._traffic.jobs

    def programs(self) -> tuple[Program, ...]:
        return self._programs

    @property
    def moved_bytes(self) -> int:
        """By its flows and jobs. What programs will send is not known."""
        return sum(flow.size_bytes for flow in self.flows()) + sum(
            job.work.moved_bytes for job in self.jobs()
        )

    def with_connections(self, pairs: Iterable[QueuePair]) -> "Scenario":
        """As it has run: with those that its programs have made, after its own `queue_pairs`."""
        own = [
            each for each in self.queue_pairs() if not any(each.group is it.group for it in self._programs)
        ]
        return replace(self, _traffic=self._traffic._replace(queue_pairs=(*own, *pairs)))

    @property
    def offered_loads(self) -> Mapping[str, float]:
        """For each Poisson entry: the load of the flows that were drawn, in the measure of its `load`."""
        return self._traffic.offered_loads

    @property
    def host_rate_bps(self) -> int:
        """Of all a host's links together."""
        return self.fabric.host_rate_bps

    def qp_attributes(self, pair: QueuePair, host: int, dest_qp_num: int) -> QpAttributes:
        """Those of the end of a connection that is on that host."""
        peer = pair.destination if host == pair.source else pair.source
        way = qp_way(pair.transport, self.fabric, self.plan, (host, peer), pair.ordinal, self.seed)
        evs = way["evs"]
        return QpAttributes(
            dest_qp_num=dest_qp_num,
            sq_psn=pair.initial_psn,
            rq_psn=pair.initial_psn,
            mpr=self.hardware[host].nic.window // MPR_UNIT,
            peer_mpr=self.hardware[peer].nic.window // MPR_UNIT,
            urgent=pair.group.urgent,
            **way,
            **self.qp_settings(pair, evs.ports * evs.paths),
        )

    def qp_settings(self, pair: QueuePair, evs: int) -> dict[str, Any]:
        """Those of `QpAttributes` that the transport decides, for either end, if it has so many EVs."""
        links = (self.topology.max_hops, self.topology.hops(pair.source, pair.destination))
        longest, own = (defaults.base_rtt_ps(self.fabric, each, pair.transport.mtu) for each in links)
        return qp_settings(pair.transport, self.fabric, evs, longest - own)

    def link_faults(self) -> tuple[LinkFault, ...]:
        return self._link_faults

    def host_number(self, name: str, *, option: str) -> int:
        """The host that a command-line option names."""
        try:
            return find_host(self.topology, name)
        except Invalid as error:
            raise InputError(f"{option}: {error}") from None

    def to_data(self) -> dict[str, Any]:
        """The form of a file, with units. `parse` gives an equal scenario back."""
        sections = {
            "fabric": self.fabric,
            "nic": self.nic,
            "transport": self.transport,
            "interconnect": self.servers.interconnect,
        }
        data = self._file.model_copy(update=sections).model_dump(mode="json", by_alias=True)
        data["hosts"] = self.hardware.to_data(self._given.hosts)
        if not data["hosts"]:
            del data["hosts"]
        for entry, read, given in zip(data["traffic"], self._file.traffic, self._given.traffic, strict=True):
            kept = given.transport.given_keys()
            entry["transport"] = {
                key: value
                for key, value in entry["transport"].items()
                if key in kept or value != data["transport"][key]
            } or None
            entry |= dict.fromkeys(
                entry.keys() - keys_of(read) | ({"qps"} if read.has_qp_per_flow else set())
            )
        for key in ("traffic", "faults", "actions"):
            data[key] = [{k: value for k, value in entry.items() if value is not None} for entry in data[key]]
        return data

    def given_data(self) -> dict[str, Any]:
        """The same without any default, so that what follows from a key also follows a change of it."""
        return self._given.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def noting(self, notes: Iterable[str]) -> "Scenario":
        """With the notes of whoever has read its files."""
        return replace(self, notes=tuple(dict.fromkeys((*notes, *self.notes))))

    def given_as(self, data: dict[str, Any]) -> "Scenario":
        """A scenario that was stored with its defaults, and now knows which keys its author gave."""
        return replace(self, _given=validated(ScenarioFile, data))
