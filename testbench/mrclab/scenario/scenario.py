"""A scenario that is ready to run, and the order in which its parts are worked out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mrc_host.fabric import LeafSpine, Plan
from mrc_host.verbs import QpAttributes
from mrc_rtl.config import NicConfig
from mrc_rtl.layouts.registers import RETRY_FOREVER
from mrc_rtl.layouts.wire import MPR_UNIT
from mrclab.errors import InputError
from mrclab.scenario import defaults
from mrclab.scenario.actions import Action, action_of, check_drains
from mrclab.scenario.demands import demands_of
from mrclab.scenario.entries import keys_of
from mrclab.scenario.faults import LinkFault, completed_fault, link_fault
from mrclab.scenario.fields import validated
from mrclab.scenario.ignored import ignored_keys
from mrclab.scenario.invalid import Invalid, within
from mrclab.scenario.jobs import refuse_empty_collectives
from mrclab.scenario.names import entry_ids, find_host
from mrclab.scenario.needs import check_address_space
from mrclab.scenario.nic import completed_nic, nic_config
from mrclab.scenario.routing import plan_of
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.schema.nic import Host, Nic
from mrclab.scenario.schema.operations import Telemetry
from mrclab.scenario.schema.traffic import Tenant, TrafficEntry
from mrclab.scenario.schema.transport import Transport
from mrclab.scenario.sizing import fitted_sizes
from mrclab.scenario.traffic import Flow, Job, QueuePair, Traffic, completed_entry, traffic_of
from mrclab.scenario.transport import (
    RoundTrips,
    completed_transport,
    default_mtu,
    qp_settings,
    qp_way,
    round_trips,
)


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Checked, and with every default filled in. Two that are equal give the same run."""

    seed: int
    fabric: Fabric
    nic: Nic
    host: Host
    transport: Transport
    """The settings that entries start from. Each flow has those that hold for it."""
    stop_ps: int | None
    """None runs until every flow has ended."""
    topology: LeafSpine
    plan: Plan
    nic_config: NicConfig
    clock_hz: int
    base_rtt_ps: int
    """The unloaded round trip of the largest packet and its SACK on the longest path."""
    tenants: Mapping[str, Tenant]
    actions: tuple[Action, ...]
    telemetry: Telemetry
    notes: tuple[str, ...] = field(compare=False)
    """On input that has no effect."""
    _given: ScenarioFile = field(repr=False, compare=False)
    _file: ScenarioFile = field(repr=False, compare=False)
    """`_given`, completed."""
    _traffic: Traffic = field(repr=False)
    _link_faults: tuple[LinkFault, ...] = field(repr=False)

    def queue_pairs(self) -> tuple[QueuePair, ...]:
        """Those of flows and of jobs, in the order of the file."""
        return self._traffic.queue_pairs

    def flows(self) -> tuple[Flow, ...]:
        """In the order of the file."""
        return self._traffic.flows

    def jobs(self) -> tuple[Job, ...]:
        return self._traffic.jobs

    @property
    def offered_loads(self) -> Mapping[str, float]:
        """For each Poisson entry: the load of the flows that were drawn, in the measure of its `load`."""
        return self._traffic.offered_loads

    @property
    def host_rate_bps(self) -> int:
        """Of all a host's links together."""
        return _host_rate_bps(self.fabric)

    def qp_attributes(self, pair: QueuePair, host: int, dest_qp_num: int) -> QpAttributes:
        """Those of the end of a connection that is on that host, for a peer with a NIC like its own."""
        peer = pair.destination if host == pair.source else pair.source
        way = qp_way(pair.transport, self.fabric, self.plan, (host, peer), pair.ordinal, self.seed)
        evs = way["evs"]
        mpr = self.nic_config.window // MPR_UNIT
        return QpAttributes(
            dest_qp_num=dest_qp_num,
            sq_psn=pair.initial_psn,
            rq_psn=pair.initial_psn,
            mpr=mpr,
            peer_mpr=mpr,
            urgent=pair.group.urgent,
            **way,
            **self.qp_settings(pair, evs.ports * evs.paths),
        )

    def qp_settings(self, pair: QueuePair, evs: int) -> dict[str, Any]:
        """Those of `QpAttributes` that the transport decides, for either end, if it has so many EVs."""
        links = (self.topology.max_hops, self.topology.hops(pair.source, pair.destination))
        longest, own = (defaults.base_rtt_ps(self.fabric, each, pair.transport.mtu) for each in links)
        transport = pair.transport
        if pair.group.tenant is not None:
            # NSCC is fair between QPs, so those of a tenant share out the increases of one. Their windows
            # stay whole: smaller ones would keep the tenant from taking its turns in its own NIC.
            transport = transport.model_copy(update={"gain": transport.gain / pair.group.qps})
        return qp_settings(transport, self.fabric, evs, longest - own)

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
        data = self._file.model_dump(mode="json", by_alias=True)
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


def resolve(file: ScenarioFile) -> Scenario:
    scenario = _resolved(file)
    if file.nic.profile:  # whoever names a NIC wants to see that one
        return scenario
    nic = scenario.nic.model_copy(update=fitted_sizes(scenario, file.nic.given()))
    return replace(
        scenario, nic=nic, nic_config=nic_config(nic), _file=scenario._file.model_copy(update={"nic": nic})
    )


def check_runnable(file: ScenarioFile, topology: LeafSpine) -> None:
    """What a command that runs the traffic asks beyond `resolve`, which also serves bare fabrics."""
    if "traffic" not in file.model_fields_set:
        raise Invalid("the key 'traffic' is required")
    if not file.traffic:
        raise Invalid("a scenario needs at least one entry here", "traffic")
    for index, entry in enumerate(file.traffic):
        with within("traffic", index):
            refuse_empty_collectives(entry, topology)


def _resolved(given: ScenarioFile) -> Scenario:
    file = given
    with within("fabric"):
        topology = defaults.topology_of(file.fabric)
        plan = plan_of(file.fabric, topology, file.seed)
    with within("traffic"):
        demands = demands_of(file, topology, _host_rate_bps(file.fabric))
    nic = completed_nic(file, [demand.pairs for demand in demands])
    config = nic_config(nic)

    mtu = max(each.given().get("mtu", default_mtu(config)) for each in file.transports())
    base_rtt = defaults.base_rtt_ps(file.fabric, topology.max_hops, mtu)
    rtt = round_trips(base_rtt, file.host, nic.clock_hz)
    with within("transport"):
        transport = _transport(file, file.transport, config, rtt)
    with within("traffic"):
        entries = _entries(file, transport, config, rtt)
        traffic = traffic_of(entries, demands, file.tenants, topology, file.seed)
        file = file.model_copy(update={"nic": nic, "transport": transport, "traffic": entries})
        check_address_space(file, traffic, config.address_bits)
    in_use = [entry.transport for entry in entries] or [transport]
    with within("fabric"):
        timestamps = any(each.timestamps for each in in_use)
        fabric = defaults.completed_fabric(file.fabric, topology, base_rtt, mtu, timestamps)

    faults, link_faults = [], []
    with within("faults"):
        ids = entry_ids([entry.id for entry in file.faults], [str(entry.kind) for entry in file.faults])
        for index, entry in enumerate(file.faults):
            with within(index):
                faults.append(completed_fault(entry, ids[index], max(map(fabric.rate_bps, topology.tiers))))
                link_faults.append(link_fault(faults[-1], topology, traffic.queue_pairs))
                _refuse_split_flow(link_faults[-1])

    actions, has_roce = [], any(each.kind == "roce" for each in in_use)
    for index, action in enumerate(file.actions):
        with within("actions", index):
            actions.append(action_of(action, plan, config, has_roce=has_roce))
    with within("actions"):
        check_drains(actions, min(topology.planes, *(each.paths for each in in_use)))

    return Scenario(
        seed=file.seed,
        fabric=fabric,
        nic=nic,
        host=file.host,
        transport=transport,
        stop_ps=file.stop_ps,
        topology=topology,
        plan=plan,
        nic_config=config,
        clock_hz=nic.clock_hz,
        base_rtt_ps=base_rtt,
        tenants=file.tenants,
        actions=tuple(actions),
        telemetry=file.telemetry,
        notes=tuple(ignored_keys(given, lambda keys: completed_transport(keys, given.fabric, config, rtt))),
        _given=given,
        _file=file.model_copy(update={"fabric": fabric, "faults": tuple(faults)}),
        _traffic=traffic,
        _link_faults=tuple(link_faults),
    )


def _host_rate_bps(fabric: Fabric) -> int:
    return fabric.planes * fabric.link_rate_bps


def _refuse_split_flow(fault: LinkFault) -> None:
    if fault.selection and fault.selection.flow and fault.selection.flow.qps > 1:
        raise Invalid("that flow is split over several QPs, and a fault can follow only one", "flow")


def _transport(file: ScenarioFile, own: Transport, nic: NicConfig, rtt: RoundTrips) -> Transport:
    """`own` over the file's top level. Defaults come last, so that they follow an entry's own MTU."""
    merged = file.transport.model_copy(update=own.given())
    if merged.exponential_retries == RETRY_FOREVER and file.stop_ps is None:
        raise Invalid(
            f"{RETRY_FOREVER} never gives up, so the scenario needs a 'stop'", "exponential_retries"
        )
    return completed_transport(merged, file.fabric, nic, rtt)


def _entries(
    file: ScenarioFile, common: Transport, nic: NicConfig, rtt: RoundTrips
) -> tuple[TrafficEntry, ...]:
    stems = [str(entry.pattern or entry.collective or "flow") for entry in file.traffic]
    ids = entry_ids([entry.id for entry in file.traffic], stems)
    entries = []
    for index, entry in enumerate(file.traffic):
        with within(index, "transport"):
            own = entry.transport
            transport = _transport(file, own, nic, rtt) if own.given() else common
        entries.append(completed_entry(entry, ids[index], transport))
    return tuple(entries)
