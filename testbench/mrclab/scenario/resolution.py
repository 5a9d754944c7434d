"""Resolution: the steps from a checked file to a `Scenario`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from mrc_host.fabric import LeafSpine, Plan
from mrc_rtl.layouts.registers import RETRY_FOREVER
from mrclab.scenario import defaults
from mrclab.scenario.actions import Action, action_of, check_drains
from mrclab.scenario.demands import Demand, demands_of
from mrclab.scenario.faults import LinkFault, completed_fault, link_fault
from mrclab.scenario.fields import Given
from mrclab.scenario.hardware import Hardware, Inventory, inventory_of
from mrclab.scenario.hosts import host_sets
from mrclab.scenario.ignored import ignored_keys
from mrclab.scenario.invalid import Invalid, within
from mrclab.scenario.names import entry_ids
from mrclab.scenario.needs import check_address_space
from mrclab.scenario.phases import refuse_empty_collectives
from mrclab.scenario.programs import hosts_of, programs_of
from mrclab.scenario.routing import plan_of
from mrclab.scenario.scenario import Scenario
from mrclab.scenario.schema.faults import FaultEntry
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.schema.traffic import TrafficEntry
from mrclab.scenario.schema.transport import Transport
from mrclab.scenario.servers import servers_of
from mrclab.scenario.sizing import fitted_sizes
from mrclab.scenario.traffic import QueuePair, completed_entry, traffic_of
from mrclab.scenario.transport import completed_transport, mtu_of, round_trips

_Completion = Callable[[Transport[Given], Sequence[Hardware]], Transport]


def resolve(file: ScenarioFile) -> Scenario:
    with within("fabric"):
        topology = defaults.topology_of(file.fabric)
        plan = plan_of(file.fabric, topology, file.seed)
    with within("hosts"):
        sets = host_sets(file.hosts, topology)
    servers = servers_of(file)
    with within("traffic"):
        own_qps = {host: each.nic["qps"] for each in sets if "qps" in each.nic for host in each.hosts}
        demands = demands_of(file, topology, servers, own_qps)
    hardware = inventory_of(file, sets, demands, topology)
    common = hardware.kinds[0]
    users = [_kinds_in(*each, hardware, topology) for each in zip(file.traffic, demands, strict=True)]

    mtu = max(map(mtu_of, file.transports(), users or [[common]]))
    base_rtt = defaults.base_rtt_ps(file.fabric, topology.max_hops, mtu)
    rtt = round_trips(base_rtt, common, common)
    completed = partial(completed_transport, fabric=file.fabric, rtt=rtt)
    with within("transport"):
        transport = _transport(file, file.transport, [common], completed)
    with within("traffic"):
        entries = _entries(file, demands, users, transport, completed)
        traffic = traffic_of(entries, demands, file.tenants, file.seed)
        programs = tuple(programs_of(entries, traffic.groups, topology))
        check_address_space(entries, traffic, lambda host: hardware[host].nic)
    in_use = [entry.transport for entry in entries] or [transport]

    with within("fabric"):
        timestamps = any(each.timestamps for each in in_use)
        fabric = defaults.completed_fabric(file.fabric, topology, base_rtt, mtu, timestamps)
    with within("faults"):
        faults, link_faults = _faults(file, topology, traffic.queue_pairs)
    with within("actions"):
        actions = _actions(file, plan, hardware, in_use)

    scenario = Scenario(
        seed=file.seed,
        fabric=fabric,
        hardware=hardware,
        servers=servers,
        transport=transport,
        stop_ps=file.stop_ps,
        topology=topology,
        plan=plan,
        base_rtt_ps=base_rtt,
        tenants=file.tenants,
        actions=actions,
        telemetry=file.telemetry,
        notes=(
            *ignored_keys(file, lambda given: completed(given, [common])),
            *chain.from_iterable(job.notes for job in traffic.jobs),
        ),
        _given=file,
        _file=file.model_copy(update={"traffic": entries, "faults": faults}),
        _traffic=traffic,
        _programs=programs,
        _link_faults=link_faults,
    )
    if file.nic.profile:  # whoever names a NIC wants to see that one
        return scenario
    given = [file.nic.given(), *({**file.nic.given(), **each.nic} for each in sets)]
    sizes = [
        {} if "profile" in own else each | own
        for each, own in zip(fitted_sizes(scenario), given, strict=True)
    ]
    return replace(scenario, hardware=hardware.resized(sizes))


def check_runnable(file: ScenarioFile, topology: LeafSpine) -> None:
    """For a command that runs the traffic. `resolve` also serves bare fabrics and stored runs."""
    if "traffic" not in file.model_fields_set:
        raise Invalid("the key 'traffic' is required")
    if not file.traffic:
        raise Invalid("a scenario needs at least one entry here", "traffic")
    for index, entry in enumerate(file.traffic):
        with within("traffic", index):
            refuse_empty_collectives(entry, topology)


def _kinds_in(
    entry: TrafficEntry[Given], demand: Demand, hardware: Inventory, topology: LeafSpine
) -> list[Hardware]:
    """The top level's, and those of the entry's hosts."""
    hosts = hosts_of(entry, topology) if entry.has_processes else chain.from_iterable(demand.pairs)
    return [hardware.kinds[kind] for kind in sorted({0, *(hardware.kind_of[host] for host in hosts)})]


def _transport(
    file: ScenarioFile, own: Transport[Given], kinds: Sequence[Hardware], completed: _Completion
) -> Transport:
    """Defaults come after the merge, so that they follow an entry's own MTU."""
    merged = own.over(file.transport)
    if merged.exponential_retries == RETRY_FOREVER and file.stop_ps is None:
        raise Invalid(
            f"{RETRY_FOREVER} never gives up, so the scenario needs a 'stop'", "exponential_retries"
        )
    return completed(merged, kinds)


def _entries(
    file: ScenarioFile,
    demands: Sequence[Demand],
    users: Sequence[Sequence[Hardware]],
    common: Transport,
    completed: _Completion,
) -> tuple[TrafficEntry, ...]:
    stems = [_stem(entry) for entry in file.traffic]
    ids = entry_ids([entry.id for entry in file.traffic], stems)
    entries = []
    for index, entry in enumerate(file.traffic):
        transport = common
        if entry.transport.model_fields_set or users[index][1:]:
            with within(index, "transport"):
                transport = _transport(file, entry.transport, users[index], completed)
        entries.append(completed_entry(entry, ids[index], transport, demands[index]))
    return tuple(entries)


def _stem(entry: TrafficEntry[Given]) -> str:
    return str(
        entry.pattern
        or entry.collective
        or next((key for key in ("programs", "torch", "trace") if getattr(entry, key)), "flow")
    )


def _faults(
    file: ScenarioFile, topology: LeafSpine, pairs: Sequence[QueuePair]
) -> tuple[tuple[FaultEntry, ...], tuple[LinkFault, ...]]:
    ids = entry_ids([entry.id for entry in file.faults], [str(entry.kind) for entry in file.faults])
    fastest_bps = max(map(file.fabric.rate_bps, topology.tiers))
    entries, faults = [], []
    for index, entry in enumerate(file.faults):
        with within(index):
            entries.append(completed_fault(entry, ids[index], fastest_bps))
            faults.append(fault := link_fault(entries[-1], topology, pairs))
            if fault.selection and fault.selection.flow and fault.selection.flow.qps > 1:
                raise Invalid("that flow is split over several QPs, and a fault can follow only one", "flow")
    return tuple(entries), tuple(faults)


def _actions(
    file: ScenarioFile, plan: Plan, hardware: Inventory, in_use: Sequence[Transport]
) -> tuple[Action, ...]:
    actions, has_roce = [], any(each.kind == "roce" for each in in_use)
    for index, entry in enumerate(file.actions):
        with within(index):
            actions.append(action_of(entry, plan, hardware, has_roce=has_roce))
    check_drains(actions, min(plan.topology.planes, *(each.paths for each in in_use)))
    return tuple(actions)
